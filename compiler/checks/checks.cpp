// Guards each access with a test of its bounds, and adds the probes.

#include "checks.h"

#include "../guards/ir.h"
#include "flatten.h"
#include "probes.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>

using namespace llvm;
using guards::all;

namespace checks {
namespace {

struct PlannedInstruction {
  Instruction *instruction;
  SmallVector<PlannedAccess, 2> accesses;
};

bool isKernel(const Function &function) {
  return function.getCallingConv() == CallingConv::AMDGPU_KERNEL;
}

unsigned spaceOf(const Access &access) {
  return access.pointer->get()->getType()->getPointerAddressSpace();
}

// Whether a call may write to local memory in a way that gets no probe.
bool hidesLocalWrites(const CallBase &call) {
  if (const auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand())) {
    StringRef text = assembly->getAsmString();
    return text.contains("ds_") || text.contains("flat_") || text.contains("lds");
  }
  auto isLocal = [](const Value *argument) {
    Type *type = argument->getType();
    return type->isPointerTy() && type->getPointerAddressSpace() == AMDGPUAS::LOCAL_ADDRESS;
  };
  return isa<IntrinsicInst>(call) && !isa<MemIntrinsic>(call) && any_of(call.args(), isLocal);
}

// Another compiler's IR may promise that a function does not do what the checks do.
void withdrawPromises(Function &function) {
  for (Attribute attribute : function.getAttributes().getFnAttrs())
    if (attribute.isStringAttribute()) {
      StringRef key = attribute.getKindAsString();
      if (key.starts_with("amdgpu-no-work") || key.contains("implicitarg") ||
          key == "amdgpu-no-dispatch-ptr" || key == "amdgpu-no-queue-ptr")
        function.removeFnAttr(key);
    }
  function.removeFnAttr(Attribute::Memory);
}

// Returns the first instruction after the variables, which must stay in the first block.
Instruction &gatherVariables(Function &function) {
  BasicBlock &entry = function.getEntryBlock();
  for (AllocaInst *variable : all<AllocaInst>(function))
    if (variable->isStaticAlloca() && variable != &entry.front())
      variable->moveBefore(entry.begin());
  Instruction &first = *entry.getFirstNonPHIOrDbgOrAlloca();
  return *IRBuilder<>(&first).CreateIntrinsic(Intrinsic::donothing, {});
}

StringRef actionOf(const Instruction &instruction, const Access &access) {
  if (instruction.isAtomic())
    return access.writes ? "atomic write" : "atomic read";
  return access.writes ? "write" : "read";
}

// Whether `size` bytes at `offset` lie within `limit`.
Value *fits(IRBuilder<> &builder, Value *offset, Value *size, Value *limit) {
  return builder.CreateAnd(builder.CreateICmpULE(size, limit),
                           builder.CreateICmpULE(offset, builder.CreateSub(limit, size)));
}

bool isTrue(Value *condition) {
  auto *constant = dyn_cast<ConstantInt>(condition);
  return constant && constant->isOne();
}

// Runs the instruction only if the condition holds. Otherwise its result is zero.
void runOnlyIf(Value *condition, Instruction &instruction) {
  BasicBlock *before = instruction.getParent();
  MDNode *likely = MDBuilder(instruction.getContext()).createLikelyBranchWeights();
  Instruction *end = SplitBlockAndInsertIfThen(condition, instruction.getIterator(), false, likely);
  if (!instruction.use_empty()) {
    PHINode *result = IRBuilder<>(&instruction).CreatePHI(instruction.getType(), 2);
    instruction.replaceAllUsesWith(result);
    result->addIncoming(&instruction, end->getParent());
    result->addIncoming(Constant::getNullValue(instruction.getType()), before);
  }
  instruction.moveBefore(end->getIterator());
}

class FunctionChecks {
public:
  FunctionChecks(Function &function, Table &table)
      : function(function), table(table), start(gatherVariables(function)),
        origins(function, start, table), probes(start) {}

