; What a JIT might emit: out[i] = round(pow(2.0, i / 2)). Ochre supplies get_global_id and
; llvm.pow.f64.
target triple = "amdgcn-amd-amdhsa"

declare i64 @_Z13get_global_idj(i32)

define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %i = call i64 @_Z13get_global_idj(i32 0)
  %x = uitofp i64 %i to double
  %half = fmul double %x, 0.5
  %power = call double @llvm.pow.f64(double 2.0, double %half)
  %rounded = call double @llvm.round.f64(double %power)
  %result = fptoui double %rounded to i32
  %place = getelementptr i32, ptr addrspace(1) %out, i64 %i
  store i32 %result, ptr addrspace(1) %place
  ret void
}
