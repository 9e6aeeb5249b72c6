/* Compiles the file that BODY names for AVX2 with FMA. Other processors get a copy of the
 * baseline that is never chosen, so that the same tables link everywhere. */
#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>
#define BINID_AVX2
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,bmi,bmi2,popcnt"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,bmi,bmi2,popcnt")
#endif
#endif

#define KERNEL_TABLE(family) family##_avx2
#include BODY

#if defined __x86_64__ && defined __clang__
#pragma clang attribute pop
#endif
