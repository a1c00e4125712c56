// Guards that change optimised IR, so that the code generator does not meet a pattern that it gets
// wrong.

#include "ir.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/KnownBits.h>

using namespace llvm;

namespace guards {
namespace {

// Whether the phi carries the set of work-items that are waiting at the end of a branch or a loop.
bool isExecutionMask(PHINode *phi) {
  SetVector<User *> reached;
  reached.insert(phi);
  for (size_t next = 0; next < reached.size(); ++next)
    if (isa<PHINode>(reached[next]))
      reached.insert_range(reached[next]->users());
  return any_of(reached, [](User *user) {
    auto *call = dyn_cast<IntrinsicInst>(user);
    return call && is_contained({Intrinsic::amdgcn_else, Intrinsic::amdgcn_if_break,
                                 Intrinsic::amdgcn_loop, Intrinsic::amdgcn_end_cf},
                                call->getIntrinsicID());
  });
}

// Whether a wave may span the end of a row of work-items, though the required size says that it
// does not.
bool mayHaveShortRows(const Function &kernel) {
  auto isOne = [](const MDOperand &size) { return mdconst::extract<ConstantInt>(size)->isOne(); };
  return kernel.getFnAttribute("uniform-work-group-size").getValueAsString() != "true" &&
         !all_of(drop_begin(kernel.getMetadata("reqd_work_group_size")->operands()), isOne);
}

} // namespace

// LLVM divides operands that fit in 24 bits as floats, which is exact only for a numerator below
// about 2^22.4. Hiding a wider numerator makes it use the full division.
void hideWideNumerators(Function &function) {
  constexpr unsigned exactBits = 22, floatBits = 24;
  const DataLayout &layout = function.getDataLayout();
  for (BinaryOperator *division : all<BinaryOperator>(function)) {
    Type *type = division->getType();
    unsigned width = type->getScalarSizeInBits();
    // LLVM never uses floats to divide by a constant of up to 32 bits, or by a power of two.
    Value *numerator = division->getOperand(0), *divisor = division->getOperand(1);
    if (!division->isIntDivRem() || width > 64 ||
        (isa<Constant>(divisor) && (width <= 32 || isKnownToBeAPowerOfTwo(divisor, layout))))
      continue;
    bool isSigned =
        division->getOpcode() == Instruction::SDiv || division->getOpcode() == Instruction::SRem;
    unsigned bits = isSigned ? ComputeMaxSignificantBits(numerator, layout)
                             : computeKnownBits(numerator, layout).countMaxActiveBits();
    if (bits <= exactBits + isSigned)
      continue;
    // LLVM may know more about the range than we do, so numerators that seem wider than 24 bits are
    // hidden too. If one fits in 32 bits, LLVM can still see that.
    IRBuilder<> builder(division);
    Type *hidden = bits <= 32 && width > floatBits ? type->getWithNewBitWidth(32) : type;
    Value *narrowed = hide(builder, builder.CreateIntCast(numerator, hidden, isSigned));
    division->setOperand(0, builder.CreateIntCast(narrowed, type, isSigned));
  }
}

// LLVM folds an operation on a select between constants into both constants, even through a cast
// that changes the number of elements. The select's condition then has the wrong number of
// elements.
void hideRecastSelections(Function &function) {
  for (BitCastInst *cast : all<BitCastInst>(function))
    if (auto *choice = dyn_cast<SelectInst>(cast->getOperand(0));
        choice && choice->getCondition()->getType()->isVectorTy() &&
        isa<Constant>(choice->getTrueValue()) && isa<Constant>(choice->getFalseValue()) &&
        cast->getSrcTy()->getScalarSizeInBits() != cast->getDestTy()->getScalarSizeInBits())
      cast->setOperand(0, IRBuilder<>(cast).CreateFreeze(choice));
}

// A 24-bit multiplication ignores the top byte of its operands, so LLVM drops the masks on them. If
// a 64-bit addition follows, it then picks an instruction that does not ignore that byte. A plain
// product of masked operands is selected correctly, and is as fast.
void widenProducts(Function &function) {
  for (IntrinsicInst *product : all<IntrinsicInst>(function)) {
    if (product->getIntrinsicID() != Intrinsic::amdgcn_mul_u24 ||
        !product->getType()->isIntegerTy(64))
      continue;
    IRBuilder<> builder(product);
    auto factor = [&](unsigned index) {
      return builder.CreateZExt(builder.CreateAnd(product->getArgOperand(index), 0xffffff),
                                product->getType());
    };
    Value *left = factor(0);
    replace(*product, builder.CreateMul(left, factor(1)));
  }
}

// LLVM selects a product that is rounded to half as a multiply-add of +0, which turns -0 into +0.
// It also makes products of its own, from divisions for example. So everything that is rounded to
// half is hidden, unless it is certainly a sum.
void hideNarrowedProducts(Function &function) {
  for (FPTruncInst *rounding : all<FPTruncInst>(function)) {
    auto *intrinsic = dyn_cast<IntrinsicInst>(rounding->getOperand(0));
    bool isSum = intrinsic &&
                 is_contained({Intrinsic::fma, Intrinsic::fmuladd}, intrinsic->getIntrinsicID()) &&
                 !isa<Constant>(intrinsic->getArgOperand(2));
    if (rounding->getSrcTy()->getScalarType()->isFloatTy() && !isSum &&
        !rounding->hasNoSignedZeros())
      hideOperand(rounding->getOperandUse(0));
  }
}

// When `copysign` on a pair of halves takes its signs from wider numbers, LLVM reads them from the
// wrong bits.
void hideHalfSigns(Function &function) {
  for (IntrinsicInst *call : all<IntrinsicInst>(function))
    if (call->getIntrinsicID() == Intrinsic::copysign && call->getType()->isVectorTy() &&
        call->getType()->getScalarSizeInBits() == 16)
      hideOperand(call->getArgOperandUse(1));
}

// LLVM turns `x < y ? x : y` into a minimum. For +0 and -0 that gives -0, whichever of them is `y`.
void hideChosenZeros(Function &function) {
  for (SelectInst *choice : all<SelectInst>(function)) {
    Value *left = nullptr, *right = nullptr;
    SelectPatternFlavor flavor = matchSelectPattern(choice, left, right).Flavor;
    if ((flavor == SPF_FMINNUM || flavor == SPF_FMAXNUM) && !choice->hasNoSignedZeros() &&
        mayBeZero(left) && mayBeZero(right))
      hideOperand(choice->getOperandUse(isa<Constant>(choice->getTrueValue()) ? 2 : 1));
  }
}

// LLVM folds a mask on the sign bits of a pair of integers into a select of one of them. It does so
// too late for the new node to become an instruction.
void hideSignMasks(Function &function) {
  using namespace PatternMatch;
  for (BinaryOperator *logic : all<BinaryOperator>(function))
    if (logic->isBitwiseLogicOp() && logic->getType()->isVectorTy() &&
        logic->getType()->getScalarSizeInBits() == 32 &&
        match(logic->getOperand(1), m_CombineOr(m_SignMask(), m_MaxSignedValue())))
      hideOperand(logic->getOperandUse(1));
}

// Before gfx9, a 64-bit count of zeros that moves from scalar to vector registers gives 31 for
// zero.
void testLongsForZero(Function &function) {
  for (IntrinsicInst *count : all<IntrinsicInst>(function)) {
    Type *type = count->getType();
    if (!is_contained({Intrinsic::ctlz, Intrinsic::cttz}, count->getIntrinsicID()) ||
        type->getScalarSizeInBits() != 64 || !isBeforeGfx9(function))
      continue;
    IRBuilder<> builder(count);
    Value *isZero = builder.CreateIsNull(hide(builder, count->getArgOperand(0)));
    replace(*count, builder.CreateSelect(isZero, ConstantInt::get(type, 64),
                                         builder.Insert(count->clone())));
  }
}

// GlobalISel keeps a phi in a scalar register if all its inputs are scalar, even where work-items
// arrive by different paths. Hiding one input cures that, because under GlobalISel a hidden value
// is in a vector register.
void hideDivergentPhiInputs(Function &function, const UniformityInfo &uniformity) {
  SmallVector<PHINode *> phis = all<PHINode>(function);
  erase_if(phis, [&](PHINode *phi) {
    Type *type = phi->getType()->getScalarType();
    return !uniformity.isDivergent(phi) || type->isIntegerTy(1) || type->isAggregateType() ||
           isExecutionMask(phi) || function.getDataLayout().getTypeSizeInBits(type) > 64;
  });
  for (PHINode *phi : phis) {
    BasicBlock *from = phi->getIncomingBlock(0);
    IRBuilder<> builder(from->getTerminator());
    Type *type = phi->getType(),
         *bits = type->isPtrOrPtrVectorTy() ? function.getDataLayout().getIntPtrType(type) : type;
    Value *hidden = hide(builder, builder.CreateBitOrPointerCast(phi->getIncomingValue(0), bits));
    phi->setIncomingValueForBlock(from, builder.CreateBitOrPointerCast(hidden, type));
  }
}

// LLVM turns a private array into a vector, and a store to it into an insertion. It may then move
// the insertion out of the test that kept its index in bounds, and the instruction writes to
// whatever register the index reaches. So the index is clamped.
void clampVectorIndices(Function &function) {
  for (InsertElementInst *insertion : all<InsertElementInst>(function)) {
    Value *index = insertion->getOperand(2);
    uint64_t last = insertion->getType()->getElementCount().getKnownMinValue() - 1;
    if (isa<Constant>(index))
      continue;
    IRBuilder<> builder(insertion);
    // The index is hidden so that the clamp stays: what LLVM knows of its range may come from that
    // same test.
    index = hide(builder, builder.CreateZExtOrTrunc(index, builder.getInt32Ty()));
    insertion->setOperand(
        2, builder.CreateBinaryIntrinsic(Intrinsic::umin, index, builder.getInt32(last)));
  }
}

bool mayMisjudgeIds(const Function &function) {
  return function.hasMetadata("reqd_work_group_size");
}

// In a kernel with a required work-group size, LLVM assumes that `get_local_id(0)` with its low
// bits masked off is the same across a wave. That is wrong if the mask differs between work-items,
// or if a partial group at the edge of the grid has shorter rows.
void hideMaskedIds(Function &function) {
  if (!mayMisjudgeIds(function))
    return;
  bool hasShortRows = mayHaveShortRows(function);
  for (BinaryOperator *user : all<BinaryOperator>(function)) {
    if (user->getOpcode() != Instruction::And && !user->isShift())
      continue;
    for (Use &operand : user->operands()) {
      auto *id = dyn_cast<IntrinsicInst>(operand);
      bool isMaskVariable =
          !user->isShift() && !isa<Constant>(user->getOperand(1 - operand.getOperandNo()));
      if (id && id->getIntrinsicID() == Intrinsic::amdgcn_workitem_id_x &&
          (isMaskVariable || hasShortRows))
        hideOperand(operand);
    }
  }
}

// gfx950 can do any logic on three operands in one instruction, but LLVM computes a wrong truth
// table when a subexpression appears twice. So the instruction is turned off. A function that may
// ask for it by name has to keep it, and has the operands of its logic hidden instead.
void avoidTernaryBitOperations(Module &module) {
  auto mayAskForIt = [](CallInst *call) {
    return call->isInlineAsm() || call->getIntrinsicID() == Intrinsic::amdgcn_bitop3;
  };
  for (Function &function : module) {
    StringRef processor = function.getFnAttribute("target-cpu").getValueAsString();
    if (processor != "gfx950" && !processor.starts_with("gfx125"))
      continue;
    if (none_of(all<CallInst>(function), mayAskForIt)) {
      StringRef features = function.getFnAttribute("target-features").getValueAsString();
      function.addFnAttr("target-features", (features + ",-bitop3-insts").str());
      continue;
    }
    for (BinaryOperator *logic : all<BinaryOperator>(function))
      if (unsigned width = logic->getType()->getScalarSizeInBits();
          logic->isBitwiseLogicOp() && width > 1 && width <= 64)
        for (Use &operand : logic->operands())
          if (!isa<Constant>(operand))
            hideOperand(operand);
  }
}

} // namespace guards
