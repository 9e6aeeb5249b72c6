#include "kalman/filter.h"
#include "kalman/ladders.h"
#include "special.h"

INLINE double least(double a, double b) { return a < b ? a : b; }
INLINE double most(double a, double b) { return a > b ? a : b; }
INLINE int drifts(const kalman_bank bank) { return bank.rungs == DRIFT_RUNGS; }

static void open_bank(const kalman_bank *given, double mean, double deviation, double scale)
{
    const kalman_bank bank = *given;
    *bank.vitals = (bank_vitals){.odds = 1, .streak_chance = 1};
    memset(LINES(bank), 0, BANK_LINES(bank.dim) * bank.rungs * sizeof(double));
    EACH_VECTOR {
        LINE(WEIGHT) = vsplat(1.0 / bank.rungs);
        for (ptrdiff_t j = 0; j < bank.dim; j++)
            MEAN(j) = vsplat(mean), D(j) = vsplat(deviation * deviation);
        D(bank.dim) = vsplat(scale ? 0 : SCALE_DOUBT);
    }
    double guess = 1;
    for (ptrdiff_t k = 0; k < bank.rungs; k++, guess /= OPENING_RATIO(bank.rungs))
        LINES(bank)[SCALE * bank.rungs + k] = scale ? scale : guess;
}

INLINE ptrdiff_t best_rung(const kalman_bank *bank)
{
    const double *weights = LINES(*bank) + WEIGHT * bank->rungs;
    vdouble top = {0};
    double highest = 0;
    int found = 1 << (bank->rungs - 1);
    for (ptrdiff_t k = 0; k < bank->rungs; k += WIDTH) top = vmax(vload(weights + k), top);
    EACH_LANE(i) highest = most(top[i], highest);
    for (ptrdiff_t k = 0; k < bank->rungs; k += WIDTH)
        found |= vbits(vload(weights + k) == highest) << k;
    return __builtin_ctz(found);
}

/* The median is that of the rungs' tangents, which no wide rung of little weight can drag away. */
INLINE outlook look_at(const kalman_bank bank, const double *row)
{
    vdouble slope[VECTORS] = {0}, median[VECTORS] = {0}, noise[VECTORS] = {0}, doubt[VECTORS] = {0};
    EACH_VECTOR {
        predict(bank, k, row);
        vdouble own = LINE(WEIGHT) / vsqrt(LINE(SCALE) * LINE(SCALE) + VARIANCE);
        SUM(slope) += own, SUM(median) += own * PREDICTION, SUM(noise) += own * LINE(SCALE);
        SUM(doubt) += LINE(WEIGHT) * D(bank.dim);
    }
    double spread = 1 / fold(slope);
    return (outlook){fold(median) * spread, spread, fold(noise), fold(doubt)};
}

/* The prior variance of an output. With a known scale, the rungs differ in this instead. */
INLINE vdouble prior_variance(const kalman_bank bank, ptrdiff_t k)
{
    vdouble reach = vselect(D(bank.dim) > 0, vsplat(REACH), vload(REACHES + k % STEADY_RUNGS));
    return reach * reach;
}

/* The rungs that are vaguer than their prior, and allow an output in the range. */
INLINE vmask is_vague(const kalman_bank bank, ptrdiff_t k)
{
    vdouble beyond = vmax(vabs(PREDICTION - (bank.low + bank.high) / 2) - 1, vsplat(0));
    int early = bank.vitals->rows < PRIOR_ROUNDS * bank.dim;
    return (VARIANCE > (early ? prior_variance(bank, k) : vsplat(bank.vague))) &
           (beyond * beyond < 9 * VARIANCE);
}

static int confine(const kalman_bank *given)
{
    const kalman_bank bank = *given;
    int confined = 0;
    EACH_VECTOR
        confined |= vbits(is_vague(bank, k));
    if (!confined) return 0;
    EACH_VECTOR {
        vmask vague = is_vague(bank, k);
        vdouble kept = vselect(vague, prior_variance(bank, k) / VARIANCE, vsplat(1));
        vdouble curvature = vwhere(vague, (1 - kept) / VARIANCE);
        update(bank, k, curvature * ((bank.low + bank.high) / 2 - PREDICTION), curvature, kept);
    }
    return 1;
}

