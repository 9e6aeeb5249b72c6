/* A yes or no for each lane. AVX-512 has registers for these, and GCC makes poor use of them when
 * it is given a vmask. `&`, `|` and `~` work on either form. */
#ifndef BINID_ROBBINS_MONRO_FLAGS_H
#define BINID_ROBBINS_MONRO_FLAGS_H

#include "simd.h"

/* `above` is a > b or unordered, and `reached` its opposite within some lanes. */
#if WIDTH == 8
typedef __mmask8 flags;
INLINE flags above(vdouble a, vdouble b) { return X86(cmp_pd_mask)(b, a, _CMP_NGE_UQ); }
INLINE flags reached(flags in, vdouble a, vdouble b)
{
    return X86(mask_cmp_pd_mask)(in, b, a, _CMP_NLT_UQ);
}
INLINE flags either(flags a, flags b) { return _kor_mask8(a, b); }
INLINE int bits_of(flags f) { return f; }
INLINE flags flags_of(uint64_t bits) { return (flags)bits; }
INLINE vdouble choose(flags f, vdouble yes, vdouble no) { return X86(mask_blend_pd)(f, no, yes); }
INLINE vword add_where(flags f, vword x, vword more)
{
    return (vword)X86(mask_add_epi64)((__m512i)x, f, (__m512i)x, (__m512i)more);
}
#else
typedef vmask flags;
#if WIDTH == 4 /* GCC would negate the comparison by a blend */
INLINE flags above(vdouble a, vdouble b) { return (flags)X86(cmp_pd)(b, a, _CMP_NGE_UQ); }
#else
INLINE flags above(vdouble a, vdouble b) { return ~(a <= b); }
#endif
INLINE flags reached(flags in, vdouble a, vdouble b) { return in & ~(a > b); }
INLINE flags either(flags a, flags b) { return a | b; }
INLINE int bits_of(flags f) { return vbits(f); }
INLINE flags flags_of(uint64_t bits)
{
    flags f;
    EACH_LANE(i) f[i] = -(int64_t)(bits >> i & 1);
    return f;
}
INLINE vdouble choose(flags f, vdouble yes, vdouble no) { return vselect(f, yes, no); }
INLINE vword add_where(flags f, vword x, vword more) { return x + (more & (vword)f); }
#endif

#endif
