// The input of a product, as it reads it: normalised, and in float32 or int8. A "word" is a float, or four int8.
#pragma once
#include "vectors.h"

constexpr int TILE = LANES == 16 ? 10 : 5;  // rows computed together: as many as the registers hold
constexpr int LINE = 16;                    // words in a cache line
constexpr int BLOCK = 4 * LINE;             // int8 inputs in a line. Word w holds those at w, w + LINE, ...
constexpr int RUN = 8;                      // words whose products are added in 16 bits, for each half of a word
constexpr int ZERO = 128;                   // the byte that stands for it
constexpr float LONGEST_RUN = 208;          // a run's length as a vector, in steps. See `quantised` in products.py

struct Norm {
    const float *gain, *bias;  // no bias makes it an RMS norm
    float epsilon;
};

inline void normalise(float* x, long size, const Norm& norm) {
    if (norm.bias) {
        float mean = 0;
#pragma omp simd reduction(+ : mean)
        for (long at = 0; at < size; at++) mean += x[at];
        mean /= size;
        for (long at = 0; at < size; at++) x[at] -= mean;
    }
    float scale = 1 / std::sqrt(dot(x, x, size) / size + norm.epsilon);
    for (long at = 0; at < size; at++) x[at] *= scale * norm.gain[at];
    if (norm.bias)
        for (long at = 0; at < size; at++) x[at] += norm.bias[at];
}

inline void rotate_block(float* x) {
    constexpr int VECTORS = BLOCK / LANES;
    Floats block[VECTORS];
#pragma GCC unroll 8
    for (int at = 0; at < VECTORS; at++) {
        // Without these signs, all-positive inputs such as a ReLU's would pile up in the first place.
        Ints places = LANE_NUMBERS + at * LANES, shared = places & places >> 3;
        Floats own = load(x + at * LANES) * ((shared ^ shared >> 1 ^ shared >> 2) & 1 ? all(-1) : all(1));
#pragma GCC unroll 4
        for (int gap = 1; gap < LANES; gap *= 2)
            own = shuffled(own, LANE_NUMBERS ^ gap) + own * (LANE_NUMBERS & gap ? all(-1) : all(1));
        block[at] = own;
    }
#pragma GCC unroll 3
    for (int gap = 1; gap < VECTORS; gap *= 2)
#pragma GCC unroll 8
        for (int at = 0; at < VECTORS; at++)
            if (!(at & gap)) {
                Floats first = block[at], second = block[at + gap];
                block[at] = first + second, block[at + gap] = first - second;
            }
#pragma GCC unroll 8
    for (int at = 0; at < VECTORS; at++) store(x + at * LANES, block[at]);
}

// In place, times Hadamard matrices of the largest power of two that divides the size. The weights have the inverse.
inline void rotate(float* x, long size) {
    for (long first = 0; first < size; first += BLOCK) rotate_block(x + first);
    for (long gap = BLOCK; size % (2 * gap) == 0; gap *= 2)
        for (float* pair = x; pair < x + size; pair += 2 * gap)
            for (long at = 0; at < gap; at += LANES) {
                Floats first = load(pair + at), second = load(pair + gap + at);
                store(pair + at, first + second), store(pair + gap + at, first - second);
            }
}

// The finest step at which every number fits a byte and no run is too long. NaN must not turn into a number.
inline float step_for(const float* x, long size) {
    Floats highs = all(1e-30f), squares = {}, broken = {};
    for (const float* half = x; half < x + size; half += 2 * LINE)
        for (int word = 0; word < LINE; word += LANES) {
            Floats a = load(half + word), b = load(half + LINE + word), runs = a * a + b * b;
#pragma GCC unroll 3
            for (int gap = 1; gap < RUN; gap *= 2) runs += shuffled(runs, LANE_NUMBERS ^ gap);
            highs = larger(highs, larger(larger(a, -a), larger(b, -b)));
            squares = larger(squares, runs), broken += runs * 0;
        }
    return std::max(largest(highs) / (ZERO - 1), std::sqrt(largest(squares)) / LONGEST_RUN) + sum(broken);
}

// In int8 each row has its own step, so none depends on another.
struct Rows {
    long count, words;
    std::vector<float> steps;  // a number is step * (byte - ZERO)
    int32_t* values;           // [tiles, lines, TILE, LINE]

    Rows(const float* x, long count, long inputs, long words, bool int8, const Norm* norm)
        : count(count), words(words), steps(count),
          values((int32_t*)_mm_malloc(4 * round_up(count, TILE) * words, 64)) {
        std::vector<float> own(words * (int8 ? 4 : 1));
        for (long row = 0; row < count; row++) {
            std::fill(std::copy_n(x + row * inputs, inputs, own.begin()), own.end(), 0);
            if (norm) normalise(own.data(), inputs, *norm);
            if (int8) quantise(own.data(), row);
            else
                for (long word = 0; word < words; word += LINE) std::memcpy(at(row, word), &own[word], 4 * LINE);
        }
    }
    Rows(const Rows&) = delete;
    ~Rows() { _mm_free(values); }

    // The line that starts at `word`.
    int32_t* at(long row, long word) const { return values + (row / TILE * words + word) * TILE + row % TILE * LINE; }

    void quantise(float* x, long row) {
        rotate(x, 4 * words);
        steps[row] = step_for(x, 4 * words);
        const float share = 1 / steps[row];
        for (long line = 0; line < words; line += LINE, x += BLOCK)
            for (int word = 0; word < LINE; word += LANES) {
                Unsigned bytes = {};
#pragma GCC unroll 4
                for (int byte = 0; byte < 4; byte++)
                    bytes |= (Unsigned)(rounded(load(x + byte * LINE + word) * share) + ZERO) << 8 * byte;
                store(at(row, line) + word, bytes);
            }
    }
};
