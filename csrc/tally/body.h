#include "tally/kernels.h"
#include "simd.h"

/* The reward of eq. (32) of Csáji and Weyer, for single bits or for vectors of them. */
#define REWARD(first, second) ((first) ^ (second))

#define EVEN_BYTES 0x00FF00FF00FF00FFu

/* Each step of `add_pairs` reads two vectors, and adds at most 2 to a counter of one byte. */
enum { VECTOR = 2 * sizeof(vword), BLOCK = UINT8_MAX / 2 * VECTOR };

INLINE int sum_even_bytes(vword counters)
{
    int sum = 0;
    EACH_LANE(lane) sum += (counters[lane] & EVEN_BYTES) * 0x0001000100010001u >> 48;
    return sum;
}

INLINE void add_counts(tally *total, int answers, int ones, int rewards, int8_t unpaired)
{
    *total =
        (tally){total->answers + answers, total->ones + ones, total->rewards + rewards, unpaired};
}

static int add_pairs(const int8_t *bits, ptrdiff_t count, tally *total)
{
    vword ones = {0}, rewards = {0}, seen = {0};
    for (ptrdiff_t i = 0; i < count; i += VECTOR) {
        vword a, b;
        memcpy(&a, bits + i, sizeof a);
        memcpy(&b, bits + i + sizeof a, sizeof b);
        seen |= a | b;
        ones += a + b;
        rewards += REWARD(a, a >> 8) + REWARD(b, b >> 8);
    }
    EACH_LANE(lane)
        if (seen[lane] & ~0x0101010101010101u) return 0;
    add_counts(total, (int)count, sum_even_bytes(ones) + sum_even_bytes(ones >> 8),
               sum_even_bytes(rewards), -1);
    return 1;
}

/* Closes the gaps first, so that the pairs can be added side by side. */
static int add_block(const int8_t *bits, ptrdiff_t count, ptrdiff_t stride, tally *total)
{
    uint8_t answers[1 + BLOCK], seen = 0;
    ptrdiff_t waiting = total->unpaired >= 0, kept = waiting;
    uint16_t ones = 0, rewards = 0;
    answers[0] = (uint8_t)total->unpaired;
#pragma GCC unroll 8
    for (ptrdiff_t i = 0; i < count; i++) {
        int8_t bit = bits[i * stride];
        answers[kept] = bit;
        kept += bit >= 0;
    }
    for (ptrdiff_t i = waiting; i < kept; i++) seen |= answers[i], ones += answers[i];
    for (ptrdiff_t i = 0; i < kept / 2; i++) rewards += REWARD(answers[2 * i], answers[2 * i + 1]);
    add_counts(total, (int)(kept - waiting), ones, rewards, kept % 2 ? answers[kept - 1] : -1);
    return seen <= 1 && kept - waiting == count;
}

static int add_tile_of_pairs(const int8_t *bits, ptrdiff_t rows, ptrdiff_t columns,
                             ptrdiff_t stride, tally *tallies)
{
    uint8_t ones[TILE_COLUMNS], rewards[TILE_COLUMNS], seen[TILE_COLUMNS], any = 0;
    for (ptrdiff_t j = 0; j < columns; j++) {
        if (tallies[j].unpaired >= 0) return 0;
        ones[j] = rewards[j] = seen[j] = 0;
    }
    for (ptrdiff_t i = 0; i < rows; i += 4)
        for (ptrdiff_t j = 0; j < columns; j++) {
            const int8_t *bit = bits + i * stride + j;
            int8_t a = bit[0], b = bit[stride], c = bit[2 * stride], d = bit[3 * stride];
            seen[j] |= a | b | c | d;
            ones[j] += a + b + c + d;
            rewards[j] += REWARD(a, b) + REWARD(c, d);
        }
    for (ptrdiff_t j = 0; j < columns; j++) any |= seen[j];
    if (any > 1) return 0;
    for (ptrdiff_t j = 0; j < columns; j++)
        add_counts(tallies + j, (int)rows, ones[j], rewards[j], -1);
    return 1;
}

static int add_tile(const int8_t *bits, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t stride,
                    tally *tallies)
{
    int8_t unpaired[TILE_COLUMNS];
    uint8_t answers[TILE_COLUMNS], ones[TILE_COLUMNS], rewards[TILE_COLUMNS];
    uint8_t seen[TILE_COLUMNS], any = 0;
    for (ptrdiff_t j = 0; j < columns; j++) {
        unpaired[j] = (int8_t)tallies[j].unpaired;
        answers[j] = ones[j] = rewards[j] = seen[j] = 0;
    }
    for (ptrdiff_t i = 0; i < rows; i++) /* Without branches, so that it becomes vector code. */
        for (ptrdiff_t j = 0; j < columns; j++) {
            int8_t bit = bits[i * stride + j], first = unpaired[j], gap = -(bit < 0);
            seen[j] |= bit;
            answers[j] += bit >= 0;
            ones[j] += bit == 1;
            rewards[j] += REWARD(first, bit) & ((int8_t)(first | bit) >= 0);
            unpaired[j] = (first & gap) | ((bit | -(first >= 0)) & ~gap);
        }
    for (ptrdiff_t j = 0; j < columns; j++) {
        add_counts(tallies + j, answers[j], ones[j], rewards[j], unpaired[j]);
        any |= seen[j];
    }
    return any <= 1;
}

const tally_kernels KERNEL_TABLE(tally) = {
    VECTOR, BLOCK, add_pairs, add_block, add_tile_of_pairs, add_tile,
};
