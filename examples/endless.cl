// A kernel for `ochre run --check --time-limit`. One work-item waits for a flag that nothing sets,
// and the rest of its group waits for it.

kernel void endless(global int *flag) {
    if (get_global_id(0) == 0)
        while (atomic_or(flag, 0) == 0) {}
    barrier(CLK_GLOBAL_MEM_FENCE);
}
