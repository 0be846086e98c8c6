// Attention and norms on rows with no padding: each row names the keys that it sees. H heads of width d.
#include "heads.h"
#include "rows.h"

// What each row attends to: the `counts[row]` slots from `slots[starts[row]]` on, in the order of their positions.
struct Reach {
    const int64_t *slots, *starts, *counts, *positions;
};

// Queries [rows, H, d], `query_stride` apart, over keys and values [slots, 2, H, d], `slot_stride` apart.
// `bias` [H, 2 * farthest + 1] is added by a key's offset from the row's position. It may be null.
// `weights` [rows, longest], if not null, gains the heads' mean attention.
extern "C" void attend_ragged(const float* queries, long query_stride, const float* memory, long slot_stride,
                              const Reach* reach, const float* bias, long farthest, float* out, float* weights,
                              long longest, long rows, long heads, long d, long threads) {
    const long width = heads * d;
    in_parts(rows, threads, [&](long first, long last, long) {
        std::vector<long> offsets;
        std::vector<float> scores, biases;
        for (long row = first; row < last; row++) {
            const long count = reach->counts[row];
            offsets.resize(count), biases.resize(count), scores.resize(count + LANES);
            for (long at = 0; at < count; at++) offsets[at] = reach->slots[reach->starts[row] + at] * slot_stride;
            for (long head = 0; head < heads; head++) {
                for (long at = 0; bias && at < count; at++) {
                    long offset = std::clamp(at - reach->positions[row], -farthest, farthest);
                    biases[at] = bias[head * (2 * farthest + 1) + farthest + offset];
                }
                reader_for(d)(queries + row * query_stride + head * d, memory + head * d, memory + width + head * d,
                              offsets, bias ? biases.data() : nullptr, d, scores.data(), out + row * width + head * d);
                for (long at = 0; weights && at < count; at++) weights[row * longest + at] += scores[at] / heads;
            }
        }
    });
}

// In place.
extern "C" void normalise_ragged(float* x, const Norm* norm, long rows, long width, long threads) {
    in_parts(rows, threads, [&](long first, long last, long) {
        for (long row = first; row < last; row++) normalise(x + row * width, width, *norm);
    });
}
