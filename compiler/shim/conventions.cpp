// Makes a program read the hidden arguments that only Ochre's runtime fills.
// interface/src/hidden.rs describes them.

#include "conventions.h"

#include <llvm/CodeGen/TargetLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/TargetParser.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

using namespace llvm;

namespace {

// Offsets from the first hidden argument.
constexpr unsigned firstGroupY = 32;
constexpr unsigned firstGroupZ = 36;
constexpr unsigned coherentMemory = 68;
constexpr unsigned wholePacket = 128;
constexpr unsigned wholePacketWidth = wholePacket + 12;

// Values of `coherentMemory`.
constexpr unsigned coherentOnChip = 1;
constexpr unsigned coherentAcrossBus = 2;

// One function's view of the hidden arguments. Each is loaded once, at the function's start.
class HiddenArguments {
public:
  explicit HiddenArguments(Function &function) : function(function) {}

  Value *address(unsigned offset) {
    if (!base) {
      BasicBlock &entry = function.getEntryBlock();
      base = IRBuilder<>(&entry, entry.getFirstNonPHIOrDbgOrAlloca())
                 .CreateIntrinsic(Intrinsic::amdgcn_implicitarg_ptr, {});
    }
    IRBuilder<> builder(base->getNextNode());
    return builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), base, offset);
  }

  Value *word(unsigned offset) {
    LoadInst *&load = words[offset];
    if (!load) {
      auto *pointer = cast<Instruction>(address(offset));
      IRBuilder<> builder(pointer->getNextNode());
      load = builder.CreateAlignedLoad(builder.getInt32Ty(), pointer, Align(4));
      load->setMetadata(LLVMContext::MD_invariant_load, MDNode::get(load->getContext(), {}));
    }
    return load;
  }

  bool areUsed() const { return base != nullptr; }

private:
  Function &function;
  CallInst *base = nullptr;
  SmallDenseMap<unsigned, LoadInst *> words;
};

// Makes a piece of a split launch see the group ids and the packet of the whole range.
void showWholeRange(IntrinsicInst &call, HiddenArguments &hidden) {
  Intrinsic::ID id = call.getIntrinsicID();
  if (id != Intrinsic::amdgcn_workgroup_id_y && id != Intrinsic::amdgcn_workgroup_id_z &&
      id != Intrinsic::amdgcn_dispatch_ptr)
    return;
  IRBuilder<> builder(&call);
  Value *own = builder.CreateIntrinsic(id, {});
  if (id == Intrinsic::amdgcn_dispatch_ptr) {
    Value *isPiece = builder.CreateIsNotNull(hidden.word(wholePacketWidth));
    call.replaceAllUsesWith(builder.CreateSelect(isPiece, hidden.address(wholePacket), own));
  } else {
    Value *first = hidden.word(id == Intrinsic::amdgcn_workgroup_id_y ? firstGroupY : firstGroupZ);
    call.replaceAllUsesWith(builder.CreateNUWAdd(own, first));
  }
  call.eraseFromParent();
}

// PCIe carries no subtraction, and no GPU has one for floating point.
void turnIntoAddition(AtomicRMWInst &atomic) {
  IRBuilder<> builder(&atomic);
  Value *operand = atomic.getValOperand();
  bool isFloat = atomic.isFloatingPointOperation();
  atomic.setOperand(1, isFloat ? builder.CreateFNeg(operand) : builder.CreateNeg(operand));
  atomic.setOperation(isFloat ? AtomicRMWInst::FAdd : AtomicRMWInst::Add);
}

// LLVM uses the GPU's own instruction only with these promises about the memory.
void promiseOrdinaryMemory(AtomicRMWInst &atomic, bool isPromised) {
  MDNode *promise = isPromised ? MDNode::get(atomic.getContext(), {}) : nullptr;
  atomic.setMetadata("amdgpu.no.fine.grained.memory", promise);
  atomic.setMetadata("amdgpu.no.remote.memory", promise);
}

bool becomesLoop(AtomicRMWInst &atomic, const TargetLowering &target) {
  // An operation on a byte or a short may be widened instead.
  bool isNarrow = atomic.getType()->isIntegerTy() && atomic.getType()->getIntegerBitWidth() < 32;
  return !isNarrow &&
         target.shouldExpandAtomicRMWInIR(&atomic) == TargetLowering::AtomicExpansionKind::CmpXChg;
}

