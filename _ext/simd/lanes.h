/* The vector type and the primitives that Cython cannot spell. Declared in lanes.pxd. */
#ifndef ROBIC_LANES_H
#define ROBIC_LANES_H

#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__AVX512F__)
#define LANES 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#define X86(op) _mm512_##op##_pd
#define X86_SINGLE(op) _mm512_##op##_ps
#elif defined(__AVX2__)
#define LANES 4
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#define X86(op) _mm256_##op##_pd
#define X86_SINGLE(op) _mm256_##op##_ps
#else
#define LANES 2
#define EACH_LANE(f) f(0), f(1)
#if defined(__x86_64__)
#define X86(op) _mm_##op##_pd
#define X86_SINGLE(op) _mm_##op##_ps
#endif
#endif

/* Running sums that fit in registers beside their operands. */
#if defined(__AVX512F__) || defined(__aarch64__)
#define ACCUMULATORS 24
#else
#define ACCUMULATORS 12
#endif

/* Independent vectors that a long chain of operations takes step by step, side by side. More
   would spill their registers. */
#define ABREAST 4

typedef double vec __attribute__((vector_size(8 * LANES), may_alias));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));

/* The return type of a function that must be inlined, so that its constant arguments fold. */
#define inlined __attribute__((always_inline)) void
/* That of one that must not be, so that its loops have the registers to themselves. */
#define outlined __attribute__((noinline)) void

/* Call f(size, ...) with size as a compile-time constant, for 1 <= size <= 9. */
#define SIZE_CASE(f, size, ...) case size: f(size, __VA_ARGS__); break;
#define by_size(f, size, ...) switch (size) { \
    SIZE_CASE(f, 1, __VA_ARGS__) SIZE_CASE(f, 2, __VA_ARGS__) SIZE_CASE(f, 3, __VA_ARGS__) \
    SIZE_CASE(f, 4, __VA_ARGS__) SIZE_CASE(f, 5, __VA_ARGS__) SIZE_CASE(f, 6, __VA_ARGS__) \
    SIZE_CASE(f, 7, __VA_ARGS__) SIZE_CASE(f, 8, __VA_ARGS__) SIZE_CASE(f, 9, __VA_ARGS__) }

/* Call f(count, first, ...) on consecutive runs of 0 .. total - 1, with count a compile-time
   constant: ABREAST while that many are left, and then 1. */
#define in_runs(f, total, ...) do { ptrdiff_t first_ = 0, total_ = (total); \
    _Pragma("GCC unroll 1") for (; first_ + ABREAST <= total_; first_ += ABREAST) f(ABREAST, first_, __VA_ARGS__); \
    _Pragma("GCC unroll 1") for (; first_ < total_; first_++) f(1, first_, __VA_ARGS__); } while (0)

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})
#endif

/* A blend is one instruction, but against a constant 0 so is the mask, and more ports run that. */
#define MASKED(type, integers, mask, x, y) (type)(((integers)(mask) & (integers)x) | (~(integers)(mask) & (integers)y))
#if defined(__AVX2__)
#define IS_ZERO(a) (__builtin_constant_p(a[0]) && a[0] == 0)
#define SELECT(type, integers, blend, mask, x, y) (IS_ZERO(x) || IS_ZERO(y) ? MASKED(type, integers, mask, x, y) : blend(y, x, (type)(mask)))
#else
#define SELECT(type, integers, blend, mask, x, y) MASKED(type, integers, mask, x, y)
#endif

#if defined(__AVX512F__)
static inline vec where_less(vec a, vec b, vec x, vec y) { return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a, b, _CMP_LT_OQ), y, x); }
static inline vec lookup16(const double *table, vec low_bits) { return _mm512_permutex2var_pd(_mm512_loadu_pd(table), (__m512i)low_bits, _mm512_loadu_pd(table + 8)); }
static inline vec times_power_of_two(vec a, vec floored) { return _mm512_scalef_pd(a, floored); }
#else
#define lookup16(table, low_bits) ((void)(table), (low_bits)) /* these two are only called with eight lanes */
#define times_power_of_two(a, floored) (a)
static inline vec where_less(vec a, vec b, vec x, vec y) { return SELECT(vec, bits, X86(blendv), a < b, x, y); }
#endif

#if defined(X86)
static inline vec vmin(vec a, vec b) { return X86(min)(a, b); }
static inline vec vmax(vec a, vec b) { return X86(max)(a, b); }
static inline vec vsqrt(vec a) { return X86(sqrt)(a); }
#else
static inline vec vmin(vec a, vec b) { return where_less(a, b, a, b); }
static inline vec vmax(vec a, vec b) { return where_less(b, a, a, b); }
static inline vec vsqrt(vec a) { return (vec){__builtin_sqrt(a[0]), __builtin_sqrt(a[1])}; }
#endif

#define FIRST_OF_PAIR(i) i / 2 * 2 + i % 2 * LANES
#define SECOND_OF_PAIR(i) FIRST_OF_PAIR(i) + 1
#define EVEN_PAIR(i) i / 2 * 4 + i % 2
#define ODD_PAIR(i) EVEN_PAIR(i) + 2
#define SPACED(i) *(const double *)(first + i * step)
#define GATHERED(i) tables[i][entry]

