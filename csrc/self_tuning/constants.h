/* The estimator's constants. They trade its error and its interval's width under one noise against
 * another; the interval's validity rests on none. A pair is for plain bits and for two choices. */
#ifndef BINID_SELF_TUNING_CONSTANTS_H
#define BINID_SELF_TUNING_CONSTANTS_H

#define TUNED static const double

/* The working curve: its slope is the normal's, and a smaller cubic term gives heavier tails. */
TUNED LINEAR = 0.8, CUBIC[] = {0.1, 0.05};
/* The prior, in widths of the range. Weight on the usual scales speeds them and slows others. */
TUNED FIRST_ERROR = 0.25, FIRST_SCALE = 2, WIDEST_SCALE = 4, WIDE_PRIOR = 1.0 / 3;
TUNED USUAL_SCALE[] = {0.05, 0.005}, USUAL_PRIOR[] = {2.5, 50};
/* The chance of a wild answer, and the most variance that a bit removes: safety against speed. */
TUNED WILD[] = {0.04, 0.2}, MOST_CURVATURE = 0.9;
/* What a filter takes from its neighbours: more recovers sooner, and blurs the scale. */
TUNED FROM_WIDER[] = {0.004, 0.001}, FROM_NARROWER[] = {0.004, 0.0005};
/* The weights at which the scales slide, the finest's lead over the widest that it also takes, and
 * the variance that resolves the finest scale: less slides sooner, and may lose the true scale. */
TUNED SLIDE_UP = 0.2, SLIDE_DOWN = 0.02, SLIDE_LEAD = 10, RESOLVED = 5;
/* Variances below this many squared reaches count alike: less follows fine filters sooner. */
TUNED TRUST_FLOOR = 2.0 / 3;

/* A probe's reach, in errors and at most in scales: more narrows the interval, and biases under
 * skew. The least reach and the lean towards the rarer answer are in errors. */
TUNED OPENING_ERRORS = 1.5, LINE_ERRORS = 3, MOST_SCALES = 0.4, LEAST_REACH = 0.1, LEAN = 0.25;
/* The opening's least reach, in cubed scales. Where the noise seems as wide as the range, more
 * tells it sooner from no response at all, and learns less of the value. */
TUNED WIDE_REACH = 2;
/* Guesses show the scale unasked, so their reach starts short and grows between two counts. */
TUNED SHORT_REACH[] = {1, 0.125}, LONG_REACH[] = {1, 2}, GROW_FROM = 90, GROW_UNTIL = 150;
/* Early probes go this share of the way to a proven bound, up to some reaches and until a count:
 * more narrows the first interval, and biases under skew. */
TUNED TIGHTENING = 1.0 / 3, TIGHTENING_MOST = 2, TIGHTENING_UNTIL = 250;
/* With no bound they go a reach for every so many steps, up to some: a sooner, wider interval. */
TUNED FAR_STEPS = 44, FAR_MOST = 6;
/* Probes go to a tolerance this many errors away, and stay inside it by some errors and a share. */
TUNED TOLERANCE_ERRORS = 4.5, TOLERANCE_MARGIN = 1.5, TOLERANCE_SHARE = 0.9;
/* The steps by which an answer may be late, at first: more is slower to find a changed offset. */
TUNED EPOCH = 32;
/* The share of a move that a prompt rig makes, and the gain of its offset: speed against jitter. */
TUNED PROMPT_SHARE = 0.75, OFFSET_GAIN = 0.25;
/* The finest scale, in codes, and the most by which probes sway about one: less rests on a code. */
TUNED FINEST_CODES = 0.125, SWAY_CODES = 0.25;
/* Multiples of the finest scale: within these the noise is lost in the rounding, then not surely
 * smooth, and probes stay clear of it. More gives up sooner on digits that may be there. */
TUNED ROUNDED = 4, NEARLY_ROUNDED = 8, CLEAR_OF_ROUNDING = 64;
/* The bits at an end of the range before it is probed on purpose: fewer waste steps on chance. */
TUNED BITS_AT_END = 4;

