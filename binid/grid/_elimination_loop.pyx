"""The rounds of median elimination."""

cimport numpy as cnp
from libc.math cimport fabs, log, sqrt
from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport llabs

from binid.grid._blocks cimport Blocks, Progress, integers, prove_side
from binid.grid._steadiness cimport CERTAIN, NAT, batch_log_odds

cnp.import_array()


# What follows the Progress in a row. The survivors of each round take the next turns in rising
# order, and the winner the last. `survivors` and `rewards` are by turn, and `balances` by level.
cdef struct Table:
    int64_t *turn
    int64_t *survivors
    # Summed over the rounds so far.
    int64_t *rewards
    # Ones less zeros.
    int64_t *balances


# The survivors of one round. Of equal rewards, the one nearer to where zeros give way to ones
# ranks higher, so that a value without noise keeps its neighbours.
cdef struct Ranking:
    const int64_t *levels
    const int64_t *rewards
    Py_ssize_t size
    int64_t levels_below
    # The lowest rank that is kept.
    int64_t reward, distance


cdef inline bint is_kept(const Ranking *ranking, Py_ssize_t i) noexcept nogil:
    # In quarters of a level, and off centre, so that no two distances are equal.
    cdef int64_t distance = llabs(4 * (ranking.levels[i] - ranking.levels_below) + 3)
    return ranking.rewards[i] > ranking.reward or (
        ranking.rewards[i] == ranking.reward and distance <= ranking.distance
    )


cdef void tighten(
    Ranking *ranking, int64_t *limit, int64_t loose, int64_t tight, Py_ssize_t wanted
) noexcept nogil:
    """Moves one of the ranking's limits as near to `tight` as still keeps `wanted`."""
    cdef Py_ssize_t i, kept
    while llabs(tight - loose) > 1:
        limit[0] = loose + (tight - loose) // 2
        kept = 0
        for i in range(ranking.size):
            kept += is_kept(ranking, i)
        if kept >= wanted:
            loose = limit[0]
        else:
            tight = limit[0]
    limit[0] = loose


cdef void check_block(
    Progress *progress, int64_t pairs, int64_t balance, double epsilon
) noexcept nogil:
    """Tests a block for independence, given the totals at its level that include it."""
    cdef double size = progress.block.answers, share = progress.block.ones / size
    cdef double answers = 2.0 * pairs, ones = pairs + balance / 2.0
    cdef int64_t certain = <int64_t>CERTAIN * NAT
    progress.unsteadiness = min(certain, progress.unsteadiness + batch_log_odds(
        answers - size, ones - progress.block.ones, answers, ones
    ))
    # Correlation within pairs moves the reward off 2F(1 − F). By ε/4, it could use up half of the
    # promise, and the shortest block of any plan puts that over five standard errors out.
    if fabs(2 * progress.block.rewards / size - 2 * share * (1 - share)) > epsilon / 4:
        progress.unsteadiness = certain


cdef void check_top(
    Progress *progress, const int64_t *balances, Py_ssize_t top, double margin
) noexcept nogil:
    """Ends the first round, whose last block shows whether the channel was still alive.

    A later death shows in `check_block`, but a level that has only met a dead channel is steady.
    """
    progress.reversed = balances[0] - balances[top] > 2 * margin
    if progress.reversed or progress.high >= top:
        return
    cdef Py_ssize_t level
    for level in range(top):
        if balances[level] - balances[top] > 2 * margin:
            progress.unsteadiness = <int64_t>CERTAIN * NAT
    if balances[top] <= margin:  # later rounds prove it again, if it is true
        progress.high = top + 1


cdef class EliminationLoop(Blocks):
    cdef object arrays
    cdef const int64_t *first_turns
    cdef const int64_t *repetitions
    cdef Py_ssize_t rounds

    def _follow(self, cnp.ndarray first_turns not None, cnp.ndarray repetitions not None):
        """Takes the first turn of each round and of the winner, and (channels, rounds) pairs."""
        self.arrays = first_turns, repetitions
        self.first_turns, self.repetitions = integers(first_turns), integers(repetitions)
        self.rounds = len(first_turns) - 1

    cdef void end_block(self, Py_ssize_t channel) noexcept nogil:
        cdef Progress *progress = self.progress(channel)
        cdef const int64_t *repetitions = self.repetitions + channel * self.rounds
        cdef Py_ssize_t turns = self.first_turns[self.rounds] + 1, round = 0
        cdef Table table
        table.turn = <int64_t *>(progress + 1)
        table.survivors = table.turn + 1
        table.rewards = table.survivors + turns
        table.balances = table.rewards + turns

        cdef int64_t pairs = repetitions[0]
        while table.turn[0] >= self.first_turns[round + 1]:
            round += 1
            pairs += repetitions[round]
        table.rewards[table.turn[0]] += progress.block.rewards
        table.balances[progress.level] += 2 * progress.block.ones - progress.block.answers
        check_block(progress, pairs, table.balances[progress.level], self.epsilons[channel])

        # Hoeffding's inequality, for both sides of every threshold in every round.
        cdef double margin = sqrt(
            4.0 * pairs * (log(2.0 * self.level_count * self.rounds) - log(self.deltas[channel]))
        )
        if llabs(table.balances[progress.level]) > margin:
            prove_side(progress, progress.level, table.balances[progress.level] > 0)
        table.turn[0] += 1
        if table.turn[0] == self.first_turns[round + 1]:
            if round == 0:
                check_top(progress, table.balances, self.level_count - 1, margin)
            progress.choice = self.eliminate(&table, round, pairs)
            round += 1
        progress.above_bottom = progress.low >= 0
        progress.below_top = progress.high < self.level_count
        progress.level = table.survivors[table.turn[0]]
        progress.lacking = 2 * repetitions[round] if round < self.rounds else 0

    cdef int64_t eliminate(self, Table *table, Py_ssize_t round, int64_t pairs) noexcept nogil:
        """Gives the better half its turns in the next round, and returns the best level."""
        cdef Py_ssize_t first = self.first_turns[round], end = self.first_turns[round + 1], i
        cdef Py_ssize_t half = (end - first + 1) // 2, kept = 0
        cdef Ranking ranking = Ranking(
            table.survivors + first, table.rewards + first, end - first, 0, 0, 0
        )
        for i in range(self.level_count):
            ranking.levels_below += table.balances[i] < 0
        self.keep_best(&ranking, half, pairs)
        for i in range(ranking.size):
            if kept < half and is_kept(&ranking, i):
                table.survivors[end + kept] = ranking.levels[i]
                table.rewards[end + kept] = ranking.rewards[i]
                kept += 1
        self.keep_best(&ranking, 1, pairs)
        i = 0
        while i < ranking.size - 1 and not is_kept(&ranking, i):
            i += 1
        return ranking.levels[i]

    cdef void keep_best(self, Ranking *ranking, Py_ssize_t wanted, int64_t pairs) noexcept nogil:
        ranking.distance = INT64_MAX
        tighten(ranking, &ranking.reward, 0, pairs + 1, wanted)
        tighten(ranking, &ranking.distance, 4 * self.level_count + 4, 0, wanted)
