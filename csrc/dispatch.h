/* The instruction sets, and each family's table of kernels for one. */
#ifndef BINID_DISPATCH_H
#define BINID_DISPATCH_H

/* Each includes those before it. */
enum { BASELINE, AVX2, AVX512 };

#ifdef __x86_64__
#define CHOOSE(family, set)                                                                        \
    (set == AVX512 ? &family##_avx512 : set == AVX2 ? &family##_avx2 : &family##_baseline)
#else
#define CHOOSE(family, set) (&family##_baseline)
#endif

/* Declares the tables of a family, and <family>_for(set), which picks one. */
#define DECLARE_TABLES(family)                                                                     \
    extern const family##_kernels family##_baseline, family##_avx2, family##_avx512;               \
    static inline const family##_kernels *family##_for(int set) { return CHOOSE(family, set); }

#ifdef __aarch64__
#define BASELINE_NAME "neon"
#else
#define BASELINE_NAME "baseline"
#endif

#endif
