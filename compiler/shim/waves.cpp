// Lets one program hold kernels of both wave sizes.

#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

namespace {

void setWaveSize(Function &function, uint32_t size) {
  constexpr StringLiteral feature = "+wavefrontsize";
  auto [before, after] =
      function.getFnAttribute("target-features").getValueAsString().split(feature);
  function.addFnAttr("target-features", (before + feature + Twine(size) + after.substr(2)).str());
}

} // namespace

// A function is compiled for one wave size. So these kernels get their own copy of every function
// that they reach, and of the constant that tells the built-in functions the size. The program's
// variables stay shared.
extern "C" void ochre_change_wave_size(Function *const *kernels, size_t count, uint32_t size) {
  SmallVector<Function *> unchanged(ArrayRef(kernels, count));
  Module &module = *unchanged.front()->getParent();
  DenseMap<Value *, Value *> copies;
  if (GlobalVariable *control = module.getNamedGlobal("__ochre_wave_size"))
    copies[control] =
        new GlobalVariable(module, control->getValueType(), true, GlobalValue::InternalLinkage,
                           ConstantInt::get(control->getValueType(), size), control->getName(),
                           nullptr, GlobalValue::NotThreadLocal, control->getAddressSpace());
  while (!unchanged.empty()) {
    Function &function = *unchanged.pop_back_val();
    setWaveSize(function, size);
    for (Instruction &instruction : instructions(function))
      for (Use &operand : instruction.operands()) {
        auto *callee = dyn_cast<Function>(operand);
        if (callee && !callee->isDeclaration() && !copies.contains(callee) &&
            callee->getCallingConv() != CallingConv::AMDGPU_KERNEL) {
          ValueToValueMapTy values;
          unchanged.push_back(CloneFunction(callee, values));
          copies[callee] = unchanged.back();
        }
        if (Value *copy = copies.lookup(operand))
          operand = copy;
      }
  }
}
