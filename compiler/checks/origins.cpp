#include "origins.h"

#include <llvm/Analysis/Utils/Local.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Operator.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace checks {
namespace {

constexpr Value *Bounds::*fields[] = {&Bounds::offset, &Bounds::size, &Bounds::writableSize,
                                      &Bounds::object};

// The pointers that this one is derived from. There are none for a root.
SmallVector<Value *, 2> sourcesOf(Value *pointer) {
  if (isa<GEPOperator, AddrSpaceCastOperator, FreezeInst>(pointer))
    return {cast<User>(pointer)->getOperand(0)};
  if (auto *select = dyn_cast<SelectInst>(pointer))
    return {select->getTrueValue(), select->getFalseValue()};
  if (auto *phi = dyn_cast<PHINode>(pointer))
    return SmallVector<Value *, 2>(phi->operand_values());
  return {};
}

bool isKernelArgument(Value *root) {
  auto *argument = dyn_cast<Argument>(root);
  return argument && !argument->hasByRefAttr() &&
         argument->getParent()->getCallingConv() == CallingConv::AMDGPU_KERNEL;
}

// The size of a variable, or of a structure that is passed by value.
std::optional<uint64_t> fixedSizeOf(Value *root, const DataLayout &layout) {
  if (auto *variable = dyn_cast<AllocaInst>(root))
    return variable->getAllocationSize(layout);
  if (auto *variable = dyn_cast<GlobalVariable>(root); variable && !variable->isDeclaration())
    return layout.getTypeAllocSize(variable->getValueType());
  if (auto *argument = dyn_cast<Argument>(root))
    if (Type *type = argument->getPointeeInMemoryValueType(); type && !argument->hasStructRetAttr())
      return layout.getTypeAllocSize(type);
  return std::nullopt;
}

Origin originOfRoot(Value *root, const DataLayout &layout) {
  Origin origin;
  origin.root = root;
  if (isa<ConstantPointerNull, UndefValue>(root))
    return origin;
  unsigned space = root->getType()->getPointerAddressSpace();
  origin.mayBeShared = space != AMDGPUAS::PRIVATE_ADDRESS;
  if (isKernelArgument(root))
    return origin;
  origin.mayBeShared &= space != AMDGPUAS::CONSTANT_ADDRESS;
  if (fixedSizeOf(root, layout))
    return origin;
  auto *call = dyn_cast<CallBase>(root);
  bool isFromHardware = call && (call->isInlineAsm() || isa<IntrinsicInst>(call));
  origin.mayBeUnbounded = isFromHardware || isa<GlobalValue, AllocaInst>(root);
  origin.mayBeUnknown = !origin.mayBeUnbounded;
  return origin;
}

} // namespace

Value *callSupport(IRBuilder<> &builder, StringRef name, ArrayRef<Value *> arguments) {
  Module &module = *builder.GetInsertBlock()->getModule();
  return builder.CreateCall(module.getFunction(("__ochre_check_" + name).str()), arguments);
}

bool Origin::include(const Origin &other) {
  auto state = [&] {
    return std::tuple(mayBeUnknown, mayBeUnbounded, mayBeShared, root, hasSeveralRoots);
  };
  auto before = state();
  mayBeUnknown |= other.mayBeUnknown;
  mayBeUnbounded |= other.mayBeUnbounded;
  mayBeShared |= other.mayBeShared;
  hasSeveralRoots |= other.hasSeveralRoots || (root && other.root && root != other.root);
  if (hasSeveralRoots)
    root = nullptr;
  else if (!root)
    root = other.root;
  return state() != before;
}

Origins::Origins(Function &function, Instruction &start, Table &table)
    : start(start), table(table) {
  SmallVector<Instruction *> pending;
  for (Instruction &instruction : instructions(function))
    if (instruction.getType()->isPointerTy() && !sourcesOf(&instruction).empty()) {
      origins[&instruction] = {};
      pending.push_back(&instruction);
    }
  std::reverse(pending.begin(), pending.end());
  while (!pending.empty()) {
    Instruction *pointer = pending.pop_back_val();
    bool hasChanged = false;
    for (Value *source : sourcesOf(pointer))
      hasChanged |= origins[pointer].include(originOf(source));
    if (hasChanged)
      for (User *user : pointer->users())
        if (origins.contains(user))
          pending.push_back(cast<Instruction>(user));
  }
}

