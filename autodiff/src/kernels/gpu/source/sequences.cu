// The linear and bilinear layers of Transformers. Unless it says otherwise, a kernel has a thread for each quad
// that it writes.

// One channel of the network's input, which holds token numbers.
struct Tokens {
    // At the first sample's first token. Null for none.
    const float* first;
    INT pixels, stride;
};

// A channel that only marks the padding need not hold whole numbers.
DEVICE float value_at(const Tokens& tokens, int sample, int pixel) {
    return tokens.first[(sample * tokens.pixels + pixel) * tokens.stride];
}

DEVICE int token_at(const Tokens& tokens, int sample, int pixel) { return (int)value_at(tokens, sample, pixel); }

struct Table {
    // Without tokens, each pixel takes the row of its position.
    Tokens tokens;
    // Of the vectors that are looked up.
    Shape shape;
    INT rows, samples;
};

DEVICE int row_at(const Table& table, int sample, int pixel) {
    return table.tokens.first ? token_at(table.tokens, sample, pixel) : pixel;
}

struct LookUp {
    Sink sink;
    const Quad* rows;
    Table table;
};

KERNEL(look_up, LookUp) {
    const Shape& shape = a.table.shape;
    int token = thread / shape.quads, row = row_at(a.table, token / pixels(shape), token % pixels(shape));
    Quad result = {};
    if (row < a.table.rows) result = a.rows[row * shape.quads + thread % shape.quads];
    pour(a.sink, thread, result);
}

struct LookUpGradient {
    Quad* to;
    const Quad* c;
    INT add;
    Table table;
};

// Each row collects from the tokens that took it.
KERNEL(look_up_gradient, LookUpGradient) {
    const Shape& shape = a.table.shape;
    int row = thread / shape.quads;
    Quad sum = {};
    for (int sample = 0; sample < a.table.samples && row < a.table.rows; sample++)
        for (int pixel = 0; pixel < pixels(shape); pixel++)
            if (row_at(a.table, sample, pixel) == row) {
                Quad c = a.c[(sample * pixels(shape) + pixel) * shape.quads + thread % shape.quads];
                EACH(lane) sum.at[lane] += c.at[lane];
            }
    pour({a.to, nullptr, a.add, 0}, thread, sum);
}

struct Shift {
    Sink sink;
    const Quad* from;
    INT from_pixels, to_pixels, quads, by;
    double factor;
};

KERNEL(shift, Shift) {
    int token = thread / a.quads, pixel = token % a.to_pixels - a.by;
    Quad result = {};
    if (pixel >= 0 && pixel < a.from_pixels)
        result = a.from[(token / a.to_pixels * a.from_pixels + pixel) * a.quads + thread % a.quads];
    EACH(lane) result.at[lane] *= (float)a.factor;
    pour(a.sink, thread, result);
}

// A factor of a product, with the floats from one sample, head, free index and term to the next.
struct Factor {
    const float* values;
    INT sample, head, index, term;
};

struct Attend {
    Sink sink;
    // The first one's free index is the result's pixel, and the second one's is its channel within a head.
    Factor first, second;
    Shape shape;
    INT width, terms;
};

KERNEL(attend, Attend) {
    int token = thread / a.shape.quads, sample = token / pixels(a.shape), pixel = token % pixels(a.shape);
    Quad result = {};
    EACH(lane) {
        int channel = thread % a.shape.quads * 4 + lane, head = channel / a.width;
        if (channel >= a.shape.channels) break;
        const Factor &f = a.first, &s = a.second;
        const float* first = f.values + sample * f.sample + head * f.head + pixel * f.index;
        const float* second = s.values + sample * s.sample + head * s.head + channel % a.width * s.index;
        for (int term = 0; term < a.terms; term++) result.at[lane] += first[term * f.term] * second[term * s.term];
    }
    pour(a.sink, thread, result);
}

// A normalisation's weights are packed as a convolution of one channel: a quad for each factor, then the biases.
struct Scaling {
    // Null for none.
    const float* frozen;
    INT quads, pixels, is_value;
};

DEVICE float scaled(const Scaling& s, const float* weights, int channel, float x) {
    return weights ? weights[4 * channel] * x + (s.is_value ? weights[16 * s.quads + channel] : 0) : x;
}

struct Scale {
    Sink sink;
    const Quad* x;
    const float* weights;
    Scaling scaling;
};

KERNEL(scale, Scale) {
    const Scaling& s = a.scaling;
    Quad value = a.x[thread];
    EACH(lane) {
        int channel = thread % s.quads * 4 + lane;
        value.at[lane] = scaled(s, a.weights, channel, scaled(s, s.frozen, channel, value.at[lane]));
    }
    pour(a.sink, thread, value);
}

struct ScaleGradients {
    // Each sample's, packed as the weights are.
    Quad* factors;
    float* biases;
    const float* x;
    const float* c;
    Scaling scaling;
};

// A thread for each padded channel of each sample.
KERNEL(scale_gradients, ScaleGradients) {
    const Scaling& s = a.scaling;
    int channels = 4 * s.quads, channel = thread % channels;
    double factor = 0, bias = 0;
    for (int pixel = 0; pixel < s.pixels; pixel++) {
        int at = (thread / channels * s.pixels + pixel) * channels + channel;
        factor += a.c[at] * scaled(s, s.frozen, channel, a.x[at]);
        bias += a.c[at];
    }
    a.factors[thread] = {{(float)factor, 0, 0, 0}};
    a.biases[thread] = s.is_value ? (float)bias : 0;
}
