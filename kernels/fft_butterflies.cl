// Short Fourier transforms in registers. Every radix is a constant where these are inlined.
//
// They work on a `bundle` of complex numbers, with the real parts in `.lo` and the imaginary parts
// in `.hi`, each of type `part`.

// exp(-2 pi i k / radix) for each radix in turn, from 1 up.
constant number ROOTS[] = {$roots};
#define ROOT(k, radix) ROOTS[(radix) * ((radix) - 1) / 2 + (k) % (radix)]

INLINE bundle rotate_by(bundle a, number w) {
    return (bundle)(fma(a.lo, (part)w.x, -a.hi * w.y), fma(a.lo, (part)w.y, a.hi * w.x));
}

INLINE bundle times_minus_i(bundle a) { return (bundle)(a.hi, -a.lo); }

// Transforms x[0], x[step]... for a radix of 1, 2, 4 or an odd prime.
INLINE void simple_butterfly(bundle *x, const int step, const int radix) {
    const bundle first = x[0];
    if (radix == 2) {
        x[0] = first + x[step];
        x[step] = first - x[step];
    } else if (radix == 4) {
        const bundle even_sum = first + x[2 * step], even_difference = first - x[2 * step];
        const bundle odd_sum = x[step] + x[3 * step];
        const bundle odd_difference = times_minus_i(x[step] - x[3 * step]);
        x[0] = even_sum + odd_sum;
        x[step] = even_difference + odd_difference;
        x[2 * step] = even_sum - odd_sum;
        x[3 * step] = even_difference - odd_difference;
    } else {  // Elements q and radix - q meet the same cosines, and opposite sines.
        bundle sums[LARGEST_RADIX / 2 + 1], differences[LARGEST_RADIX / 2 + 1];
        UNROLL for (int q = 1; q <= radix / 2; q++) {
            sums[q] = x[q * step] + x[(radix - q) * step];
            differences[q] = times_minus_i(x[(radix - q) * step] - x[q * step]);
            x[0] += sums[q];
        }
        UNROLL for (int k = 1; k <= radix / 2; k++) {
            bundle even = fma(sums[1], (bundle)ROOT(k, radix).x, first);
            bundle odd = differences[1] * ROOT(k, radix).y;
            UNROLL for (int q = 2; q <= radix / 2; q++) {
                even = fma(sums[q], (bundle)ROOT(k * q, radix).x, even);
                odd = fma(differences[q], (bundle)ROOT(k * q, radix).y, odd);
            }
            x[k * step] = even + odd;
            x[(radix - k) * step] = even - odd;
        }
    }
}

// Transforms x[0], x[step]... for a radix that is the product of two simple ones.
INLINE void butterfly(bundle *x, const int step, const int radix) {
    const int rows = radix % 4 == 0 ? 4 : radix % 3 == 0 ? 3 : radix % 2 == 0 ? 2 : radix;
    const int columns = radix / rows;
    bundle grid[LARGEST_RADIX];
    UNROLL for (int q = 0; q < radix; q++) grid[q] = x[q * step];
    UNROLL for (int column = 0; column < columns; column++) {
        simple_butterfly(grid + column, columns, rows);
    }
    UNROLL for (int row = 0; row < rows; row++) {
        bundle *y = grid + row * columns;
        UNROLL for (int column = 1; column < columns; column++) {
            if (4 * row * column == radix) y[column] = times_minus_i(y[column]);
            else if (row) y[column] = rotate_by(y[column], ROOT(row * column, radix));
        }
        simple_butterfly(y, 1, columns);
        UNROLL for (int column = 0; column < columns; column++) {
            x[(row + column * rows) * step] = y[column];
        }
    }
}

// One butterfly of a decimation in frequency. It splits a block of `radix` * `gap` elements, of
// which `x` are the elements `offset` + q * `gap`, into `radix` blocks of `gap`.
INLINE void split(bundle *x, const int radix, int gap, int offset, global const number *twiddles) {
    butterfly(x, 1, radix);
    if (gap > 1) {
        UNROLL for (int q = 1; q < radix; q++) {
            x[q] = rotate_by(x[q], twiddles[(q - 1) * gap + offset]);
        }
    }
}
