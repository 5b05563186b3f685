// The smooth functions and their derivatives, whose formulas are with `Step` on the Rust side. One launch takes the
// sums over each row, and a second one writes the result. A row is a pixel's channels, or one head's part of them.

enum Function { GELU, TANH, SILU, NORMALISE, SOFTMAX, TOKEN_SCORES };

// What a function needs of a whole row. They are means for a normalisation, and weighted by y for the others.
struct Sums {
    float centre, scale, t, c, yt, yc, tc;
};

struct Smooth {
    Sink sink;
    // The value has neither t nor c, a tangent has t, a pullback has c, and the curvature has both.
    const float *x, *y, *t, *c;
    Sums* sums;
    // The softmax's padding, or the labels.
    Tokens tokens;
    Shape shape;
    INT function, heads, causal;
    // The normalisation's epsilon, or the softmax's scale.
    double constant;
};

DEVICE bool is_hidden(const Smooth& a, int token, int key) {
    return (a.causal && key > token % pixels(a.shape)) ||
           (a.tokens.first && value_at(a.tokens, token / pixels(a.shape), key) == 0);
}

DEVICE float at_or_zero(const float* values, int index) { return values ? values[index] : 0; }

DEVICE Sums normalisation_sums(const Smooth& a, int start, int count) {
    double mean = 0, variance = 0, t = 0, c = 0, yt = 0, yc = 0, tc = 0;
    for (int at = start; at < start + count; at++) mean += a.x[at];
    mean /= count;
    for (int at = start; at < start + count; at++) {
        double y_at = at_or_zero(a.y, at), t_at = at_or_zero(a.t, at), c_at = at_or_zero(a.c, at);
        variance += (a.x[at] - mean) * (a.x[at] - mean);
        t += t_at, c += c_at, yt += y_at * t_at, yc += y_at * c_at, tc += t_at * c_at;
    }
    return {(float)mean,         (float)(1 / sqrt(variance / count + a.constant)),
            (float)(t / count),  (float)(c / count),
            (float)(yt / count), (float)(yc / count),
            (float)(tc / count)};
}

DEVICE Sums softmax_sums(const Smooth& a, int token, int start, int count) {
    Sums sums = {};
    if (!a.y) {
        sums.centre = -3e38f;
        for (int key = 0; key < count; key++)
            if (!is_hidden(a, token, key)) sums.centre = fmaxf(sums.centre, a.x[start + key]);
        for (int key = 0; key < count; key++)
            if (!is_hidden(a, token, key)) sums.scale += expf((float)a.constant * (a.x[start + key] - sums.centre));
        return sums;
    }
    for (int at = start; at < start + count; at++)
        sums.yt += a.y[at] * at_or_zero(a.t, at), sums.yc += a.y[at] * at_or_zero(a.c, at);
    for (int at = start; at < start + count && a.t && a.c; at++)
        sums.tc += a.y[at] * (a.t[at] - sums.yt) * (a.c[at] - sums.yc);
    return sums;
}

DEVICE int label_at(const Smooth& a, int token) {
    return token_at(a.tokens, token / pixels(a.shape), token % pixels(a.shape));
}

// The first four sums are the token's scores, or their tangents.
DEVICE Sums token_sums(const Smooth& a, int token, int start, int count) {
    if (a.c && !a.t) return {};
    const float *x = a.x + start, *v = a.t ? a.t + start : x;
    int top = 0;
    for (int at = 1; at < count && !a.t; at++)
        if (x[at] > x[top]) top = at;
    double weighted = 0, total = 0;
    for (int at = 0; at < count; at++) {
        weighted += a.t ? expf(x[at] - a.y[4 * token]) * v[at] : expf(x[at] - x[top]);
        total += v[at];
    }
    return {(float)(a.t ? weighted : x[top] + log(weighted)), v[label_at(a, token)], (float)(total / count), (float)top, 0, 0, 0};
}

// A thread for each row.
KERNEL(smooth_sums, Smooth) {
    int token = thread / a.heads, count = a.shape.channels / a.heads;
    int start = token * a.shape.quads * 4 + thread % a.heads * count;
    a.sums[thread] = a.function == NORMALISE ? normalisation_sums(a, start, count)
                     : a.function == SOFTMAX ? softmax_sums(a, token, start, count)
                                             : token_sums(a, token, start, count);
}

// An activation's derivative of this order.
DEVICE float activation(int function, int order, float x) {
    if (function == GELU) {
        float distribution = 0.5f * erfcf(-0.70710678f * x), density = 0.39894228f * expf(-0.5f * x * x);
        return order == 0 ? x * distribution : order == 1 ? distribution + x * density : density * (2 - x * x);
    }
    float argument = function == TANH ? 2 * x : x, up = 1 / (1 + expf(-argument)), down = 1 / (1 + expf(argument));
    if (function == TANH) return order == 0 ? tanhf(x) : order == 1 ? 4 * up * down : -8 * tanhf(x) * up * down;
    return order == 0 ? x * up : order == 1 ? up * (1 + x * down) : up * down * (2 + x * (down - up));
}

// The result at one channel of one token, where it has the shape of x.
DEVICE float smooth_at(const Smooth& a, int token, int channel) {
    int at = token * a.shape.quads * 4 + channel, count = a.shape.channels / a.heads, order = !!a.t + !!a.c;
    float x = a.x[at], t = at_or_zero(a.t, at);
    if (a.function < NORMALISE) return activation(a.function, order, x) * (a.t ? t : 1) * (a.c ? a.c[at] : 1);
    Sums s = a.sums[token * a.heads + channel / count];
    if (a.function == TOKEN_SCORES) {
        const float* c = a.c + 4 * token;
        float weighted = c[0] * expf(x - a.y[4 * token]);
        return a.t ? weighted * (t - s.centre) : weighted + (channel == label_at(a, token) ? c[1] : 0) + c[2] / count;
    }
    // At the first order, one of t and c is zero along with its sums.
    float y = at_or_zero(a.y, at), c = at_or_zero(a.c, at), factor = (float)a.constant;
    if (a.function == SOFTMAX) {
        if (order == 0) return is_hidden(a, token, channel % count) ? 0 : expf(factor * (x - s.centre)) / s.scale;
        return factor * y * (order == 1 ? t + c - s.yt - s.yc : factor * ((t - s.yt) * (c - s.yc) - s.tc));
    }
    if (order < 2) return s.scale * (order == 0 ? x - s.centre : t + c - s.t - s.c - y * (s.yt + s.yc));
    return -s.scale * s.scale * (s.yc * (t - s.t) + s.yt * (c - s.c) + y * (s.tc - s.t * s.c - 3 * s.yt * s.yc));
}

// A thread for each quad of the result.
KERNEL(smooth, Smooth) {
    if (a.function == TOKEN_SCORES && !a.c) {
        Sums s = a.sums[thread];
        return pour(a.sink, thread, {{s.centre, s.scale, s.t, s.c}});
    }
    Quad result = {};
    EACH(lane) {
        int channel = thread % a.shape.quads * 4 + lane;
        if (channel < a.shape.channels) result.at[lane] = smooth_at(a, thread / a.shape.quads, channel);
    }
    pour(a.sink, thread, result);
}
