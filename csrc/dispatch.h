/* Which instruction set this processor can run. */
#ifndef BINID_DISPATCH_H
#define BINID_DISPATCH_H

static inline int cpu_has_avx2(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi2");
#else
    return 0;
#endif
}

#ifdef __aarch64__
#define BASELINE_NAME "neon"
#else
#define BASELINE_NAME "baseline"
#endif

#endif