static inline vec splat(double x) { return x - (vec){0}; }
static inline double lane(vec a, ptrdiff_t i) { return a[i]; }
static inline ptrdiff_t low_bits(const vec *a, ptrdiff_t i) { typedef uint64_t word __attribute__((may_alias)); return (uint32_t)((const word *)a)[i]; }
static inline vec vabs(vec a) { return (vec)((bits)a << 1 >> 1); }
static inline vec firsts_of_pairs(vec a, vec b) { return SHUFFLE(a, b, EACH_LANE(FIRST_OF_PAIR)); }
static inline vec seconds_of_pairs(vec a, vec b) { return SHUFFLE(a, b, EACH_LANE(SECOND_OF_PAIR)); }
static inline vec even_pairs(vec a, vec b) { return SHUFFLE(a, b, EACH_LANE(EVEN_PAIR)); }
static inline vec odd_pairs(vec a, vec b) { return SHUFFLE(a, b, EACH_LANE(ODD_PAIR)); }
static inline vec unaligned(const double *first) { typedef vec loose __attribute__((aligned(8))); return *(const loose *)first; }
static inline vec spaced(const char *first, ptrdiff_t step) { return (vec){EACH_LANE(SPACED)}; }
static inline vec gathered(const double **tables, ptrdiff_t entry) { return (vec){EACH_LANE(GATHERED)}; }
static inline vec low_bits_to_exponent(vec a) { return (vec)((bits)a << 52); }
static inline vec exponent_to_low_bits(vec a) { return (vec)((bits)a >> 52 | (bits)splat(0x1p52)); }

#if defined(__AVX512F__)
static inline ptrdiff_t pack_between(double *out, vec a, vec key, double low, double high) {
    __mmask8 kept = _mm512_mask_cmp_pd_mask(_mm512_cmp_pd_mask(splat(low), key, _CMP_LT_OQ), key, splat(high), _CMP_LT_OQ);
    _mm512_storeu_pd(out, _mm512_maskz_compress_pd(kept, a));
    return __builtin_popcount(kept);
}
#else
static inline ptrdiff_t pack_between(double *out, vec a, vec key, double low, double high) {
    bits kept = (bits)((low < key) & (key < high));
    ptrdiff_t count = 0;
    for (int i = 0; i < LANES; i++) { out[count] = a[i]; count -= kept[i]; }
    return count;
}
#endif

/* The same register as twice as many floats. Declared in singles.pxd. */
typedef float single __attribute__((vector_size(8 * LANES), may_alias));
typedef uint32_t single_bits __attribute__((vector_size(8 * LANES)));

typedef float half_single __attribute__((vector_size(4 * LANES), may_alias));
#if defined(__AVX512F__)
static inline vec widened(const float *first) { return _mm512_cvtps_pd(*(const half_single *)first); }
#elif defined(__AVX2__)
static inline vec widened(const float *first) { return _mm256_cvtps_pd(*(const half_single *)first); }
#else
static inline vec widened(const float *first) { return (vec){first[0], first[1]}; }
#endif
static inline vec widened_half(single a, int half) { union { single whole; half_single halves[2]; } parts = {a}; return widened((const float *)&parts.halves[half]); }
static inline void narrow(float *first, vec a) { *(half_single *)first = __builtin_convertvector(a, half_single); }
static inline single single_splat(double x) { return (float)x - (single){0}; }
static inline single single_abs(single a) { return (single)((single_bits)a << 1 >> 1); }
static inline single single_low_bits_to_exponent(single a) { return (single)((single_bits)a << 23); }
#if defined(__AVX512F__)
static inline single single_where_less(single a, single b, single x, single y) { return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), y, x); }
#else
static inline single single_where_less(single a, single b, single x, single y) { return SELECT(single, single_bits, X86_SINGLE(blendv), a < b, x, y); }
#endif

#if defined(__AVX512F__)
static inline int single_any(single a) { return _mm512_cmp_ps_mask(a, (single){0}, _CMP_NEQ_UQ) != 0; }
#elif defined(X86)
static inline int single_any(single a) { return X86_SINGLE(movemask)((single)(a != 0)) != 0; }
#else
static inline int single_any(single a) { return a[0] != 0 || a[1] != 0 || a[2] != 0 || a[3] != 0; }
#endif

#if defined(X86)
static inline single single_min(single a, single b) { return X86_SINGLE(min)(a, b); }
static inline single single_max(single a, single b) { return X86_SINGLE(max)(a, b); }
static inline single single_sqrt(single a) { return X86_SINGLE(sqrt)(a); }
#else
static inline single single_min(single a, single b) { return single_where_less(a, b, a, b); }
static inline single single_max(single a, single b) { return single_where_less(b, a, a, b); }
static inline single single_sqrt(single a) { return (single){__builtin_sqrtf(a[0]), __builtin_sqrtf(a[1]), __builtin_sqrtf(a[2]), __builtin_sqrtf(a[3])}; }
#endif

#endif
