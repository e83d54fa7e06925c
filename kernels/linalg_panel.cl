// What LU and QR share: one group factors PANEL columns of a large matrix, a column at a time.
//
// The panel's first RESIDENT rows live in local memory, and any others in a scratch buffer. Each
// row is cut into PARTS vectors, stored as [part][row]. A work-item sweeps whole rows, so its
// neighbours read the neighbouring vectors, and finished parts are never read again. A CPU's group
// is one work-item with long vectors, and has its cache in place of local memory.

#include "linalg_scalar.cl"

#define GROUP $group
#define PANEL $panel
#define LANES $lanes
#define RESIDENT $resident
#define PARTS (PANEL / LANES)

typedef $Vector Vector;

#define PANEL_KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define SHARE(index, begin, end) for (long index = (begin) + ID; index < (end); index += GROUP)
#define ID (GROUP == 1 ? 0 : (int)get_local_id(0))

#if GROUP == 1
#define MEET()
#else
#define MEET() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif

// Declares the panel, of `height` rows, and passes it to a function.
#define OPEN_PANEL(size)                           \
    local Vector resident[PARTS * (RESIDENT + 1)]; \
    global Vector *scratch = scratches + get_group_id(0) * size * PARTS;
#define PANEL_PARAMETERS local Vector *resident, global Vector *scratch, long height
#define THE_PANEL resident, scratch, height

// The odd distance between parts puts those of one row in different banks.
#define IN_LOCAL(row, part) (resident + (part) * (RESIDENT + 1) + (int)(row))
#define IN_SCRATCH(row, part) (scratch + (part) * height + (row))
#define IS_RESIDENT(row) (RESIDENT && (row) < RESIDENT)

INLINE Vector get_part(PANEL_PARAMETERS, long row, int part) {
    return IS_RESIDENT(row) ? *IN_LOCAL(row, part) : *IN_SCRATCH(row, part);
}

INLINE void set_part(PANEL_PARAMETERS, long row, int part, Vector value) {
    if (IS_RESIDENT(row)) *IN_LOCAL(row, part) = value;
    else *IN_SCRATCH(row, part) = value;
}

INLINE T get_element(PANEL_PARAMETERS, long row, uint column) {
    return IS_RESIDENT(row) ? ((local T *)IN_LOCAL(row, column / LANES))[column % LANES]
                            : ((global T *)IN_SCRATCH(row, column / LANES))[column % LANES];
}

INLINE void set_element(PANEL_PARAMETERS, long row, uint column, T value) {
    if (IS_RESIDENT(row)) ((local T *)IN_LOCAL(row, column / LANES))[column % LANES] = value;
    else ((global T *)IN_SCRATCH(row, column / LANES))[column % LANES] = value;
}

#define PART(row, part) get_part(THE_PANEL, row, part)
#define ELEMENT(row, column) get_element(THE_PANEL, row, column)

// A row of the panel in local memory.
typedef union { Vector parts[PARTS]; T elements[PANEL]; } Row;

INLINE Vector minus_multiple(Vector a, T factor, Vector b) {
#if IS_COMPLEX
    Vector turned;
    turned.even = -b.odd;
    turned.odd = b.even;
    return a - factor.x * b - factor.y * turned;
#else
    return a - factor * b;
#endif
}

typedef struct { R merit; long row; } Candidate;

INLINE Candidate candidate(R merit, long row) {
    Candidate result;
    result.merit = merit;
    result.row = row;
    return result;
}

INLINE Candidate better(Candidate a, Candidate b) {
    const bool wins = b.merit > a.merit || (b.merit == a.merit && b.row < a.row);
    return candidate(wins ? b.merit : a.merit, wins ? b.row : a.row);
}

// The best of every work-item's candidate. A barrier must come before the next call.
INLINE Candidate group_best(Candidate best, local R *merits, local long *rows) {
#if GROUP > 1
    int count = GROUP;
    UNROLL for (int round = 0; round < 3; round++) {  // Each leaves an eighth of the candidates.
        if (ID < count) {
            merits[ID] = best.merit;
            rows[ID] = best.row;
        }
        MEET();
        if (count <= 8) break;
        count /= 8;
        if (ID < count)
            UNROLL for (int i = 1; i < 8; i++)
                best = better(best, candidate(merits[ID + i * count], rows[ID + i * count]));
    }
    best = candidate(merits[0], rows[0]);
    UNROLL for (int i = 1; i < 8; i++)
        if (i < count) best = better(best, candidate(merits[i], rows[i]));
#endif
    return best;
}

