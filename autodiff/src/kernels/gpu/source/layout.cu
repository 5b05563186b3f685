// Between PyTorch's orders and the padded ones.

DEVICE Quad padded_quad(const float* inputs, long long sample, const Shape& shape, const Place& place) {
    const float* pixel = inputs + sample * shape.channels * pixels(shape) + place.row * shape.width + place.column;
    Quad quad = {};
    EACH(lane) {
        int channel = place.quad * 4 + lane;
        if (channel < shape.channels) quad.at[lane] = pixel[channel * pixels(shape)];
    }
    return quad;
}

struct Gather {
    const float* inputs;
    // Null takes the samples in order.
    const long long* samples;
    Quad* to;
    Shape shape;
};

// A thread for each quad.
KERNEL(gather, Gather) {
    Place place = place_of(a.shape, thread);
    a.to[thread] = padded_quad(a.inputs, a.samples ? a.samples[place.sample] : place.sample, a.shape, place);
}

struct Unpad {
    const float* from;
    float* to;
    Shape shape;
};

// A thread for each value that is not padding.
KERNEL(unpad, Unpad) {
    int size = a.shape.channels * pixels(a.shape);
    a.to[thread] = a.from[padded_index(a.shape, thread / size, thread % size)];
}

// A layer's parameters. Packed, they are [unit][tap][channel] and then the biases, all padded.
struct Repack {
    float* flat;
    float* packed;
    INT units, channels, taps, padded_units, padded_channels, has_bias;
};

// The place in `flat` of a packed value, or -1 for padding.
DEVICE int flat_index(const Repack& a, int index) {
    int bias = index - a.padded_units * a.taps * a.padded_channels;
    if (bias >= 0) return a.has_bias && bias < a.units ? a.units * a.channels * a.taps + bias : -1;
    int channel = index % a.padded_channels, tap = index / a.padded_channels % a.taps;
    int unit = index / a.padded_channels / a.taps;
    return unit < a.units && channel < a.channels ? (unit * a.channels + channel) * a.taps + tap : -1;
}

// A thread for each packed value, as in `unpack`.
KERNEL(pack, Repack) {
    int index = flat_index(a, thread);
    a.packed[thread] = index < 0 ? 0 : a.flat[index];
}

KERNEL(unpack, Repack) {
    int index = flat_index(a, thread);
    if (index >= 0) a.flat[index] = a.packed[thread];
}
