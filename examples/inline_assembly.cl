// Adds each work-item's number to its neighbour's, three ways, and checks that the clock does not
// run backwards.
kernel void k(global uint *out) {
    ulong start = __builtin_amdgcn_s_memrealtime();
    uint mine = get_local_id(0), by_assembly;

    // DPP must wait before it reads a register that was just written. The compiler does not add
    // waits inside assembly, so the text has its own.
    __asm volatile("s_nop 1\n"
                   "v_mov_b32_dpp %0, %1 quad_perm:[1,0,3,2] row_mask:0xf bank_mask:0xf"
                   : "=v"(by_assembly)
                   : "v"(mine));
    uint by_dpp = __builtin_amdgcn_mov_dpp(mine, 0xb1, 0xf, 0xf, false);
    uint by_swizzle = __builtin_amdgcn_ds_swizzle(mine, 0x041f);

    bool agree = by_assembly == by_dpp && by_dpp == by_swizzle &&
                 __builtin_amdgcn_s_memrealtime() >= start;
    out[mine] = agree ? mine + by_assembly : 0;
}
