// Two GPUs, simulated on the CPU, for a CUDA build that is started with this library in LD_PRELOAD.
//
// It takes the place of the driver, and of cuDNN's and cuBLAS's arithmetic. NVRTC and cuDNN's descriptors stay
// real. It enforces CUDA's rules on contexts, captures and memory, but runs all work at once, so it shows
// neither races between streams nor speed.
//
// SIMULATED_FAULT tests the guards: a kernel's name skips that kernel, "tf32" rounds every convolution,
// and "capture" spoils every other capture.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <string>

using Work = std::function<void()>;

// Ends the process: the program broke a rule, which on a real GPU might have gone unnoticed.
void require(bool holds, const std::string& rule);

bool has_fault(const std::string& name);

// The GPU of the calling thread's context.
int current_gpu();

// The bytes must lie within one live allocation on the current GPU.
void require_allocated(const void* start, size_t bytes);

// Runs the work or, if the stream is capturing, adds it to the graph.
CUresult submit(CUstream stream, Work work);

// What a call does that waits for the whole GPU.
void synchronise_gpu();

// Copies a launch's arguments, as CUDA does, and returns the work.
using Kernel = std::function<Work(void** arguments, size_t threads)>;

// Each is empty for a name that it does not know.
Kernel own_kernel(const std::string& name);
Kernel candle_kernel(const std::string& name);

template <class T>
T argument(void** arguments, int index) {
    return *static_cast<T*>(arguments[index]);
}
