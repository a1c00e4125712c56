// Guards on the optimiser.

#include "ir.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace guards {

namespace {

constexpr StringLiteral fenceMark = "ochre.fence";

} // namespace

// LLVM assumes that an integer with few significant bits converts to half exactly, even if it is
// too large for a half. Converting that half to a wider type then gives the number instead of
// infinity. The optimiser also makes such conversions out of those that go through a float, so both
// kinds are fenced until it has finished.
void fenceHalves(Module &module) {
  for (CastInst *conversion : all<CastInst>(module)) {
    if (!isa<SIToFPInst, UIToFPInst, FPTruncInst>(conversion) ||
        !conversion->getType()->getScalarType()->isHalfTy() ||
        conversion->getSrcTy()->getScalarSizeInBits() <= 16)
      continue;
    IRBuilder<> builder(conversion);
    CallInst *fence =
        builder.CreateArithmeticFence(builder.Insert(conversion->clone()), conversion->getType());
    fence->addFnAttr(Attribute::get(module.getContext(), fenceMark));
    replace(*conversion, fence);
  }
}

void unfenceHalves(Module &module) {
  for (IntrinsicInst *fence : all<IntrinsicInst>(module))
    if (fence->hasFnAttr(fenceMark))
      replace(*fence, fence->getArgOperand(0));
}

// LLVM takes `(half)(x < 0 ? 0 : x)` for a maximum, and rebuilds it with a comparison that gives +0
// for -0.
bool mayChooseBetweenZeros(Value &select, Value &left, Value &right) {
  auto *choice = dyn_cast<FPMathOperator>(&select);
  return choice && !choice->hasNoSignedZeros() && left.getType()->isFPOrFPVectorTy() &&
         mayBeZero(&left) && mayBeZero(&right);
}

// The target's pass on library calls goes by name alone, so it would replace a program's own `mad`
// with the built-in.
void keepOwnFunctions(Module &module) {
  // The attribute goes on each call. On the function itself, it would keep LLVM from learning
  // anything from the body.
  for (CallInst *call : all<CallInst>(module))
    if (call->getCalledFunction() && isProgramsOwn(*call->getCalledFunction()))
      call->addFnAttr(Attribute::NoBuiltin);
}

// The same pass turns `pow`, `powr` and `rootn` into each other, into products and into square
// roots, which differ for zeros, infinities and negative numbers. Only the exact rewrites are
// allowed. The library has its own short cuts for common exponents.
void keepPowerCalls(Module &module) {
  using namespace PatternMatch;
  for (CallInst *call : all<CallInst>(module)) {
    StringRef name = call->getCalledFunction() ? call->getCalledFunction()->getName() : "";
    bool isPow = name.starts_with("_Z3pow");
    if (!(isPow || name.starts_with("_Z4powr") || name.starts_with("_Z5rootn")) ||
        !isa<FPMathOperator>(call))
      continue;
    bool isExact = isPow && call->arg_size() == 2 &&
                   any_of(ArrayRef({-1.0, 1.0, 2.0}),
                          [&](double y) { return match(call->getArgOperand(1), m_SpecificFP(y)); });
    if (!isExact && !(call->hasNoNaNs() && call->hasNoSignedZeros()))
      call->addFnAttr(Attribute::NoBuiltin);
  }
}

// The pass that turns private arrays into vectors first notes each index, and then deletes the
// loads. If an index is itself a load from such an array, the pass goes on to use freed memory. A
// `freeze` between the two outlives the load, and costs no instruction.
void separateLoadedIndices(Function &function) {
  auto isPrivateIndex = [](Use &use) {
    auto *address = dyn_cast<GetElementPtrInst>(use.getUser());
    return address && address->getAddressSpace() == AMDGPUAS::PRIVATE_ADDRESS;
  };
  for (LoadInst *load : all<LoadInst>(function))
    if (load->getPointerAddressSpace() == AMDGPUAS::PRIVATE_ADDRESS &&
        load->getType()->isIntegerTy() && any_of(load->uses(), isPrivateIndex))
      load->replaceUsesWithIf(IRBuilder<>(load->getNextNode()).CreateFreeze(load), isPrivateIndex);
}

// The apertures say where local and private memory lie among generic addresses. Before gfx9, every
// function but a kernel reads them from the wrong address, so every function is inlined.
void inlineEverythingBeforeGfx9(Module &module) {
  for (Function &function : module) {
    if (function.isDeclaration() || function.getCallingConv() == CallingConv::AMDGPU_KERNEL ||
        !isBeforeGfx9(function))
      continue;
    function.removeFnAttr(Attribute::NoInline);
    function.removeFnAttr(Attribute::OptimizeNone);
    function.addFnAttr(Attribute::AlwaysInline);
  }
}

} // namespace guards

// The link puts this in place of LLVM's own function. A separate pass would not do, because the
// optimiser creates the shape and miscompiles it within one pass.
using MatchSelect = SelectPatternResult(Value *, Value *&, Value *&, Instruction::CastOps *,
                                        unsigned);
MatchSelect realMatchSelect asm(
    "__real__ZN4llvm18matchSelectPatternEPNS_5ValueERS1_S2_PNS_11Instruction7CastOpsEj");
MatchSelect matchSelect asm(
    "__wrap__ZN4llvm18matchSelectPatternEPNS_5ValueERS1_S2_PNS_11Instruction7CastOpsEj");

SelectPatternResult matchSelect(Value *select, Value *&left, Value *&right,
                                Instruction::CastOps *cast, unsigned depth) {
  SelectPatternResult found = realMatchSelect(select, left, right, cast, depth);
  if (SelectPatternResult::isMinOrMax(found.Flavor) && left->getType() != select->getType() &&
      guards::isWrongExtreme(*select, *left, *right))
    return {SPF_UNKNOWN, SPNB_NA, false};
  return found;
}
