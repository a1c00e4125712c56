// Prepares the constructors of a C++ program's global objects to be run.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <map>

using namespace llvm;

// Replaces the list of constructors with a kernel that calls them all. It is marked as AMD's ABI
// says, and the runtime launches it once. LLVM could make that kernel too, but it would call
// through a table, which needs a stack of unknown size.
extern "C" void ochre_gather_constructors(Module *module) {
  GlobalVariable *list = module->getNamedGlobal("llvm.global_ctors");
  if (!list || !list->hasInitializer())
    return;
  std::multimap<uint64_t, Function *> byPriority;
  for (Value *operand : list->getInitializer()->operand_values()) {
    auto *entry = cast<Constant>(operand);
    auto *priority = dyn_cast<ConstantInt>(entry->getAggregateElement(0U));
    auto *constructor = dyn_cast<Function>(entry->getAggregateElement(1)->stripPointerCasts());
    if (priority && constructor && constructor->arg_empty())
      byPriority.emplace(priority->getZExtValue(), constructor);
  }
  list->eraseFromParent();
  if (byPriority.empty())
    return;

  IRBuilder<> builder(module->getContext());
  Function *kernel = Function::Create(FunctionType::get(builder.getVoidTy(), false),
                                      GlobalValue::ExternalLinkage, "amdgcn.device.init", module);
  kernel->setCallingConv(CallingConv::AMDGPU_KERNEL);
  kernel->setConvergent();
  kernel->addFnAttr("device-init");
  kernel->addFnAttr("amdgpu-flat-work-group-size", "1,1");
  builder.SetInsertPoint(BasicBlock::Create(module->getContext(), "", kernel));
  for (auto [priority, constructor] : byPriority) {
    // Clang makes a kernel of each file's constructors.
    constructor->setCallingConv(CallingConv::C);
    builder.CreateCall(constructor);
  }
  builder.CreateRetVoid();
}
