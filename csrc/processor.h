/* The best instruction set that both the processor and the operating system can run. */
#ifndef BINID_PROCESSOR_H
#define BINID_PROCESSOR_H

#include "dispatch.h"

#ifdef __x86_64__
#include <cpuid.h> /* __builtin_cpu_supports is always false in zig's builds for Windows */

/* Bits of XCR0: the registers that the operating system saves when it switches threads. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

static inline int has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

/* Checks the FEATURES of for_x86.h, and those that a compiler takes them to imply. */
static inline int best_instruction_set(void)
{
    unsigned a, b, c, d, saved;
    unsigned implied = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_AVX | bit_F16C;
    if (!__get_cpuid(1, &a, &b, &c, &d)) return BASELINE;
    if (!has_all(c, implied | bit_FMA | bit_POPCNT | bit_OSXSAVE)) return BASELINE;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0)); /* faults without OSXSAVE */
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return BASELINE;
    if (!has_all(saved, SAVES_YMM) || !has_all(b, bit_AVX2 | bit_BMI | bit_BMI2)) return BASELINE;
    int wide = has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW);
    /* VBMI2 leaves out the first processors with AVX-512, whose clocks it slows. */
    return wide && has_all(saved, SAVES_ZMM) && has_all(c, bit_AVX512VBMI2) ? AVX512 : AVX2;
}
#else
static inline int best_instruction_set(void) { return BASELINE; }
#endif

#endif
