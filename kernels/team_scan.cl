// An exclusive scan of one value from each work-item, in teams of neighbours.
//
// The including file defines GROUP, the work-group's size, and for the values `scan_t`, IDENTITY
// and `combine`. Each step doubles the span that a partial result covers:
//
//   a   b    c     d
//   a   ab   bc    cd
//   a   ab   abc   abcd

#define TEAM_SCAN_SLOTS (2 * GROUP)

// Returns the values of the earlier members combined, and sets `total` to those of all members.
// `team` is a power of two. The whole group calls this, and a barrier before it reuses `slots`.
INLINE scan_t team_scan(scan_t value, const int team, local scan_t *slots, scan_t *total) {
    const int seat = get_local_id(0), member = seat & (team - 1);
    int side = 0;  // Steps write the two halves of `slots` in turn, which saves a barrier each.
    slots[seat] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int span = 1; span < team; span *= 2) {
        if (member >= span) value = combine(slots[side + seat - span], value);
        side ^= GROUP;
        slots[side + seat] = value;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    *total = slots[side + seat - member + team - 1];
    if (!member) return IDENTITY;
    return slots[side + seat - 1];
}
