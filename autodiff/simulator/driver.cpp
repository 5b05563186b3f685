// The driver: contexts, memory, streams, graphs and modules.

#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "simulator.h"

struct CUctx_st {
    int gpu;
};

struct CUgraph_st {
    int gpu;
    std::vector<Work> nodes;
    std::atomic<bool> spoilt;
};

struct CUgraphExec_st {
    int gpu;
    std::vector<Work> nodes;
};

struct CUstream_st {
    int gpu;
    CUgraph capture;
};

struct CUmod_st {
    int gpu;
    // Empty for our own kernels, which come as machine code.
    std::string ptx;
};

struct CUfunc_st {
    int gpu;
    std::string name;
    Kernel kernel;
};

namespace {

constexpr int GPUS = 2;
constexpr size_t FREE_BYTES = size_t{20} << 30, PAGE = 4096, ALIGNMENT = 256;

struct Allocation {
    int gpu;
    size_t bytes;
    char* mapping;
    size_t mapped;
};

CUctx_st contexts[GPUS] = {{0}, {1}};
thread_local CUcontext current = nullptr;

std::mutex tables;
std::map<CUdeviceptr, Allocation> allocations;
std::set<CUgraph> captures;

size_t rounded(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

bool is_default(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD; }

void require_idle(CUstream stream) { require(is_default(stream) || !stream->capture, "a capture holds kernels alone"); }

CUresult copy(void* to, const void* from, size_t bytes, CUstream stream) {
    require_idle(stream);
    return submit(stream, [=] { std::memcpy(to, from, bytes); });
}

void* on_gpu(CUdeviceptr address, size_t bytes) {
    require_allocated(reinterpret_cast<void*>(address), bytes);
    return reinterpret_cast<void*>(address);
}

template <class T, class Value>
CUresult give(T* to, Value value) {
    *to = value;
    return CUDA_SUCCESS;
}

}  // namespace

void require(bool holds, const std::string& rule) {
    if (holds) return;
    std::fprintf(stderr, "the simulated GPU saw a rule broken: %s\n", rule.c_str());
    std::abort();
}

bool has_fault(const std::string& name) {
    const char* fault = std::getenv("SIMULATED_FAULT");
    return fault && name == fault;
}

int current_gpu() {
    require(current, "the thread has a context");
    return current->gpu;
}

void require_allocated(const void* start, size_t bytes) {
    if (bytes == 0) return;
    std::lock_guard lock(tables);
    auto address = reinterpret_cast<CUdeviceptr>(start);
    auto after = allocations.upper_bound(address);
    require(after != allocations.begin(), "memory is allocated");
    auto& [first, allocation] = *std::prev(after);
    require(address + bytes <= first + allocation.bytes, "memory is allocated");
    require(allocation.gpu == current_gpu(), "memory is on the current GPU");
}

CUresult submit(CUstream stream, Work work) {
    require(is_default(stream) || stream->gpu == current_gpu(), "the stream is the current GPU's");
    if (is_default(stream) || !stream->capture) {
        work();
        return CUDA_SUCCESS;
    }
    stream->capture->nodes.push_back(work);
    return stream->capture->spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

void synchronise_gpu() {
    std::lock_guard lock(tables);
    for (CUgraph capture : captures)
        if (current && capture->gpu == current->gpu) capture->spoilt = true;
}

CUresult cuInit(unsigned) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) { return give(count, GPUS); }

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    return ordinal < GPUS ? give(device, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice) {
    std::snprintf(name, room, "simulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return give(value, 1);
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, 9);
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, 0);
        default: return CUDA_ERROR_NOT_SUPPORTED;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { return give(context, &contexts[device]); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, current); }
CUresult cuCtxSetCurrent(CUcontext context) { return give(&current, context); }

CUresult cuCtxSynchronize() {
    synchronise_gpu();
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) { return give(free, *total = FREE_BYTES); }
CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice) { return give(pool, nullptr); }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return CUDA_SUCCESS; }

CUresult cuMemPoolGetAttribute(CUmemoryPool, CUmemPool_attribute, void* value) {
    return give(static_cast<cuuint64_t*>(value), 0);
}

