// Reads one operand of a matrix product. Instantiated once for `a` and once for `b`, after
// matmul_matrix.cl or matmul_patches.cl, which say where an element is or that it is zero.
//
// Both operands are seen as (outer, depth): the outer index is a row of `a` and a column of `b`.

// Whether memory runs along the depth.
#define ${name}_ALONG_DEPTH $along_depth

INLINE $T ${name}_element(const Operand_$name x, index_t outer, index_t depth) {
    index_t at;
    const $stored value = ${name}_locate(x, outer, depth, &at) ? x.data[at] : 0;
    return $widen;
}

// Four neighbours in memory, as they are stored. Past `depth_end` they are zero. Past the last
// outer index they repeat the edge, which is cheaper than a test, and only feeds results that are
// never stored.
INLINE ${stored}4 ${name}_stored_run(
    const Operand_$name x, index_t outer, index_t depth, index_t depth_end
) {
    index_t at;
#if $aligned
    outer = min(outer, x.outers - ($along_depth ? 1 : 4));
    const bool is_present = ${name}_locate(x, outer, depth, &at) & (depth < depth_end);
    return is_present ? *(global const ${stored}4 *)(x.data + at) : (${stored}4)(0);
#else
    $stored run[4];
    UNROLL for (int i = 0; i < 4; i++) {
        const index_t o = min(outer + ($along_depth ? 0 : i), x.outers - 1);
        const index_t d = depth + ($along_depth ? i : 0);
        run[i] = ${name}_locate(x, o, d, &at) & (d < depth_end) ? x.data[at] : 0;
    }
    return (${stored}4)(run[0], run[1], run[2], run[3]);
#endif
}

// Two outer indices at one depth, where memory runs along the outer index. Edges are as above.
INLINE ${stored}2 ${name}_stored_pair(
    const Operand_$name x, index_t outer, index_t depth, index_t depth_end
) {
    index_t at;
#if $aligned
    const bool is_present = ${name}_locate(x, min(outer, x.outers - 2), depth, &at) & (depth < depth_end);
    return is_present ? *(global const ${stored}2 *)(x.data + at) : (${stored}2)(0);
#else
    $stored pair[2];
    UNROLL for (int i = 0; i < 2; i++)
        pair[i] = ${name}_locate(x, min(outer + i, x.outers - 1), depth, &at) & (depth < depth_end) ? x.data[at] : 0;
    return (${stored}2)(pair[0], pair[1]);
#endif
}

typedef ${stored}4 Run_$name;
typedef ${stored}2 Pair_$name;

INLINE ${T}4 ${name}_widen(const Run_$name run) { return $widen_run; }

// The block of four outer indices by four depths that starts here, as block[depth][outer].
INLINE void ${name}_block(
    $T block[4][4], const Operand_$name x, index_t outer, index_t depth, index_t depth_end
) {
    UNROLL for (int i = 0; i < 4; i++) {
#if $along_depth
        const ${T}4 run = ${name}_widen(${name}_stored_run(x, outer + i, depth, depth_end));
        block[0][i] = run.x, block[1][i] = run.y, block[2][i] = run.z, block[3][i] = run.w;
#else
        const ${T}4 run = ${name}_widen(${name}_stored_run(x, outer, depth + i, depth_end));
        block[i][0] = run.x, block[i][1] = run.y, block[i][2] = run.z, block[i][3] = run.w;
#endif
    }
}
