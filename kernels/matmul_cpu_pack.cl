// Copies both operands into panels that matmul_cpu.cl reads front to back: panel[depth][outer].
// A work-item copies PIECE depths of one panel; the first `a_panels` panels are of `a`.

#define PIECE $piece

#define PACK(x, extent, panels, panel)                                                   \
    global $T *to = panels + ((panel) * $depth + begin) * extent;                        \
    const index_t first = (panel) % blocks * extent;                                     \
    if (first + extent <= x.outers)                                                      \
        for (index_t depth = begin; depth < end; depth++, to += extent) {                \
            $T line[extent];                                                             \
            UNROLL for (int i = 0; i < extent; i++) line[i] = x##_element(x, first + i, depth); \
            UNROLL for (int i = 0; i < extent; i++) to[i] = line[i];                     \
        }                                                                                \
    else                                                                                 \
        for (index_t depth = begin; depth < end; depth++, to += extent)                  \
            for (int i = 0; i < extent; i++)                                             \
                to[i] = first + i < x.outers ? x##_element(x, first + i, depth) : 0;

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void matmul_cpu_pack($parameters) {
    $enter
    const index_t begin = get_global_id(1) * PIECE, end = min(begin + PIECE, $depth);
    const bool is_a = $packs_a && get_global_id(0) < $a_count;
    const index_t panel = get_global_id(0) - (is_a ? 0 : $a_count);
    const index_t blocks = is_a ? $a_blocks : $b_blocks, batch = panel / blocks;
    $locate_operands
#if $packs_a
    if (is_a) {
        PACK(a, $a_extent, $a_packed, panel)
        return;
    }
#endif
    PACK(b, $b_extent, $b_packed, panel)
}
