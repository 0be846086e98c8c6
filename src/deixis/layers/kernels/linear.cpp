// A linear layer with what comes before and after it, and the output layer with its softmax and top-k.
#include <memory>

#include "products.h"

extern "C" long panel_width() { return PANEL; }

// out [count, outputs] = relu?(norm?(x) @ matrix + bias) + residual?
extern "C" void linear(const Matrix* matrix, const Norm* norm, const float* x, const float* residual, float* out,
                       long count, long relu, long threads) {
    const long width = matrix->outputs, block = rows_at_once(*matrix);
    const Floats floor = all(relu ? 0 : -INFINITY);
    auto run = [&](long first, long last, long first_panel, long last_panel) {
        for (; first < last; first += block) {
            Rows rows = rows_for(*matrix, norm, x + first * matrix->inputs, std::min(block, last - first));
            multiply(*matrix, rows, first_panel, last_panel, [=](long row, long column, Floats a, Floats b) {
                long at = (first + row) * width + column;
                a = larger(floor, a), b = larger(floor, b);
                if (column + PANEL <= width) {
                    if (residual) a += load(residual + at), b += load(residual + at + LANES);
                    store(out + at, a), store(out + at + LANES, b);
                } else
                    for (long lane = 0; lane < width - column; lane++)
                        out[at + lane] = (lane < LANES ? a : b)[lane % LANES] + (residual ? residual[at + lane] : 0);
            });
        }
    };
    if (count >= threads * block)
        in_parts(count, threads, [&](long first, long last, long) { run(first, last, 0, panels_of(*matrix)); });
    else  // each thread reads its own share of the weights
        in_parts(panels_of(*matrix), threads, [&](long first, long last, long) { run(0, count, first, last); });
}

namespace {
constexpr long FEW_ROWS = 16;     // for each thread
constexpr float NEGLIGIBLE = 22;  // nats below the best logit

// One row's logits so far: the best of those allowed, in order, and the sum of e^(logit - top) over all.
struct Ranking {
    Floats sums = {};
    float top = -1e30f, floor = -INFINITY;
    float* logits;
    int64_t* tokens;

    __attribute__((noinline)) void admit(Floats x, long column, const bool* allowed, long size) {
        if (float highest = largest(x); highest > top) sums *= exponential(all(top - highest)), top = highest;
        for (unsigned lanes = lanes_above(x, floor); lanes; lanes &= lanes - 1) {
            long lane = __builtin_ctz(lanes), at = size - 1;
            if (x[lane] <= floor || !allowed[column + lane]) continue;
            for (; at > 0 && logits[at - 1] < x[lane]; at--) logits[at] = logits[at - 1], tokens[at] = tokens[at - 1];
            logits[at] = x[lane], tokens[at] = column + lane, floor = logits[size - 1];
        }
    }

    void add(Floats a, Floats b, long column, const bool* allowed, long size) {
        Floats both = larger(a, b);
        if (lanes_above(both, floor)) admit(a, column, allowed, size), admit(b, column + LANES, allowed, size);
        if (lanes_above(both, top - NEGLIGIBLE)) accumulate(a, b);
    }

    // Not inlined, so that every caller rounds alike.
    __attribute__((noinline)) void accumulate(Floats a, Floats b) { sums += exponential(a - top) + exponential(b - top); }

    // Put the listed tokens' exact logits in place of those found in int8, in the sum too.
    __attribute__((noinline)) void correct(const Matrix& matrix, const float* exact, const float* x, long size) {
        double total = sum(sums), listed = 0, before = top;
        for (long at = 0; at < size && logits[at] > -INFINITY; at++) {
            total -= std::exp(logits[at] - top);
            logits[at] = dot(x, exact + tokens[at] * matrix.inputs, matrix.inputs) + matrix.bias[tokens[at]];
        }
        top = std::max(top, *std::max_element(logits, logits + size));
        for (long at = 0; at < size; at++) listed += std::exp(logits[at] - top);
        sums = Floats{float(std::max(total, 0.0) * std::exp(before - top) + listed)};
    }
};
}  // namespace

// The `size` likeliest allowed tokens of each row, and what is taken from its logits to give log-probabilities.
// The padding of the bias is -inf. An int8 matrix comes with its `exact` weights [outputs, inputs].
// A row's logits are always ranked and summed in one order, so the number of threads changes no bit.
extern "C" void likeliest(const Matrix* matrix, const float* exact, const float* x, const bool* allowed,
                          float* log_probs, int64_t* tokens, float* normalisers, long count, long size, long threads) {
    const long panels = panels_of(*matrix);
    std::vector<Ranking> rankings(count);
    std::fill_n(log_probs, count * size, -INFINITY);
    std::fill_n(tokens, count * size, 0);
    for (long row = 0; row < count; row++)
        rankings[row].logits = log_probs + row * size, rankings[row].tokens = tokens + row * size;
    auto conclude = [&](long row) {
        Ranking& ranking = rankings[row];
        if (exact) ranking.correct(*matrix, exact, x + row * matrix->inputs, size);
        normalisers[row] = ranking.top + std::log(sum(ranking.sums));
        for (long at = 0; at < size; at++) ranking.logits[at] -= normalisers[row];
    };

    if (threads == 1 || count >= threads * FEW_ROWS)  // no logit is ever written to memory
        return in_parts(count, threads, [&](long first, long last, long) {
            for (long block = rows_at_once(*matrix); first < last; first += block) {
                Rows rows = rows_for(*matrix, nullptr, x + first * matrix->inputs, std::min(block, last - first));
                Ranking* own = &rankings[first];
                multiply(*matrix, rows, 0, panels, [=](long row, long column, Floats a, Floats b) {
                    own[row].add(a, b, column, allowed, size);
                });
                for (long row = first; row < first + rows.count; row++) conclude(row);
            }
        });

    // With few rows the time goes to reading the weights, so each thread reads its own share of them.
    std::unique_ptr<float[]> logits(new float[count * panels * PANEL]);
    Rows rows = rows_for(*matrix, nullptr, x, count);
    in_parts(panels, threads, [&](long first_panel, long last_panel, long) {
        multiply(*matrix, rows, first_panel, last_panel, [&](long row, long column, Floats a, Floats b) {
            float* place = &logits[row * panels * PANEL + column];
            store(place, a), store(place + LANES, b);
        });
    });
    in_parts(count, threads, [&](long first, long last, long) {
        for (long row = first; row < last; row++) {
            const float* own = &logits[row * panels * PANEL];
            for (long column = 0; column < panels * PANEL; column += PANEL)
                rankings[row].add(load(own + column), load(own + column + LANES), column, allowed, size);
            conclude(row);
        }
    });
}
