/* The estimator's constants. They trade its error and its interval's width under one noise against
 * another; the interval's validity rests on none. A pair is for plain bits and for two choices. */
#ifndef BINID_SELF_TUNING_CONSTANTS_H
#define BINID_SELF_TUNING_CONSTANTS_H

#define TUNED static const double

/* The working curve: its slope is the normal's, and a smaller cubic term gives heavier tails. */
TUNED LINEAR = 0.8, CUBIC[] = {0.1, 0.05};
/* The prior, in widths of the range. Weight on the usual scales speeds them and slows others. */
TUNED FIRST_ERROR = 0.26, FIRST_SCALE = 2, WIDEST_SCALE = 4, WIDE_PRIOR = 0.36;
TUNED USUAL_SCALE[] = {0.055, 0.006}, USUAL_PRIOR[] = {2.4, 50};
/* The chance of a wild answer, and the most variance that a bit removes: safety against speed. */
TUNED WILD[] = {0.04, 0.18}, MOST_CURVATURE = 0.9;
/* What a filter takes from its neighbours: more recovers sooner, and blurs the scale. */
TUNED FROM_WIDER[] = {0.004, 0.001}, FROM_NARROWER[] = {0.0036, 0.0004};
/* The weights at which the scales slide, and the variance that resolves the finest scale. */
TUNED SLIDE_UP = 0.2, SLIDE_DOWN = 0.02, RESOLVED = 5.4;
/* Variances below this many squared reaches count alike: less follows fine filters sooner. */
TUNED TRUST_FLOOR = 0.64;

/* A probe's reach, in errors and at most in scales: more narrows the interval, and biases under
 * skew. The least reach and the lean towards the rarer answer are in errors. */
TUNED OPENING_ERRORS = 1.7, OPENING_SCALES = 0.4, LINE_ERRORS = 2.7, LINE_SCALES = 1.5;
TUNED LEAST_REACH = 0.11, LEAN = 0.25;
/* Guesses show the scale unasked, so their reach is short at first, and long from a count on. */
TUNED SHORT_REACH[] = {1, 0.12}, LONG_REACH[] = {1, 1.9}, LONG_REACH_FROM = 90;
/* Reaches to an unproven side, which grow by one in so many steps: a sooner, wider interval. */
TUNED FAR_LEAST = 3, FAR_MOST = 6, FAR_STEPS = 60;
/* Probes go to a tolerance this many errors away, and stay inside it by some errors and a share. */
TUNED TOLERANCE_ERRORS = 4.5, TOLERANCE_MARGIN = 1.5, TOLERANCE_SHARE = 0.9;

/* The line takes over when the scale is this many errors: sooner is faster, and less sure of it. */
TUNED SETTLED[] = {6.1, 7.3}, LEAST_OPENING = 128, LONGEST_OPENING = 4000;
/* Powers of the count by which old bits fade: less bias from wide probes, more variance. */
TUNED SLOPE_FADING = 0.25, VALUE_FADING = 0.17;
/* The probit up to which the curve is believed, and the most that a block turns the line. */
TUNED FARTHEST_PROBIT = 2.5, MOST_TURN = 1.5;
/* The bank returns at this score of steepness or share of the peak scale; both fade by blocks. */
TUNED STEEP_SCORE = 4, STEEP_MEMORY = 0.9, SHRUNK = 0.4, PEAK_MEMORY = 0.97;

/* The share of the predicted edge that is staked: more wins sooner if the prediction is right. */
TUNED STAKE = 0.75;
/* Before this count the scale is in doubt, and only an edge of this squared score is worth a bet.
 */
TUNED ALL_BETS_FROM = 160, CLEAR_EDGE = 0.3;
/* An edge within this many reaches is reused, and every merge costs this many nats at least. */
TUNED NEAR_EDGE = 0.04, MERGE_COST = 0.05;

/* What brings the standard errors of the line and of the bank to their real errors. */
TUNED LINE_CALIBRATION = 0.94, BANK_CALIBRATION = 1.15;
/* Scores that mean unsteady, and errors from the estimate to its bound: misses against alarms. */
TUNED UNSTEADY_SCORE = 4.4, SURE_SCORE = 6, LATE_WEIGHT = 1.3, STRAY_ERRORS = 2.3;
/* Up to this count the line is young: its predictions may be tested, and its scale is in doubt. */
TUNED YOUNG = 400;

#endif