// Copies `rows` rows from the panel to the matrix at `corner`, or else the other way. The loads of
// one round are in flight together.
INLINE void copy_rows(PANEL_PARAMETERS, global T *corner, long pitch, long rows, bool is_outward) {
    for (long begin = ID; begin < rows * PARTS; begin += 8 * GROUP) {
        Vector values[8];
        UNROLL for (int i = 0; i < 8; i++) {
            const ulong index = min(begin + i * GROUP, rows * PARTS - 1), row = index / PARTS;
            values[i] = is_outward ? PART(row, index % PARTS)
                                   : ((global Vector *)(corner + row * pitch))[index % PARTS];
        }
        UNROLL for (int i = 0; i < 8; i++) {
            const ulong index = begin + i * GROUP, row = index / PARTS;
            if (row >= rows) continue;
            if (is_outward) ((global Vector *)(corner + row * pitch))[index % PARTS] = values[i];
            else set_part(THE_PANEL, row, index % PARTS, values[i]);
        }
    }
}

// Returns this work-item's candidate from column 0, from row `first`.
INLINE Candidate load_panel(PANEL_PARAMETERS, global T *corner, long pitch, int first) {
    copy_rows(THE_PANEL, corner, pitch, height, false);
    MEET();
    Candidate best = candidate(0, LONG_MAX);
    SHARE(row, first, height) best = better(best, candidate(merit(ELEMENT(row, 0)), row));
    return best;
}

// Copies the first `rows` rows to `corner`, between barriers.
INLINE void store_panel(PANEL_PARAMETERS, global T *corner, long pitch, long rows) {
    MEET();
    copy_rows(THE_PANEL, corner, pitch, rows, true);
    MEET();
}

// Turns the row's element of column `step` into the multiplier scale * element / divisor, and
// subtracts that multiple of `top` from the later columns. Returns the next column's merit.
INLINE R reduce_row(PANEL_PARAMETERS, long row, int step, R scale, T divisor,
                    local const Row *top) {
    const int next = min(step + 1, PANEL - 1), current = step / LANES;
    const T leading = ELEMENT(row, step), following = ELEMENT(row, next);
    const Vector mixed = PART(row, current), lane_numbers = (Vector)($lane_numbers);
    Vector parts[PARTS];
    UNROLL for (int part = 1; part < PARTS; part++)
        if (part > current) parts[part] = PART(row, part);

    const T multiplier = over(leading * scale, divisor);
    const Vector reduced = minus_multiple(mixed, multiplier, top->parts[current]);
    set_part(THE_PANEL, row, current, select(mixed, reduced, lane_numbers > (R)(step % LANES)));
    set_element(THE_PANEL, row, step, multiplier);
    UNROLL for (int part = 1; part < PARTS; part++)
        if (part > current)
            set_part(THE_PANEL, row, part,
                     minus_multiple(parts[part], multiplier, top->parts[part]));
    return merit(minus_product(following, multiplier, top->elements[next]));
}

// Runs `body` for rows from `begin`, `stride` apart. With a loop for each kind of memory, the
// compiler knows which one a row is in.
#define EACH_ROW(row, begin, stride, body) {                          \
    int near = begin;                                                 \
    for (; near < (int)min(height, (long)RESIDENT); near += stride) { \
        const int row = min(near, RESIDENT - 1);                      \
        body                                                          \
    }                                                                 \
    for (long far = near; far < height; far += stride) {              \
        const long row = max(far, (long)RESIDENT);                    \
        body                                                          \
    }                                                                 \
}

// Reduces each row below `step`. Returns this work-item's candidate from the next column, from row
// `first`.
INLINE Candidate sweep(PANEL_PARAMETERS, int step, R scale, T divisor, local const Row *top,
                       int first) {
    Candidate best = candidate(-1, LONG_MAX);
    EACH_ROW(row, step + 1 + ID, GROUP, {
        const R size = reduce_row(THE_PANEL, row, step, scale, divisor, top);
        if (size > best.merit && row >= first) best = candidate(size, row);
    })
    return best;
}