/* The bank holds its probes for this many steps per (scale / error)², up to some: more is faster,
 * and lags more. It does so below a scale, past which the noise may be no response at all, and
 * while the mean residual is calm, so that a value on the move is followed step by step. */
TUNED HELD = 0.4, MOST_HELD = 16, WIDEST_HELD = 0.2, CALM = 0.15;
/* The line holds them for a share of the count, up to some steps: more is faster, and leaves the
 * interval and the status further behind. */
TUNED BLOCK_SHARE = 0.1, LONGEST_BLOCK = 500;

/* The line takes over when the scale is this many errors: sooner is faster, and less sure of it. */
TUNED SETTLED[] = {6, 7}, LEAST_OPENING = 128, LONGEST_OPENING = 4000;
/* Powers of the count by which old bits fade: less bias from wide probes, more variance. Changing
 * them moves the value of a saved state, whose last block is still to be added. */
TUNED SLOPE_FADING = 0.25, VALUE_FADING = 0.17;
/* The probit up to which the curve is believed, and the most that a block turns the line. */
TUNED FARTHEST_PROBIT = 2.5, MOST_TURN = 1.5;
/* The same for the probit up to which a level has its full weight, and for the weight of the
 * bank's scale in the first line: more is steadier, and slower to correct. */
TUNED TRUSTED_PROBIT = 3, FIRST_SPREAD = 4;
/* The bank returns at this score of steepness or share of the peak scale; both fade by blocks. */
TUNED STEEP_SCORE = 4, STEEP_MEMORY = 0.9, SHRUNK = 0.4, PEAK_MEMORY = 0.97;
/* Its widest scale is then this many peaks, and it stays for this many times the count so far. */
TUNED REOPENED_SCALE = 8, SECOND_LOOK = 2;

/* What is held back of a bet on a certainty: less wins sooner, if the prediction is right. */
TUNED CAUTION = 0.5;
/* In the least opening the scale is in doubt, and only an edge of this squared score is bet on. */
TUNED CLEAR_EDGE = 0.3;
/* An edge within this many reaches is reused, and every merge costs this many nats at least. */
TUNED NEAR_EDGE = 0.02, MERGE_COST = 0.05;
/* The nats, and the widths per distance, past which merges cost alike: more spares far cells. */
TUNED MERGE_NATS = 3, MERGE_WIDTH = 4;

/* What brings the standard errors of the line and of the bank to their real errors. */
TUNED LINE_CALIBRATION = 0.95, BANK_CALIBRATION = 1.15;
/* A young line's interval is at most this many errors wide, or its error is too small. */
TUNED WIDEST_INTERVAL = 40;
/* Scores that mean unsteady, and errors from the estimate to its bound: misses against alarms. */
TUNED UNSTEADY_SCORE = 3.5, SURE_SCORE = 6, STRAY_ERRORS[] = {1.5, 0};
/* The same for the score that a sharp edge may add, since the predictions misfit it. */
TUNED SHARP_ALLOWANCE = 1;
/* The same for the nats of evidence from the latest bits, a whole streak, and the range's end. */
TUNED RECENT_NATS = 10, STUCK_NATS = 25, CONFIRMING_NATS = 3;
/* The same for the variance that the first line's own error adds to its residuals, and for the
 * errors from the estimate to its bounds that tell a gap in the noise from a drift. */
TUNED FIRST_LINE_VARIANCE = 16, GAP_ERRORS = 6;
/* Up to this count the line is young: its predictions may be tested, and its scale is in doubt. */
TUNED YOUNG = 400;
/* Answers before a result is judged, in units of rarity^-1.5 and for a tolerance: fewer are
 * quicker, and pass a search that has not arrived, or noise whose correlation has not shown. */
TUNED LEAST_ANSWERS = 5, LEAST_FOR_TOLERANCE = 256;
/* Up to this count, a score above this puts off the stop at a tolerance: a lower one catches more
 * slow hum, and keeps more healthy channels waiting. */
TUNED LONGEST_DOUBT = 1000, DOUBTFUL_SCORE = 1.5;

#endif
