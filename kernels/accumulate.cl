// Adds rows to a target at keys that may repeat, in a fixed order and without atomics.
//
// The keys are sorted, so equal ones form runs. A work-item sums one column of one chunk of rows.
// A run that lies inside the chunk is added to the target. A run that crosses an end of it leaves
// a partial sum in one of the chunk's two places in a shorter list, which is the next launch's input:
//
//     keys      a a b b | b b b b | b c d d | d e e f
//     target    a       |         |   c     |   e   f
//     next        -  b  |   b  b  |   b  d  |   d  -
//
// So the work does not depend on how the keys repeat, long runs are summed as a tree, and each
// element of the target is read, rounded and written once.

typedef $key_type sort_key;
typedef $element_type element_t;
typedef $sum_type sum_t;

#define CHUNK $chunk
#define NO_KEY ((sort_key)-1)

INLINE sum_t from_element(element_t element) { return $load; }
INLINE element_t to_element(sum_t value) { return $store; }
INLINE sum_t plus(sum_t a, sum_t b) { return $plus; }

// In the first launch, key `at` belongs to row `order[at]` of `rows`. In later ones it belongs to
// row `at` of `sums`. Its place in the target is `key * key_stride + offsets[column]`.
kernel void accumulate(global element_t *restrict target, global sort_key *restrict next_keys,
                       global sum_t *restrict next_sums, global const sort_key *restrict keys,
                       global const $order_type *restrict order,
                       global const element_t *restrict rows, global const sum_t *restrict sums,
                       global const long *restrict offsets, const long key_stride,
                       const long count, const long columns, const long is_first) {
    const long column = get_global_id(0), chunk = get_global_id(1);
    const long first = chunk * CHUNK, end = min(first + CHUNK, count);
    if (column >= columns || first >= count) return;
    const sort_key head = first && keys[first - 1] == keys[first] ? keys[first] : NO_KEY;
    const sort_key tail = end < count && keys[end] == keys[end - 1] ? keys[end] : NO_KEY;
    if (!column) next_keys[2 * chunk] = head, next_keys[2 * chunk + 1] = tail;
    target += offsets[column];
    next_sums += 2 * chunk * columns + column;

    const sum_t nothing = -(sum_t)(0);  // Adding +0.0 would change a -0.0.
    sum_t sum = nothing;
    for (long at = first; at < end; at++) {
        const sort_key key = keys[at];
        if (key == NO_KEY) continue;
        sum = plus(sum, is_first ? from_element(rows[order[at] * columns + column])
                                 : sums[at * columns + column]);
        if (at + 1 < end && keys[at + 1] == key) continue;
        if (key == head) {
            next_sums[0] = sum;
            if (key == tail) next_sums[columns] = nothing;
        } else if (key == tail) {
            next_sums[columns] = sum;
        } else {
            global element_t *element = target + (long)key * key_stride;
            *element = to_element(plus(from_element(*element), sum));
        }
        sum = nothing;
    }
}
