// Lets a kernel find out that its driver has begun to cut loops short; see loop_limit.py.

// The flag is zero, which the compiler cannot know, so this loop stays a loop. It is long enough to
// fall short even if the compiler has moved its first turns out of it.
INLINE void check_loops(volatile global int *flag) {
    int turns = 0;
    while (turns + *flag < 8) turns++;
    if (turns < 8) *flag = 1;
}
