#include "tally/kernels.h"
#include "simd.h"

/* The reward of eq. (32) of Csáji and Weyer, for single bits or for vectors of them. */
#define REWARD(first, second) ((first) ^ (second))

#define EVEN_BYTES 0x00FF00FF00FF00FFu

enum {
    BYTE_SUMS = 255, /* how many bits a counter of one byte can add up */
    STRIDE = 2 * sizeof(vword),
    TILE = 1024,
    FEWEST_COLUMNS = 16, /* for the vector to run across columns */
};

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

INLINE int64_t sum_even_bytes(vword counters)
{
    int64_t sum = 0;
    EACH_LANE(lane) sum += (counters[lane] & EVEN_BYTES) * 0x0001000100010001u >> 48;
    return sum;
}

/* Without branches, so that a loop over columns becomes vector code. */
INLINE void add_bit(int8_t bit, int8_t *unpaired, uint8_t *answers, uint8_t *ones, uint8_t *rewards)
{
    int8_t first = *unpaired, gap = -(bit < 0);
    *answers += bit >= 0;
    *ones += bit == 1;
    *rewards += REWARD(first, bit) & ((int8_t)(first | bit) >= 0);
    *unpaired = (first & gap) | ((bit | -(first >= 0)) & ~gap);
}

INLINE void add_counters(tally *total, int8_t unpaired, int answers, int ones, int rewards)
{
    *total =
        (tally){total->answers + answers, total->ones + ones, total->rewards + rewards, unpaired};
}

/* Whole pairs, a multiple of STRIDE bits. Adds nothing, and says so, unless each is 0 or 1. */
static int add_whole_pairs(const int8_t *bits, ptrdiff_t count, tally *total)
{
    vword ones = {0}, rewards = {0}, seen = {0};
    for (ptrdiff_t i = 0; i < count; i += STRIDE) {
        vword a, b;
        memcpy(&a, bits + i, sizeof a);
        memcpy(&b, bits + i + sizeof a, sizeof b);
        seen |= a | b;
        ones += a + b;
        rewards += REWARD(a, a >> 8) + REWARD(b, b >> 8);
    }
    EACH_LANE(lane)
        if (seen[lane] & ~0x0101010101010101u) return 0;
    total->answers += count;
    total->ones += sum_even_bytes(ones) + sum_even_bytes(ones >> 8);
    total->rewards += sum_even_bytes(rewards);
    return 1;
}

/* Closes the gaps first, so that the pairs can be added side by side. */
static int add_with_gaps(const int8_t *bits, ptrdiff_t count, tally *total)
{
    uint8_t answers[1 + TILE], seen = 0;
    for (ptrdiff_t start = 0; start < count; start += TILE) {
        ptrdiff_t stop = least(count, start + TILE), waiting = total->unpaired >= 0, kept = waiting;
        uint16_t ones = 0, rewards = 0;
        answers[0] = (uint8_t)total->unpaired;
#pragma GCC unroll 8
        for (ptrdiff_t i = start; i < stop; i++) answers[kept] = bits[i], kept += bits[i] >= 0;
        for (ptrdiff_t i = start; i < stop; i++) seen |= bits[i], ones += bits[i] == 1;
        for (ptrdiff_t i = 0; i < kept / 2; i++)
            rewards += REWARD(answers[2 * i], answers[2 * i + 1]);
        add_counters(total, kept % 2 ? (int8_t)answers[kept - 1] : -1, (int)(kept - waiting), ones,
                     rewards);
    }
    return seen;
}

static int add_line(const int8_t *bits, ptrdiff_t count, tally *total)
{
    int seen = 0;
    for (ptrdiff_t start = 0, size; start < count; start += size) {
        ptrdiff_t left = count - start;
        int whole = total->unpaired < 0 && left >= STRIDE;
        size = whole ? least(left / STRIDE, BYTE_SUMS / 2) * STRIDE : left < STRIDE ? left : 1;
        if (!whole || !add_whole_pairs(bits + start, size, total))
            seen |= add_with_gaps(bits + start, size, total);
    }
    return seen;
}

