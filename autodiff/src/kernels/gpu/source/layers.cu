// All of a layer but the convolution itself. Each kernel has a thread for each quad that it writes.

struct Finish {
    Sink sink;
    // Null for none.
    const Quad* bias;
    INT quads;
};

// The bias and the gate, in one pass over a convolution's result.
KERNEL(finish, Finish) {
    Quad bias = {};
    if (a.bias) bias = a.bias[thread % a.quads];
    pour(a.sink, thread, bias);
}

struct Pool {
    Sink sink;
    const Quad* from;
    // Null to average.
    const Quad* maxima_of;
    Geometry geometry;
};

// The input pixels under a window, without the padding.
struct Patch {
    int top, bottom, left, right;
};

DEVICE int clamped(int value, int most) { return value < 0 ? 0 : value > most ? most : value; }

DEVICE Patch patch_at(const Geometry& g, int row, int column) {
    int top = row * g.stride - g.padding, left = column * g.stride - g.padding;
    return {clamped(top, g.input.height), clamped(top + g.height, g.input.height),
            clamped(left, g.input.width), clamped(left + g.width, g.input.width)};
}

struct Winners {
    int at[4];
};

// For each lane, the index of the quad with the window's first largest value, or its first NaN.
DEVICE Winners winners_of(const Pool& a, const Place& window) {
    Patch patch = patch_at(a.geometry, window.row, window.column);
    int first = index_of(a.geometry.input, window.sample, patch.top, patch.left, window.quad);
    Winners winners = {{first, first, first, first}};
    Quad best = a.maxima_of[first];
    for (int row = patch.top; row < patch.bottom; row++)
        for (int column = patch.left; column < patch.right; column++) {
            int index = index_of(a.geometry.input, window.sample, row, column, window.quad);
            Quad value = a.maxima_of[index];
            EACH(lane) if (best.at[lane] == best.at[lane] && !(value.at[lane] <= best.at[lane])) {
                best.at[lane] = value.at[lane];
                winners.at[lane] = index;
            }
        }
    return winners;
}

KERNEL(pool, Pool) {
    const Geometry& g = a.geometry;
    Place window = place_of(g.output, thread);
    Quad result = {};
    if (a.maxima_of) {
        Winners winners = winners_of(a, window);
        EACH(lane) result.at[lane] = a.from[winners.at[lane]].at[lane];
    } else {
        Patch patch = patch_at(g, window.row, window.column);
        for (int row = patch.top; row < patch.bottom; row++)
            for (int column = patch.left; column < patch.right; column++) {
                Quad value = a.from[index_of(g.input, window.sample, row, column, window.quad)];
                EACH(lane) result.at[lane] += value.at[lane];
            }
        EACH(lane) result.at[lane] /= g.height * g.width;
    }
    pour(a.sink, thread, result);
}

// The first window on an axis that reaches `at`, which counts from the edge of the padding.
DEVICE int first_window(int at, int side, int stride) { return at < side ? 0 : (at - side) / stride + 1; }

// Each input pixel collects from the windows over it.
KERNEL(pool_back, Pool) {
    const Geometry& g = a.geometry;
    Place place = place_of(g.input, thread);
    int y = place.row + g.padding, x = place.column + g.padding;
    int bottom = clamped(y / g.stride + 1, g.output.height), right = clamped(x / g.stride + 1, g.output.width);
    Quad result = {};
    for (int row = first_window(y, g.height, g.stride); row < bottom; row++)
        for (int column = first_window(x, g.width, g.stride); column < right; column++) {
            Quad value = a.from[index_of(g.output, place.sample, row, column, place.quad)];
            if (a.maxima_of) {
                Winners winners = winners_of(a, {place.sample, row, column, place.quad});
                EACH(lane) if (winners.at[lane] == thread) result.at[lane] += value.at[lane];
            } else {
                EACH(lane) result.at[lane] += value.at[lane] / (g.height * g.width);
            }
        }
    pour(a.sink, thread, result);
}