// Makes an atomic one instruction, with a compare-and-swap loop beside it for the launches that may
// meet memory where the instruction does not work.
void suitToMemory(AtomicRMWInst &atomic, HiddenArguments &hidden, const TargetLowering &target) {
  unsigned space = atomic.getPointerAddressSpace();
  if (space != AMDGPUAS::GLOBAL_ADDRESS && space != AMDGPUAS::FLAT_ADDRESS)
    return;
  if (atomic.getOperation() == AtomicRMWInst::Sub || atomic.getOperation() == AtomicRMWInst::FSub)
    turnIntoAddition(atomic);
  if (atomic.getOperation() == AtomicRMWInst::Add || atomic.getOperation() == AtomicRMWInst::Xchg)
    return;
  // An atomic of system scope is meant for shared memory, so it is always the loop.
  SyncScope::ID scope = atomic.getSyncScopeID();
  bool isSystem =
      scope == SyncScope::System || scope == atomic.getContext().getOrInsertSyncScopeID("one-as");
  promiseOrdinaryMemory(atomic, !isSystem);
  if (isSystem || becomesLoop(atomic, target))
    return;

  IRBuilder<> builder(&atomic);
  unsigned leastUnsafe = atomic.isFloatingPointOperation() ? coherentOnChip : coherentAcrossBus;
  Value *needsLoop =
      builder.CreateICmpUGE(hidden.word(coherentMemory), builder.getInt32(leastUnsafe));
  Instruction *withLoop = nullptr;
  Instruction *withoutLoop = nullptr;
  SplitBlockAndInsertIfThenElse(needsLoop, atomic.getIterator(), &withLoop, &withoutLoop,
                                MDBuilder(atomic.getContext()).createUnlikelyBranchWeights());
  PHINode *result = IRBuilder<>(&atomic).CreatePHI(atomic.getType(), 2);
  atomic.replaceAllUsesWith(result);
  atomic.moveBefore(withoutLoop->getIterator());

  auto *loop = cast<AtomicRMWInst>(atomic.clone());
  loop->insertBefore(withLoop->getIterator());
  promiseOrdinaryMemory(*loop, false);
  // At a narrower scope, some GPUs keep the instruction, and it is not atomic for the host.
  if (!becomesLoop(*loop, target))
    loop->setSyncScopeID(SyncScope::System);

  // An atomic whose result is not used is faster, and some GPUs have no other.
  if (result->use_empty()) {
    result->eraseFromParent();
    return;
  }
  result->addIncoming(loop, loop->getParent());
  result->addIncoming(&atomic, atomic.getParent());
}

// The optimiser has marked the functions that needed no hidden arguments until now.
void passHiddenArguments(Function &function) {
  function.removeFnAttr("amdgpu-no-implicitarg-ptr");
  function.removeFnAttr("amdgpu-implicitarg-num-bytes");
}

// Where a kernel's hidden arguments start in its kernarg segment.
uint64_t hiddenArgumentsOffset(const Function &kernel) {
  const DataLayout &layout = kernel.getDataLayout();
  uint64_t end = 0;
  for (const Argument &argument : kernel.args()) {
    bool isByReference = argument.hasByRefAttr();
    Type *type = isByReference ? argument.getParamByRefType() : argument.getType();
    MaybeAlign given = isByReference ? argument.getParamAlign() : MaybeAlign();
    end = alignTo(end, layout.getValueOrABITypeAlignment(given, type)) +
          layout.getTypeAllocSize(type);
  }
  return alignTo(end, 8);
}

// LLVM keeps the hidden arguments' address in two registers of its own if a later block needs it.
// An offset from the segment's address fits in each load instead.
void addressFromSegment(Function &kernel) {
  for (Instruction &instruction : make_early_inc_range(instructions(kernel))) {
    auto *call = dyn_cast<IntrinsicInst>(&instruction);
    if (!call || call->getIntrinsicID() != Intrinsic::amdgcn_implicitarg_ptr)
      continue;
    IRBuilder<> builder(call);
    Value *segment = builder.CreateIntrinsic(Intrinsic::amdgcn_kernarg_segment_ptr, {});
    call->replaceAllUsesWith(builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), segment,
                                                                hiddenArgumentsOffset(kernel)));
    call->eraseFromParent();
  }
}

} // namespace

void applyConventions(const TargetMachine &machine, Module &module) {
  bool splitsLaunches = AMDGPU::getIsaVersion(machine.getTargetCPU()).Major >= 12;
  bool areUsedInCallee = false;
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    HiddenArguments hidden(function);
    const TargetLowering &target = *machine.getSubtargetImpl(function)->getTargetLowering();
    // Going backwards, each split of a block moves only a few instructions.
    SmallVector<Instruction *> original(make_pointer_range(instructions(function)));
    for (Instruction *instruction : reverse(original)) {
      if (auto *atomic = dyn_cast<AtomicRMWInst>(instruction))
        suitToMemory(*atomic, hidden, target);
      else if (auto *call = dyn_cast<IntrinsicInst>(instruction); call && splitsLaunches)
        showWholeRange(*call, hidden);
    }
    if (hidden.areUsed()) {
      passHiddenArguments(function);
      areUsedInCallee |= function.getCallingConv() != CallingConv::AMDGPU_KERNEL;
    }
    if (function.getCallingConv() == CallingConv::AMDGPU_KERNEL)
      addressFromSegment(function);
  }
  if (areUsedInCallee)
    for_each(module, passHiddenArguments);
}
