// A training step. All that differs between steps is read from the schedule, so one graph serves them all.

// A place in the order of the samples. The last three are a `Crop`.
struct Position {
    long long sample, label, down, right, flip;
};

struct Schedule {
    const float* inputs;
    const Position* order;
    // A regression's targets for each position, or null.
    const double* targets;
    // A loss, and 1 for a wrong prediction, for each position.
    double* scores;
    double rate, momentum, weight_decay;
    // The position of the next batch.
    long long cursor;
    // Adam's settings and its steps so far, and the next step's rate and epsilon with the bias correction in them.
    double beta2, epsilon, steps, step_rate, step_epsilon;
};

struct Begin {
    Schedule* to;
    Schedule schedule;
};

// One thread.
KERNEL(begin, Begin) { a.to[thread] = a.schedule; }

struct NextBatch {
    const Schedule* schedule;
    Quad* to;
    Shape shape;
};

// A thread for each quad.
KERNEL(next_batch, NextBatch) {
    Place place = place_of(a.shape, thread);
    Position position = a.schedule->order[a.schedule->cursor + place.sample];
    place.row += (int)position.down;
    place.column = (position.flip ? a.shape.width - 1 - place.column : place.column) + (int)position.right;
    Quad quad = {};
    if (place.row >= 0 && place.row < a.shape.height && place.column >= 0 && place.column < a.shape.width)
        quad = padded_quad(a.schedule->inputs, position.sample, a.shape, place);
    a.to[thread] = quad;
}

struct Loss {
    const Schedule* schedule;
    const float* logits;
    float* cotangents;
    Shape shape;
    INT rows, squared;
};

// A sample's loss, its error and its share of the mean loss's gradient, with a thread for each sample.
// As on the host it is in float64, and the likeliest class's entry is minus the sum of the others.
KERNEL(loss, Loss) {
    long long position = a.schedule->cursor + thread;
    int label = (int)a.schedule->order[position].label, classes = a.shape.channels * pixels(a.shape);
    int padded_classes = a.shape.quads * 4 * pixels(a.shape);
    auto logit = [&](int k) { return (double)a.logits[padded_index(a.shape, thread, k)]; };
    auto seed = [&](int k, double value) { a.cotangents[padded_index(a.shape, thread, k)] = (float)(value / a.rows); };
    int top = 0;
    double largest = logit(0), value = 0;
    for (int k = 1; k < classes; k++)
        if (logit(k) > largest) largest = logit(top = k);
    for (int k = classes; k < padded_classes; k++) seed(k, 0);
    if (a.squared) {
        const double* targets = a.schedule->targets;
        for (int k = 0; k < classes; k++) {
            double residual = logit(k) - (targets ? targets[position * classes + k] : k == label);
            value += residual * residual / 2;
            seed(k, residual);
        }
    } else {
        double rest = 0, others = 0;
        for (int k = 0; k < classes; k++)
            if (k != top) rest += exp(logit(k) - largest);
        for (int k = 0; k < classes; k++)
            if (k != top) {
                double residual = exp(logit(k) - largest) / (1 + rest) - (k == label);
                others += residual;
                seed(k, residual);
            }
        seed(top, -others);
        value = largest - logit(label) + log1p(rest);
    }
    a.schedule->scores[2 * position] = value;
    a.schedule->scores[2 * position + 1] = top != label;
}

struct CountStep {
    Schedule* schedule;
};

// One thread, before each of Adam's updates.
KERNEL(count_step, CountStep) {
    Schedule& s = a.schedule[thread];
    s.steps += 1;
    double root = sqrt(1 - pow(s.beta2, s.steps));
    s.step_rate = s.rate * root / (1 - pow(s.momentum, s.steps));
    s.step_epsilon = s.epsilon * root;
}

struct Update {
    Schedule* schedule;
    const Quad* gradient;
    Quad* velocity;
    // Null for SGD.
    Quad* squares;
    Quad* weights;
    INT rows;
};

// SGD with momentum, or Adam, on all layers' packed parameters, with a thread for each quad.
KERNEL(update, Update) {
    float rate = (float)a.schedule->rate, momentum = (float)a.schedule->momentum;
    Quad gradient = a.gradient[thread], velocity = a.velocity[thread], weights = a.weights[thread];
    EACH(lane) gradient.at[lane] += (float)a.schedule->weight_decay * weights.at[lane];
    if (a.squares) {
        const Schedule& s = *a.schedule;
        Quad squares = a.squares[thread];
        EACH(lane) {
            float g = gradient.at[lane];
            velocity.at[lane] = momentum * velocity.at[lane] + (float)(1 - s.momentum) * g;
            squares.at[lane] = (float)s.beta2 * squares.at[lane] + (float)(1 - s.beta2) * g * g;
            weights.at[lane] -= (float)s.step_rate * velocity.at[lane] / (sqrtf(squares.at[lane]) + (float)s.step_epsilon);
        }
        a.squares[thread] = squares;
    } else {
        EACH(lane) {
            velocity.at[lane] = momentum * velocity.at[lane] + gradient.at[lane];
            weights.at[lane] -= rate * velocity.at[lane];
        }
    }
    a.velocity[thread] = velocity;
    a.weights[thread] = weights;
    // No other thread of this launch reads the cursor.
    if (thread == 0) a.schedule->cursor += a.rows;
}
