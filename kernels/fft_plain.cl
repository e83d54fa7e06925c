// A GPU's copies between memory and a tile, for passes from complex to complex elements with no
// padding and no factors. They take a fraction of the registers and integer arithmetic of `load`
// and `store`. Lines that follow one another in memory move as one block, however short they are.

INLINE void load_tile(Tile tile, const Pass *pass, long first_line, global const real *reals,
                      global const number *no_factors) {
    global const number *source = (global const number *)reals;
    const number sign = (number)(1, pass->source_sign);
    number x[BATCH], roots[BATCH];
    if (!loads_across(pass)) {
        const int count = tile.lines * tile.length;
        source += first_line * tile.length;
        for (int first = get_local_id(0); first < count; first += BATCH * GROUP) {
            EACH(u) if (first + u * GROUP < count) x[u] = source[first + u * GROUP];
            EACH(u) if (first + u * GROUP < count) {
                *find_element(tile, first + u * GROUP) = x[u] * sign;
            }
        }
        return;
    }
    const Seat seat = take_seat(pass->line_bits, true);
    if (seat.line >= tile.lines) return;
    const Line line = find_line(pass, first_line + seat.line);
    const int team = GROUP >> pass->line_bits;
    const long stride = pass->spacing * pass->inner;
    source += origin_of(pass, line, pass->source_length);
    source += line.j * pass->inner + seat.rank * stride;
    local number *elements = tile.elements + seat.line * tile.pitch;
    for (int first = seat.rank; first < tile.length; first += BATCH * team) {
        EACH(u) {
            x[u] = first + u * team < tile.length ? *source * sign : (number)0;
            source += team * stride;
        }
        if (pass->done > 1) {
            find_batch_roots(roots, line.k * first, line.k * team, pass->twiddle_angle);
            EACH(u) x[u] = times(x[u], roots[u]);
        }
        EACH(u) if (first + u * team < tile.length) elements[first + u * team] = x[u];
    }
}

INLINE void store_tile(Tile tile, global const ushort *places, const Pass *pass, long first_line,
                       global real *reals, global const number *no_factors) {
    global number *target = (global number *)reals;
    const number scale = (number)(pass->real_scale, pass->imaginary_scale);
    if (!stores_across(pass)) {
        target += first_line * tile.length;
        for (int index = get_local_id(0); index < tile.lines * tile.length; index += GROUP) {
            const int line = quotient(index, tile.length), k = index - line * tile.length;
            target[index] = tile.elements[line * tile.pitch + places[k]] * scale;
        }
        return;
    }
    const Seat seat = take_seat(pass->line_bits, true);
    if (seat.line >= tile.lines) return;
    const Line line = find_line(pass, first_line + seat.line);
    const int team = GROUP >> pass->line_bits;
    const long stride = pass->done * pass->inner;
    target += origin_of(pass, line, pass->target_length);
    target += first_result(pass, line) * pass->inner + seat.rank * stride;
    for (int k = seat.rank; k < tile.length; k += team, target += team * stride) {
        *target = tile.elements[seat.line * tile.pitch + places[k]] * scale;
    }
}
