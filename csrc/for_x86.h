/* Compiles the file that BODY names for AVX2 with FMA or, if AVX512_WIDTH is set, for AVX-512 with
 * vectors of that many doubles. Other processors have no use for either. processor.h must check
 * every one of the FEATURES. */
#include <math.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>

#ifdef AVX512_WIDTH
#define WIDTH AVX512_WIDTH
#define KERNEL_TABLE(family) family##_avx512
#define FEATURES "avx2,fma,bmi,bmi2,popcnt,avx512f,avx512dq,avx512vl,avx512bw"
#else
#define WIDTH 4
#define KERNEL_TABLE(family) family##_avx2
#define FEATURES "avx2,fma,bmi,bmi2,popcnt"
#endif

#define PRAGMA(text) _Pragma(#text)
#define EXPANDED_PRAGMA(text) PRAGMA(text)

#ifdef __clang__
EXPANDED_PRAGMA(clang attribute push(__attribute__((target(FEATURES))), apply_to = function))
#include BODY
#pragma clang attribute pop
#else
EXPANDED_PRAGMA(GCC target(FEATURES))
#include BODY
#endif
#endif
