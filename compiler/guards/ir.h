// Helpers for the guards that work on IR.
#pragma once

#include "steps.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/TargetParser/TargetParser.h>

namespace guards {

// The instructions of one class, in a list that stays valid while the code changes.
template <typename Kind> llvm::SmallVector<Kind *> all(llvm::Function &function) {
  llvm::SmallVector<Kind *> found;
  for (llvm::Instruction &instruction : llvm::instructions(function))
    if (auto *match = llvm::dyn_cast<Kind>(&instruction))
      found.push_back(match);
  return found;
}

template <typename Kind> llvm::SmallVector<Kind *> all(llvm::Module &module) {
  llvm::SmallVector<Kind *> found;
  for (llvm::Function &function : module)
    found.append(all<Kind>(function));
  return found;
}

// Whether the program defines the function, and not the built-in library. `lower::complete` marks
// them.
inline bool isProgramsOwn(const llvm::Function &function) {
  return function.hasFnAttribute("ochre-own");
}

inline bool isBeforeGfx9(const llvm::Function &function) {
  return llvm::AMDGPU::getIsaVersion(function.getFnAttribute("target-cpu").getValueAsString())
             .Major < 9;
}

// Whether a constant, or any element of it, is a floating-point number that passes the test.
inline bool anyNumber(const llvm::Value *value,
                      llvm::function_ref<bool(const llvm::APFloat &)> test) {
  using namespace llvm;
  if (const auto *number = dyn_cast<ConstantFP>(value))
    return test(number->getValueAPF());
  if (isa<ConstantAggregateZero>(value))
    return value->getType()->isFPOrFPVectorTy() && test(APFloat(0.0F));
  if (const auto *data = dyn_cast<ConstantDataSequential>(value))
    return data->getElementType()->isFloatingPointTy() &&
           any_of(seq(data->getNumElements()),
                  [&](uint64_t index) { return test(data->getElementAsAPFloat(index)); });
  const auto *aggregate = dyn_cast<ConstantAggregate>(value);
  return aggregate && any_of(aggregate->operands(),
                             [&](const Value *element) { return anyNumber(element, test); });
}

inline bool mayBeZero(const llvm::Value *value) {
  return !llvm::isa<llvm::Constant>(value) ||
         anyNumber(value, [](const llvm::APFloat &x) { return x.isZero(); });
}

inline void hideOperand(llvm::Use &operand) {
  llvm::IRBuilder<> builder(llvm::cast<llvm::Instruction>(operand.getUser()));
  operand = hide(builder, operand);
}

inline void replace(llvm::Instruction &old, llvm::Value *replacement) {
  old.replaceAllUsesWith(replacement);
  old.eraseFromParent();
}

} // namespace guards
