// Shortens the code generator's search for execution masks.
//
// A mask has to live in a scalar register. So for each value that leaves its block, LLVM follows
// all the arithmetic that depends on it, to see whether it ends in control flow. In a hash function
// everything depends on everything before it, and that takes quadratic time. But LLVM passes its
// masks through nothing except phis, so a much shorter search rules out nearly every value.

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

using namespace llvm;

namespace {

bool takesMask(const User *user) {
  const auto *call = dyn_cast<IntrinsicInst>(user);
  return call && is_contained({Intrinsic::amdgcn_if_break, Intrinsic::amdgcn_else,
                               Intrinsic::amdgcn_loop, Intrinsic::amdgcn_end_cf},
                              call->getIntrinsicID());
}

bool mayBeMask(const Value *value) {
  if (!isa<PHINode, ExtractValueInst>(value))
    return false;
  SmallSetVector<const Value *, 8> copies;
  copies.insert(value);
  for (size_t next = 0; next < copies.size(); ++next)
    for (const User *user : copies[next]->users()) {
      if (takesMask(user))
        return true;
      if (isa<PHINode>(user))
        copies.insert(user);
    }
  return false;
}

} // namespace

using NeedsScalarRegister = bool(const void *target, void *function, const Value *);
NeedsScalarRegister realNeedsScalarRegister asm(
    "__real__ZNK4llvm16SITargetLowering23requiresUniformRegisterERNS_15MachineFunctionE"
    "PKNS_5ValueE");
NeedsScalarRegister needsScalarRegister asm(
    "__wrap__ZNK4llvm16SITargetLowering23requiresUniformRegisterERNS_15MachineFunctionE"
    "PKNS_5ValueE");
bool needsScalarRegister(const void *target, void *function, const Value *value) {
  // A call may make a mask, or be inline assembly that asks for a scalar register.
  return (isa<CallInst>(value) || mayBeMask(value)) &&
         realNeedsScalarRegister(target, function, value);
}
