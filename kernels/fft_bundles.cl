// A CPU's short cuts for `load` and `store`: where the lines of a bundle are neighbours in memory,
// one vector moves an element of each. Both return how many elements of each line they have moved,
// and leave the rest to the general functions.

INLINE bundle read_bundle(global const number *numbers) {
    const bundle interleaved = vload$bundle_width(0, (global const real *)numbers);
    return (bundle)(interleaved.even, interleaved.odd);
}

INLINE bundle times_bundle(bundle a, bundle b) {
    return (bundle)(fma(a.lo, b.lo, -a.hi * b.hi), fma(a.lo, b.hi, a.hi * b.lo));
}

// Bluestein's factors for a bundle whose first line is at `index` along the axis.
INLINE bundle read_factors(const Pass *pass, global const number *factors, long index) {
    if (pass->inner == 1) return read_bundle(factors + index);
    return (bundle)((part)factors[index].x, (part)factors[index].y);
}

// The phase of each line's twiddle factor for element `q`.
INLINE ulong$W phases_of(const Pass *pass, const Line *lines, int q) {
    ulong phases[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        phases[lane] = phase_of(lines[lane].k * q, pass->twiddle_angle);
    }
    return vload$W(0, phases);
}

INLINE int load_bundles(local bundle *tile, const Pass *pass, const Line *lines,
                        global const real *source, global const number *factors) {
    const Line first = lines[0], last = lines[LANES - 1];
    const long distance = pass->inner > 1 ? last.inner - first.inner : last.j - first.j;
    if (pass->source_form != COMPLEX || distance != LANES - 1) return 0;

    const long end = min(pass->source_length, pass->period);
    global const number *numbers =
        (global const number *)source + origin_of(pass, first, pass->source_length);
    int q = 0;
    for (; q < pass->length && last.j + q * pass->spacing < end; q++) {
        tile[q] = read_bundle(numbers + (first.j + q * pass->spacing) * pass->inner);
        tile[q].hi *= pass->source_sign;
    }
    // In a loop of its own, the arithmetic does not keep cache misses from overlapping.
    if (pass->has_source_factors) {
        for (int p = 0; p < q; p++) {
            const long index = first.j + p * pass->spacing;
            tile[p] = times_bundle(tile[p], read_factors(pass, factors, index));
        }
    } else if (pass->done > 1) {
        const ulong$W steps = phases_of(pass, lines, 1);
        ulong$W phases = 0;
        for (int p = 0; p < q; p++, phases += steps) {
            if (p % 64 == 63) phases = phases_of(pass, lines, p);  // Before rounding adds up.
            part sine;
            const part cosine = unit_circle_$R$W(phases, &sine);
            tile[p] = times_bundle(tile[p], (bundle)(cosine, -sine));
        }
    }
    if (first.j + q * pass->spacing >= end) {
        for (; q < pass->length; q++) tile[q] = 0;
    }
    return q;
}

INLINE int store_bundles(local const bundle *tile, global const ushort *places, const Pass *pass,
                         const Line *lines, global real *target, global const number *factors) {
    const Line first = lines[0], last = lines[LANES - 1];
    const long distance = pass->inner > 1 ? last.inner - first.inner : last.k - first.k;
    if (pass->target_form != COMPLEX || distance != LANES - 1) return 0;

    const long start = first_result(pass, first), end = pass->target_length;
    global number *numbers = (global number *)target + origin_of(pass, first, end);
    int q = 0;
    for (; q < pass->length && first_result(pass, last) + q * pass->done < end; q++) {
        const long index = start + q * pass->done;
        bundle x = tile[places[q]], interleaved;
        if (pass->has_target_factors) {
            x = times_bundle((bundle)(x.lo, -x.hi), read_factors(pass, factors, index));
        }
        interleaved.even = x.lo * pass->real_scale;
        interleaved.odd = x.hi * pass->imaginary_scale;
        vstore$bundle_width(interleaved, 0, (global real *)(numbers + index * pass->inner));
    }
    return start + q * pass->done >= end ? pass->length : q;
}
