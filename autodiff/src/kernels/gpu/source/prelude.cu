// What all kernels share.
//
// Each thread computes its own outputs, with no shared memory and no atomics. Sums therefore have a fixed
// order, and a plain loop over the threads runs a kernel on the host, which is how the simulator does it.
// The simulator has its own DEVICE and ENTRY.
//
// An activation is [sample][row][column][channel], its channels padded with zeros to a multiple of four.

// A kernel's arguments are one struct of 8-byte words: pointers, doubles and these.
#define INT alignas(8) int

// A launch also says how many bytes it passes, which catches a struct that differs from its Rust side.
#ifdef __CUDACC__
#define DEVICE static __device__ __forceinline__
#define ENTRY(name, Arguments)                                                           \
    extern "C" __global__ void name(int threads, int bytes, const Arguments arguments) { \
        if (bytes != (int)sizeof(Arguments)) __trap();                                   \
        unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;                         \
        if (thread < (unsigned)threads) name##_thread(arguments, (int)thread);           \
    }
#endif

#define KERNEL(name, Arguments)                                \
    DEVICE void name##_thread(const Arguments& a, int thread); \
    ENTRY(name, Arguments)                                     \
    DEVICE void name##_thread(const Arguments& a, int thread)

// Four neighbouring channels, moved by one instruction.
struct alignas(16) Quad {
    float at[4];
};

#define EACH(lane) for (int lane = 0; lane < 4; lane++)

struct Shape {
    INT channels, quads, height, width;
};

struct Geometry {
    Shape input, output;
    INT height, width, stride, padding;
};

DEVICE int pixels(const Shape& shape) { return shape.height * shape.width; }

// One quad of an activation.
struct Place {
    int sample, row, column, quad;
};

DEVICE Place place_of(const Shape& shape, int index) {
    int pixel = index / shape.quads, line = pixel / shape.width;
    return {line / shape.height, line % shape.height, pixel % shape.width, index % shape.quads};
}

DEVICE int index_of(const Shape& shape, int sample, int row, int column, int quad) {
    return ((sample * shape.height + row) * shape.width + column) * shape.quads + quad;
}

// Where a sample's value number `index` in C×H×W order lies, counted in floats.
DEVICE int padded_index(const Shape& shape, int sample, int index) {
    return (sample * pixels(shape) + index % pixels(shape)) * shape.quads * 4 + index / pixels(shape);
}

// A result is added to `to` if `add`, then goes through a ReLU or through the mask of `activation`.
struct Sink {
    Quad* to;
    const Quad* activation;
    INT add, relu;
};

DEVICE void pour(const Sink& sink, int index, Quad result) {
    if (sink.add) {
        Quad earlier = sink.to[index];
        EACH(lane) result.at[lane] += earlier.at[lane];
    }
    if (sink.relu || sink.activation) {
        Quad gate = result;
        if (sink.activation) gate = sink.activation[index];
        // A NaN passes, so that divergence shows.
        EACH(lane) if (gate.at[lane] <= 0) result.at[lane] = 0;
    }
    sink.to[index] = result;
}
