// Guards for kernels that pass data between the work-items of a wave through memory, and rely on
// the wave's lockstep in place of a barrier. OpenCL calls that a race, but it works on AMD's driver
// and programs depend on it.
//
// LLVM has no hook in its alias analysis, so the link replaces two of its functions.

#include "ir.h"

#include <llvm/Analysis/BasicAliasAnalysis.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Support/SaveAndRestore.h>

using namespace llvm;

namespace guards {
namespace {

thread_local bool ignoresInequality = false;

// Whether every work-item means the same word of local memory by this pointer.
bool isCommonLocal(const Value &pointer) {
  return pointer.getType()->getPointerAddressSpace() == AMDGPUAS::LOCAL_ADDRESS &&
         isa<Constant, Argument>(pointer);
}

} // namespace

// LLVM can prove that `i ^ 1` is not `i`. It then reads `shared[i ^ 1]` before it writes
// `shared[i]`, or drops the write, though the neighbouring work-item reads it. Addresses that are a
// constant apart are still told apart, as with AMD's driver.
bool mayBeShared(const Value &pointer) {
  return pointer.getType()->getPointerAddressSpace() != AMDGPUAS::PRIVATE_ADDRESS;
}

// In `if (id == 0) shared = x; y = shared;` LLVM moves the read to an `else` branch, which a wave
// may run first. It leaves an atomic read where it is, and the weakest kind is the same
// instruction.
void keepReadsAfterWrites(Function &function) {
  SmallDenseMap<const Value *, SmallPtrSet<const BasicBlock *, 2>> writers;
  for (StoreInst *store : all<StoreInst>(function))
    if (isCommonLocal(*store->getPointerOperand()))
      writers[store->getPointerOperand()].insert(store->getParent());
  if (writers.empty())
    return;
  for (LoadInst *load : all<LoadInst>(function)) {
    auto found = writers.find(load->getPointerOperand());
    Type *type = load->getType();
    unsigned bits = type->isVectorTy() ? 0 : type->getScalarSizeInBits();
    if (found != writers.end() && !found->second.contains(load->getParent()) && load->isSimple() &&
        (bits == 32 || bits == 64) && load->getAlign() >= bits / 8)
      load->setAtomic(AtomicOrdering::Unordered, SyncScope::SingleThread);
  }
}

} // namespace guards

using Alias = AliasResult(BasicAAResult *, const MemoryLocation &, const MemoryLocation &,
                          AAQueryInfo &, const Instruction *);
Alias realAlias asm("__real__ZN4llvm13BasicAAResult5aliasERKNS_14MemoryLocationES3_RNS_"
                    "11AAQueryInfoEPKNS_11InstructionE");
Alias alias asm("__wrap__ZN4llvm13BasicAAResult5aliasERKNS_14MemoryLocationES3_RNS_"
                "11AAQueryInfoEPKNS_11InstructionE");

AliasResult alias(BasicAAResult *analysis, const MemoryLocation &first,
                  const MemoryLocation &second, AAQueryInfo &query, const Instruction *place) {
  SaveAndRestore during(guards::ignoresInequality, guards::distrustsInequality(*first.Ptr));
  return realAlias(analysis, first, second, query, place);
}

using Inequality = bool(const Value *, const Value *, const SimplifyQuery &, unsigned);
Inequality
    realIsUnequal asm("__real__ZN4llvm15isKnownNonEqualEPKNS_5ValueES2_RKNS_13SimplifyQueryEj");
Inequality isUnequal asm("__wrap__ZN4llvm15isKnownNonEqualEPKNS_5ValueES2_RKNS_13SimplifyQueryEj");

bool isUnequal(const Value *first, const Value *second, const SimplifyQuery &query,
               unsigned depth) {
  return !guards::ignoresInequality && realIsUnequal(first, second, query, depth);
}
