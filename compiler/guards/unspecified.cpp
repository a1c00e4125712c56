// Where OpenCL gives "an unspecified value", LLVM has undefined behaviour or poison. LLVM then
// infers that the case never happens, and deletes the code that handles it. These guards give each
// such case a value before the optimiser runs.

#include "ir.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/KnownBits.h>

using namespace llvm;

namespace guards {
namespace {

bool holdsArray(Type *type) { return type->isArrayTy() || any_of(type->subtypes(), holdsArray); }

void removeAttribute(Function &function, Attribute::AttrKind kind) {
  auto without = [&](AttributeList attributes) {
    for (unsigned index : attributes.indexes())
      attributes = attributes.removeAttributeAtIndex(function.getContext(), index, kind);
    return attributes;
  };
  function.setAttributes(without(function.getAttributes()));
  for (CallBase *call : all<CallBase>(function))
    if (call->getAttributes().hasAttrSomewhere(kind))
      call->setAttributes(without(call->getAttributes()));
}

// Sets a variable to zero where its lifetime starts. Arrays are left alone: that would cost a store
// for each element, and loading from one that stays in memory does no harm.
void zeroInitialize(AllocaInst &variable) {
  Type *type = variable.getAllocatedType();
  if (holdsArray(type) || variable.isArrayAllocation() || type->isTargetExtTy())
    return;
  SmallVector<Instruction *> starts;
  for (User *user : variable.users())
    if (PatternMatch::match(user, PatternMatch::m_Intrinsic<Intrinsic::lifetime_start>()))
      starts.push_back(cast<Instruction>(user));
  if (starts.empty())
    starts.push_back(&variable);
  for (Instruction *start : starts)
    IRBuilder<>(start->getNextNode())
        .CreateAlignedStore(Constant::getNullValue(type), &variable, variable.getAlign());
}

// Clang folds `1 / 0` and `(int)1e30f` to poison by itself, and an optimised input has `undef` for
// unset variables.
void replaceUndefinedOperands(Instruction &instruction) {
  // These build a value piece by piece, starting from an undefined one.
  bool builds = isa<InsertElementInst, InsertValueInst, ShuffleVectorInst>(instruction);
  for (Use &operand : instruction.operands()) {
    auto *constant = dyn_cast<Constant>(operand);
    Type *type = operand->getType();
    if (!constant || !(type->isIntOrIntVectorTy() || type->isFPOrFPVectorTy()) ||
        (builds && isa<UndefValue>(constant) && type->isVectorTy()))
      continue;
    if (isa<UndefValue>(constant))
      operand = Constant::getNullValue(type);
    else if (constant->containsUndefOrPoisonElement())
      operand =
          Constant::replaceUndefsWith(constant, Constant::getNullValue(type->getScalarType()));
  }
}

} // namespace

// Divides by 1 in place of 0 or -1, and negates the quotient for -1, so that no case is undefined.
// A divisor that was the same across the wave stays so.
void defineDivision(Module &module) {
  for (BinaryOperator *division : all<BinaryOperator>(module)) {
    if (!division->isIntDivRem())
      continue;
    IRBuilder<> builder(division);
    Value *divisor = division->getOperand(1);
    Type *type = divisor->getType();
    Constant *one = ConstantInt::get(type, 1);
    bool isSigned =
        division->getOpcode() == Instruction::SDiv || division->getOpcode() == Instruction::SRem;
    Value *isRisky = isSigned ? builder.CreateICmpULE(builder.CreateAdd(divisor, one), one)
                              : builder.CreateIsNull(divisor);
    if (PatternMatch::match(isRisky, PatternMatch::m_Zero()))
      continue;
    division->setOperand(1, builder.CreateSelect(isRisky, one, divisor));
    if (division->getOpcode() == Instruction::SDiv) {
      Value *quotient = builder.Insert(division->clone());
      Value *negates = builder.CreateICmpEQ(divisor, Constant::getAllOnesValue(type));
      replace(*division, builder.CreateSelect(negates, builder.CreateNeg(quotient), quotient));
    }
  }
}

// The GPU converts to 32 bits, and LLVM assumes that a narrower result needs no truncation.
// Converting to the wide type and then truncating keeps an out-of-range result within its type.
void defineConversions(Module &module) {
  for (CastInst *conversion : all<CastInst>(module)) {
    if (!isa<FPToSIInst, FPToUIInst>(conversion))
      continue;
    IRBuilder<> builder(conversion);
    Type *type = conversion->getType();
    unsigned narrowest = conversion->getSrcTy()->getScalarType()->isHalfTy() ? 16 : 32;
    Type *wide = type->getWithNewBitWidth(std::max(type->getScalarSizeInBits(), narrowest));
    Value *converted = builder.CreateCast(conversion->getOpcode(), conversion->getOperand(0), wide);
    replace(*conversion, builder.CreateTrunc(builder.CreateFreeze(converted), type));
  }
}

// Masks the count of a shift, as the GPU does. OpenCL C already does that, but SPIR-V only says
// that too large a count gives an unspecified result.
void defineShifts(Module &module) {
  for (BinaryOperator *shift : all<BinaryOperator>(module)) {
    unsigned width = shift->getType()->getScalarSizeInBits();
    if (shift->isShift() && isPowerOf2_32(width) && isProgramsOwn(*shift->getFunction()) &&
        computeKnownBits(shift->getOperand(1), module.getDataLayout()).getMaxValue().uge(width))
      shift->setOperand(1, IRBuilder<>(shift).CreateAnd(shift->getOperand(1), width - 1));
  }
}

// Gives unset variables a value. In a common pattern, one work-item sets a variable and all of them
// pass it to a broadcast. LLVM would conclude that they all take the branch that sets it.
void defineUnsetVariables(Module &module) {
  for (Function &function : module) {
    if (!function.isIntrinsic())
      removeAttribute(function, Attribute::NoUndef);
    if (!isProgramsOwn(function))
      continue;
    for (Instruction *instruction : all<Instruction>(function)) {
      replaceUndefinedOperands(*instruction);
      if (auto *variable = dyn_cast<AllocaInst>(instruction))
        zeroInitialize(*variable);
    }
  }
}

// Relaxed math may assume that there is no infinity. But programs use one to mean "no hit" or "no
// minimum yet", and other drivers let that work, so a program that names an infinity keeps it.
void keepInfinities(Module &module) {
  auto isInfinite = [](const Value *value) {
    return anyNumber(value, [](const APFloat &x) { return x.isInfinity(); });
  };
  auto namesInfinity = [&](Function &function) {
    return isProgramsOwn(function) && any_of(instructions(function), [&](Instruction &user) {
             return any_of(user.operand_values(), isInfinite);
           });
  };
  auto holdsInfinity = [&](GlobalVariable &table) {
    return table.hasInitializer() && isInfinite(table.getInitializer());
  };
  if (none_of(module, namesInfinity) && none_of(module.globals(), holdsInfinity))
    return;
  for (Function &function : module) {
    if (function.isIntrinsic())
      continue;
    removeAttribute(function, Attribute::NoFPClass);
    function.removeFnAttr("no-infs-fp-math");
    for (Instruction &instruction : instructions(function))
      if (isa<FPMathOperator>(instruction))
        instruction.setHasNoInfs(false);
  }
}

} // namespace guards
