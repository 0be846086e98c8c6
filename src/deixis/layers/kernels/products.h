// Rows times a packed matrix, in float32 or int8. A "word" is four bytes: one float, or four int8.
#pragma once
#include "vectors.h"

constexpr int PANEL = 2 * LANES;             // outputs computed together
constexpr int TILE = LANES == 16 ? 10 : 5;   // rows computed together: as many as the registers hold
constexpr int LINE = 16;                     // words in a cache line
constexpr long BLOCK_WORDS = 1 << 16;        // of input, to stay in the second cache

struct Matrix {
    const int32_t* weights;      // [panels, words, PANEL]
    const float *scales, *sums;  // of each output's int8 weights; null for float32
    const float* bias;           // these three are padded to whole panels
    long inputs, outputs, words;
};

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

// In place, times a Hadamard matrix in each block of 4 * LINE. The weights were multiplied by its inverse.
inline void hadamard(float* x, long size) {
    constexpr int VECTORS = 4 * LINE / LANES;
    Ints lanes;
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;
    for (float* end = x + size; x < end; x += 4 * LINE) {
        Floats block[VECTORS];
#pragma GCC unroll 8
        for (int at = 0; at < VECTORS; at++) {
            Floats own = load(x + at * LANES);
#pragma GCC unroll 4
            for (int gap = 1; gap < LANES; gap *= 2) own = shuffled(own, lanes ^ gap) + (lanes & gap ? -own : own);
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
        std::memcpy(x, block, sizeof block);
    }
}

// The input as the product reads it. In int8 each row has its own scale, so none depends on another.
struct Rows {
    long count, words;
    std::vector<float> steps, zeros;  // a number is step * (byte - zero)
    int32_t* values;                  // [tiles, lines, TILE, LINE]

    Rows(const Matrix& matrix, const Norm* norm, const float* x, long count)
        : count(count), words(matrix.words), steps(count), zeros(count),
          values((int32_t*)_mm_malloc(4 * round_up(count, TILE) * words, 64)) {
        std::vector<float> own(words * (matrix.scales ? 4 : 1));
        for (long row = 0; row < count; row++) {
            std::copy_n(x + row * matrix.inputs, matrix.inputs, own.data());
            std::fill(own.begin() + matrix.inputs, own.end(), 0);
            if (norm) normalise(own.data(), matrix.inputs, *norm);
            if (matrix.scales) quantise(own, row);
            else
                for (long word = 0; word < words; word += LINE) std::memcpy(at(row, word), &own[word], 4 * LINE);
        }
    }
    Rows(const Rows&) = delete;
    ~Rows() { _mm_free(values); }

    int32_t* at(long row, long word) const {
        return values + row / TILE * TILE * words + word / LINE * TILE * LINE + row % TILE * LINE + word % LINE;
    }

    void quantise(std::vector<float>& own, long row) {
        hadamard(own.data(), own.size());
        Floats highs = all(1e-30f), lows = {}, broken = {};
        for (size_t at = 0; at < own.size(); at += LANES) {
            Floats x = load(&own[at]);
            highs = larger(highs, x), lows = larger(lows, -x), broken += x * 0;  // NaN must not turn into a number
        }
        float step = (largest(highs) + largest(lows)) / 254, zero = std::ceil(largest(lows) / step);
        for (size_t place = 0; place < own.size(); place += LANES) {
            Ints levels = rounded(load(&own[place]) * (1 / step) + zero);
            store(at(row, place / 4), __builtin_convertvector(levels, Bytes));
        }
        steps[row] = step + sum(broken), zeros[row] = zero;
    }
};

// One panel's outputs for each of COUNT rows.
template <bool INT8, int COUNT>
void multiply_tile(const Matrix& matrix, const Rows& rows, long first, long column, Floats out[][2]) {
    using Sums = std::conditional_t<INT8, Ints, Floats>;
    Sums sums[COUNT][2] = {};
    const int32_t *weights = matrix.weights + column * matrix.words, *line = rows.at(first, 0);
    // The next panel is fetched from memory meanwhile, a share of it by each tile.
    long tiles = (rows.count + TILE - 1) / TILE, pace = 4 * PANEL / tiles + 1;
    const char* ahead = (const char*)(weights + PANEL * matrix.words) + first / TILE * pace * matrix.words;
    for (long done = 0; done < matrix.words; done += LINE, line += TILE * LINE)
#pragma GCC unroll 2
        for (int word = 0; word < LINE; word++, weights += PANEL, ahead += pace) {
            __builtin_prefetch(ahead, 0, 2);
            Sums left = load<Sums>(weights), right = load<Sums>(weights + LANES);
#pragma GCC unroll 10
            for (int row = 0; row < COUNT; row++) {
                if constexpr (INT8) {
                    Ints x = (Ints)X86(set1_epi32)(line[row * LINE + word]);
                    sums[row][0] = add_products(sums[row][0], x, left);
                    sums[row][1] = add_products(sums[row][1], x, right);
                } else {
                    Floats x = all(load<float>(line + row * LINE + word));
                    sums[row][0] += x * left, sums[row][1] += x * right;
                }
            }
        }
    const float *zeros = &rows.zeros[first], *steps = &rows.steps[first];
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
        long at = column + half * LANES;
        Floats bias = load(matrix.bias + at), totals = {}, scales = {};
        if constexpr (INT8) totals = load(matrix.sums + at), scales = load(matrix.scales + at);
#pragma GCC unroll 10
        for (int row = 0; row < COUNT; row++) {
            if constexpr (INT8)
                out[row][half] = (as_floats(sums[row][half]) - zeros[row] * totals) * steps[row] * scales + bias;
            else out[row][half] = sums[row][half] + bias;
        }
    }
}

using TileProduct = decltype(&multiply_tile<false, 1>);

template <int COUNT = TILE>
TileProduct product_for(bool int8, long count) {
    if constexpr (COUNT > 1)
        if (count < COUNT) return product_for<COUNT - 1>(int8, count);
    return int8 ? multiply_tile<true, COUNT> : multiply_tile<false, COUNT>;
}

// Calls `finish(row, column, a, b)` with each row's outputs in each panel.
template <class Finish>
void multiply(const Matrix& matrix, const Rows& rows, long first_panel, long last_panel, Finish finish) {
    Floats out[TILE][2];
    for (long column = first_panel * PANEL; column < last_panel * PANEL; column += PANEL)
        for (long first = 0; first < rows.count; first += TILE) {
            long count = std::min<long>(rows.count - first, TILE);
            product_for(matrix.scales, count)(matrix, rows, first, column, out);
            for (long row = 0; row < count; row++) finish(first + row, column, out[row][0], out[row][1]);
        }
}

inline long rows_at_once(const Matrix& matrix) { return round_up(BLOCK_WORDS / matrix.words + 1, TILE); }
inline long panels_of(const Matrix& matrix) { return round_up(matrix.outputs, PANEL) / PANEL; }