INLINE double choose_threshold(const kalman_bank *bank, const outlook *seen, uint64_t word)
{
    const bank_vitals *vitals = bank->vitals;
    double side = (double)(word & SIDE_BIT) - 1, centre = (bank->low + bank->high) / 2;
    double error = seen->spread * seen->spread * (1 - seen->noise_share * seen->noise_share);
    int spare = !(word & 12);
    /* Beyond the range, only its other end can show a reversed comparator. */
    if (UNLIKELY(fabs(seen->median - centre) - 1 > seen->spread) && spare) return centre + side;
    if (UNLIKELY(error > 1)) return centre + (seen->median - centre) * (REACH * REACH / error);
    double z = least(most(PROBE_GAIN * sqrt(seen->doubt), LEAST_PROBE), MOST_PROBE);
    z *= side * seen->noise_share;
    int opened = vitals->rows > OPENING_ROUNDS * bank->dim;
    double wanted = opened && drifts(*bank) ? UNSHAKEN_ODDS : WANTED_ODDS;
    if (UNLIKELY(vitals->odds < wanted) && spare && seen->noise_share > FAR_SHARE)
        z = side * FAR_PROBE;
    if (vitals->streak >= FAR_STREAK * (opened ? 1 : 2)) z = (1 - 2 * vitals->last_bit) * FAR_PROBE;
    return seen->median + z * seen->spread;
}

/* `chance` is what the bank gave to the bit. */
INLINE void count_bit(bank_vitals *vitals, int bit, double chance)
{
    double alike = bit * vitals->ones + (1 - bit) * (vitals->rows - vitals->ones);
    double odds = vitals->odds * chance * (vitals->rows + 2) / (alike + 1);
    double lead = 2 * chance - 1, goes_on = bit == vitals->last_bit;
    vitals->odds = least(most(odds, LEAST_RESPONSE_ODDS), MOST_RESPONSE_ODDS);
    vitals->followed = FADING * vitals->followed + lead;
    vitals->followed_norm = FADING * FADING * vitals->followed_norm + lead * lead;
    vitals->streak = goes_on * vitals->streak + 1;
    vitals->streak_chance =
        (goes_on * most(vitals->streak_chance, 1e-100) + (1 - goes_on)) * chance;
    vitals->rows += 1, vitals->ones += bit, vitals->last_bit = bit;
}

/* Starts the rungs that have fallen behind, or `all` others, again from the best. */
INLINE void reseed(const kalman_bank bank, double switching, int all)
{
    const ladder *roles = drifts(bank) ? &DRIFTING : &STEADY;
    const ptrdiff_t best = best_rung(&bank);
#define BEST(line) LINES(bank)[(line) * bank.rungs + best]
    const double weight = BEST(WEIGHT), drift = BEST(DRIFT), trend = BEST(TREND);
    const double spread = BEST(SCALE) * BEST(SCALE) + bank.work[bank.rungs + best];
    EACH_VECTOR {
        vdouble walk = vload(roles->walk + k), jump = vload(roles->jump + k);
        vdouble scale = vload(roles->scale + k), widening = vload(roles->widening + k);
        vdouble odds = vsplat(switching), limit = odds;
        vmask walks = walk != SAME;
        if (drifts(bank)) {
            vdouble head_start = all ? vsplat(1) : vclamp(odds / walk, odds, vsplat(MOST_ODDS));
            limit = vselect(walks, PATIENCE * odds, odds), odds = vselect(walks, head_start, odds);
        }
        vmask behind = LINE(WEIGHT) < (all ? vsplat(1) : limit) * weight;
        if (!vbits(behind)) continue;
        for (ptrdiff_t line = SCALE; line < BANK_LINES(bank.dim); line++)
            LINE(line) = vselect(behind, vsplat(BEST(line)), LINE(line));
#define RESET(target, value) target = vselect(behind, value, target)
        RESET(LINE(WEIGHT), odds * weight);
        RESET(LINE(DRIFT),
              vselect(walks, vmin(walk * walk * spread, vsplat(MOST_DRIFT)), vsplat(drift)));
        RESET(LINE(BURST), vmin(jump * jump * spread, vsplat(MOST_DRIFT)));
        RESET(LINE(TREND), vselect(walks, vload(roles->trend + k), vsplat(trend)));
        for (ptrdiff_t j = 0; j < bank.dim; j++) {
            VELOCITY(j) *= LINE(TREND);
            RESET(D(j),
                  vmax(vmin(D(j) * widening * widening, vsplat(bank.vague * bank.vague)), D(j)));
        }
        behind &= (scale != 1) & (D(bank.dim) > 0);
        RESET(LINE(SCALE), LINE(SCALE) * scale);
        RESET(D(bank.dim), vsplat(SCALE_DOUBT));
    }
}

