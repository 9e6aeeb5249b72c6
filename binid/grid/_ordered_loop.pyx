"""The ordered search: a bisection on hunches that ends on a proof.

Each probe of a threshold has a confidence sequence, paid for from δ before its first bit. Only
those sequences prove the promise, and only the bets of `bound_value` prove a side of the value.
The batch means, and the tests of both ends that close the search, decide the status. Everything
else steers, and so affects the cost alone.
"""

from libc.math cimport ceil, fabs, fmax, fmin, log, log1p, log2, sqrt
from libc.stdint cimport int64_t

from binid.grid._blocks cimport Blocks, Progress, prove_side
from binid.grid._confidence cimport (
    Evidence, is_below, log_add, log_wealth, lower_limit, mirrored, upper_limit, weigh,
)
from binid.grid._steadiness cimport CERTAIN, NAT, STEADY_ODDS, UNSTEADY_ODDS, batch_log_odds
from binid.grid._tally cimport tally

PATH_ENTRIES = "depth", "active", "opened", "spent", "edge", "responded", "response"
PROBE_ENTRIES = (
    "probe_levels", "probe_answers", "probe_ones", "probe_shares", "probe_earlier_answers",
    "probe_earlier_ones",
)

# Each share of δ is held as its −ln, in units of 1/NAT and rounded up.
cdef struct Probe:
    int64_t level, answers, ones, share
    # Its counts before the batch under way.
    int64_t earlier_answers, earlier_ones

# A row of the state. Its path follows: the two ends of the grid, then one probe inside each
# bracket that the probes before it lean towards.
cdef struct Row:
    Progress progress
    # How many probes the path holds, which of them is being observed, how many there have ever
    # been, and the share of δ that they have left.
    int64_t depth, active, opened, spent
    # Of `check_response`: its edge in units of 1/NAT, or 0 until the choice is proven; whether it
    # has been passed; and its log-likelihood ratio.
    int64_t edge, responded, response

cdef struct Search:
    Row *row
    Probe *path
    Py_ssize_t room
    double log_delta
    # A threshold whose chance of a 1 is this near to ½ keeps the promise: √(ε/2).
    double tolerance

cdef enum:
    # More than `path_room` gives for any grid.
    MOST_PROBES = 160
    # Short blocks overshoot a proof by less, and long ones retune the sensor less often. A later
    # block is between 1/BLOCKS_PER_PROBE of what its probe has had and twice that. The first is
    # several of the shortest: the finer the tolerance, the more a good first hunch saves.
    SHORTEST_BLOCK = 4
    BLOCKS_PER_PROBE = 16
    FEWEST_FIRST = 3
    MOST_FIRST = 8
    # While steadiness is in doubt, the choice is observed up to this many times. More finds slower
    # noise, and is all spent where there is no noise to judge by.
    CONFIRMING_ANSWERS = 256

# These trade only one cost for another. A probe leans once its χ² and its offset, in tolerances,
# reach these: sooner saves bits at each probe, and later saves going back.
cdef double LEANING_CHI_SQUARE = 3, LEANING_OFFSET = 0.5
# The most that one probe gets of what is left of δ: more shortens its proof, and lengthens others'.
cdef double LARGEST_SHARE = 0.4
# From ε = ½ on any threshold would do; this cap keeps the answer near the value.
cdef double WIDEST_TOLERANCE = 0.4
# A batch ends when it has raised its probe's count by this factor. Longer batches show slower
# noise, and shorter ones give more degrees of freedom.
cdef double BATCH_GROWTH = 1.5
# The most often that a value off the grid passes for one on it, whatever δ; and the most often that
# one is given up whose end has a chance half a tolerance inside. Lower takes more bits at the ends.
cdef double FALSELY_INSIDE = 0.05, FALSELY_AT_BOUND = 0.03
# The share of the ends' earlier difference that the closing test expects of them, and the most
# often that it gives up on a channel that shows so much. More of either takes fewer bits, and flags
# more healthy channels.
cdef double EXPECTED_RISE = 0.6, FALSELY_DEAF = 1e-4
# A step that symmetric counts put midway between two levels must round alike with any C library.
cdef double ROUNDING = 0.5 + 1e-6


def path_room(int64_t levels):
    """The most probes that a path over so many levels can hold."""
    cdef int64_t gap = levels - 1, room = 2
    while gap > 1:
        gap, room = gap - least_step(gap), room + 1
    return room


