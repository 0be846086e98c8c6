// Rows times a packed matrix, in float32 or int8.
#pragma once
#include "rows.h"

constexpr int PANEL = 2 * LANES;       // outputs computed together
constexpr long BLOCK_WORDS = 1 << 16;  // of input, to stay in the second cache

struct Matrix {
    const int32_t* weights;      // [panels, words, PANEL]. In int8, each run's words come after one more: its start
    const float *scales, *sums;  // of each output's int8 weights; null for float32
    const float* bias;           // these three are padded to whole panels
    long inputs, outputs, words;
};

inline Rows rows_for(const Matrix& matrix, const Norm* norm, const float* x, long count) {
    return Rows(x, count, matrix.inputs, matrix.words, matrix.scales, norm);
}

// Walks down a panel, a word at a time. Meanwhile each tile fetches its share of the next panel from memory.
struct Walk {
    const int32_t* weights;
    const char* ahead;
    long pace;

    Walk(const Matrix& matrix, long words, const Rows& rows, long first, long column)
        : weights(matrix.weights + column * words), pace(4 * PANEL / ((rows.count + TILE - 1) / TILE) + 1) {
        ahead = (const char*)(weights + PANEL * words) + first / TILE * pace * words;
    }

    template <class Vector>
    void next(Vector& left, Vector& right) {
        __builtin_prefetch(ahead, 0, 2);
        left = load<Vector>(weights), right = load<Vector>(weights + LANES);
        asm("" : "+v"(left), "+v"(right));  // or the compiler loads them again for each row
        weights += PANEL, ahead += pace;
    }
};

// One panel's outputs for each of COUNT rows.
template <int COUNT>
void multiply_floats(const Matrix& matrix, const Rows& rows, long first, long column, Floats out[][2]) {
    Floats sums[COUNT][2] = {}, left, right;
    Walk walk(matrix, matrix.words, rows, first, column);
    const int32_t* line = rows.at(first, 0);
    for (long done = 0; done < matrix.words; done += LINE, line += TILE * LINE)
#pragma GCC unroll 2
        for (int word = 0; word < LINE; word++) {
            walk.next(left, right);
#pragma GCC unroll 10
            for (int row = 0; row < COUNT; row++) {
                Floats x = all(load<float>(line + row * LINE + word));
                sums[row][0] += x * left, sums[row][1] += x * right;
            }
        }
#pragma GCC unroll 10
    for (int row = 0; row < COUNT; row++)
        for (int half = 0; half < 2; half++)
            out[row][half] = sums[row][half] + load(matrix.bias + column + half * LANES);
}

// Adds one run's products to `sums`. Without VNNI they are added in 16 bits first, which saves nearly half of the
// multiplications. They may wrap round on the way, but the start takes ZERO's part away, and what is left fits.
template <int COUNT>
__attribute__((always_inline)) inline void add_run(Walk& walk, const int32_t* inputs, Ints sums[][2]) {
    Ints left, right, own[COUNT][2];
    walk.next(left, right);
#pragma GCC unroll 10
    for (int row = 0; row < COUNT; row++)
        own[row][0] = HAS_VNNI ? sums[row][0] : left, own[row][1] = HAS_VNNI ? sums[row][1] : right;
#pragma GCC unroll 8
    for (int word = 0; word < RUN; word++) {
        walk.next(left, right);
#pragma GCC unroll 10
        for (int row = 0; row < COUNT; row++) {
            Ints x = (Ints)X86(set1_epi32)(inputs[row * LINE + word]);
            own[row][0] = add_products(own[row][0], x, left), own[row][1] = add_products(own[row][1], x, right);
        }
    }
#pragma GCC unroll 10
    for (int row = 0; row < COUNT; row++)
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++)
            sums[row][half] = HAS_VNNI ? own[row][half] : sums[row][half] + halves_added(own[row][half]);
}

template <int COUNT>
void multiply_bytes(const Matrix& matrix, const Rows& rows, long first, long column, Floats out[][2]) {
    Ints sums[COUNT][2] = {};
    Walk walk(matrix, matrix.words + matrix.words / RUN, rows, first, column);
    const int32_t* line = rows.at(first, 0);
    for (long done = 0; done < matrix.words; done += LINE, line += TILE * LINE)
        for (int word = 0; word < LINE; word += RUN) add_run<COUNT>(walk, line + word, sums);
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
        long at = column + half * LANES;
        Floats bias = load(matrix.bias + at), scales = load(matrix.scales + at);
        Ints excess = HAS_VNNI ? ZERO * rounded(load(matrix.sums + at)) : Ints{};
#pragma GCC unroll 10
        for (int row = 0; row < COUNT; row++)
            out[row][half] = as_floats(sums[row][half] - excess) * rows.steps[first + row] * scales + bias;
    }
}

using TileProduct = decltype(&multiply_floats<1>);

template <int COUNT = TILE>
TileProduct product_for(bool int8, long count) {
    if constexpr (COUNT > 1)
        if (count < COUNT) return product_for<COUNT - 1>(int8, count);
    return int8 ? multiply_bytes<COUNT> : multiply_floats<COUNT>;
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
