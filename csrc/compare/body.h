#include "compare/kernels.h"
#include "simd.h"

/* Short rows that follow one another are joined into lines of up to this many samples. */
enum { LINE = 256 };

/* Entry i holds the bits of i, one to a byte. */
static const int8_t BYTES[16][4] = {{0, 0, 0, 0}, {1, 0, 0, 0}, {0, 1, 0, 0}, {1, 1, 0, 0},
                                    {0, 0, 1, 0}, {1, 0, 1, 0}, {0, 1, 1, 0}, {1, 1, 1, 0},
                                    {0, 0, 0, 1}, {1, 0, 0, 1}, {0, 1, 0, 1}, {1, 1, 0, 1},
                                    {0, 0, 1, 1}, {1, 0, 1, 1}, {0, 1, 1, 1}, {1, 1, 1, 1}};

/* Returns how many of `count` samples from the start of `step` are done. */
INLINE ptrdiff_t read_line(const brackets *signal, ptrdiff_t step, ptrdiff_t count,
                           const double *levels, int8_t *bits)
{
    const double *lower = signal->lower + step * signal->stride;
    const double *upper = signal->upper + step * signal->stride;
    const int gaps = signal->has_gaps;
    for (ptrdiff_t i = 0; i < count; i += WIDTH) {
        int open = 0; /* the lanes that are left to be taken one by one */
        for (; i + WIDTH <= count; i += WIDTH) {
            vdouble level = vload(levels + i), low = vload(lower + i), high = vload(upper + i);
            vmask ones = high <= level, decided = ones | (low > level);
            if (gaps) decided &= ~IS_GAP(low, high);
            memcpy(bits + i, BYTES[vbits(ones)], WIDTH);
            if (UNLIKELY(open = vbits(~decided))) break;
        }
        if (i + WIDTH > count) open = (1 << (count - i)) - 1;
        for (; open; open &= open - 1) {
            ptrdiff_t at = i + __builtin_ctz(open),
                      rows = at < signal->stride ? 0 : at / signal->stride;
            int bit = isnan(levels[at]) ? NO_ANSWER
                                        : observe_one(signal, step + rows,
                                                      at - rows * signal->stride, levels[at]);
            if (bit == SENSOR_ERROR) return at;
            bits[at] = (int8_t)bit;
        }
    }
    return count;
}

static ptrdiff_t read_tile(const brackets *signal, ptrdiff_t steps, ptrdiff_t lanes,
                           const double *thresholds, int8_t *bits, ptrdiff_t bits_stride)
{
    double repeated[LINE];
    ptrdiff_t joined = 1;
    if (signal->stride == lanes && bits_stride == lanes && WIDTH * lanes <= LINE) {
        joined = LINE / lanes / WIDTH * WIDTH < steps ? LINE / lanes / WIDTH * WIDTH : steps;
        for (ptrdiff_t lane = 0; lane < lanes; lane++)
            for (ptrdiff_t row = 0; row < joined; row++)
                repeated[row * lanes + lane] = thresholds[lane];
        thresholds = repeated;
    }
    for (ptrdiff_t step = 0; step < steps; step += joined) {
        ptrdiff_t count = (steps - step < joined ? steps - step : joined) * lanes;
        ptrdiff_t done = read_line(signal, step, count, thresholds, bits + step * bits_stride);
        if (done < count) return step * lanes + done;
    }
    return steps * lanes;
}

const compare_kernels KERNEL_TABLE(compare) = {read_tile};