/* The four phases of learning from a bit. */

INLINE void standardise(const kalman_bank bank, double threshold, int bit)
{
    EACH_VECTOR {
        GAP = threshold - PREDICTION, ROOT = 1 / vsqrt(LINE(SCALE) * LINE(SCALE) + VARIANCE);
        LEAD = (2.0 * bit - 1) * GAP * ROOT;
    }
}

INLINE void weigh(const kalman_bank bank, double lapse)
{
    EACH_VECTOR {
        normal_tails tails = vnormal_tails(LEAD);
        CHANCE = lapse + (1 - 2 * lapse) * tails.cdf, RATIO = (1 - 2 * lapse) * tails.pdf;
    }
}

/* Matches the moments of the weights to the bit. ln(scale) enters as one more weight, whose
 * regressor is its slope in the standard score over that of the prediction, and takes a Newton
 * step. RATIO becomes the score. */
INLINE void match_moments(const kalman_bank bank, int bit)
{
    const ptrdiff_t dim = bank.dim;
    EACH_VECTOR {
        vdouble ratio = RATIO / CHANCE, precision = ROOT * ROOT;
        vdouble score = (1 - 2.0 * bit) * ratio * ROOT;
        vdouble curvature = vmax(ratio * (ratio + LEAD), vsplat(0)) * precision;
        vdouble before = TURNED(dim), after = before + GAP * LINE(SCALE) * LINE(SCALE) * precision;
        vdouble damping = 1 / (1 + curvature * D(dim) * (after * after - before * before));
        TURNED(dim) = after, RATIO = score;
        update(bank, k, score * damping, curvature * damping, (1 - curvature * VARIANCE) * damping);
        LINE(SCALE) = vclamp(LINE(SCALE), vsplat(LEAST_SCALE), vsplat(MOST_SCALE));
        if (!drifts(bank)) continue;
        vdouble gain = TREND_GAIN / dim * LINE(TREND) * VARIANCE * precision * score * damping;
        for (ptrdiff_t j = 0; j < dim; j++) MEAN(j) += VELOCITY(j) += gain * GAIN(j);
        vdouble doubt = SCALE_DRIFT / dim * vmin(LINE(DRIFT) * precision, vsplat(MOST_SHARE));
        D(dim) = vmin(D(dim) + vwhere(D(dim) > 0, doubt), vsplat(SCALE_DOUBT));
    }
}

INLINE lesson reweigh(const kalman_bank bank, int bit)
{
    vdouble total[VECTORS] = {0}, prior[VECTORS] = {0}, slope[VECTORS] = {0};
    EACH_VECTOR {
        SUM(prior) += LINE(WEIGHT);
        LINE(WEIGHT) *= CHANCE;
        SUM(total) += LINE(WEIGHT), SUM(slope) += LINE(WEIGHT) * RATIO;
    }
    const double sum = fold(total), inverse = 1 / sum, chance = sum / fold(prior);
    count_bit(bank.vitals, bit, chance);
    const int64_t rows = (int64_t)bank.vitals->rows, dim = bank.dim;
    const int64_t rounds = (LEAST_PERIOD + dim - 1) / dim;
    EACH_VECTOR {
        LINE(WEIGHT) *= inverse;
        if (rows % dim == 0) LINE(BURST) = vsplat(0);
    }
    if (rows % (rounds * dim) == 0) {
        int all = drifts(bank) && rows == OPENING_ROUNDS * dim;
        reseed(bank, rounds * SWITCHING((double)rows / dim), all);
    }
    return (lesson){chance, fold(slope) * inverse};
}

