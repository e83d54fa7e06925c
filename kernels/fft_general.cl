// Copies between memory and a tile, for any pass.

#if LANES > 1
#include "fft_bundles.cl"
#else
#define load_bundles(...) 0
#define store_bundles(...) 0
#endif

INLINE number get(local const bundle *element, int lane) {
#if LANES == 1
    return *element;
#else
    local const real *parts = (local const real *)element;
    return (number)(parts[lane], parts[LANES + lane]);
#endif
}

INLINE void put(local bundle *element, int lane, number value) {
#if LANES == 1
    *element = value;
#else
    ((local real *)element)[lane] = value.x;
    ((local real *)element)[LANES + lane] = value.y;
#endif
}

#define LINE_BITS (GROUP_BITS ? pass->line_bits : 0)
#define TEAM (GROUP >> LINE_BITS)  // The work-items that share a line.

INLINE void find_lines(Line *lines, const Pass *pass, long first) {
    for (int lane = 0; lane < LANES; lane++) lines[lane] = find_line(pass, first + lane);
}

INLINE void load_tile(Tile tile, const Pass *pass, long first_line, global const real *source,
                      global const number *factors) {
    const Seat seat = take_seat(LINE_BITS, loads_across(pass));
    local bundle *elements = tile.elements + seat.line * tile.pitch;
    Line lines[LANES];
    find_lines(lines, pass, first_line + seat.line);
    const int loaded = load_bundles(elements, pass, lines, source, factors);
    for (int first = loaded + seat.rank; first < tile.length; first += BATCH * TEAM) {
        const int remaining = tile.length - first;
        for (int lane = 0; lane < LANES; lane++) {
            number x[BATCH];
            load(x, pass, lines[lane], first, TEAM, remaining, source, factors);
            EACH(u) if (u * TEAM < remaining) put(elements + first + u * TEAM, lane, x[u]);
        }
    }
}

INLINE void store_tile(Tile tile, global const ushort *places, const Pass *pass, long first_line,
                       global real *target, global const number *factors) {
    const Seat seat = take_seat(LINE_BITS, stores_across(pass));
    local const bundle *elements = tile.elements + seat.line * tile.pitch;
    Line lines[LANES];
    find_lines(lines, pass, first_line + seat.line);
    const int stored = store_bundles(elements, places, pass, lines, target, factors);
    for (int first = stored + seat.rank; first < tile.length; first += BATCH * TEAM) {
        const int remaining = tile.length - first;
        for (int lane = 0; lane < LANES && first_line + seat.line + lane < pass->lines; lane++) {
            number x[BATCH], opposite[BATCH];
            EACH(u) x[u] = get(elements + places[min(first + u * TEAM, tile.length)], lane);
            if (pass->target_form == TANGLED) {
                EACH(u) opposite[u] = get(elements + places[max(remaining - u * TEAM, 0)], lane);
            }
            store(x, opposite, pass, lines[lane], first, TEAM, remaining, target, factors);
        }
    }
}
