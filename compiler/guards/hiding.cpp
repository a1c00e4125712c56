// Hides a value from the pattern that would miscompile it.
//
// The value goes through an arithmetic fence, which no analysis or pattern looks through. Once the
// faulty pass has run, the fence becomes a copy, which LLVM's later passes remove.

#include "ir.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/InlineAsm.h>

using namespace llvm;

namespace guards {

Value *hide(IRBuilderBase &builder, Value *value) {
  Type *type = value->getType();
  if (auto *vector = dyn_cast<FixedVectorType>(type)) {
    Value *hidden = PoisonValue::get(type);
    for (unsigned lane = 0; lane < vector->getNumElements(); ++lane)
      hidden = builder.CreateInsertElement(
          hidden, hide(builder, builder.CreateExtractElement(value, lane)), lane);
    return hidden;
  }
  // A fence takes only floating-point numbers, and every GPU has registers for these two.
  unsigned bits = type->getPrimitiveSizeInBits();
  Type *real = bits <= 32 ? builder.getFloatTy() : builder.getDoubleTy();
  Type *integer = builder.getIntNTy(bits),
       *word = builder.getIntNTy(real->getPrimitiveSizeInBits());
  if (type == real)
    return builder.CreateArithmeticFence(value, real);
  Value *widened =
      builder.CreateBitCast(builder.CreateZExt(builder.CreateBitCast(value, integer), word), real);
  Value *fenced = builder.CreateBitCast(builder.CreateArithmeticFence(widened, real), word);
  return builder.CreateBitCast(builder.CreateTrunc(fenced, integer), type);
}

// GlobalISel cannot translate a fence, so each becomes empty inline assembly. That hides the value
// too, but forces it into a vector register.
void hideFromGlobalIsel(Function &function) {
  for (IntrinsicInst *fence : all<IntrinsicInst>(function))
    if (fence->getIntrinsicID() == Intrinsic::arithmetic_fence) {
      InlineAsm *nothing =
          InlineAsm::get(fence->getFunctionType(), "", "=v,0", /*hasSideEffects=*/false);
      replace(*fence, IRBuilder<>(fence).CreateCall(nothing, {fence->getArgOperand(0)}));
    }
}

// Turns each fence into a plain copy.
void revealInMachineCode(MachineFunction &function) {
  for (MachineBasicBlock &block : function)
    for (MachineInstr &instruction : block)
      if (instruction.getOpcode() == TargetOpcode::ARITH_FENCE) {
        instruction.untieRegOperand(0);
        instruction.setDesc(function.getSubtarget().getInstrInfo()->get(TargetOpcode::COPY));
      }
}

} // namespace guards
