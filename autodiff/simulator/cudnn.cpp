// cuDNN's convolutions. Sizes and strides are read back from the real library's descriptors.

#include <cudnn.h>

#include <cstdint>
#include <cstring>
#include <vector>

#include "simulator.h"

struct cudnnContext {
    int gpu;
    cudaStream_t stream;
};

namespace {

struct Image {
    int n, c, h, w, n_stride, c_stride, h_stride, w_stride;

    explicit Image(cudnnTensorDescriptor_t descriptor) {
        cudnnDataType_t type;
        auto status = cudnnGetTensor4dDescriptor(descriptor, &type, &n, &c, &h, &w, &n_stride, &c_stride, &h_stride, &w_stride);
        require(!status && type == CUDNN_DATA_FLOAT && c_stride == 1, "an image is float32 with its channels last");
    }

    size_t count() const { return size_t(n) * n_stride; }
    size_t pixel(int sample, int row, int column) const { return size_t(sample) * n_stride + row * h_stride + column * w_stride; }
};

enum Unknown { INPUT, WEIGHTS, OUTPUT };

struct Convolution {
    Image x, y;
    int units, channels, height, width, pad_h, pad_w, stride_h, stride_w;
    bool is_tf32;

    Convolution(cudnnTensorDescriptor_t input, cudnnFilterDescriptor_t filter, cudnnConvolutionDescriptor_t settings,
                cudnnTensorDescriptor_t output)
        : x(input), y(output) {
        cudnnDataType_t type, sum_type;
        cudnnTensorFormat_t format;
        cudnnConvolutionMode_t mode;
        cudnnMathType_t math;
        int dilation_h, dilation_w, n, c, h, w;
        bool is_refused =
            cudnnGetFilter4dDescriptor(filter, &type, &format, &units, &channels, &height, &width) ||
            cudnnGetConvolution2dDescriptor(settings, &pad_h, &pad_w, &stride_h, &stride_w, &dilation_h, &dilation_w, &mode, &sum_type) ||
            cudnnGetConvolutionMathType(settings, &math) ||
            cudnnGetConvolution2dForwardOutputDim(settings, input, filter, &n, &c, &h, &w);
        require(!is_refused && channels == x.c && n == y.n && c == y.c && h == y.h && w == y.w, "cuDNN agrees on the sizes");
        require(type == CUDNN_DATA_FLOAT && sum_type == type && format == CUDNN_TENSOR_NHWC, "a filter is float32 with its channels last");
        require(mode == CUDNN_CROSS_CORRELATION && dilation_h == 1 && dilation_w == 1, "the convolution is PyTorch's");
        is_tf32 = math != CUDNN_FMA_MATH || has_fault("tf32");
    }

    // Any number will do that differs between problems and algorithms.
    size_t workspace_bytes(int algorithm) const { return algorithm * (x.count() + y.count()); }

    std::vector<float> factors(const void* from, size_t count) const {
        std::vector<float> values(static_cast<const float*>(from), static_cast<const float*>(from) + count);
        if (!is_tf32) return values;
        for (float& value : values) {
            uint32_t bits;
            std::memcpy(&bits, &value, sizeof bits);
            if (value == value) bits = (bits + 0x1000) & ~0x1fffu;
            std::memcpy(&value, &bits, sizeof bits);
        }
        return values;
    }

    // Each output row of channels against each filter's row: the three directions differ only in what they add to.
    void accumulate(Unknown unknown, float* inputs, float* weights, float* outputs) const {
        for (int sample = 0; sample < y.n; sample++)
            for (int pixel = 0; pixel < y.h * y.w; pixel++)
                for (int tap = 0; tap < height * width; tap++) {
                    int row = pixel / y.w * stride_h + tap / width - pad_h;
                    int column = pixel % y.w * stride_w + tap % width - pad_w;
                    if (row < 0 || row >= x.h || column < 0 || column >= x.w) continue;
                    float* input = inputs + x.pixel(sample, row, column);
                    float* output = outputs + y.pixel(sample, pixel / y.w, pixel % y.w);
                    for (int unit = 0; unit < units; unit++) {
                        float* weight = weights + (size_t(unit) * height * width + tap) * channels;
                        float value = output[unit];
                        if (unknown == INPUT)
                            for (int c = 0; c < channels; c++) input[c] += value * weight[c];
                        else if (unknown == WEIGHTS)
                            for (int c = 0; c < channels; c++) weight[c] += value * input[c];
                        else
                            for (int c = 0; c < channels; c++) value += input[c] * weight[c];
                        output[unit] = value;
                    }
                }
    }

