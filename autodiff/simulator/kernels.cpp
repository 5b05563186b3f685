// Our own kernels, from the very sources that NVRTC compiles. The build joins those into `sources.cu`.

#include <math.h>

#include <map>

#include "simulator.h"

namespace {

std::map<std::string, Kernel> kernels;

template <class Arguments, void (*thread_body)(const Arguments&, int)>
bool enrol(const std::string& name) {
    kernels[name] = [=](void** given, size_t launched) -> Work {
        int threads = argument<int>(given, 0);
        require(argument<int>(given, 1) == sizeof(Arguments), name + " is given its whole struct, and no more");
        require(launched >= size_t(threads), name + " has enough blocks");
        // Backwards, so that a kernel which counts on the threads' order fails.
        return [=, arguments = argument<Arguments>(given, 2)] {
            for (int thread = threads - 1; thread >= 0; thread--) thread_body(arguments, thread);
        };
    };
    return true;
}

#define DEVICE inline
#define ENTRY(name, Arguments) const bool name##_is_enrolled = enrol<Arguments, name##_thread>(#name);
#include "sources.cu"

}  // namespace

Kernel own_kernel(const std::string& name) {
    auto found = kernels.find(name);
    return found == kernels.end() ? Kernel() : found->second;
}
