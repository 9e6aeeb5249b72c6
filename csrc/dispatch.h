/* Which instruction sets this processor can run, and each family's table of kernels for one. */
#ifndef BINID_DISPATCH_H
#define BINID_DISPATCH_H

/* Each includes those before it. */
enum { BASELINE, AVX2, AVX512 };

#ifdef __x86_64__
#define CPU_HAS __builtin_cpu_supports

/* VBMI2 leaves out the first processors with AVX-512, whose clocks it slows. */
static inline int best_instruction_set(void)
{
    if (!(CPU_HAS("avx2") && CPU_HAS("fma") && CPU_HAS("bmi2"))) return BASELINE;
    int wide = CPU_HAS("avx512dq") && CPU_HAS("avx512vl") && CPU_HAS("avx512bw");
    return wide && CPU_HAS("avx512vbmi2") ? AVX512 : AVX2;
}

#define CHOOSE(family, set)                                                                        \
    (set == AVX512 ? &family##_avx512 : set == AVX2 ? &family##_avx2 : &family##_baseline)
#else
static inline int best_instruction_set(void) { return BASELINE; }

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
