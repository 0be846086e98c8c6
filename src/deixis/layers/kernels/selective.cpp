// Selective attention's words: each query reads the sentences that were chosen for it, and no others.
#include "vectors.h"

struct Choices {
    const float *queries, *keys, *values;      // [H * M, d], and [H * N, d] twice
    const int64_t *askers, *firsts, *lengths;  // for each choice, in order of asker: its query, and its run of words
    const float* shares;                       // its weight
    long count, heads, queries_a_head, d, is_sparse;
};

namespace {
// Scores below the threshold of those still kept are dropped until none is (Michelot 1986).
void sparsemax(float* scores, long size) {
    const float top = *std::max_element(scores, scores + size);
    for (long at = 0; at < size; at++) scores[at] -= top;
    float threshold = -1;
    for (long before = size + 1;;) {
        float total = 0;
        long kept = 0;
        for (long at = 0; at < size; at++)
            if (scores[at] > threshold) total += scores[at], kept++;
        if (kept >= before || !kept) break;
        threshold = (total - 1) / kept, before = kept;
    }
    for (long at = 0; at < size; at++) scores[at] = std::max(scores[at] - threshold, 0.f);
}

inline void add_scaled(float* to, const float* from, float factor, long size) {
    long at = 0;
    for (; at + LANES <= size; at += LANES) store(to + at, load(to + at) + factor * load(from + at));
    for (; at < size; at++) to[at] += factor * from[at];
}

// Calls `use(choice, weights of its words)`. A thread takes whole heads, so no two write to one place.
template <class Use>
void for_each_choice(const Choices& given, long threads, Use use) {
    in_parts(given.heads, threads, [&](long first, long last, long) {
        auto start_of = [&](long head) {
            const int64_t* askers = given.askers;
            return std::lower_bound(askers, askers + given.count, head * given.queries_a_head) - askers;
        };
        std::vector<float> weights;
        for (long choice = start_of(first), end = start_of(last), d = given.d; choice < end; choice++) {
            const long length = given.lengths[choice];
            const float *query = given.queries + given.askers[choice] * d;
            const float* keys = given.keys + given.firsts[choice] * d;
            if (!length) continue;
            weights.resize(2 * length + LANES);  // the second half is the user's
            for (long word = 0; word < length; word++) weights[word] = dot(query, keys + word * d, d);
            (given.is_sparse ? sparsemax : softmax)(weights.data(), length);
            use(choice, weights.data());
        }
    });
}
}  // namespace

// `out` [H * M, d] starts at zero.
extern "C" void read_words(const Choices* given, float* out, long threads) {
    for_each_choice(*given, threads, [given, out, d = given->d](long choice, float* weights) {
        for (long word = 0; word < given->lengths[choice]; word++)
            if (weights[word] != 0)
                add_scaled(out + given->askers[choice] * d, given->values + (given->firsts[choice] + word) * d,
                           given->shares[choice] * weights[word], d);
    });
}

// The four gradients start at zero.
extern "C" void read_words_backwards(const Choices* given, const float* of_out, float* of_queries, float* of_keys,
                                     float* of_values, float* of_shares, long threads) {
    for_each_choice(*given, threads, [=, d = given->d](long choice, float* weights) {
        const long length = given->lengths[choice];
        const long asker = given->askers[choice] * d, first = given->firsts[choice] * d;
        float *pulls = weights + length, share = given->shares[choice], weighted = 0, plain = 0, kept = 0;
        for (long word = 0; word < length; word++) {
            if (weights[word] == 0) continue;
            pulls[word] = dot(of_out + asker, given->values + first + word * d, d);
            weighted += weights[word] * pulls[word], plain += pulls[word], kept++;
        }
        of_shares[choice] = weighted;
        for (long word = 0; word < length; word++) {
            if (weights[word] == 0) continue;
            float of_score = given->is_sparse ? pulls[word] - plain / kept : weights[word] * (pulls[word] - weighted);
            add_scaled(of_values + first + word * d, of_out + asker, share * weights[word], d);
            add_scaled(of_keys + first + word * d, given->queries + asker, share * of_score, d);
            add_scaled(of_queries + asker, given->keys + first + word * d, share * of_score, d);
        }
    });
}

// Lists the places in `scores` [rows, size] to which sparsemax gives weight, and their number. One thread is enough.
extern "C" void sparsemax_support(const float* scores, int64_t* places, int64_t* count, long rows, long size, long) {
    std::vector<float> row(round_up(size, LANES), -INFINITY);
    *count = 0;
    for (long first = 0; first < rows * size; first += size) {
        std::copy_n(scores + first, size, row.data());
        Floats tops = all(-INFINITY);
        for (long at = 0; at < size; at += LANES) tops = larger(tops, load(&row[at]));
        float top = largest(tops), threshold = -1;
        for (long before = size + 1;;) {
            Floats total = {};
            long kept = 0;
            for (long at = 0; at < size; at += LANES) {
                Floats x = load(&row[at]) - top;
                total += x > threshold ? x : Floats{}, kept += __builtin_popcount(lanes_above(x, threshold));
            }
            if (kept >= before || !kept) break;
            threshold = (sum(total) - 1) / kept, before = kept;
        }
        for (long at = 0; at < size; at += LANES)
            for (unsigned lanes = lanes_above(load(&row[at]) - top, threshold); lanes; lanes &= lanes - 1)
                places[(*count)++] = first + at + __builtin_ctz(lanes);
    }
}