cdef inline int64_t least_step(int64_t gap) noexcept nogil:
    """A new probe keeps this far from the ends of its bracket, so that the bracket shrinks."""
    return max(1, gap // 4)


cdef inline double offset(const Probe *probe) noexcept nogil:
    """The share of ones, less ½."""
    return <double>probe.ones / probe.answers - 0.5


cdef inline double log_odds(const Probe *probe) noexcept nogil:
    return log((probe.ones + 0.5) / (probe.answers - probe.ones + 0.5))


cdef inline double chi_square(const Probe *probe) noexcept nogil:
    """The squared number of standard errors between the share of ones and ½."""
    return 4 * probe.answers * offset(probe) * offset(probe)


cdef int lean(const Search *search, const Probe *probe) noexcept nogil:
    """1 or −1 where the probe seems far enough above or below the value to move on; else 0."""
    cdef bint far = fabs(offset(probe)) >= LEANING_OFFSET * search.tolerance
    return (far and chi_square(probe) >= LEANING_CHI_SQUARE) * (1 if offset(probe) > 0 else -1)


cdef inline double log_alpha(const Search *search, const Probe *probe) noexcept nogil:
    return search.log_delta - <double>probe.share / NAT


cdef Evidence sequence(const Search *search, const Probe *probe) noexcept nogil:
    return weigh(
        probe.ones, probe.answers - probe.ones, search.tolerance / 4, log_alpha(search, probe)
    )


cdef void bound_value(const Search *search, int side) noexcept nogil:
    """Notes the levels that are proven to lie above the value (`side` 1) or below it (−1).

    Each probe stakes a fixed fraction of a wealth on lying on that side. Over the probes that do
    not, the wealth ever reaches 2/δ with chance at most δ/2. If a level does not, nor do those
    further in.
    """
    cdef const Probe *path = search.path
    cdef double gains[MOST_PROBES]
    cdef double stake = fmin(2 / (log2(path[1].level) + 2), 0.5), hits, misses, wealth
    cdef Py_ssize_t depth = search.row.depth, i, j
    for i in range(depth):
        hits = path[i].ones if side > 0 else path[i].answers - path[i].ones
        misses, gains[i] = path[i].answers - hits, 0
        if hits > misses:
            gains[i] = log_add(0, log(stake / (1 - stake)) + log_wealth(hits, misses))
    for i in range(depth):
        # Every stake is written off, which covers the probes that have left the path.
        wealth = search.row.opened * log1p(-stake)
        for j in range(depth if gains[i] else 0):
            wealth += gains[j] * (side * path[j].level <= side * path[i].level)
        if wealth >= log(2) - search.log_delta:
            prove_side(&search.row.progress, path[i].level, side > 0)


cdef bint is_central(const Search *search, const Probe *probe) noexcept nogil:
    """Whether the chance of a 1 is proven to be within the tolerance of ½."""
    cdef double clearance = search.tolerance - fabs(offset(probe))
    # Only to save time: less evidence than this does not suffice.
    if clearance <= 0 or 3 * probe.answers * clearance ** 2 < -log_alpha(search, probe):
        return False
    cdef Evidence evidence = sequence(search, probe)
    cdef double limit = 0.5 + search.tolerance
    return is_below(evidence, limit) and is_below(mirrored(evidence), limit)


cdef void observe(const Search *search, const Probe *probe) noexcept nogil:
    """Begins the probe's next block."""
    cdef Progress *progress = &search.row.progress
    cdef int64_t size = SHORTEST_BLOCK, fewest
    while BLOCKS_PER_PROBE * size <= probe.answers:
        size *= 2
    search.row.active, progress.level = probe - search.path, probe.level
    # Blocks end on multiples of their size, so that channels change thresholds together.
    progress.lacking = size - progress.answers % size
    if not probe.answers:
        # The ends need less, since the close observes them again.
        fewest = FEWEST_FIRST - (search.row.active < 2)
        progress.lacking = size * min(max(<int>(0.5 / search.tolerance), fewest), MOST_FIRST)


cdef void finish(const Search *search, const Probe *probe) noexcept nogil:
    """Goes on to the closing tests of a proven choice, once independence is no longer in doubt."""
    cdef Progress *progress = &search.row.progress
    cdef double rise = offset(search.path + 1) - offset(search.path)
    progress.choice = probe.level
    if STEADY_ODDS < progress.unsteadiness < UNSTEADY_ODDS and probe.answers < CONFIRMING_ANSWERS:
        observe(search, probe)
    else:
        search.row.edge = <int64_t>(NAT * fmax(EXPECTED_RISE * rise, search.tolerance))
        observe(search, search.path)


cdef inline int64_t last_batch(const Probe *probe) noexcept nogil:
    return batch_log_odds(probe.earlier_answers, probe.earlier_ones, probe.answers, probe.ones)


cdef void add_block(Progress *progress, Probe *probe) noexcept nogil:
    """A batch counts as far as it has got, since its probe may never be observed again."""
    progress.unsteadiness -= last_batch(probe)
    probe.answers += progress.block.answers
    probe.ones += progress.block.ones
    progress.unsteadiness += last_batch(probe)
    if probe.answers >= BATCH_GROWTH * probe.earlier_answers:
        probe.earlier_answers, probe.earlier_ones = probe.answers, probe.ones


cdef void open_probe(
    const Search *search, Py_ssize_t place, int64_t level, double share
) noexcept nogil:
    """Ends the path with a new probe, which gets this share of what is left of δ."""
    cdef Row *row = search.row
    search.path[place] = Probe(level, 0, 0, row.spent + <int64_t>ceil(-NAT * log(share)), 0, 0)
    row.spent += <int64_t>ceil(-NAT * log1p(-share))
    row.depth, row.opened = place + 1, row.opened + 1
    observe(search, search.path + place)


cdef inline double even_share(int64_t gap, int more) noexcept nogil:
    """Spreads δ over the probes that would bisect `gap`, and `more`."""
    return 1 / (log2(gap) + more)


cdef void split(
    const Search *search, Py_ssize_t place, const Probe *low, const Probe *high
) noexcept nogil:
    """Probes where a logistic curve through the ends of the bracket crosses ½."""
    cdef int64_t gap = high.level - low.level, margin = least_step(gap)
    cdef double fraction = log_odds(low) / (log_odds(low) - log_odds(high))
    cdef int64_t step = min(max(<int64_t>(fraction * gap + ROUNDING), margin), gap - margin)
    # The less the chance rises across the bracket, the likelier this probe is the last.
    cdef double rise = offset(high) - offset(low)
    cdef double last = fmin(3 * search.tolerance * (1 / rise - rise), LARGEST_SHARE)
    open_probe(search, place, low.level + step, fmax(even_share(gap, 2), last))


cdef bint check_polarity(const Search *search) noexcept nogil:
    """Pursues ends that seem reversed, until that is proven or too slight. False if neither."""
    cdef Probe *bottom = search.path
    cdef Probe *top = search.path + 1
    if offset(bottom) <= offset(top):
        return False
    cdef Evidence below = sequence(search, bottom), above = sequence(search, top)
    if lower_limit(below) > upper_limit(above):
        search.row.progress.reversed = True
    elif upper_limit(below) - lower_limit(above) > 2 * search.tolerance:
        observe(search, bottom if bottom.answers < top.answers else top)
    else:
        return False
    return True


cdef bint check_range(const Search *search, bint top) noexcept nogil:
    """Ends the search if the value is proven to lie beyond this end. False if it is not."""
    cdef Progress *progress = &search.row.progress
    cdef const Probe *end = search.path + top
    if end.level != (progress.low if top else progress.high):
        return False
    # The bets that proved it are no part of the promise's δ, so the end's own sequence must agree.
    cdef Evidence evidence = sequence(search, end)
    if not is_below(evidence if top else mirrored(evidence), 0.5 + search.tolerance):
        return False
    progress.level = progress.choice = end.level
    return True


cdef inline double log_ratio(double ones, double answers, bint top, double edge) noexcept nogil:
    """Of the bits at an end, for a chance `edge`/2 from ½ on that end's side against ½."""
    cdef double hits = ones if top else answers - ones
    return hits * log1p(edge) + (answers - hits) * log1p(-edge)


cdef inline bint is_shown(const Search *search, double log_ratio) noexcept nogil:
    return log_ratio >= -fmin(search.log_delta, log(FALSELY_INSIDE))


cdef bint check_response(const Search *search) noexcept nogil:
    """Pursues Wald's sequential test that the channel is still alive. False once it has passed.

    Any threshold looks central to a channel that has turned random. So fresh bits must show more
    ones at the top than at the bottom. The ends get equal blocks, which makes the test hold against
    every constant chance of a 1.
    """
    cdef Row *row = search.row
    cdef const tally *block = &row.progress.block
    if row.responded or not row.edge:
        return False
    cdef double gain = log_ratio(block.ones, block.answers, row.active, <double>row.edge / NAT)
    row.response += <int64_t>(NAT * fmax(fmin(gain, CERTAIN), -CERTAIN))
    if row.active == 0:
        observe(search, search.path + 1)
        row.progress.lacking = block.answers
    elif is_shown(search, <double>row.response / NAT):
        row.responded = True
    elif row.response > NAT * log(FALSELY_DEAF):
        observe(search, search.path)
    else:
        row.progress.above_bottom = row.progress.below_top = False
    return not row.responded


cdef bint check_end(const Search *search, bint top, int64_t *inside) noexcept nogil:
    """Pursues Wald's sequential test that the value lies within this end. False once it is over.

    It sets a chance of ½ at the end against one half a tolerance lower, or higher at the top.
    """
    if inside[0]:
        return False
    cdef const Probe *end = search.path + top
    cdef double evidence = log_ratio(end.ones, end.answers, top, search.tolerance)
    inside[0] = is_shown(search, evidence)
    if inside[0] or evidence <= log(FALSELY_AT_BOUND):
        return False
    # What the blocks of `check_response` are likely to supply can wait for them.
    if not search.row.edge and is_shown(search, evidence + 2 * SHORTEST_BLOCK * search.tolerance):
        return False
    observe(search, end)
    return True


cdef void compare_neighbours(
    const Search *search, const Probe *low, const Probe *high
) noexcept nogil:
    """Proves that the more central of two adjacent levels is within ε of every other."""
    cdef bint lower_wins = -offset(low) <= offset(high)
    cdef const Probe *best = low if lower_wins else high
    cdef const Probe *rival = high if lower_wins else low
    cdef Evidence own = sequence(search, best), other = sequence(search, rival)
    if not lower_wins:
        own, other = mirrored(own), mirrored(other)
    # How far from ½ the chance can be at most for the best, and is at least for the rival.
    cdef double most = 0.5 - lower_limit(own), least = fmax(lower_limit(other) - 0.5, 0)
    if not is_below(own, 0.5 + search.tolerance):
        observe(search, best)
    elif most ** 2 <= least ** 2 + search.tolerance ** 2:
        finish(search, best)
    elif (
        (most ** 2 - offset(best) ** 2) / best.answers
        > (offset(rival) ** 2 - least ** 2) / rival.answers
    ):
        observe(search, best)
    else:
        observe(search, rival)


cdef void descend(const Search *search) noexcept nogil:
    """Follows the path from the ends of the grid to the probe that needs more bits."""
    cdef Probe *low = search.path
    cdef Probe *high = search.path + 1
    cdef Probe *probe
    cdef Py_ssize_t place = 2
    if lean(search, low) >= 0 or lean(search, high) <= 0:
        # An end is near the value or beyond it.
        observe(search, low if lean(search, low) >= 0 and lean(search, high) >= 0 else high)
        return
    while high.level - low.level > 1 and place < search.room:
        probe = search.path + place
        if place >= search.row.depth or not low.level < probe.level < high.level:
            # An end that many probes in a row have closed in on may be a mistake.
            probe = min(low, high)
            if chi_square(probe) < LEANING_CHI_SQUARE + (search.path + place - probe - 2):
                observe(search, probe)
            else:
                split(search, place, low, high)
            return
        if lean(search, probe) == 0:
            observe(search, probe)
            return
        if offset(probe) > 0:
            high = probe
        else:
            low = probe
        place += 1
    compare_neighbours(search, low, high)


cdef class OrderedLoop(Blocks):
    def _start(self):
        cdef Py_ssize_t channel
        cdef Search search
        for channel in range(self.count):
            search = self.search(channel)
            open_probe(&search, 0, 0, even_share(self.level_count - 1, 4))

    cdef Search search(self, Py_ssize_t channel) noexcept nogil:
        cdef Row *row = <Row *>self.progress(channel)
        return Search(
            row, <Probe *>(row + 1),
            (self.row_size * sizeof(int64_t) - sizeof(Row)) // sizeof(Probe),
            log(self.deltas[channel]),
            fmin(sqrt(self.epsilons[channel] / 2), WIDEST_TOLERANCE),
        )

    cdef void end_block(self, Py_ssize_t channel) noexcept nogil:
        cdef Search search = self.search(channel)
        cdef Progress *progress = &search.row.progress
        cdef Probe *probe = search.path + search.row.active
        cdef int64_t top = self.level_count - 1
        add_block(progress, probe)
        if search.row.depth == 1:
            open_probe(&search, 1, top, even_share(top, 3))
            return
        # A probe that leans nowhere adds next to nothing, but the first is still to be counted.
        if chi_square(probe) >= LEANING_CHI_SQUARE or search.row.opened == 2:
            bound_value(&search, 1)
            bound_value(&search, -1)
        if not (
            check_response(&search)
            or check_polarity(&search)
            or check_range(&search, False)
            or check_range(&search, True)
            or check_end(&search, False, &progress.above_bottom)
            or check_end(&search, True, &progress.below_top)
            or search.row.edge
        ):
            if is_central(&search, probe):
                finish(&search, probe)
            else:
                descend(&search)
        if not search.row.edge:
            progress.choice = progress.level
        elif not progress.lacking:
            progress.level = max(progress.choice, 0)
