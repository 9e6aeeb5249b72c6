#include "convert/kernels.h"
#include "simd.h"

/* Converts `count` items, `step` bytes apart, to doubles `out_step` apart. */
typedef void line_reader(const char *from, ptrdiff_t step, ptrdiff_t count, double *out,
                         ptrdiff_t out_step);

INLINE double from_half(uint16_t half)
{
    int exponent = half >> 10 & 31, fraction = half & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? (fraction + 1024) * 0x1p-25 * (1 << exponent)
                                 : fraction * 0x1p-24;
    return half >> 15 ? -size : size;
}

/* The first loop has constant steps, so the compiler vectorises it. */
#define LINE_READER(name, type, convert)                                                           \
    static void name(const char *from, ptrdiff_t step, ptrdiff_t count, double *restrict out,      \
                     ptrdiff_t out_step)                                                           \
    {                                                                                              \
        typedef type unaligned __attribute__((aligned(1), may_alias));                             \
        if (step == sizeof(type) && out_step == 1)                                                 \
            for (ptrdiff_t i = 0; i < count; i++) out[i] = convert(((const unaligned *)from)[i]);  \
        else                                                                                       \
            for (ptrdiff_t i = 0; i < count; i++)                                                  \
                out[i * out_step] = convert(*(const unaligned *)(from + i * step));                \
    }

LINE_READER(read_bool, uint8_t, !!)
LINE_READER(read_int8, int8_t, (double))
LINE_READER(read_int16, int16_t, (double))
LINE_READER(read_int32, int32_t, (double))
LINE_READER(read_int64, int64_t, (double))
LINE_READER(read_uint8, uint8_t, (double))
LINE_READER(read_uint16, uint16_t, (double))
LINE_READER(read_uint32, uint32_t, (double))
LINE_READER(read_uint64, uint64_t, (double))
LINE_READER(read_half, uint16_t, from_half)
LINE_READER(read_float, float, (double))
LINE_READER(read_double, double, (double))
LINE_READER(read_long_double, long double, (double))

static line_reader *reader_for(const strided_matrix *matrix)
{
    static line_reader *const ints[] = {read_int8, read_int16, read_int32, read_int64};
    static line_reader *const uints[] = {read_uint8, read_uint16, read_uint32, read_uint64};
    static line_reader *const floats[] = {NULL, read_half, read_float, read_double};
    if (matrix->item_size > 8) return read_long_double;
    int size = __builtin_ctz(matrix->item_size);
    return matrix->kind == 'f'   ? floats[size]
           : matrix->kind == 'i' ? ints[size]
           : matrix->kind == 'u' ? uints[size]
                                 : read_bool;
}

/* Inlined for each size, so that the compiler knows its bytes. */
INLINE void swap_bytes(const int size, const char *from, ptrdiff_t step, ptrdiff_t count,
                       char *restrict out)
{
    if (step == size)
        for (ptrdiff_t i = 0; i < count; i++)
            for (int byte = 0; byte < size; byte++)
                out[i * size + byte] = from[i * size + size - 1 - byte];
    else
        for (ptrdiff_t i = 0; i < count; i++)
            for (int byte = 0; byte < size; byte++)
                out[i * size + byte] = from[i * step + size - 1 - byte];
}

static void read_swapped(line_reader *reader, int size, const char *from, ptrdiff_t step,
                         ptrdiff_t count, double *out, ptrdiff_t out_step)
{
    enum { BATCH = 256 };
    char native[BATCH * sizeof(long double)];
    for (ptrdiff_t start = 0; start < count; start += BATCH) {
        ptrdiff_t items = count - start < BATCH ? count - start : BATCH;
        const char *batch = from + start * step;
        if (size == 2)
            swap_bytes(2, batch, step, items, native);
        else if (size == 4)
            swap_bytes(4, batch, step, items, native);
        else if (size == 8)
            swap_bytes(8, batch, step, items, native);
        else
            swap_bytes(size, batch, step, items, native);
        reader(native, size, items, out + start * out_step, out_step);
    }
}

static void read_block(const strided_matrix *matrix, ptrdiff_t row, ptrdiff_t rows,
                       ptrdiff_t column, ptrdiff_t columns, double *out, ptrdiff_t out_stride)
{
    ptrdiff_t down = matrix->row_stride, across = matrix->column_stride;
    const char *from = matrix->data + row * down + column * across;
    if (out_stride == columns && down == columns * across) { /* the rows join into one line */
        columns *= rows;
        rows = 1;
    }
    /* Lines follow the source's memory order, unless they would be too short to pay. */
    int by_column =
        rows > 1 && (columns < 4 || (rows >= 4 && down * (double)down < across * (double)across));
    ptrdiff_t lines = by_column ? columns : rows, count = by_column ? rows : columns;
    ptrdiff_t step = by_column ? down : across, out_step = by_column ? out_stride : 1;
    line_reader *reader = reader_for(matrix);
    for (ptrdiff_t line = 0; line < lines; line++) {
        const char *source = from + line * (by_column ? across : down);
        double *target = out + line * (by_column ? 1 : out_stride);
        if (matrix->byte_swapped)
            read_swapped(reader, matrix->item_size, source, step, count, target, out_step);
        else
            reader(source, step, count, target, out_step);
    }
}

static ptrdiff_t count_inside(const double *values, ptrdiff_t count, double low, double high)
{
    ptrdiff_t i = 0;
    for (; i + 4 * WIDTH <= count; i += 4 * WIDTH) {
        vmask inside = ~(vmask){0};
        for (int at = 0; at < 4 * WIDTH; at += WIDTH)
            inside &= (vload(values + i + at) >= low) & (vload(values + i + at) <= high);
        if (vbits(~inside)) break;
    }
    while (i < count && values[i] >= low && values[i] <= high) i++;
    return i;
}

const convert_kernels KERNEL_TABLE(convert) = {read_block, count_inside};