  // Returns whether it may write to global memory that is no argument of a kernel.
  bool add(bool seesAllLocalWrites) {
    SmallVector<PlannedInstruction> plans = plan();
    SmallVector<Value *> written;
    bool writesAnywhere = false;
    for (const PlannedInstruction &planned : plans)
      for (const PlannedAccess &access : planned.accesses)
        if (access.writes && access.origin.mayBeShared) {
          written.push_back(access.pointer->get());
          writesAnywhere |= !access.bounds && spaceOf(access) != AMDGPUAS::LOCAL_ADDRESS;
        }
    if (isKernel(function) && !writesAnywhere)
      table.setWrittenArguments(function, Origins::argumentsBehind(written));

    addSynchronization(seesAllLocalWrites);
    // Going backwards, each split of a block moves only a few instructions.
    for (const PlannedInstruction &planned : reverse(plans))
      guard(planned);
    start.eraseFromParent();
    return writesAnywhere;
  }

private:
  SmallVector<PlannedInstruction> plan() {
    SmallVector<PlannedInstruction> plans;
    auto guesses = findGuesses(function);
    for (Instruction *instruction : all<Instruction>(function)) {
      PlannedInstruction planned{instruction, {}};
      for (const Access &access : accessesOf(*instruction)) {
        if (spaceOf(access) > AMDGPUAS::PRIVATE_ADDRESS || (!access.length && access.size == 0))
          continue;
        Origin origin = origins.originOf(access.pointer->get());
        std::optional<Bounds> bounds;
        if (!origin.mayBeUnknown && !origin.mayBeUnbounded)
          bounds = origins.boundsOf(access.pointer->get());
        uint32_t site = table.siteOf(*instruction, actionOf(*instruction, access),
                                     bounds ? objectOf(origin, *bounds) : unknownObject);
        planned.accesses.push_back({access, origin, bounds, site, elementsMeant(*instruction),
                                    guesses.contains(instruction)});
      }
      if (!planned.accesses.empty())
        plans.push_back(std::move(planned));
    }
    return plans;
  }

  static uint32_t objectOf(const Origin &origin, const Bounds &bounds) {
    if (auto *fixed = dyn_cast<ConstantInt>(bounds.object))
      return fixed->getZExtValue();
    auto *argument = dyn_cast_or_null<Argument>(origin.root);
    return argument ? argument->getArgNo() : unknownObject;
  }

  void addSynchronization(bool seesAllLocalWrites) {
    for (Instruction *instruction : all<Instruction>(function)) {
      auto *call = dyn_cast<CallBase>(instruction);
      if (call && barrierKindOf(*call) != BarrierKind::none)
        probes.addBarrier(*call, table.newSite(*call, "barrier"));
      else if (auto *fence = dyn_cast<FenceInst>(instruction))
        probes.addFence(*fence);
      else if (isa<ReturnInst>(instruction) && isKernel(function))
        probes.addEnd(*instruction);
    }
    if (isKernel(function))
      probes.addStart(start, seesAllLocalWrites);
  }

  void guard(const PlannedInstruction &planned) {
    Instruction &instruction = *planned.instruction;
    Value *mayRun = ConstantInt::getTrue(function.getContext());
    for (const PlannedAccess &access : planned.accesses) {
      Value *isInside = test(instruction, access);
      mayRun = IRBuilder<>(&instruction).CreateAnd(mayRun, isInside);
    }
    if (!isTrue(mayRun))
      runOnlyIf(mayRun, instruction);
    for (const PlannedAccess &access : planned.accesses)
      probes.addAccess(instruction, access);
  }