    cudnnStatus_t run(cudnnHandle_t handle, Unknown unknown, const void* input, const void* weights, const void* output,
                      const void* alpha_at, const void* beta_at, int algorithm, void* workspace, size_t bytes) const {
        require(handle->gpu == current_gpu(), "the handle is the current GPU's");
        require(bytes >= workspace_bytes(algorithm), "the workspace is large enough");
        float alpha = *static_cast<const float*>(alpha_at), beta = *static_cast<const float*>(beta_at);
        auto work = [=, *this] {
            const void* operands[] = {input, weights, output};
            size_t counts[] = {x.count(), size_t(units) * channels * height * width, y.count()};
            require_allocated(workspace, bytes);
            std::memset(workspace, 0xff, bytes);
            std::vector<float> copies[3];
            for (Unknown at : {INPUT, WEIGHTS, OUTPUT}) {
                require_allocated(operands[at], counts[at] * sizeof(float));
                require(reinterpret_cast<uintptr_t>(operands[at]) % 16 == 0, "an operand is aligned");
                copies[at] = at == unknown ? std::vector<float>(counts[at]) : factors(operands[at], counts[at]);
            }
            accumulate(unknown, copies[INPUT].data(), copies[WEIGHTS].data(), copies[OUTPUT].data());
            auto result = static_cast<float*>(const_cast<void*>(operands[unknown]));
            for (size_t at = 0; at < counts[unknown]; at++)
                result[at] = alpha * copies[unknown][at] + (beta == 0 ? 0 : beta * result[at]);
        };
        return submit(handle->stream, work) ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS;
    }
};

// Only the first two algorithms work, and the ranking starts with one that does not.
template <class Entry>
cudnnStatus_t rank(int room, int* count, Entry* entries) {
    require(room >= 3, "there is room for a ranking");
    *count = 3;
    for (int place = 0; place < *count; place++) {
        entries[place].algo = decltype(Entry::algo)(2 - place);
        entries[place].status = place ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t size_workspace(const Convolution& convolution, int algorithm, size_t* bytes) {
    *bytes = convolution.workspace_bytes(algorithm);
    return algorithm < 2 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

}  // namespace

using Handle = cudnnHandle_t;
using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Settings = cudnnConvolutionDescriptor_t;

cudnnStatus_t cudnnCreate(Handle* handle) {
    synchronise_gpu();
    *handle = new cudnnContext{current_gpu(), nullptr};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(Handle handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(Handle, Tensor x, Filter w, Settings settings, Tensor y, int room,
                                                     int* count, cudnnConvolutionFwdAlgoPerf_t* entries) {
    Convolution checked(x, w, settings, y);
    return rank(room, count, entries);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(Handle, Filter w, Tensor y, Settings settings, Tensor x, int room,
                                                          int* count, cudnnConvolutionBwdDataAlgoPerf_t* entries) {
    Convolution checked(x, w, settings, y);
    return rank(room, count, entries);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(Handle, Tensor x, Tensor y, Settings settings, Filter w, int room,
                                                            int* count, cudnnConvolutionBwdFilterAlgoPerf_t* entries) {
    Convolution checked(x, w, settings, y);
    return rank(room, count, entries);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(Handle, Tensor x, Filter w, Settings settings, Tensor y,
                                                      cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
    return size_workspace({x, w, settings, y}, algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(Handle, Filter w, Tensor y, Settings settings, Tensor x,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm, size_t* bytes) {
    return size_workspace({x, w, settings, y}, algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(Handle, Tensor x, Tensor y, Settings settings, Filter w,
                                                             cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
    return size_workspace({x, w, settings, y}, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(Handle handle, const void* alpha, Tensor x, const void* input, Filter w,
                                      const void* weights, Settings settings, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t bytes, const void* beta, Tensor y, void* output) {
    return Convolution(x, w, settings, y).run(handle, OUTPUT, input, weights, output, alpha, beta, algorithm, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(Handle handle, const void* alpha, Filter w, const void* weights, Tensor y,
                                           const void* output, Settings settings, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, size_t bytes, const void* beta, Tensor x, void* input) {
    return Convolution(x, w, settings, y).run(handle, INPUT, input, weights, output, alpha, beta, algorithm, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(Handle handle, const void* alpha, Tensor x, const void* input, Tensor y,
                                             const void* output, Settings settings, cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta, Filter w, void* weights) {
    return Convolution(x, w, settings, y).run(handle, WEIGHTS, input, weights, output, alpha, beta, algorithm, workspace, bytes);
}
