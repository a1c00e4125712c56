#include "accesses.h"

#include <llvm/IR/DataLayout.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

using namespace llvm;

namespace checks {
namespace {

constexpr uint32_t allElements = ~0U;
// Clang needs at most this many instructions between the load and the store of one assignment.
constexpr unsigned longestAssignment = 8;

// The number of elements, or 0 if they cannot be told apart.
unsigned widthOf(Type *type) {
  auto *vector = dyn_cast<FixedVectorType>(type);
  bool isUsual = vector && vector->getNumElements() <= 16 && type->getScalarSizeInBits() >= 8;
  return isUsual ? vector->getNumElements() : 0;
}

bool isJustBefore(LoadInst &load, StoreInst &store) {
  Instruction *next = load.getNextNode();
  for (unsigned step = 0; step < longestAssignment && next && !next->mayWriteToMemory(); ++step)
    next = next->getNextNode();
  return next == &store;
}

// Whether an element of a store is undefined, or was just loaded from the same place.
bool isLeftAlone(StoreInst &store, unsigned element) {
  Value *value = store.getValueOperand();
  uint64_t index = element;
  for (unsigned step = 0; step < longestAssignment; ++step) {
    if (auto *insert = dyn_cast<InsertElementInst>(value)) {
      auto *place = dyn_cast<ConstantInt>(insert->getOperand(2));
      if (!place || place->equalsInt(index))
        return false;
      value = insert->getOperand(0);
    } else if (auto *shuffle = dyn_cast<ShuffleVectorInst>(value)) {
      int source = shuffle->getMaskValue(index);
      unsigned width = widthOf(shuffle->getOperand(0)->getType());
      if (source < 0 || width == 0)
        return source < 0;
      value = shuffle->getOperand(source / width);
      index = source % width;
    } else {
      break;
    }
  }
  auto *load = dyn_cast<LoadInst>(value);
  return load && index == element && load->getPointerOperand() == store.getPointerOperand() &&
         isJustBefore(*load, store);
}

uint32_t elementsStored(StoreInst &store) {
  uint32_t mask = 0;
  for (unsigned element : seq(widthOf(store.getValueOperand()->getType())))
    mask |= uint32_t(!isLeftAlone(store, element)) << element;
  return mask;
}

uint32_t elementsUsed(Value &vector, unsigned depth) {
  unsigned width = widthOf(vector.getType());
  if (width == 0 || depth == longestAssignment)
    return allElements;
  uint32_t mask = 0;
  for (Use &use : vector.uses()) {
    User *user = use.getUser();
    auto *place = dyn_cast<ConstantInt>(user->getOperand(user->getNumOperands() - 1));
    bool hasPlace = place && place->getValue().ult(width);
    if (isa<ExtractElementInst>(user) && hasPlace) {
      mask |= 1U << place->getZExtValue();
    } else if (isa<InsertElementInst>(user) && hasPlace) {
      mask |= elementsUsed(*user, depth + 1) & ~(1U << place->getZExtValue());
    } else if (auto *store = dyn_cast<StoreInst>(user)) {
      mask |= elementsStored(*store);
    } else if (auto *shuffle = dyn_cast<ShuffleVectorInst>(user);
               shuffle && widthOf(user->getType())) {
      uint32_t results = elementsUsed(*shuffle, depth + 1);
      for (auto [result, source] : enumerate(shuffle->getShuffleMask()))
        if (source >= 0 && source / width == use.getOperandNo() && (results >> result & 1))
          mask |= 1U << (source % width);
    } else {
      return allElements;
    }
  }
  return mask;
}

} // namespace

SmallVector<Access, 2> accessesOf(Instruction &instruction) {
  auto plain = [&](unsigned pointer, Type *type, bool writes) -> SmallVector<Access, 2> {
    uint64_t size = instruction.getDataLayout().getTypeStoreSize(type).getKnownMinValue();
    return {{&instruction.getOperandUse(pointer), nullptr, size, writes}};
  };
  if (isa<LoadInst>(instruction))
    return plain(0, instruction.getType(), false);
  if (isa<StoreInst>(instruction))
    return plain(1, instruction.getOperand(0)->getType(), true);
  if (isa<AtomicRMWInst, AtomicCmpXchgInst>(instruction))
    return plain(0, instruction.getOperand(1)->getType(), true);

  SmallVector<Access, 2> accesses;
  if (auto *call = dyn_cast<MemIntrinsic>(&instruction)) {
    auto *fixed = dyn_cast<ConstantInt>(call->getLength());
    Use *length = fixed ? nullptr : &call->getLengthUse();
    uint64_t size = fixed ? fixed->getLimitedValue() : 0;
    if (auto *copy = dyn_cast<MemTransferInst>(call))
      accesses.push_back({&copy->getRawSourceUse(), length, size, false});
    accesses.push_back({&call->getRawDestUse(), length, size, true});
  }
  return accesses;
}

uint32_t elementsMeant(Instruction &access) {
  if (!isa<LoadInst, StoreInst>(access) || access.isAtomic())
    return allElements;
  unsigned width = widthOf(getLoadStoreType(&access));
  if (width == 0)
    return allElements;
  auto *store = dyn_cast<StoreInst>(&access);
  uint32_t whole = (1U << width) - 1;
  uint32_t mask = (store ? elementsStored(*store) : elementsUsed(access, 0)) & whole;
  return mask == whole ? allElements : mask;
}

SmallPtrSet<Instruction *, 4> findGuesses(Function &function) {
  SmallVector<Value *> pending;
  for (Instruction &instruction : instructions(function))
    if (auto *swap = dyn_cast<AtomicCmpXchgInst>(&instruction))
      pending.push_back(swap->getCompareOperand());
  SmallPtrSet<Instruction *, 4> seen;
  while (!pending.empty()) {
    auto *source = dyn_cast<Instruction>(pending.pop_back_val());
    if (source && seen.insert(source).second && isa<PHINode, BitCastInst, FreezeInst>(source))
      append_range(pending, source->operand_values());
  }
  seen.remove_if([](Instruction *source) { return !isa<LoadInst>(source); });
  return seen;
}

} // namespace checks