Origin Origins::originOf(Value *pointer) const {
  if (auto known = origins.find(pointer); known != origins.end())
    return known->second;
  // What is left is a root, or a constant expression.
  SmallVector<Value *, 2> sources = sourcesOf(pointer);
  return sources.empty() ? originOfRoot(pointer, start.getDataLayout()) : originOf(sources[0]);
}

Bounds Origins::boundsOf(Value *pointer) {
  if (auto known = bounds.find(pointer); known != bounds.end())
    return known->second;
  Bounds computed = computeBounds(pointer);
  return bounds[pointer] = computed;
}

Bounds Origins::computeBounds(Value *pointer) {
  SmallVector<Value *, 2> sources = sourcesOf(pointer);
  if (sources.empty())
    return boundsOfRoot(pointer);
  if (auto *phi = dyn_cast<PHINode>(pointer))
    return boundsOfPhi(*phi);
  Bounds result = boundsOf(sources[0]);
  auto *instruction = dyn_cast<Instruction>(pointer);
  IRBuilder<> builder(instruction ? instruction : &start);
  if (isa<GEPOperator>(pointer)) {
    Value *step =
        emitGEPOffset(&builder, start.getDataLayout(), cast<User>(pointer), /*NoAssumptions=*/true);
    result.offset =
        builder.CreateAdd(result.offset, builder.CreateSExt(step, builder.getInt64Ty()));
  } else if (auto *select = dyn_cast<SelectInst>(pointer)) {
    Bounds other = boundsOf(sources[1]);
    for (auto field : fields)
      result.*field = builder.CreateSelect(select->getCondition(), result.*field, other.*field);
  }
  return result;
}

Bounds Origins::boundsOfRoot(Value *root) {
  IRBuilder<> builder(&start);
  if (isKernelArgument(root)) {
    Value *index = builder.getInt32(cast<Argument>(root)->getArgNo());
    auto word = [&](unsigned number) {
      return callSupport(builder, "argument", {index, builder.getInt32(number)});
    };
    return {word(0), word(1), word(2), builder.CreateTrunc(word(3), builder.getInt32Ty())};
  }
  std::optional<uint64_t> size = fixedSizeOf(root, start.getDataLayout());
  Value *bytes = builder.getInt64(size.value_or(0));
  uint32_t object = size ? table.objectOf(*root) : nullObject;
  if (!originOf(root).mayBeShared)
    object |= neverWritten;
  return {builder.getInt64(0), bytes, bytes, builder.getInt32(object)};
}

// The new phis are recorded before their inputs are found, since a loop leads back to them.
Bounds Origins::boundsOfPhi(PHINode &phi) {
  IRBuilder<> builder(&phi);
  auto newPhi = [&](unsigned bits) {
    return builder.CreatePHI(builder.getIntNTy(bits), phi.getNumIncomingValues());
  };
  Bounds result{newPhi(64), newPhi(64), newPhi(64), newPhi(32)};
  bounds[&phi] = result;
  for (auto [value, block] : zip(phi.operand_values(), phi.blocks())) {
    Bounds incoming = boundsOf(value);
    for (auto field : fields)
      cast<PHINode>(result.*field)->addIncoming(incoming.*field, block);
  }
  return result;
}

SmallVector<unsigned> Origins::argumentsBehind(SmallVector<Value *> pointers) {
  SmallVector<unsigned> indices;
  SmallPtrSet<Value *, 16> seen;
  while (!pointers.empty()) {
    Value *pointer = pointers.pop_back_val();
    if (!seen.insert(pointer).second)
      continue;
    if (isKernelArgument(pointer))
      indices.push_back(cast<Argument>(pointer)->getArgNo());
    append_range(pointers, sourcesOf(pointer));
  }
  return indices;
}

} // namespace checks
