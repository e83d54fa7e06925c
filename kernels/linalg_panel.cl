// What LU and QR share: one group factors a panel, PANEL columns of a large matrix, column by column.
//
// The panel may be of any height, so it lives in a scratch buffer, small enough to stay in cache.
// Each row is cut into PARTS vectors, stored as panel[part][row]. A work-item sweeps whole rows,
// so its neighbours read the neighbouring vectors, and finished parts are never read again.
// A CPU's group is one work-item with long vectors.

#include "linalg_scalar.cl"

#define GROUP $group
#define PANEL $panel
#define LANES $lanes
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

#define PART(row, part) panel[(part) * height + (row)]
#define ELEMENT(row, column) ((global T *)&PART(row, (uint)(column) / LANES))[(uint)(column) % LANES]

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

// Copies `rows` rows between the panel and a matrix. The loads of a round are in flight together.
#define IN_PANEL(index) PART(index / PARTS, index % PARTS)
#define IN_MATRIX(index) ((global Vector *)(corner + index / PARTS * pitch))[index % PARTS]
#define COPY_ROWS(TARGET, SOURCE, rows)                                 \
    for (long begin = ID; begin < rows * PARTS; begin += 8 * GROUP) {   \
        Vector values[8];                                               \
        UNROLL for (int i = 0; i < 8; i++) {                            \
            const ulong index = min(begin + i * GROUP, rows * PARTS - 1); \
            values[i] = SOURCE(index);                                  \
        }                                                               \
        UNROLL for (int i = 0; i < 8; i++) {                            \
            const ulong index = begin + i * GROUP;                      \
            if (index < rows * PARTS) TARGET(index) = values[i];        \
        }                                                               \
    }

// Returns this work-item's candidate from column 0, from row `first`.
INLINE Candidate load_panel(global Vector *panel, long height, global T *corner, long pitch, int first) {
    COPY_ROWS(IN_PANEL, IN_MATRIX, height)
    MEET();
    Candidate best = candidate(0, LONG_MAX);
    SHARE(row, first, height) best = better(best, candidate(merit(ELEMENT(row, 0)), row));
    return best;
}

INLINE void store_panel(global Vector *panel, long height, global T *corner, long pitch, long rows) {
    COPY_ROWS(IN_MATRIX, IN_PANEL, rows)
}

// In each row below `step`, turns the element of column `step` into the multiplier
// scale * element / divisor, and subtracts that multiple of `top` from the columns after it.
// Returns this work-item's candidate from the next column, from row `first`.
INLINE Candidate sweep(global Vector *panel, long height, int step, R scale, T divisor,
                       local const Row *top, long first) {
    const int next = min(step + 1, PANEL - 1), first_part = step / LANES;
    const Vector lane_numbers = (Vector)($lane_numbers);
    Candidate best = candidate(-1, LONG_MAX);
    SHARE(row, step + 1, height) {
        const T leading = ELEMENT(row, step), following = ELEMENT(row, next);
        Vector parts[PARTS];
        UNROLL for (int part = 0; part < PARTS; part++)
            if (part >= first_part) parts[part] = PART(row, part);
        const T multiplier = over(leading * scale, divisor);
        UNROLL for (int part = 0; part < PARTS; part++)
            if (part > first_part) {
                PART(row, part) = minus_multiple(parts[part], multiplier, top->parts[part]);
            } else if (part == first_part) {
                const Vector reduced = minus_multiple(parts[part], multiplier, top->parts[part]);
                PART(row, part) = select(parts[part], reduced, lane_numbers > (R)(step % LANES));
            }
        ELEMENT(row, step) = multiplier;
        const R size = merit(minus_product(following, multiplier, top->elements[next]));
        if (size > best.merit && row >= first) best = candidate(size, row);
    }
    return best;
}
