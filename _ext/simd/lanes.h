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

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})
#endif

#if defined(__AVX512F__)
static inline vec where_less(vec a, vec b, vec x, vec y) { return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a, b, _CMP_LT_OQ), y, x); }
static inline vec lookup16(const double *table, vec low_bits) { return _mm512_permutex2var_pd(_mm512_loadu_pd(table), (__m512i)low_bits, _mm512_loadu_pd(table + 8)); }
static inline vec times_power_of_two(vec a, vec floored) { return _mm512_scalef_pd(a, floored); }
#else
#define lookup16(table, low_bits) ((void)(table), (low_bits)) /* these two are only called with eight lanes */
#define times_power_of_two(a, floored) (a)
static inline vec where_less(vec a, vec b, vec x, vec y) { bits m = (bits)(a < b); return (vec)((m & (bits)x) | (~m & (bits)y)); }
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

#define EVEN(i) 2 * i
#define ODD(i) 2 * i + 1
#define SPACED(i) *(const double *)(first + i * step)
#define GATHERED(i) tables[i][entry]

static inline vec splat(double x) { return x - (vec){0}; }
static inline double lane(vec a, ptrdiff_t i) { return a[i]; }
static inline vec vabs(vec a) { return (vec)((bits)a << 1 >> 1); }
static inline vec evens(vec a, vec b) { return SHUFFLE(a, b, EACH_LANE(EVEN)); }
static inline vec odds(vec a, vec b) { return SHUFFLE(a, b, EACH_LANE(ODD)); }
static inline vec spaced(const char *first, ptrdiff_t step) { return (vec){EACH_LANE(SPACED)}; }
static inline vec gathered(const double **tables, ptrdiff_t entry) { return (vec){EACH_LANE(GATHERED)}; }
static inline vec low_bits_to_exponent(vec a) { return (vec)((bits)a << 52); }
static inline vec exponent_to_low_bits(vec a) { return (vec)((bits)a >> 52 | (bits)splat(0x1p52)); }

/* The same register as twice as many floats. Declared in singles.pxd. */
typedef float single __attribute__((vector_size(8 * LANES), may_alias));
typedef uint32_t single_bits __attribute__((vector_size(8 * LANES)));

#define WIDENED(i) first[i]
static inline vec widened(const float *first) { return (vec){EACH_LANE(WIDENED)}; }
static inline void narrow(float *first, vec a) { typedef float half __attribute__((vector_size(4 * LANES), may_alias)); *(half *)first = __builtin_convertvector(a, half); }
static inline single single_splat(double x) { return (float)x - (single){0}; }
static inline single single_abs(single a) { return (single)((single_bits)a << 1 >> 1); }
static inline single single_low_bits_to_exponent(single a) { return (single)((single_bits)a << 23); }
#if defined(__AVX512F__)
static inline single single_where_less(single a, single b, single x, single y) { return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), y, x); }
#else
static inline single single_where_less(single a, single b, single x, single y) { single_bits m = (single_bits)(a < b); return (single)((m & (single_bits)x) | (~m & (single_bits)y)); }
#endif

static inline int single_any(single a) { uint64_t found = 0; for (int i = 0; i < LANES; i++) found |= ((bits)single_abs(a))[i]; return found != 0; }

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
