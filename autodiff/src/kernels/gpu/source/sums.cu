// Reductions. A long sum is split into interleaved parts, a thread to each, and a later launch adds those.

struct Fold {
    const Quad* from;
    Quad* to;
    INT rows, parts, quads, add;
};

// Sums rows×quads down to parts×quads, with a thread for each quad of the result.
KERNEL(fold, Fold) {
    Quad sum = {};
    for (int index = thread; index < a.rows * a.quads; index += a.parts * a.quads) {
        Quad value = a.from[index];
        EACH(lane) sum.at[lane] += value.at[lane];
    }
    pour({a.to, nullptr, a.add, 0}, thread, sum);
}

struct AddScaled {
    const float* from;
    float* to;
    double scale;
    INT add;
};

// In float64, since the scale alone may be beyond float32.
KERNEL(add_scaled, AddScaled) {
    a.to[thread] = (float)(a.scale * a.from[thread] + (a.add ? a.to[thread] : 0.0));
}

// [part][item]. The kernels that fill it have a thread for each part of each item, the parts side by side.
struct Parts {
    double* values;
    INT items, parts;
};

DEVICE void put(const Parts& to, int thread, double value) {
    to.values[thread % to.parts * to.items + thread / to.parts] = value;
}

struct AddParts {
    Parts from;
    double* to;
};

// A thread for each item.
KERNEL(add_parts, AddParts) {
    double sum = 0;
    for (int part = 0; part < a.from.parts; part++) sum += a.from.values[part * a.from.items + thread];
    a.to[thread] = sum;
}

struct Gram {
    Parts to;
    const Quad* const* buffers;
    INT order, quads;
};

// An item is one entry of one sample's matrix. `quads` is a sample's size.
KERNEL(gram, Gram) {
    int item = thread / a.to.parts, start = item / (a.order * a.order) * a.quads;
    const Quad* left = a.buffers[item / a.order % a.order] + start;
    const Quad* right = a.buffers[item % a.order] + start;
    double sum = 0;
    for (int index = thread % a.to.parts; index < a.quads; index += a.to.parts) {
        Quad x = left[index], y = right[index];
        EACH(lane) sum += (double)x.at[lane] * y.at[lane];
    }
    put(a.to, thread, sum);
}

struct Norms {
    Parts to;
    const Quad* x;
    const Quad* c;
    Geometry geometry;
};

DEVICE double squared_norm(const Quad& quad) {
    double sum = 0;
    EACH(lane) sum += (double)quad.at[lane] * quad.at[lane];
    return sum;
}

// An item is a sample. Its gradient is formed four units by four channels at a time, in registers only.
KERNEL(weight_norms, Norms) {
    const Geometry& g = a.geometry;
    int sample = thread / a.to.parts, taps = g.height * g.width;
    double sum = 0;
    for (int tile = thread % a.to.parts; tile < g.output.quads * taps * g.input.quads; tile += a.to.parts) {
        int channels = tile % g.input.quads, tap = tile / g.input.quads % taps;
        int units = tile / g.input.quads / taps;
        Quad gradient[4] = {};
        for (int row = 0; row < g.output.height; row++) {
            int y = row * g.stride + tap / g.width - g.padding;
            if (y < 0 || y >= g.input.height) continue;
            for (int column = 0; column < g.output.width; column++) {
                int x = column * g.stride + tap % g.width - g.padding;
                if (x < 0 || x >= g.input.width) continue;
                Quad input = a.x[index_of(g.input, sample, y, x, channels)];
                Quad cotangent = a.c[index_of(g.output, sample, row, column, units)];
                EACH(unit) EACH(lane) gradient[unit].at[lane] += cotangent.at[unit] * input.at[lane];
            }
        }
        EACH(unit) sum += squared_norm(gradient[unit]);
    }
    put(a.to, thread, sum);
}

KERNEL(bias_norms, Norms) {
    const Shape& shape = a.geometry.output;
    const Quad* c = a.c + thread / a.to.parts * pixels(shape) * shape.quads;
    double sum = 0;
    for (int units = thread % a.to.parts; units < shape.quads; units += a.to.parts) {
        Quad gradient = {};
        for (int pixel = 0; pixel < pixels(shape); pixel++) {
            Quad cotangent = c[pixel * shape.quads + units];
            EACH(lane) gradient.at[lane] += cotangent.at[lane];
        }
        sum += squared_norm(gradient);
    }
    put(a.to, thread, sum);
}
