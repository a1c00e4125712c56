#include "flatten.h"

#include "../guards/ir.h"
#include "accesses.h"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/Transforms/IPO/GlobalDCE.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

using namespace llvm;
using guards::all;
using guards::isProgramsOwn;

namespace checks {
namespace {

// In instructions: a function that is always worth inlining, the most that all the copies of a
// larger one may add, and the size at which a caller stops growing.
constexpr uint64_t smallFunction = 200;
constexpr uint64_t mostCopied = 100'000;
constexpr uint64_t largestCaller = 250'000;

// Images, `printf` and device-side enqueue reach memory that is no argument's, and keep within it
// by themselves.
bool isTrusted(const Function &function) {
  StringRef name = function.getName();
  return !isProgramsOwn(function) && (name.contains("ocl_image") || name.contains("printf") ||
                                      function.hasFnAttribute("ochre-enqueues"));
}

void promoteScalars(Function &function) {
  DominatorTree dominators(function);
  while (true) {
    SmallVector<AllocaInst *> scalars;
    for (Instruction &instruction : function.getEntryBlock())
      if (auto *variable = dyn_cast<AllocaInst>(&instruction);
          variable && isAllocaPromotable(variable))
        scalars.push_back(variable);
    if (scalars.empty())
      return;
    PromoteMemToReg(scalars, dominators);
  }
}

// SROA deletes an access that is plainly outside its variable. Hiding the offset keeps it.
void keepStrayAccesses(Function &function) {
  const DataLayout &layout = function.getDataLayout();
  for (Instruction *instruction : all<Instruction>(function)) {
    for (const Access &access : accessesOf(*instruction)) {
      Value *pointer = access.pointer->get();
      APInt offset(layout.getIndexTypeSizeInBits(pointer->getType()), 0);
      auto *variable =
          dyn_cast<AllocaInst>(pointer->stripAndAccumulateConstantOffsets(layout, offset, true));
      std::optional<TypeSize> size = variable ? variable->getAllocationSize(layout) : std::nullopt;
      if (!size || (access.size <= *size && offset.ule(*size - access.size)))
        continue;
      IRBuilder<> builder(instruction);
      Value *hidden = builder.CreateFreeze(builder.getInt64(offset.getSExtValue()));
      *access.pointer =
          builder.CreateAddrSpaceCast(builder.CreatePtrAdd(variable, hidden), pointer->getType());
    }
  }
}

class Flattener {
public:
  explicit Flattener(FunctionAnalysisManager &analyses) : analyses(analyses) {}

  // Flattens the function, after those that it calls. Returns its size.
  uint64_t visit(Function &function) {
    if (auto [known, isNew] = sizes.try_emplace(&function, 0); !isNew)
      return known->second;
    uint64_t size = function.getInstructionCount();
    for (CallBase *call : all<CallBase>(function)) {
      Function *callee = call->getCalledFunction();
      if (!callee || callee->isDeclaration() || barrierKindOf(*call) != BarrierKind::none)
        continue;
      bool isWanted = mattersToCaller(*callee);
      if (!isWanted && !isProgramsOwn(*callee))
        continue;
      uint64_t added = visit(*callee);
      InlineFunctionInfo unused;
      if (isWanted && isAffordable(*callee, added, size) &&
          InlineFunction(*call, unused, /*MergeAttributes=*/true).isSuccess())
        size += added;
    }
    simplify(function);
    return sizes[&function] = function.getInstructionCount();
  }

private:
  bool mattersToCaller(Function &function) {
    auto isPointer = [](Type *type) { return type->isPointerTy(); };
    return !isTrusted(function) &&
           (any_of(function.getFunctionType()->subtypes(), isPointer) || synchronizes(function));
  }

  bool synchronizes(Function &function) {
    if (auto [known, isNew] = synchronizers.try_emplace(&function, false); !isNew)
      return known->second;
    bool found = any_of(instructions(function), [&](Instruction &instruction) {
      auto *call = dyn_cast<CallBase>(&instruction);
      Function *callee = call ? call->getCalledFunction() : nullptr;
      return isa<FenceInst>(instruction) || (call && barrierKindOf(*call) != BarrierKind::none) ||
             (callee && synchronizes(*callee));
    });
    return synchronizers[&function] = found;
  }

  bool isAffordable(Function &callee, uint64_t size, uint64_t callerSize) {
    // The count is taken once, so that all of a function's calls are treated alike.
    uint64_t calls = callCounts.try_emplace(&callee, callee.getNumUses()).first->second;
    return !isProgramsOwn(callee) || calls == 1 ||
           ((size <= smallFunction || size * calls <= mostCopied) &&
            callerSize + size <= largestCaller);
  }

  void simplify(Function &function) {
    removeUnreachableBlocks(function);
    promoteScalars(function);
    keepStrayAccesses(function);
    analyses.invalidate(function, PreservedAnalyses::none());
    SROAPass(SROAOptions::PreserveCFG).run(function, analyses);
    analyses.invalidate(function, PreservedAnalyses::none());
  }

  FunctionAnalysisManager &analyses;
  DenseMap<Function *, uint64_t> sizes;
  DenseMap<Function *, uint64_t> callCounts;
  DenseMap<Function *, bool> synchronizers;
};

} // namespace

BarrierKind barrierKindOf(const CallBase &call) {
  if (const auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand())) {
    StringRef text = assembly->getAsmString();
    bool waits = text.count("s_barrier") > text.count("s_barrier_signal");
    return waits ? BarrierKind::workGroup : BarrierKind::none;
  }
  Intrinsic::ID id = call.getIntrinsicID();
  const Function *callee = call.getCalledFunction();
  StringRef name = callee && !isProgramsOwn(*callee) ? callee->getName() : "";
  if (id == Intrinsic::amdgcn_s_barrier || id == Intrinsic::amdgcn_s_barrier_wait ||
      name == "_Z7barrierj" || name.starts_with("_Z18work_group_barrierj"))
    return BarrierKind::workGroup;
  if (id == Intrinsic::amdgcn_wave_barrier || name.starts_with("_Z17sub_group_barrierj"))
    return BarrierKind::subGroup;
  return BarrierKind::none;
}

void flatten(Module &module, ModuleAnalysisManager &analyses) {
  auto removeUnused = [&] { analyses.invalidate(module, GlobalDCEPass().run(module, analyses)); };
  removeUnused();
  Flattener flattener(analyses.getResult<FunctionAnalysisManagerModuleProxy>(module).getManager());
  for (Function &function : module)
    if (!function.isDeclaration() && function.getCallingConv() == CallingConv::AMDGPU_KERNEL)
      flattener.visit(function);
  analyses.invalidate(module, PreservedAnalyses::none());
  removeUnused();
}

} // namespace checks