// New memory holds NaNs and lies between two pages that cannot be touched.
CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
    require_idle(stream);
    size_t room = rounded(bytes, ALIGNMENT), usable = rounded(room, PAGE), mapped = usable + 2 * PAGE;
    auto mapping = static_cast<char*>(mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (mapping == MAP_FAILED || mprotect(mapping + PAGE, usable, PROT_READ | PROT_WRITE))
        return CUDA_ERROR_OUT_OF_MEMORY;
    std::memset(mapping + PAGE, 0xff, usable);
    *address = reinterpret_cast<CUdeviceptr>(mapping + PAGE + usable - room);
    std::lock_guard lock(tables);
    allocations[*address] = {current_gpu(), bytes, mapping, mapped};
    return CUDA_SUCCESS;
}

// The addresses are never given out again, so that any later use faults.
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    require_idle(stream);
    std::lock_guard lock(tables);
    auto freed = allocations.extract(address);
    require(!freed.empty(), "memory is freed once");
    auto [gpu, bytes, mapping, mapped] = freed.mapped();
    for (size_t at = bytes; at < rounded(bytes, ALIGNMENT); at++)
        require(reinterpret_cast<unsigned char*>(address)[at] == 0xff, "nothing is written past an allocation");
    mmap(mapping, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
    require_idle(stream);
    return submit(stream, [=] { std::memset(on_gpu(address, bytes), value, bytes); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
    return copy(on_gpu(to, bytes), from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return copy(to, on_gpu(from, bytes), bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return copy(on_gpu(to, bytes), on_gpu(from, bytes), bytes, stream);
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { return give(stream, new CUstream_st{current_gpu(), nullptr}); }

CUresult cuStreamDestroy(CUstream stream) {
    delete stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    require_idle(stream);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) { return give(event, nullptr); }
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent, CUstream stream) { return cuStreamSynchronize(stream); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent, unsigned) { return cuStreamSynchronize(stream); }

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    static int begun = 0;
    require(!is_default(stream) && !stream->capture, "a capture begins on an idle stream of its own");
    std::lock_guard lock(tables);
    stream->capture = new CUgraph_st{stream->gpu, {}, has_fault("capture") && begun++ % 2 == 0};
    captures.insert(stream->capture);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    std::lock_guard lock(tables);
    require(captures.erase(stream->capture), "only a capture is ended");
    *graph = stream->capture;
    stream->capture = nullptr;
    if (!(*graph)->spoilt) return CUDA_SUCCESS;
    delete *graph;
    *graph = nullptr;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
    return give(ready, new CUgraphExec_st{graph->gpu, graph->nodes});
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    require(graph->gpu == current_gpu(), "the graph is the current GPU's");
    return submit(stream, [=] {
        for (const Work& node : graph->nodes) node();
    });
}

CUresult cuGraphDestroy(CUgraph graph) {
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    auto text = static_cast<const char*>(image);
    return give(module, new CUmod_st{current_gpu(), std::strncmp(text, "\177ELF", 4) ? text : ""});
}

CUresult cuModuleUnload(CUmodule module) {
    synchronise_gpu();
    delete module;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    bool is_own = module->ptx.empty();
    if (!is_own && module->ptx.find(std::string(".entry ") + name + "(") == std::string::npos)
        return CUDA_ERROR_NOT_FOUND;
    Kernel kernel = is_own ? own_kernel(name) : candle_kernel(name);
    require(bool(kernel), std::string("the simulator knows the kernel ") + name);
    return give(function, new CUfunc_st{module->gpu, name, kernel});
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned block_threads, unsigned,
                        unsigned, unsigned, CUstream stream, void** arguments, void**) {
    require(function->gpu == current_gpu(), "the kernel is the current GPU's");
    if (blocks == 0 || block_threads == 0 || block_threads > 1024) return CUDA_ERROR_INVALID_VALUE;
    if (has_fault(function->name)) return CUDA_SUCCESS;
    return submit(stream, function->kernel(arguments, size_t{blocks} * block_threads));
}
