#include "probes.h"

#include "flatten.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

using namespace llvm;

namespace checks {
namespace {

enum Event : uint8_t {
  waveStart,
  waveEnd,
  plainRead,
  plainWrite,
  atomicRead,
  atomicWrite,
  atomicUpdate,
  memoryFence,
  groupBarrier,
  subGroupBarrier,
};

constexpr uint32_t tag = 0xcU << 28;
constexpr uint32_t reachesDevice = 1U << 22;
constexpr uint32_t isLocal = 1U << 23;
constexpr uint32_t releases = 1U << 24;
constexpr uint32_t acquires = 1U << 25;

constexpr unsigned itemBits = 10;
constexpr uint32_t largestSize = ~0U >> itemBits;
constexpr uint32_t ordersBothSpaces = 3;
constexpr unsigned barrierReachesDevice = 8;

Value *callAt(Instruction &place, StringRef name) {
  IRBuilder<> builder(&place);
  return callSupport(builder, name);
}

AtomicOrdering orderingOf(Instruction &atomic) {
  if (auto *load = dyn_cast<LoadInst>(&atomic))
    return load->getOrdering();
  if (auto *store = dyn_cast<StoreInst>(&atomic))
    return store->getOrdering();
  if (auto *update = dyn_cast<AtomicRMWInst>(&atomic))
    return update->getOrdering();
  if (auto *swap = dyn_cast<AtomicCmpXchgInst>(&atomic))
    return swap->getMergedOrdering();
  return cast<FenceInst>(atomic).getOrdering();
}

// The bits for an atomic's or a fence's scope and order.
uint32_t detailsOf(Instruction &atomic) {
  SyncScope::ID id = getAtomicSyncScopeID(&atomic).value_or(SyncScope::System);
  StringRef scope = atomic.getContext().getSyncScopeName(id).value_or("");
  bool isWide = scope.empty() || scope == "one-as" || scope.starts_with("agent");
  AtomicOrdering ordering = orderingOf(atomic);
  return (isWide ? reachesDevice : 0) | (isReleaseOrStronger(ordering) ? releases : 0) |
         (isAcquireOrStronger(ordering) ? acquires : 0);
}

Event eventOfAtomic(Instruction &atomic) {
  auto *update = dyn_cast<AtomicRMWInst>(&atomic);
  if (isa<StoreInst>(atomic) || (update && update->getOperation() == AtomicRMWInst::Xchg))
    return atomicWrite;
  return isa<LoadInst>(atomic) ? atomicRead : atomicUpdate;
}

} // namespace

Probes::Probes(Instruction &start) : item(callAt(start, "item")), group(callAt(start, "group")) {}

void Probes::emit(IRBuilder<> &builder, uint32_t event, uint32_t details,
                  const Operands &operands) {
  Type *word = builder.getInt32Ty();
  auto low = [&](Value *value) {
    return value ? builder.CreateZExtOrTrunc(value, word) : PoisonValue::get(word);
  };
  Value *high = operands.address ? builder.CreateLShr(operands.address, 32) : nullptr;
  Value *itemAndSize = operands.size
                           ? builder.CreateOr(item, builder.CreateShl(low(operands.size), itemBits))
                           : item;
  Value *arguments[] = {builder.getInt32(tag | event << siteBits | details),
                        low(operands.address),
                        low(high),
                        itemAndSize,
                        group,
                        low(operands.value),
                        low(operands.object),
                        low(operands.offset)};
  // The emulator sees only the probes, so a plain access may move past its own. An atomic may not,
  // because another group could then see its effect first.
  bool isPlain = event == plainRead || event == plainWrite;
  std::string constraints = "{m0},{v0},{v1},{v2},{v3},{v4},{v5},{v6}";
  if (!isPlain)
    constraints += ",~{memory}";
  SmallVector<Type *> types(std::size(arguments), word);
  // Some GPUs need a cycle between a write to M0 and this use of it.
  auto *assembly = InlineAsm::get(FunctionType::get(builder.getVoidTy(), types, false),
                                  "s_nop 0\n\ts_ttracedata", constraints, /*hasSideEffects=*/true);
  CallInst *call = builder.CreateCall(assembly, arguments);
  call->setDoesNotThrow();
  call->addFnAttr(Attribute::WillReturn);
  if (isPlain)
    call->setOnlyAccessesInaccessibleMemory();
  if (event == groupBarrier || event == subGroupBarrier)
    call->setConvergent();
}

void Probes::addStart(Instruction &start, bool seesAllLocalWrites) {
  IRBuilder<> builder(&start);
  Operands operands;
  operands.address = callSupport(builder, "findings");
  operands.size = callSupport(builder, "group_size");
  operands.value = builder.getInt32(seesAllLocalWrites);
  emit(builder, waveStart, 0, operands);
}

void Probes::addEnd(Instruction &exit) {
  IRBuilder<> builder(&exit);
  emit(builder, waveEnd, 0, {});
}

void Probes::addFence(FenceInst &fence) {
  IRBuilder<> builder(&fence);
  emit(builder, memoryFence, detailsOf(fence), {});
}

void Probes::addBarrier(CallBase &barrier, uint32_t site) {
  IRBuilder<> builder(&barrier);
  bool isOpenCl = !barrier.isInlineAsm() && !isa<IntrinsicInst>(barrier);
  Operands operands;
  operands.value = builder.getInt32(ordersBothSpaces);
  if (isOpenCl)
    operands.value = builder.CreateAnd(barrier.getArgOperand(0), operands.value);
  if (isOpenCl && barrier.arg_size() == 2) {
    // The scopes of the device and of all devices are 2 and 3.
    Value *isWide =
        builder.CreateICmpEQ(builder.CreateLShr(barrier.getArgOperand(1), 1), builder.getInt32(1));
    Value *bit = builder.CreateZExt(isWide, builder.getInt32Ty());
    operands.value = builder.CreateOr(operands.value, builder.CreateShl(bit, barrierReachesDevice));
  }
  bool isForGroup = barrierKindOf(barrier) == BarrierKind::workGroup;
  emit(builder, isForGroup ? groupBarrier : subGroupBarrier, site, operands);
}

// A value that cannot be hashed gets a number that differs between work-items.
Value *Probes::hashOf(IRBuilder<> &builder, Value *written) {
  if (written && written->getType()->isPointerTy())
    written = builder.CreatePtrToInt(written, builder.getInt64Ty());
  unsigned bits = written ? written->getType()->getPrimitiveSizeInBits().getKnownMinValue() : 0;
  if (bits == 0)
    return builder.CreateOr(item, builder.CreateShl(group, itemBits));
  unsigned words = divideCeil(bits, 32);
  Value *number = builder.CreateBitCast(builder.CreateFreeze(written), builder.getIntNTy(bits));
  Value *parts = builder.CreateBitCast(builder.CreateZExt(number, builder.getIntNTy(32 * words)),
                                       FixedVectorType::get(builder.getInt32Ty(), words));
  Value *hash = builder.CreateExtractElement(parts, uint64_t(0));
  for (unsigned word = 1; word < words; ++word)
    hash = builder.CreateAdd(builder.CreateMul(hash, builder.getInt32(0x9e3779b1)),
                             builder.CreateExtractElement(parts, word));
  return hash;
}

void Probes::addAccess(Instruction &instruction, const PlannedAccess &access) {
  if (!access.origin.mayBeShared || access.elements == 0)
    return;
  IRBuilder<> builder(&instruction);
  Value *pointer = access.pointer->get();
  bool isInLocal = pointer->getType()->getPointerAddressSpace() == AMDGPUAS::LOCAL_ADDRESS;
  uint32_t details = access.site | (isInLocal ? isLocal : 0);
  Operands operands;
  operands.object = access.bounds ? access.bounds->object : builder.getInt32(unknownObject);
  operands.offset = access.bounds ? access.bounds->offset : builder.getInt64(0);
  if (access.bounds && !access.writes && !isInLocal && !instruction.isAtomic()) {
    Value *mayRace = builder.CreateIsNotNeg(operands.object);
    builder.SetInsertPoint(SplitBlockAndInsertIfThen(mayRace, instruction.getIterator(), false));
  }
  operands.address = builder.CreatePtrToInt(pointer, builder.getInt64Ty());
  operands.size = builder.getInt64(std::min<uint64_t>(access.size, largestSize));
  if (Use *length = access.length)
    operands.size = builder.CreateBinaryIntrinsic(
        Intrinsic::umin, length->get(), ConstantInt::get(length->get()->getType(), largestSize));

  if (instruction.isAtomic()) {
    details |= detailsOf(instruction);
    emit(builder, eventOfAtomic(instruction), details, operands);
    builder.SetInsertPoint(instruction.getNextNode());
    if (details & acquires)
      emit(builder, memoryFence, details & (reachesDevice | acquires), {});
    return;
  }
  if (access.isGuess)
    return emit(builder, atomicRead, details | reachesDevice, operands);

  Event event = access.writes ? plainWrite : plainRead;
  Value *written = isa<StoreInst>(instruction) ? instruction.getOperand(0) : nullptr;
  if (auto *fill = dyn_cast<MemSetInst>(&instruction))
    written = fill->getValue();
  if (access.elements == ~0U) {
    operands.value = access.writes ? hashOf(builder, written) : nullptr;
    return emit(builder, event, details, operands);
  }
  // One probe for each run of elements.
  uint64_t elementSize = getLoadStoreType(&instruction)->getScalarSizeInBits() / 8;
  for (uint32_t rest = access.elements; rest != 0;) {
    unsigned first = countr_zero(rest);
    unsigned count = countr_one(rest >> first);
    rest &= ~0U << (first + count);
    Operands run = operands;
    run.address = builder.CreateAdd(run.address, builder.getInt64(first * elementSize));
    run.offset = builder.CreateAdd(run.offset, builder.getInt64(first * elementSize));
    run.size = builder.getInt64(count * elementSize);
    if (written)
      run.value = hashOf(
          builder, builder.CreateShuffleVector(written, createSequentialMask(first, count, 0)));
    emit(builder, event, details, run);
  }
}

} // namespace checks