INLINE void diffuse_along(const kalman_bank bank, const double *direction, ptrdiff_t last,
                          double fixed, double share)
{
    EACH_VECTOR
        add_variance(bank, k, direction, last, fixed + share * (LINE(DRIFT) + LINE(BURST)));
}

static void track(tracked *channels, ptrdiff_t count)
{
    double work[MOST_TRACKED][WORK_LINES(1) * DRIFT_RUNGS] __attribute__((aligned(64)));
    const double one = 1;
    outlook seen[MOST_TRACKED];
#define EACH_CHANNEL(steps)                                                                        \
    for (ptrdiff_t c = 0; c < count; c++) {                                                        \
        const kalman_bank bank = {1, DRIFT_RUNGS, channels[c].vitals, work[c], -1, 1, 1};          \
        steps;                                                                                     \
    }
    EACH_CHANNEL(EACH_VECTOR predict(bank, k, &one);
                 standardise(bank, channels[c].threshold, channels[c].bit))
    EACH_CHANNEL(weigh(bank, USUAL_LAPSE))
    EACH_CHANNEL(match_moments(bank, channels[c].bit))
    EACH_CHANNEL(reweigh(bank, channels[c].bit))
    EACH_CHANNEL(diffuse_along(bank, &one, 0, 0, 1); seen[c] = look_at(bank, &one))
    EACH_CHANNEL(channels[c].threshold = choose_threshold(&bank, seen + c, channels[c].word))
}

/* Newton's method on the mixture, whose means and inverse deviations are in the working space. */
static double quantile(const kalman_bank bank, double share, double guess, double reach)
{
    double low = guess - reach, high = guess + reach;
    for (int iteration = 0; iteration < 64; iteration++) {
        vdouble excess[VECTORS] = {0}, density[VECTORS] = {0};
        EACH_VECTOR {
            normal_tails tails = vnormal_tails((guess - WORK(0)) * WORK(1));
            SUM(excess) += LINE(WEIGHT) * (tails.cdf - share);
            SUM(density) += LINE(WEIGHT) * tails.pdf * WORK(1);
        }
        double miss = fold(excess), next = guess - miss / fold(density);
        if (!(fabs(miss) > 1e-4)) break;
        *(miss < 0 ? &low : &high) = guess;
        guess = low < next && next < high ? next : (low + high) / 2;
    }
    return guess;
}

static marginal summarise(const kalman_bank *given, ptrdiff_t weight)
{
    const kalman_bank bank = *given;
    vdouble total[VECTORS] = {0}, slope[VECTORS] = {0}, median[VECTORS] = {0},
            square[VECTORS] = {0};
    EACH_VECTOR {
        WORK(0) = MEAN(weight) - VELOCITY(weight),
        WORK(1) = 1 / vsqrt(variance_of(bank, k, weight));
        vdouble own = LINE(WEIGHT) * WORK(1);
        SUM(total) += LINE(WEIGHT), SUM(slope) += own, SUM(median) += own * WORK(0);
    }
    double value = fold(median) / fold(slope), margin = NORMAL_95 * fold(total) / fold(slope);
    EACH_VECTOR {
        vdouble offset = WORK(0) - value;
        SUM(square) += LINE(WEIGHT) * (offset * offset + 1 / (WORK(1) * WORK(1)));
    }
    /* By Chebyshev's inequality, the quantiles are within 7 root-mean-square distances. */
    double reach = margin + 7 * sqrt(fold(square));
    return (marginal){value, least(quantile(bank, 0.025, value - margin, reach), value),
                      most(quantile(bank, 0.975, value + margin, reach), value)};
}

static outlook look(const kalman_bank *bank, const double *row) { return look_at(*bank, row); }

static lesson learn(const kalman_bank *bank, double threshold, int bit, double lapse)
{
    standardise(*bank, threshold, bit);
    weigh(*bank, lapse);
    match_moments(*bank, bit);
    return reweigh(*bank, bit);
}

static void diffuse(const kalman_bank *bank, const double *direction, ptrdiff_t last, double fixed,
                    double share)
{
    diffuse_along(*bank, direction, last, fixed, share);
}

const kalman_kernels KERNEL_TABLE(kalman) = {open_bank, look,  confine,   choose_threshold, learn,
                                             diffuse,   track, summarise, best_rung};
