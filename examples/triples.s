// out[i] = 3 * i for one work-group, written wholly in gfx10 assembly.
.text
.globl k
.p2align 8
.type k, @function
k:
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_mul_u32_u24 v1, 3, v0
    v_lshlrev_b32 v0, 2, v0
    s_waitcnt lgkmcnt(0)
    global_store_dword v0, v1, s[0:1]
    s_endpgm
.size k, . - k

// What the hardware needs to know.
.rodata
.p2align 6
.amdhsa_kernel k
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 8
    .amdhsa_next_free_vgpr 2
    .amdhsa_next_free_sgpr 2
    .amdhsa_wavefront_size32 1
.end_amdhsa_kernel

// What the driver needs to know.
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: k
    .symbol: k.kd
    .args:
      - .name: out
        .type_name: "uint*"
        .offset: 0
        .size: 8
        .value_kind: global_buffer
        .address_space: global
    .kernarg_segment_size: 8
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 32
    .max_flat_workgroup_size: 256
    .sgpr_count: 2
    .vgpr_count: 2
.end_amdgpu_metadata
