// Reverses a count through local memory, to show that an array of this size works.

kernel void local_probe(global int *result) {
    local int words[$words];
    for (int i = get_local_id(0); i < $words; i += get_local_size(0)) words[i] = i;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_local_id(0); i < $words; i += get_local_size(0)) result[i] = words[$words - 1 - i];
}
