// Kernels for the bare HSA client. They use no library, and all take the same arguments.

#define KERNEL(name) kernel void name(global uint *out, global const uint *in, uint value)

static uint id(void) {
    return __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
}

KERNEL(fill) { out[id()] = value; }

KERNEL(add) { out[id()] = in[id()] + value; }

// Appends `value` to a list whose length is out[0].
KERNEL(append) {
    if (id() == 0) out[1 + __atomic_fetch_add(out, 1, __ATOMIC_SEQ_CST)] = value;
}

// Sets out[0], then runs until in[0] is not zero.
KERNEL(spin) {
    __atomic_store_n(out, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(in, __ATOMIC_SEQ_CST) == 0) __builtin_amdgcn_s_sleep(1);
}

KERNEL(use_scratch) {
    volatile uint squares[300];
    for (uint i = 0; i < 300; i++) squares[i] = i * i;
    out[id()] = squares[(id() + value) % 300];
}

KERNEL(read_fresh_local_memory) {
    local volatile uint fresh[64];
    out[id()] = fresh[id() % 64];
}

KERNEL(read_fresh_register) {
    uint fresh;
    __asm__ volatile("v_mov_b32 %0, v40" : "=v"(fresh) : : "v40");
    out[id()] = fresh;
}

KERNEL(forget_waitcnt) {
    uint loaded;
    __asm__ volatile("global_load_dword %0, %1, off" : "=&v"(loaded) : "v"(in + id()));
    out[id()] = loaded + value;
}

// Executes two instructions for each unit of `value`, and a few more.
KERNEL(count_down) {
    uint left = __builtin_amdgcn_readfirstlane(value);
    __asm__ volatile("1: s_sub_u32 %0, %0, 1\n s_cbranch_scc0 1b" : "+s"(left) : : "scc");
}

// Once in[0] is set, zeroes the signal at `out` as AMD's device library would. Then runs until
// in[1] is set.
KERNEL(raise_signal) {
    while (__atomic_load_n(in, __ATOMIC_SEQ_CST) == 0) __builtin_amdgcn_s_sleep(1);
    __atomic_store_n((global ulong *)out + 1, 0, __ATOMIC_SEQ_CST);
    __builtin_amdgcn_s_sendmsg(1, __builtin_amdgcn_readfirstlane(out[6]));
    while (__atomic_load_n(in + 1, __ATOMIC_SEQ_CST) == 0) __builtin_amdgcn_s_sleep(1);
}

KERNEL(trap) { __builtin_trap(); }

global uint table[2] = {11, 22};
global uint *global pointer_into_table = &table[1];

KERNEL(follow_relocation) { out[id()] = *pointer_into_table; }

// Each lane reads in[0], `value` times.
KERNEL(reread) {
    for (uint i = 0; i < value; i++) out[id()] += ((global const volatile uint *)in)[0];
}

// These name the instruction, because the compiler would choose one that PCIe carries.
#define ATOMIC(name, type)                                                                         \
    KERNEL(atomic_##name) {                                                                        \
        __asm__ volatile("global_atomic_" #name " %0, %1, off" : : "v"(out), "v"((type)value));    \
    }

ATOMIC(add, uint)
ATOMIC(add_x2, ulong)
ATOMIC(swap, uint)
ATOMIC(cmpswap, ulong)
ATOMIC(sub, uint)
ATOMIC(inc, uint)
ATOMIC(or, uint)
