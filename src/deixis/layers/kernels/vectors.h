// One register's worth of numbers, for AVX-512 or AVX2.
#pragma once
#include <immintrin.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#if defined(__AVX512BW__)
constexpr int LANES = 16;
#define X86(name) _mm512_##name
#elif defined(__AVX2__) && defined(__FMA__)
constexpr int LANES = 8;
#define X86(name) _mm256_##name
#else
#error "The kernels need AVX2."
#endif

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef long long Bits __attribute__((vector_size(4 * LANES)));  // what the integer intrinsics take
typedef long long HalfBits __attribute__((vector_size(2 * LANES)));
typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));
typedef uint32_t Unsigned __attribute__((vector_size(4 * LANES)));

template <class Value = Floats>
inline Value load(const void* from) {
    Value value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class Value>
inline void store(void* to, Value value) { std::memcpy(to, &value, sizeof value); }

inline Floats load_bfloat16(const void* from) {
    return (Floats)((Unsigned)X86(cvtepu16_epi32)((HalfBits)load<Halves>(from)) << 16);
}

inline void store_bfloat16(void* to, Floats x) {  // to the nearest, and ties to even
#if defined(__AVX512BF16__)
    store(to, _mm512_cvtneps_pbh(x));
#else
    Unsigned bits = (Unsigned)x;
    store(to, __builtin_convertvector((bits + 0x7fff + (bits >> 16 & 1)) >> 16, Halves));
#endif
}

inline Floats all(float x) { return X86(set1_ps)(x); }
inline Floats larger(Floats a, Floats b) { return X86(max_ps)(a, b); }
inline Ints rounded(Floats x) { return (Ints)X86(cvtps_epi32)(x); }
inline Floats as_floats(Ints x) { return __builtin_convertvector(x, Floats); }
inline long round_up(long size, long multiple) { return (size + multiple - 1) / multiple * multiple; }

#if defined(__AVX512BW__)
constexpr Ints LANE_NUMBERS = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
inline Floats shuffled(Floats x, Ints lanes) { return _mm512_permutexvar_ps((Bits)lanes, x); }
inline float sum(Floats x) { return _mm512_reduce_add_ps(x); }
inline float largest(Floats x) { return _mm512_reduce_max_ps(x); }
inline unsigned lanes_above(Floats x, float floor) { return _mm512_cmp_ps_mask(x, all(floor), _CMP_GT_OQ); }
#else
constexpr Ints LANE_NUMBERS = {0, 1, 2, 3, 4, 5, 6, 7};
inline Floats shuffled(Floats x, Ints lanes) { return _mm256_permutevar8x32_ps(x, (Bits)lanes); }
template <class Join>
inline float reduced(Floats x, Join join) {
    __m128 half = join(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = join(half, _mm_movehl_ps(half, half));
    return join(half, _mm_movehdup_ps(half))[0];
}
inline float sum(Floats x) { return reduced(x, [](__m128 a, __m128 b) { return a + b; }); }
inline float largest(Floats x) { return reduced(x, [](__m128 a, __m128 b) { return _mm_max_ps(a, b); }); }
inline unsigned lanes_above(Floats x, float floor) {
    return _mm256_movemask_ps(_mm256_cmp_ps(x, all(floor), _CMP_GT_OQ));
}
#endif

#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && !defined(__AVX512BW__))
constexpr bool HAS_VNNI = true;
#else
constexpr bool HAS_VNNI = false;
#endif

// Each lane gains four unsigned bytes times four signed ones. Without VNNI, each half of it gains two, in 16 bits.
inline Ints add_products(Ints sums, Ints inputs, Ints weights) {
#if defined(__AVX512VNNI__)
    return (Ints)X86(dpbusd_epi32)((Bits)sums, (Bits)inputs, (Bits)weights);
#elif defined(__AVXVNNI__) && !defined(__AVX512BW__)
    return (Ints)_mm256_dpbusd_avx_epi32((Bits)sums, (Bits)inputs, (Bits)weights);
#else
    sums = (Ints)X86(add_epi16)((Bits)sums, X86(maddubs_epi16)((Bits)inputs, (Bits)weights));
    asm("" : "+v"(sums));  // or the compiler reorders the additions, and runs out of registers
    return sums;
#endif
}

inline Ints halves_added(Ints x) { return (Ints)X86(madd_epi16)((Bits)x, X86(set1_epi16)(1)); }

// e^x for x <= 0, to about 3e-6 of itself: a power of two, times Taylor's series for the rest. NaN stays NaN.
inline Floats exponential(Floats x) {
    x = larger(all(-60), x);
    Ints twos = rounded(x * 1.44269504f);
    Floats r = x - as_floats(twos) * 0.69314718f;
    Floats series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f)))));
    return series * (Floats)((twos + 127) << 23);
}

inline float dot(const float* a, const float* b, long size) {
    Floats sums = {};
    long at = 0;
#pragma GCC unroll 4
    for (; at + LANES <= size; at += LANES) sums += load(a + at) * load(b + at);
    float total = sum(sums);
    for (; at < size; at++) total += a[at] * b[at];
    return total;
}

// Turns pairs by their cosines and sines, one way (1) or back (-1).
inline void turn(float* x, const float* turns, long size, float way) {
    Ints other, first;
    Floats signs;
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++)
        other[lane] = lane ^ 1, first[lane] = lane & ~1, signs[lane] = lane % 2 ? 1 : -1;
    long at = 0;
    for (; at + LANES <= size; at += LANES) {
        Floats own = load(x + at), both = load(turns + at);
        Floats cosines = shuffled(both, first), sines = shuffled(both, first + 1);
        store(x + at, own * cosines + shuffled(own, other) * sines * signs * way);
    }
    for (; at < size; at += 2) {
        float a = x[at], b = x[at + 1], cosine = turns[at], sine = way * turns[at + 1];
        x[at] = a * cosine - b * sine, x[at + 1] = b * cosine + a * sine;
    }
}

// In place; all zero if every score is -inf. There must be room after the scores, up to a multiple of LANES.
inline void softmax(float* scores, long size) {
    std::fill(scores + size, scores + round_up(size, LANES), -INFINITY);
    Floats tops = all(-1e30f), sums = {};
    for (long at = 0; at < size; at += LANES) tops = larger(tops, load(scores + at));
    float top = largest(tops);
    for (long at = 0; at < size; at += LANES) {
        Floats below = load(scores + at) - top, powers = below < -50 ? Floats{} : exponential(below);
        store(scores + at, powers);
        sums += powers;
    }
    float share = 1 / std::max(sum(sums), 1e-30f);
    for (long at = 0; at < size; at += LANES) store(scores + at, load(scores + at) * share);
}

// Calls `work(first, last, part)` for each of `threads` even parts of a range.
template <class Work>
inline void in_parts(long size, long threads, Work work) {
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (long part = 0; part < threads; part++) work(size * part / threads, size * (part + 1) / threads, part);
}
