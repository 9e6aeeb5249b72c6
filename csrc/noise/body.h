#include "noise/kernels.h"
#include "simd.h"

typedef double cell_ends __attribute__((vector_size(16), aligned(8)));

INLINE void store_bracket(const double *cells, const unsigned *chosen, vdouble value, vdouble scale,
                          double *lower, double *upper)
{
    const cell_ends *ends = (const cell_ends *)cells;
#if WIDTH == 4
    vdouble even = __builtin_shufflevector(ends[chosen[0]], ends[chosen[2]], 0, 1, 2, 3);
    vdouble odd = __builtin_shufflevector(ends[chosen[1]], ends[chosen[3]], 0, 1, 2, 3);
    vdouble low = __builtin_shufflevector(even, odd, 0, 4, 2, 6);
    vdouble high = __builtin_shufflevector(even, odd, 1, 5, 3, 7);
#else
    vdouble low = {ends[chosen[0]][0], ends[chosen[1]][0]};
    vdouble high = {ends[chosen[0]][1], ends[chosen[1]][1]};
#endif
    vstore(lower, value + scale * low);
    vstore(upper, value + scale * high);
}

/* One channel: the vector runs along time. */
static void bracket_in_time(const double *cells, uint64_t stream, int64_t first, ptrdiff_t words,
                            noise_field value, noise_field scale, double *lower, double *upper)
{
    for (ptrdiff_t w = 0; w < words; w++) {
        uint64_t word = random_word(stream, first + w);
        for (int part = 0; part < STEPS_PER_WORD; part += WIDTH) {
            unsigned chosen[WIDTH];
            EACH_LANE(i) chosen[i] = cell_in_word(word, part + i);
            ptrdiff_t step = w * STEPS_PER_WORD + part;
            store_bracket(cells, chosen, vload(value.data + step * value.stride),
                          vload(scale.data + step * scale.stride), lower + step, upper + step);
        }
    }
}

static void bracket(const double *cells, const uint64_t *streams, ptrdiff_t lanes, int64_t first,
                    ptrdiff_t words, noise_field value, noise_field scale, double *lower,
                    double *upper)
{
    if (lanes == 1) {
        bracket_in_time(cells, streams[0], first, words, value, scale, lower, upper);
        return;
    }
    for (ptrdiff_t w = 0; w < words; w++)
        for (ptrdiff_t lane = 0; lane < lanes; lane += WIDTH) {
            uint64_t word[WIDTH];
            EACH_LANE(i) word[i] = random_word(streams[lane + i], first + w);
            for (int part = 0; part < STEPS_PER_WORD; part++) {
                unsigned chosen[WIDTH];
                EACH_LANE(i) chosen[i] = cell_in_word(word[i], part);
                ptrdiff_t step = w * STEPS_PER_WORD + part, at = step * lanes + lane;
                store_bracket(cells, chosen, vload(value.data + step * value.stride + lane),
                              vload(scale.data + step * scale.stride + lane), lower + at,
                              upper + at);
            }
        }
}

static void classify(uint64_t stream, int64_t first, ptrdiff_t words, int ones, int zeros,
                     int8_t *bits)
{
    enum { BATCH = 64 };
    int16_t cell[BATCH * STEPS_PER_WORD];
    for (ptrdiff_t done = 0; done < words; done += BATCH) {
        int count = words - done < BATCH ? (int)(words - done) : BATCH;
        for (int w = 0; w < count; w++) { /* cell_in_word for all four steps, little-endian */
            uint64_t cells = random_word(stream, first + done + w) & (CELLS - 1) * 0x1000100010001u;
            memcpy(cell + w * STEPS_PER_WORD, &cells, sizeof cells);
        }
        int8_t *out = bits + done * STEPS_PER_WORD;
        for (int i = 0; i < count * STEPS_PER_WORD; i++)
            out[i] = cell[i] < (int16_t)ones ? 1 : cell[i] < (int16_t)zeros ? 2 : 0;
    }
}

const noise_kernels KERNEL_TABLE(noise) = {bracket, classify};
