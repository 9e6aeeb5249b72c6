#include "noise/kernels.h"
#include "simd.h"

typedef double cell_ends __attribute__((vector_size(16), aligned(8)));

enum { BATCH = TILE_LANES }; /* words drawn at once */

/* Words are stored little-endian, so that offsets[4 * word + i] belongs to step i of the word. */
INLINE void store_offsets(uint16_t *offsets, vword unmixed)
{
    vword cells = MIX(unmixed) & CELL_MASK;
    memcpy(offsets, &cells, sizeof cells);
}

INLINE void draw_in_time(uint64_t stream, int64_t first, ptrdiff_t words, uint16_t *offsets)
{
    vword stride;
    EACH_LANE(i) stride[i] = UNMIXED_WORD(0, (uint64_t)first + i);
    for (ptrdiff_t w = 0; w < words; w += WIDTH, stride += UNMIXED_WORD(0, WIDTH))
        store_offsets(offsets + w * STEPS_PER_WORD, stream ^ stride);
}

INLINE void store_bracket(const double *cells, const uint16_t *offsets, int spacing, vdouble value,
                          vdouble scale, double *lower, double *upper)
{
    cell_ends ends[WIDTH];
    EACH_LANE(i) ends[i] = *(const cell_ends *)((const char *)cells + offsets[i * spacing]);
#if WIDTH == 8
    vdouble halves[2];
    for (int i = 0; i < 2; i++) { /* GCC folds the loads into these, but not into a SHUFFLE */
        halves[i] = X86(insertf64x2)(X86(castpd128_pd512)(ends[i]), ends[i + 2], 1);
        halves[i] = X86(insertf64x2)(X86(insertf64x2)(halves[i], ends[i + 4], 2), ends[i + 6], 3);
    }
    vdouble low = X86(unpacklo_pd)(halves[0], halves[1]),
            high = X86(unpackhi_pd)(halves[0], halves[1]);
#elif WIDTH == 4
    vdouble even = SHUFFLE(ends[0], ends[2], 0, 1, 2, 3);
    vdouble odd = SHUFFLE(ends[1], ends[3], 0, 1, 2, 3);
    vdouble low = SHUFFLE(even, odd, 0, 4, 2, 6);
    vdouble high = SHUFFLE(even, odd, 1, 5, 3, 7);
#else
    vdouble low = {ends[0][0], ends[1][0]}, high = {ends[0][1], ends[1][1]};
#endif
    vstore(lower, value + scale * low);
    vstore(upper, value + scale * high);
}

/* One channel: the vector runs along time. */
static void bracket_in_time(const double *cells, uint64_t stream, int64_t first, ptrdiff_t words,
                            noise_field value, noise_field scale, double *lower, double *upper)
{
    uint16_t offsets[BATCH * STEPS_PER_WORD];
    for (ptrdiff_t done = 0; done < words; done += BATCH) {
        ptrdiff_t count = words - done < BATCH ? words - done : BATCH;
        draw_in_time(stream, first + done, count, offsets);
        for (ptrdiff_t i = 0; i < count * STEPS_PER_WORD; i += WIDTH) {
            ptrdiff_t step = done * STEPS_PER_WORD + i;
            store_bracket(cells, offsets + i, 1, vload(value.data + step * value.stride),
                          vload(scale.data + step * scale.stride), lower + step, upper + step);
        }
    }
}

INLINE void bracket_in_lanes(const double *cells, const uint16_t *offsets, ptrdiff_t lanes,
                             ptrdiff_t words, noise_field value, noise_field scale,
                             double *restrict lower, double *restrict upper)
{
    for (ptrdiff_t lane = 0; lane < lanes; lane += WIDTH) {
        vdouble values = vload(value.data + lane), scales = vload(scale.data + lane);
        for (ptrdiff_t w = 0; w < words; w++)
#pragma GCC unroll 4
            for (int place = 0; place < STEPS_PER_WORD; place++) {
                ptrdiff_t step = w * STEPS_PER_WORD + place, at = step * lanes + lane;
                if (value.stride) values = vload(value.data + step * value.stride + lane);
                if (scale.stride) scales = vload(scale.data + step * scale.stride + lane);
                store_bracket(cells, offsets + (w * lanes + lane) * STEPS_PER_WORD + place,
                              STEPS_PER_WORD, values, scales, lower + at, upper + at);
            }
    }
}

static void bracket(const double *cells, uint64_t key, uint64_t channel, ptrdiff_t lanes,
                    int64_t first, ptrdiff_t words, noise_field value, noise_field scale,
                    double *lower, double *upper)
{
    PASS_DOWN_IF(lanes % WIDTH, noise,
                 bracket(cells, key, channel, lanes, first, words, value, scale, lower, upper));
    if (lanes == 1) {
        bracket_in_time(cells, channel_stream(key, channel), first, words, value, scale, lower,
                        upper);
        return;
    }
    _Alignas(vword) uint16_t offsets[TILE_SAMPLES + STEPS_PER_WORD * 2 * TILE_LANES];
    vword channels;
    EACH_LANE(i) channels[i] = channel + i;
    for (ptrdiff_t lane = 0; lane < lanes; lane += WIDTH, channels += WIDTH) {
        vword streams = mix(key) + channels * GOLDEN_GAMMA; /* as channel_stream */
        MIX(streams);
        for (ptrdiff_t w = 0; w < words; w++)
            store_offsets(offsets + (w * lanes + lane) * STEPS_PER_WORD,
                          UNMIXED_WORD(streams, (uint64_t)(first + w)));
    }
    if (value.stride || scale.stride)
        bracket_in_lanes(cells, offsets, lanes, words, value, scale, lower, upper);
    else /* the same, with strides that the compiler knows */
        bracket_in_lanes(cells, offsets, lanes, words, (noise_field){value.data, 0},
                         (noise_field){scale.data, 0}, lower, upper);
}

static void classify(uint64_t stream, int64_t first, ptrdiff_t words, int ones, int zeros,
                     int8_t *bits)
{
    uint16_t offsets[BATCH * STEPS_PER_WORD];
    int16_t one_below = (int16_t)(ones * 16), zero_from = (int16_t)(zeros * 16);
    for (ptrdiff_t done = 0; done < words; done += BATCH) {
        ptrdiff_t count = words - done < BATCH ? words - done : BATCH;
        int8_t *out = bits + done * STEPS_PER_WORD;
        draw_in_time(stream, first + done, count, offsets);
        for (ptrdiff_t i = 0; i < count * STEPS_PER_WORD; i++)
            out[i] = (int16_t)offsets[i] < one_below ? 1 : (int16_t)offsets[i] < zero_from ? 2 : 0;
    }
}

const noise_kernels KERNEL_TABLE(noise) = {bracket, classify};