  // Adds code that reports a bad access, and returns whether the access may go ahead. A write to a
  // read-only buffer does, as it would without the checks.
  Value *test(Instruction &instruction, const PlannedAccess &access) {
    IRBuilder<> builder(&instruction);
    unsigned space = spaceOf(access);
    bool isLookedUp = !access.bounds && !access.origin.mayBeUnbounded &&
                      space != AMDGPUAS::LOCAL_ADDRESS && space != AMDGPUAS::PRIVATE_ADDRESS;
    if (!access.bounds && !isLookedUp)
      return builder.getTrue();
    Value *size = access.length ? builder.CreateZExt(access.length->get(), builder.getInt64Ty())
                                : builder.getInt64(access.size);
    Value *pointer = access.pointer->get();
    Bounds bounds = access.bounds ? *access.bounds : lookUp(builder, pointer);
    Value *isInside = fits(builder, bounds.offset, size, bounds.size);
    Value *isAllowed =
        access.writes ? fits(builder, bounds.offset, size, bounds.writableSize) : isInside;
    auto excuse = [&](Value *isHarmless) {
      isInside = builder.CreateOr(isInside, isHarmless);
      isAllowed = builder.CreateOr(isAllowed, isHarmless);
    };
    if (access.length)
      excuse(builder.CreateIsNull(size));
    if (isLookedUp && space == AMDGPUAS::FLAT_ADDRESS)
      for (Intrinsic::ID id : {Intrinsic::amdgcn_is_shared, Intrinsic::amdgcn_is_private})
        excuse(builder.CreateIntrinsic(id, {pointer}));
    if (isTrue(isAllowed))
      return isAllowed;

    MDNode *unlikely = MDBuilder(function.getContext()).createUnlikelyBranchWeights();
    builder.SetInsertPoint(SplitBlockAndInsertIfThen(builder.CreateNot(isAllowed),
                                                     instruction.getIterator(), false, unlikely));
    Value *place =
        isLookedUp ? builder.CreatePtrToInt(pointer, builder.getInt64Ty()) : bounds.offset;
    callSupport(builder, "report",
                {builder.getInt32(access.site), probes.group, probes.item, bounds.object,
                 builder.CreateTrunc(size, builder.getInt32Ty()), place, bounds.size});
    return isInside;
  }

  // The bounds of the allocation that an address is in, or else of the one before it.
  static Bounds lookUp(IRBuilder<> &builder, Value *pointer) {
    Value *address = builder.CreatePtrToInt(pointer, builder.getInt64Ty());
    Value *found = callSupport(builder, "allocation", {address});
    auto word = [&](uint64_t index) { return builder.CreateExtractElement(found, index); };
    return {builder.CreateSub(address, word(0)), builder.CreateSub(word(1), word(0)),
            builder.CreateSub(word(2), word(0)), builder.getInt32(unknownObject)};
  }

  Function &function;
  Table &table;
  // A placeholder, before which goes the code that runs once.
  Instruction &start;
  Origins origins;
  Probes probes;
};

} // namespace

void addIfWanted(Module &module, ModuleAnalysisManager &analyses) {
  SmallVector<Function *> support;
  for (Function &function : module)
    if (function.hasFnAttribute("ochre-check-support"))
      support.push_back(&function);
  if (support.empty())
    return;
  // Nothing calls these yet, and they must outlast the removal of unused functions.
  for (Function *function : support)
    function->setLinkage(GlobalValue::ExternalLinkage);
  // Reports name variables, so their copies must keep their names.
  module.getContext().setDiscardValueNames(false);
  flatten(module, analyses);
  module.getContext().setDiscardValueNames(true);

  auto ownFunctions = make_filter_range(module, [](Function &function) {
    return !function.isDeclaration() && guards::isProgramsOwn(function);
  });
  bool seesAllLocalWrites = none_of(ownFunctions, [](Function &function) {
    return any_of(all<CallBase>(function), [](CallBase *call) { return hidesLocalWrites(*call); });
  });
  Table table;
  bool calleeWritesAnywhere = false;
  for (Function &function : ownFunctions) {
    withdrawPromises(function);
    removeUnreachableBlocks(function);
    bool writesAnywhere = FunctionChecks(function, table).add(seesAllLocalWrites);
    calleeWritesAnywhere |= writesAnywhere && !isKernel(function);
  }
  if (calleeWritesAnywhere)
    table.forgetWrittenArguments();
  table.embedIn(module);
  for (Function *function : support)
    function->setLinkage(GlobalValue::InternalLinkage);
  analyses.invalidate(module, PreservedAnalyses::none());
}

} // namespace checks
