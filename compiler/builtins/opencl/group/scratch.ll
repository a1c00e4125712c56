; Local memory for work-group collectives: 8 bytes for each of up to 32 waves. OpenCL C can declare
; local memory only inside a kernel.

target triple = "amdgcn-amd-amdhsa"

@__ochre_group_slots = hidden addrspace(3) global [32 x i64] poison, align 8

define hidden ptr addrspace(3) @__ochre_group_scratch()
    alwaysinline nounwind willreturn memory(none) {
  ret ptr addrspace(3) @__ochre_group_slots
}
