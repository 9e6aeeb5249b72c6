/* The hypotheses of a bank's rungs, and the constants that govern them.
 *
 * Time is counted in rounds of `dim` rows, and sizes in predictive deviations. `python -m bench
 * dynamic --only reports` measures what they give. */
#include "kalman/kernels.h"

/* How a rung differs from the best one when it starts again. */
typedef struct {
    /* The deviation of a round's random walk, or SAME. The weights of a `trend` keep their
     * velocity, as in Holt's method. */
    double walk[DRIFT_RUNGS], trend[DRIFT_RUNGS];
    double jump[DRIFT_RUNGS];                         /* the deviation of one step, at once */
    double scale[DRIFT_RUNGS], widening[DRIFT_RUNGS]; /* factors of the noise and of the errors */
} ladder;

#define SAME (-1.0)

/* Nothing changes, but the best rung may have the wrong noise or be too sure. */
static const ladder STEADY = {
    .scale = {1, 1, 1, 3, 2, 0.5, 0.2, 0.04},
    .widening = {2, 4, 16, 3, 1, 1, 1, 1},
};

static const ladder DRIFTING = {
    .walk = {0, 0x1p-10, 0x1p-8, 0x1p-6, 0x1p-4, 0.25, 1, 4, 0.008, 0.06, 0.45, SAME, SAME, SAME,
             SAME, SAME},
    .trend = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1},
    .jump = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5, 100, 1e9},
    .scale = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0.15, 4, 1, 1, 1},
    .widening = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 4, 1, 1, 1},
};

/* The rungs open with scales from 1 down to about 3e-5, each with this variance of ln(scale). */
#define OPENING_RATIO(rungs) ((rungs) == STEADY_RUNGS ? 4.5 : 2.0)
#define SCALE_DOUBT 0.25
#define LEAST_SCALE 1e-14
#define MOST_SCALE 16
/* The prior deviation of an output. Less saves a few bits, and is too tight for more bounds. */
#define REACH 0.6
/* With a known scale they open with these deviations of the output. A fixed threshold tells the
 * weights' direction long before their size, and no one normal posterior can hold such a cone. */
static const double REACHES[STEADY_RUNGS] = {2, 1.2, 0.75, 0.45, 0.28, 0.17, 0.1, 0.06};
/* After so many rounds, a large variance is that of a wild row and no longer calls for the prior,
 * unless it is of the order of a weight's about which nothing is known. */
#define PRIOR_ROUNDS 6
/* After so many rounds the scale is roughly known, and every walk starts at even odds. Sooner
 * catches a slow drift sooner, and may drop the right scale. */
#define OPENING_ROUNDS 64
/* The chance of a change of hypothesis in a round, after so many. More follows a change sooner,
 * and forgets more by mistake. */
#define SWITCHING(rounds) (0.2 / ((rounds) + 50) + 2e-6)
/* Rungs start again at most once in so many rows, which saves time and delays a jump. */
#define LEAST_PERIOD 4
/* A walk is slow to prove itself, so it is kept down to this share of that chance, and it starts
 * with the chance of a change in the rounds that it remembers, up to MOST_ODDS. */
#define PATIENCE 0.01
#define MOST_ODDS 0.03
/* The most variance that a round adds to the output. */
#define MOST_DRIFT 0.25
/* A velocity learns at this share of the gain of its weight. Near 0.5 it would ring. */
#define TREND_GAIN 0.3
/* ln(scale) drifts by this share of the weights' variance per round, taken up to MOST_SHARE of the
 * noise's. More follows changing noise, and widens the probes. */
#define SCALE_DRIFT 0.03
#define MOST_SHARE 0.01

/* Probes lie PROBE_GAIN deviations of ln(scale) times the noise's from the prediction, within these
 * limits. Wider ones tell more of the noise and less of the weights, and skewed noise biases them.
 */
#define PROBE_GAIN 1.5
#define LEAST_PROBE 0.05
#define MOST_PROBE 0.6
/* After FAR_STREAK equal bits, or twice as many in the opening, the probe goes FAR_PROBE deviations
 * further, which shows a jump or a deaf channel at once. Each bit less in the streak doubles their
 * share, now 3%. */
#define FAR_STREAK 5
#define FAR_PROBE 5
/* Far probes look for a response only once this share of the spread is noise; until then the near
 * ones are needed more. */
#define FAR_SHARE 0.9
/* The range of the odds of a response. A wider one rides out more jumps, and is slower to see a
 * channel die or revive. */
#define LEAST_RESPONSE_ODDS 1e-2
#define MOST_RESPONSE_ODDS 1e10
/* One failed far probe takes the odds below this. Under drift, every fourth probe is then far until
 * they are back, which tells a wild sample from noise that has grown or a channel that has died. */
#define UNSHAKEN_ODDS (MOST_RESPONSE_ODDS / 100)
/* What each row keeps of the sums that show a reversed channel. */
#define FADING 0.997
