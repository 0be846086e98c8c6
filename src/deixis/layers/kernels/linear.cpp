// A linear layer with what comes before and after it, and the output layer with its softmax and top-k.
#include "products.h"

extern "C" long panel_width() { return PANEL; }

// out [count, outputs] = relu?(norm?(x) @ matrix + bias) + residual?
extern "C" void linear(const Matrix* matrix, const Norm* norm, const float* x, const float* residual, float* out,
                       long count, long relu, long threads) {
    const long width = matrix->outputs, block = rows_at_once(*matrix);
    const Floats floor = all(relu ? 0 : -INFINITY);
    auto run = [&](long first, long last, long first_panel, long last_panel) {
        for (; first < last; first += block) {
            Rows rows(*matrix, norm, x + first * matrix->inputs, std::min(block, last - first));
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

    // Put the listed tokens' exact logits in place of those found in int8, in the sum too.
    void correct(const Matrix& matrix, const float* exact, const float* x, long size) {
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

// The `size` likeliest allowed tokens in each thread's share of the vocabulary: [count, threads, size].
// No other logit is ever written to memory. The padding of the bias is -inf.
// An int8 matrix comes with its `exact` weights [outputs, inputs].
extern "C" void likeliest(const Matrix* matrix, const float* exact, const float* x, const bool* allowed,
                          float* log_probs, int64_t* tokens, long count, long size, long threads) {
    std::vector<Ranking> rankings(threads * count);
    std::fill_n(log_probs, count * threads * size, -INFINITY);
    std::fill_n(tokens, count * threads * size, 0);
    in_parts(panels_of(*matrix), threads, [&](long first_panel, long last_panel, long part) {
        for (long first = 0, block = rows_at_once(*matrix); first < count; first += block) {
            Rows rows(*matrix, nullptr, x + first * matrix->inputs, std::min(block, count - first));
            Ranking* own = &rankings[part * count + first];
            for (long row = 0; row < rows.count; row++) {
                long at = ((first + row) * threads + part) * size;
                own[row].logits = log_probs + at, own[row].tokens = tokens + at;
            }
            multiply(*matrix, rows, first_panel, last_panel, [=](long row, long column, Floats a, Floats b) {
                Ranking& ranking = own[row];
                if (lanes_above(larger(a, b), ranking.floor))
                    ranking.admit(a, column, allowed, size), ranking.admit(b, column + LANES, allowed, size);
                ranking.sums += exponential(a - ranking.top) + exponential(b - ranking.top);
            });
            for (long row = 0; exact && row < rows.count; row++)
                own[row].correct(*matrix, exact, x + (first + row) * matrix->inputs, size);
        }
    });
    for (long row = 0; row < count; row++) {
        float top = -INFINITY, total = 0;
        for (long at = row; at < threads * count; at += count) top = std::max(top, rankings[at].top);
        for (long at = row; at < threads * count; at += count)
            total += sum(rankings[at].sums) * std::exp(rankings[at].top - top);
        float normaliser = top + std::log(total);
        for (long at = 0; at < threads * size; at++) log_probs[row * threads * size + at] -= normaliser;
    }
}
