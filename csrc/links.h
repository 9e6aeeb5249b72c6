/* The links: the shapes F that a response curve, or the noise's distribution, may have.
 *
 * A link is two functions here, named in the three choices among them, and a row of
 * binid/_stats/links.py. Nothing else knows the shapes. */
#ifndef BINID_LINKS_H
#define BINID_LINKS_H

#define SPECIAL_MAY_FUSE
#include "special.h"

enum { NORMAL, LOGISTIC, GUMBEL };

/* Calls an inlined function with the link as a constant, so that each link gets its own loop. */
#define WITH_LINK(link, function, ...)                                                             \
    ((link) == NORMAL     ? function(NORMAL, __VA_ARGS__)                                          \
     : (link) == LOGISTIC ? function(LOGISTIC, __VA_ARGS__)                                        \
                          : function(GUMBEL, __VA_ARGS__))

/* An outcome of probability p. Its log is exponent - log(divisor), which never underflows. */
typedef struct {
    vdouble probability, exponent, divisor;
    /* The size of the first derivative of log p in z, and minus the second. */
    vdouble slope, curvature;
} outcome;

/* The `rare` outcome is a one where z < 0, and a zero elsewhere. The compiler drops whatever the
 * caller does not read. */
typedef struct {
    outcome rare, common;
    vdouble log_pdf, pdf_slope, pdf_curvature; /* log f, its derivative, and minus its second */
} outcomes;

/* The costly terms of a link, from which the rest follows by arithmetic. */
typedef struct {
    vdouble first, second;
} link_terms;

INLINE outcome pick(vmask where, outcome yes, outcome no)
{
    return (outcome){vselect(where, yes.probability, no.probability),
                     vselect(where, yes.exponent, no.exponent),
                     vselect(where, yes.divisor, no.divisor), vselect(where, yes.slope, no.slope),
                     vselect(where, yes.curvature, no.curvature)};
}

INLINE link_terms normal_terms(vdouble z)
{
    return (link_terms){vnormal_pdf(z), vnormal_hazard_excess(vabs(z))};
}

INLINE outcomes normal_outcomes(vdouble z, link_terms terms)
{
    vdouble size = vabs(z), pdf = terms.first, excess = terms.second, hazard = size + excess;
    vdouble small = pdf / hazard, divisor = hazard / (hazard - pdf), slope = pdf * divisor;
    return (outcomes){{small, vnormal_log_pdf(z), hazard, hazard, hazard * excess},
                      {1 - small, vsplat(0), divisor, slope, slope * (slope + size)},
                      vnormal_log_pdf(z),
                      -z,
                      vsplat(1)};
}

INLINE link_terms logistic_terms(vdouble z) { return (link_terms){vexp(-vabs(z)), vsplat(0)}; }

INLINE outcomes logistic_outcomes(vdouble z, link_terms terms)
{
    vdouble odds = terms.first, large = 1 / (1 + odds), small = odds * large;
    return (outcomes){{small, -vabs(z), 1 + odds, large, small * large},
                      {large, vsplat(0), 1 + odds, small, small * large},
                      -vabs(z) - 2 * vlog1p(odds),
                      vselect(z < 0, large - small, small - large),
                      2 * small * large};
}

/* F = 1 - exp(-t), with the hazard t = exp(z) held where its square is finite and not 0. */
INLINE link_terms gumbel_terms(vdouble z)
{
    return (link_terms){vexp(vclamp(z, vsplat(-700), vsplat(300))), vsplat(0)};
}

INLINE outcomes gumbel_outcomes(vdouble z, link_terms terms)
{
    static const double bernoulli[] = {1. / 12, -1. / 720, 1. / 30240, -1. / 1209600};
    vdouble t = terms.first, sf = vexp(-t), cdf = -vexpm1(-t), ratio = t / cdf, slope = ratio * sf;
    vdouble excess = vselect(t < 0.1, t / 2 + t * t * vpolynomial(t * t, bernoulli, 3), ratio - 1);
    vmask left = z < 0;
    outcome one = {cdf, vwhere(left, z), vselect(left, ratio, 1 / cdf), slope, slope * excess};
    outcome zero = {sf, -t, vsplat(1), t, t};
    return (outcomes){pick(left, one, zero), pick(left, zero, one), z - t, 1 - t, t};
}

/* One short loop for each costly term lets the processor overlap many vectors, where one long
 * loop would wait on its own results. */
enum { BATCH = 16 };
typedef struct {
    vdouble z[BATCH], first[BATCH], second[BATCH];
} link_batch;

INLINE link_terms terms_at(int link, vdouble z)
{
    return link == NORMAL     ? normal_terms(z)
           : link == LOGISTIC ? logistic_terms(z)
                              : gumbel_terms(z);
}

INLINE outcomes outcomes_from(int link, vdouble z, link_terms terms)
{
    return link == NORMAL     ? normal_outcomes(z, terms)
           : link == LOGISTIC ? logistic_outcomes(z, terms)
                              : gumbel_outcomes(z, terms);
}

INLINE void fill_batch(int link, link_batch *batch, int count)
{
    for (int i = 0; i < count; i++) batch->first[i] = terms_at(link, batch->z[i]).first;
    for (int i = 0; i < count; i++) batch->second[i] = terms_at(link, batch->z[i]).second;
}

INLINE outcomes outcomes_at(int link, const link_batch *batch, int i)
{
    return outcomes_from(link, batch->z[i], (link_terms){batch->first[i], batch->second[i]});
}

INLINE vdouble log_probability(outcome bit)
{
    return bit.exponent - vlog_scaled(bit.divisor, vsplat(0));
}

/* A link at a finite z, each value to nearly full relative precision. */
typedef struct {
    outcome one, zero;
    vdouble cdf, sf, log_cdf, log_sf, log_pdf, pdf_slope, pdf_curvature;
} link_values;

INLINE link_values vlink(int link, vdouble z)
{
    outcomes both = outcomes_from(link, z, terms_at(link, z));
    vmask left = z < 0;
    vdouble log_rare = log_probability(both.rare), log_common = vlog1p(-both.rare.probability);
    outcome one = pick(left, both.rare, both.common), zero = pick(left, both.common, both.rare);
    return (link_values){one,
                         zero,
                         one.probability,
                         zero.probability,
                         vselect(left, log_rare, log_common),
                         vselect(left, log_common, log_rare),
                         both.log_pdf,
                         both.pdf_slope,
                         both.pdf_curvature};
}

#endif
