/* A port of a small recurrent model, as firmware would have it, with faults that can be switched on.
 *
 * port FILE CELL LAYERS DIRECTIONS INPUTS HIDDEN OUTPUTS STEPS [FAULT VALUE LAYER DIRECTION]...
 *
 * FILE holds float32: the input, and then the tensors of the torch model in their order. The model is a dense layer
 * with tanh, the recurrent layers, and a dense layer. A LAYER or DIRECTION of -1 means all.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 64 };
static char **faults;
static int fault_count, layer = -1, direction = -1;
static FILE *file;

/* The value of a fault in the current layer and direction, or 0. */
static float fault(const char *name) {
    for (int k = 0; k < fault_count; k++) {
        char **given = faults + 4 * k;
        int in_layer = atoi(given[2]), in_direction = atoi(given[3]);
        if (strcmp(given[0], name) == 0 && (in_layer < 0 || in_layer == layer) &&
            (in_direction < 0 || in_direction == direction))
            return (float)atof(given[1]);
    }
    return 0;
}

static float *next(int count) {
    float *values = calloc(count, sizeof(float));
    if (fread(values, sizeof(float), count, file) != (size_t)count) exit(1);
    return values;
}

static float gate(float a) {
    float slope = fault("hard-sigmoid");
    return slope ? fminf(1, fmaxf(0, slope * a + 0.5f)) : 1 / (1 + expf(-a));
}

static float candidate(float a) {
    if (fault("softsign")) return a / (1 + fabsf(a));
    return fault("hard-tanh") ? fminf(1, fmaxf(-1, a)) : tanhf(a);
}

/* An order is a number whose digits count from 1, such as 1324. */
static int block_of(float order, int gates, int block) {
    return order ? (int)order / (int)pow(10, gates - 1 - block) % 10 - 1 : block;
}

static float dot(const float *matrix, int rows, int columns, int row, const float *v, int by_columns) {
    float sum = 0;
    for (int k = 0; k < columns; k++) sum += (by_columns ? matrix[k * rows + row] : matrix[row * columns + k]) * v[k];
    return sum;
}

static void recur(int gates, int inputs, int hidden, int steps, const float *x, float *y, int width, int offset) {
    int rows = gates * hidden, period = (int)fault("reset");
    float *w = next(rows * inputs), *r = next(rows * hidden), *bw = next(rows), *br = next(rows);
    float h[MOST] = {0}, c[MOST] = {0}, from_x[4][MOST], from_h[4][MOST], reset_h[MOST];
    for (int k = 0; k < rows * hidden; k++) r[k] *= 1 + fault("noisy-weights") * sinf(k * k);
    for (int done = 0; done < steps; done++) {
        int t = direction ? steps - 1 - done : done;
        if (period && done % period == 0) memset(h, 0, sizeof h), memset(c, 0, sizeof c);
        for (int g = 0; g < gates; g++) {
            int block = block_of(fault("order"), gates, g), recurrent = block_of(fault("recurrent-order"), gates, block);
            if (gates == 3 && g == 2 && fault("reset-before"))
                for (int u = 0; u < hidden; u++) reset_h[u] = h[u] * gate(from_x[0][u] + from_h[0][u]);
            const float *state = gates == 3 && g == 2 && fault("reset-before") ? reset_h : h;
            for (int u = 0; u < hidden; u++) {
                float times = fault("double-bias") ? 2 : 1, inner = fault("drop-bias") ? 0 : times * br[block * hidden + u];
                from_x[g][u] = dot(w, rows, inputs, block * hidden + u, x + t * inputs, fault("by-columns") != 0);
                from_x[g][u] += times * bw[block * hidden + u];
                from_h[g][u] = dot(r + recurrent * hidden * hidden, hidden, hidden, u, state, fault("transposed") != 0);
                if (fault("summed-biases")) from_x[g][u] += inner;
                else from_h[g][u] += inner;
            }
        }
        for (int u = 0; u < hidden; u++) {
            float old = h[u], first = gate(from_x[0][u] + from_h[0][u]);
            float second = gate(from_x[1][u] + from_h[1][u] + fault("forget-bias"));
            if (gates == 4) {
                float old_c = c[u], limit = fault("clip");
                c[u] = second * c[u] + (fault("coupled") ? 1 - second : first) * candidate(from_x[2][u] + from_h[2][u]);
                if (limit) c[u] = fminf(limit, fmaxf(-limit, c[u]));
                float shown = fault("stale") ? old_c : c[u];
                h[u] = gate(from_x[3][u] + from_h[3][u]) * (fault("no-output-tanh") ? shown : tanhf(shown));
            } else {
                float n = candidate(from_x[2][u] + (fault("reset-before") || fault("stale") ? 1 : first) * from_h[2][u]);
                h[u] = fault("flipped") ? second * n + (1 - second) * old : (1 - second) * n + second * old;
            }
            h[u] = h[u] * (1 - fault("leak")) + fault("smoothed") * (old - h[u]);
            if (fault("dead-unit") && u == hidden - 1) h[u] = 0;
            y[(direction && fault("unflipped") ? done : t) * width + offset + u] = h[u];
        }
    }
}

static float *dense(const float *x, int steps, int inputs, int outputs) {
    float *w = next(outputs * inputs), *b = next(outputs), *y = calloc(steps * outputs, sizeof(float));
    w[0] += fault("wrong-weight");
    for (int k = 0; k < steps * outputs; k++)
        y[k] = dot(w, outputs, inputs, k % outputs, x + k / outputs * inputs, 0) + b[k % outputs];
    return y;
}

int main(int count, char **words) {
    file = fopen(words[1], "rb");
    int gates = strcmp(words[2], "lstm") == 0 ? 4 : 3, layers = atoi(words[3]), directions = atoi(words[4]);
    int inputs = atoi(words[5]), hidden = atoi(words[6]), outputs = atoi(words[7]), steps = atoi(words[8]);
    faults = words + 9, fault_count = (count - 9) / 4;
    float *x = next(steps * inputs);
    for (int k = 0; k < steps * inputs; k++) x[k] = x[k] * (fault("gain") ? fault("gain") : 1) + fault("offset");
    x = dense(x, steps, inputs, hidden);
    for (int k = 0; k < steps * hidden; k++) x[k] = tanhf(x[k]);
    int width = hidden;
    for (layer = 0; layer < layers; layer++) {
        float *y = calloc(steps * directions * hidden, sizeof(float));
        for (direction = 0; direction < directions; direction++) {
            int half = fault("swapped") ? 1 - direction : direction;
            recur(gates, width, hidden, steps, x, y, directions * hidden, half * hidden);
        }
        x = y, width = directions * hidden;
    }
    layer = direction = -1;
    float *y = dense(x, steps, width, outputs), scale = fault("output-gain") ? fault("output-gain") : 1;
    puts("firmware 1.4 ready");
    for (int t = 0; t < steps; t++) {
        int source = t - (int)fault("delay");
        printf("[%6d ms] step %d: out =", 3 * t + 40, t);
        for (int k = 0; k < outputs; k++) printf(" %.5f", source < 0 ? 0 : scale * y[source * outputs + k]);
        puts("");
    }
    return 0;
}