static int add_tile(const int8_t *bits, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t row_stride,
                    tally *tallies)
{
    int8_t unpaired[TILE];
    uint8_t answers[TILE], ones[TILE], rewards[TILE], seen[TILE], any = 0;
    for (ptrdiff_t j = 0; j < columns; j++) {
        unpaired[j] = (int8_t)tallies[j].unpaired;
        answers[j] = ones[j] = rewards[j] = seen[j] = 0;
    }
    for (ptrdiff_t i = 0; i < rows; i++)
        for (ptrdiff_t j = 0; j < columns; j++) {
            int8_t bit = bits[i * row_stride + j];
            seen[j] |= bit;
            add_bit(bit, unpaired + j, answers + j, ones + j, rewards + j);
        }
    for (ptrdiff_t j = 0; j < columns; j++) {
        add_counters(tallies + j, unpaired[j], answers[j], ones[j], rewards[j]);
        any |= seen[j];
    }
    return any;
}

/* A multiple of four rows. Adds nothing, and says so, unless each bit is 0 or 1 and none waits. */
static int add_paired_rows(const int8_t *bits, ptrdiff_t rows, ptrdiff_t columns,
                           ptrdiff_t row_stride, tally *tallies)
{
    uint8_t ones[TILE], rewards[TILE], seen[TILE], any = 0;
    for (ptrdiff_t j = 0; j < columns; j++) {
        if (tallies[j].unpaired >= 0) return 0;
        ones[j] = rewards[j] = seen[j] = 0;
    }
    for (ptrdiff_t i = 0; i < rows; i += 4)
        for (ptrdiff_t j = 0; j < columns; j++) {
            const int8_t *bit = bits + i * row_stride + j;
            int8_t a = bit[0], b = bit[row_stride];
            int8_t c = bit[2 * row_stride], d = bit[3 * row_stride];
            seen[j] |= a | b | c | d;
            ones[j] += a + b + c + d;
            rewards[j] += REWARD(a, b) + REWARD(c, d);
        }
    for (ptrdiff_t j = 0; j < columns; j++) any |= seen[j];
    if (any > 1) return 0;
    for (ptrdiff_t j = 0; j < columns; j++)
        add_counters(tallies + j, -1, (int)rows, ones[j], rewards[j]);
    return 1;
}

static int add_rows(const int8_t *bits, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t row_stride,
                    tally *tallies)
{
    int seen = 0;
    for (ptrdiff_t top = 0, size; top < rows; top += size) {
        ptrdiff_t left = rows - top;
        size = left < 4 ? left : least(left, BYTE_SUMS) / 4 * 4;
        if (top == 0 && tallies[0].unpaired >= 0) size = 1;
        for (ptrdiff_t j = 0; j < columns; j += TILE) {
            const int8_t *tile = bits + top * row_stride + j;
            ptrdiff_t width = least(columns - j, TILE);
            if (size < 4 || !add_paired_rows(tile, size, width, row_stride, tallies + j))
                seen |= add_tile(tile, size, width, row_stride, tallies + j);
        }
    }
    return seen;
}

static int add(const int8_t *bits, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t row_stride,
               ptrdiff_t column_stride, tally *tallies)
{
    /* Only long lines repay the widest vectors. */
    PASS_DOWN_IF(row_stride != 1 || rows < 16384, tally,
                 add(bits, rows, columns, row_stride, column_stride, tallies));
    if (column_stride == 1 && columns >= FEWEST_COLUMNS)
        return add_rows(bits, rows, columns, row_stride, tallies);
    int seen = 0;
    if (row_stride == 1) {
        for (ptrdiff_t j = 0; j < columns; j++)
            seen |= add_line(bits + j * column_stride, rows, tallies + j);
    } else {
        int8_t line[TILE];
        for (ptrdiff_t top = 0; top < rows; top += TILE)
            for (ptrdiff_t j = 0; j < columns; j++) {
                const int8_t *column = bits + top * row_stride + j * column_stride;
                ptrdiff_t count = least(rows - top, TILE);
#pragma GCC unroll 8
                for (ptrdiff_t i = 0; i < count; i++) line[i] = column[i * row_stride];
                seen |= add_line(line, count, tallies + j);
            }
    }
    return seen;
}

const tally_kernels KERNEL_TABLE(tally) = {add};
