#include "compare/kernels.h"
#include "simd.h"

enum { BLOCK = 4 * WIDTH };

/* Entry i holds the bits of i, one to a byte. */
static const int8_t BYTES[16][4] = {{0, 0, 0, 0}, {1, 0, 0, 0}, {0, 1, 0, 0}, {1, 1, 0, 0},
                                    {0, 0, 1, 0}, {1, 0, 1, 0}, {0, 1, 1, 0}, {1, 1, 1, 0},
                                    {0, 0, 0, 1}, {1, 0, 0, 1}, {0, 1, 0, 1}, {1, 1, 0, 1},
                                    {0, 0, 1, 1}, {1, 0, 1, 1}, {0, 1, 1, 1}, {1, 1, 1, 1}};

/* Writes `count` bits, at most WIDTH, and returns the lanes where their brackets decide them. */
INLINE vmask read_vector(int gaps, const double *lower, const double *upper, const double *levels,
                         ptrdiff_t count, int8_t *bits)
{
    vdouble level = vload(levels), low = vload(lower), high = vload(upper);
    vmask ones = high <= level, decided = ones | (low > level);
    if (count >= WIDTH)
        memcpy(bits, BYTES[vbits(ones)], WIDTH);
    else
        EACH_LANE(i)
            if (i < count) bits[i] = vbits(ones) >> i & 1;
    return gaps ? decided & ~IS_GAP(low, high) : decided;
}

/* Returns how many of `count` samples from the start of `step` are done. */
INLINE ptrdiff_t read_line(int gaps, const brackets *signal, ptrdiff_t step, ptrdiff_t count,
                           const double *levels, int8_t *bits)
{
    const double *lower = signal->lower + step * signal->stride;
    const double *upper = signal->upper + step * signal->stride;
    for (ptrdiff_t start = 0; start < count; start += BLOCK) {
        if (start + BLOCK <= count) {
            vmask decided = ~(vmask){0};
            for (ptrdiff_t i = start; i < start + BLOCK; i += WIDTH)
                decided &= read_vector(gaps, lower + i, upper + i, levels + i, WIDTH, bits + i);
            if (!vbits(~decided)) continue;
        }
        for (ptrdiff_t i = start; i < start + BLOCK && i < count; i += WIDTH) {
            int open =
                vbits(~read_vector(gaps, lower + i, upper + i, levels + i, count - i, bits + i));
            for (; open && i + __builtin_ctz(open) < count; open &= open - 1) {
                ptrdiff_t at = i + __builtin_ctz(open);
                if (isnan(levels[at]) || IS_GAP(lower[at], upper[at]))
                    bits[at] = NO_ANSWER;
                else if ((bits[at] = (int8_t)observe_one(signal, step + at / signal->stride,
                                                         at % signal->stride, levels[at])) ==
                         SENSOR_ERROR)
                    return at;
            }
        }
    }
    return count;
}

static ptrdiff_t read_tile(const brackets *signal, ptrdiff_t steps, ptrdiff_t lanes,
                           const double *thresholds, int8_t *bits, ptrdiff_t bits_stride)
{
    double levels[TILE_LANES + WIDTH];
    /* Short rows that follow one another are joined into lines of whole vectors. */
    ptrdiff_t joined = TILE_LANES / lanes < steps ? TILE_LANES / lanes : steps;
    joined = joined >= WIDTH && signal->stride == lanes && bits_stride == lanes
                 ? joined / WIDTH * WIDTH
                 : 1;
    memcpy(levels, thresholds, lanes * sizeof(double));
    for (ptrdiff_t lane = 0; lane < lanes && joined > 1; lane++)
        for (ptrdiff_t row = 1; row < joined; row++) levels[row * lanes + lane] = thresholds[lane];
    vstore(levels + joined * lanes, vsplat(0));
    for (ptrdiff_t step = 0; step < steps; step += joined) {
        if (steps - step < joined)
            joined = steps - step < WIDTH ? 1 : (steps - step) / WIDTH * WIDTH;
        ptrdiff_t count = joined * lanes;
        int8_t *line = bits + step * bits_stride;
        ptrdiff_t done = signal->has_gaps ? read_line(1, signal, step, count, levels, line)
                                          : read_line(0, signal, step, count, levels, line);
        if (done < count) return step * lanes + done;
    }
    return steps * lanes;
}

static void open_gaps(const double *samples, ptrdiff_t count, double *lower, double *upper)
{
    for (ptrdiff_t i = 0; i < count; i += WIDTH) {
        vmask gap = vload(upper + i) != 0;
        vdouble sample = vload(samples + i);
        vstore(lower + i, vselect(gap, vsplat(INFINITY), sample));
        vstore(upper + i, vselect(gap, vsplat(-INFINITY), sample));
    }
}

const compare_kernels KERNEL_TABLE(compare) = {read_tile, open_gaps};
