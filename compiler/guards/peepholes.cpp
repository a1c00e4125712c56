// Guards on the passes that optimise machine code. Most put a copy or a fence between two
// instructions, so that the faulty pass does not combine them.

#include "steps.h"

#include <llvm/CodeGen/MachineDominators.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/MachineInstrBuilder.h>
#include <llvm/CodeGen/MachineLoopInfo.h>
#include <llvm/CodeGen/MachineRegisterInfo.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

using namespace llvm;

namespace guards {
namespace {

// The target's own opcodes are not in LLVM's headers.
StringRef nameOf(const MachineInstr &instruction) {
  return instruction.getMF()->getSubtarget().getInstrInfo()->getName(instruction.getOpcode());
}

const MCInstrDesc &kindNamed(const MachineFunction &function, StringRef name) {
  const TargetInstrInfo &instructions = *function.getSubtarget().getInstrInfo();
  auto hasName = [&](unsigned opcode) { return instructions.getName(opcode) == name; };
  return instructions.get(*find_if(seq(instructions.getNumOpcodes()), hasName));
}

SmallVector<MachineInstr *> allNamed(MachineFunction &function, ArrayRef<StringRef> names) {
  SmallVector<MachineInstr *> found;
  for (MachineBasicBlock &block : function)
    for (MachineInstr &instruction : block)
      if (is_contained(names, nameOf(instruction)))
        found.push_back(&instruction);
  return found;
}

// Makes an instruction read its operand through a copy or a fence.
void readThrough(unsigned opcode, MachineOperand &operand) {
  MachineInstr &user = *operand.getParent();
  MachineRegisterInfo &registers = user.getMF()->getRegInfo();
  Register passed = registers.cloneVirtualRegister(operand.getReg());
  const MCInstrDesc &description = user.getMF()->getSubtarget().getInstrInfo()->get(opcode);
  BuildMI(*user.getParent(), user, user.getDebugLoc(), description, passed)
      .addReg(operand.getReg());
  registers.clearKillFlags(operand.getReg());
  operand.setReg(passed);
}

template <typename Test>
SmallVector<MachineOperand *> usesOfResult(MachineInstr &definition, Test isWanted) {
  SmallVector<MachineOperand *> uses;
  if (Register result = definition.getOperand(0).getReg(); result.isVirtual())
    for (MachineOperand &use : definition.getMF()->getRegInfo().use_nodbg_operands(result))
      if (isWanted(*use.getParent()))
        uses.push_back(&use);
  return uses;
}

// Adds the instructions that compute the scalar registers which a register is a copy of.
void findScalarSources(const MachineRegisterInfo &registers, Register copy,
                       SmallPtrSetImpl<const MachineInstr *> &sources) {
  const MachineInstr *definition = copy.isVirtual() ? registers.getVRegDef(copy) : nullptr;
  if (!definition)
    return;
  if (!registers.getTargetRegisterInfo()->isDivergentRegClass(registers.getRegClass(copy)))
    sources.insert(definition);
  else if (definition->isCopy() || definition->isRegSequence() || definition->isMoveImmediate())
    for (const MachineOperand &operand : definition->explicit_uses())
      if (operand.isReg())
        findScalarSources(registers, operand.getReg(), sources);
}

} // namespace

// LLVM lets comparisons of `n & 1` reuse the condition code that the `and` sets. For the last of
// several, it may turn the `and` into a bit test with the opposite sense, which breaks the earlier
// ones.
void separateBitTests(MachineFunction &function) {
  for (MachineInstr *mask : allNamed(function, {"S_AND_B32", "S_AND_B64"})) {
    auto comparisons =
        usesOfResult(*mask, [](const MachineInstr &user) { return user.isCompare(); });
    if (comparisons.size() > 1)
      for (MachineOperand *operand : drop_begin(comparisons))
        readThrough(TargetOpcode::COPY, *operand);
  }
}

// A 16-bit arithmetic shift by 8 clears the upper half of its register. LLVM folds the shift into a
// 32-bit user as a signed byte, which fills that half with the sign instead.
void separateShortShifts(MachineFunction &function) {
  for (MachineInstr *shift : allNamed(function, {"V_ASHRREV_I16_e32", "V_ASHRREV_I16_e64"}))
    for (MachineOperand *operand :
         usesOfResult(*shift, [](const MachineInstr &user) { return !user.isPHI(); }))
      readThrough(TargetOpcode::COPY, *operand);
}

// The hardware can sign-extend only an integer operand. LLVM also folds a sign extension into a
// floating-point instruction, where it becomes a zero extension.
void separateSignExtensions(MachineFunction &function) {
  auto takesFloats = [](const MachineInstr &user) {
    StringRef name = nameOf(user).rsplit('_').first;
    return name.ends_with("_F32") || name.ends_with("_F16");
  };
  for (MachineInstr *extension :
       allNamed(function, {"V_BFE_I32_e64", "V_ASHRREV_I32_e32", "V_ASHRREV_I32_e64"}))
    for (MachineOperand *operand : usesOfResult(*extension, takesFloats))
      readThrough(TargetOpcode::COPY, *operand);
}

// When a `v_cndmask` is shifted into a byte and merged with others, LLVM moves it down to the
// merge. That can take it past the next comparison, which overwrites its condition.
void separateMergedSelections(MachineFunction &function) {
  auto isShift = [](const MachineInstr &user) { return nameOf(user).starts_with("V_LSHLREV_B"); };
  auto isMerge = [](const MachineInstr &user) { return nameOf(user).starts_with("V_OR_B32"); };
  for (MachineInstr *choice : allNamed(function, {"V_CNDMASK_B32_e32", "V_CNDMASK_B32_e64"}))
    for (MachineOperand *shifted : usesOfResult(*choice, isShift))
      for (MachineOperand *operand : usesOfResult(*shifted->getParent(), isMerge))
        readThrough(TargetOpcode::COPY, *operand);
}

// LLVM also folds a shift into `v_movrels`, the indexed read of registers. The result either has no
// encoding, or indexes from a copy of the first register.
void separateIndexedReads(MachineFunction &function) {
  for (MachineInstr *read : allNamed(function, {"V_MOVRELS_B32_e32"}))
    for (MachineOperand *operand :
         usesOfResult(*read, [](const MachineInstr &user) { return !user.isPHI(); }))
      readThrough(TargetOpcode::COPY, *operand);
}

// A loop copies its scalar counter to a vector register, so that each work-item keeps the value
// with which it left the loop. LLVM then makes a use after the loop read the scalar register
// instead, which holds the value of the last work-item to leave.
void hideCopiesAfterLoops(MachineFunction &function) {
  if (function.size() == 1)
    return;
  MachineDominatorTree dominators(function);
  MachineLoopInfo loops(dominators);
  const MachineRegisterInfo &registers = function.getRegInfo();
  for (unsigned index = 0, count = loops.empty() ? 0 : registers.getNumVirtRegs(); index < count;
       ++index) {
    Register copy = Register::index2VirtReg(index);
    MachineInstr *definition = registers.getVRegDef(copy);
    if (!definition || !loops.getLoopFor(definition->getParent()) ||
        !registers.getTargetRegisterInfo()->isDivergentRegClass(registers.getRegClass(copy)))
      continue;
    SmallPtrSet<const MachineInstr *, 4> sources;
    findScalarSources(registers, copy, sources);
    auto isAfterLoop = [&](const MachineInstr &user) {
      return !user.isPHI() && user.getOpcode() != TargetOpcode::ARITH_FENCE &&
             any_of(sources, [&](const MachineInstr *source) {
               const MachineLoop *loop = loops.getLoopFor(source->getParent());
               return loop && !source->isMoveImmediate() && !loop->contains(&user);
             });
    };
    if (!sources.empty())
      for (MachineOperand *operand : usesOfResult(*definition, isAfterLoop))
        readThrough(TargetOpcode::ARITH_FENCE, *operand);
  }
}

// LLVM folds `x | -1` to a move of `x` instead of -1. The -1 may come from the same pass's own
// folding, so this cannot be foreseen, and the move is corrected as it is made. By then LLVM has
// removed the -1. If it had folded two constants instead, the remaining operand would be a number.
void restoreAllOnes(MachineInstr &instruction, const MCInstrDesc &newKind) {
  if (newKind.isMoveImmediate() &&
      is_contained({"V_OR_B32_e32", "V_OR_B32_e64", "S_OR_B32"}, nameOf(instruction)) &&
      !instruction.getOperand(1).isImm())
    instruction.getOperand(1).ChangeToImmediate(-1);
}

// On GPUs with 16-bit registers, copy propagation may make a copy of a register's upper half read a
// scalar register, which has no halves.
void pinUpperHalves(MachineFunction &function) {
  const TargetRegisterInfo &target = *function.getSubtarget().getRegisterInfo();
  for (MachineInstr *copy : allNamed(function, {"COPY"}))
    if (MachineOperand &source = copy->getOperand(1);
        source.getReg().isPhysical() &&
        StringRef(target.getName(source.getReg())).ends_with("_HI16"))
      source.setIsRenamable(false);
}

// On GPUs with 16-bit registers, LLVM may move a scalar value to a 32-bit vector register, and
// still pack it into half of another as if it had 16 bits. Later passes then take it for undefined.
// This makes the packing name the low half.
void narrowPackedHalves(MachineFunction &function) {
  const MachineRegisterInfo &registers = function.getRegInfo();
  const TargetRegisterInfo &target = *registers.getTargetRegisterInfo();
  auto isLowHalf = [&](unsigned part) {
    return target.getSubRegIdxSize(part) == 16 && target.getSubRegIdxOffset(part) == 0;
  };
  for (MachineInstr *pair : allNamed(function, {"REG_SEQUENCE"}))
    for (unsigned index = 1; index < pair->getNumExplicitOperands(); index += 2) {
      MachineOperand &half = pair->getOperand(index);
      const TargetRegisterClass *kind = registers.getRegClass(half.getReg());
      if (target.getSubRegIdxSize(pair->getOperand(index + 1).getImm()) == 16 &&
          !half.getSubReg() && target.isDivergentRegClass(kind) &&
          target.getRegSizeInBits(*kind) == 32)
        half.setSubReg(*find_if(seq(1U, target.getNumSubRegIndices()), isLowHalf));
    }
}

// On GPUs with 16-bit registers, LLVM may select a copy of the upper half of a scalar register, as
// for the sign of a uniform double. No instruction can do that, and LLVM crashes. This first moves
// the upper half down, with an instruction that leaves the condition code alone.
void unpackScalarUpperHalves(MachineFunction &function) {
  MachineRegisterInfo &registers = function.getRegInfo();
  const TargetRegisterInfo &target = *registers.getTargetRegisterInfo();
  for (MachineInstr *copy : allNamed(function, {"COPY"})) {
    MachineOperand &source = copy->getOperand(1);
    Register whole = source.getReg();
    if (!whole.isVirtual() || !source.getSubReg() ||
        target.getSubRegIdxOffset(source.getSubReg()) != 16)
      continue;
    const TargetRegisterClass *kind = registers.getRegClass(whole);
    if (target.isDivergentRegClass(kind) || target.getRegSizeInBits(*kind) != 32)
      continue;
    Register upper = registers.cloneVirtualRegister(whole);
    BuildMI(*copy->getParent(), *copy, copy->getDebugLoc(),
            kindNamed(function, "S_PACK_HH_B32_B16"), upper)
        .addReg(whole)
        .addReg(whole);
    source.setReg(upper);
    source.setSubReg(0);
  }
}

// LLVM deletes an `and` that masks a comparison's result before a branch, even if a select relies
// on the condition code that it sets. The pass stops at any other instruction that writes the
// result, so an empty one is put in its way.
void keepBranchMasks(MachineFunction &function) {
  const MCInstrDesc &nothing = function.getSubtarget().getInstrInfo()->get(TargetOpcode::KILL);
  for (MachineInstr *mask : allNamed(function, {"S_AND_B32", "S_AND_B64"})) {
    Register result = mask->getOperand(0).getReg();
    auto isLive = [](const MachineOperand &operand) {
      return operand.isImplicit() && !operand.isDead();
    };
    if (StringRef(function.getSubtarget().getRegisterInfo()->getName(result)).starts_with("VCC") &&
        any_of(mask->all_defs(), isLive))
      BuildMI(*mask->getParent(), std::next(mask->getIterator()), mask->getDebugLoc(), nothing,
              result)
          .addReg(result);
  }
}

// When a 64-bit constant is copied to scalar registers, as one that a guard has hidden may be, LLVM
// picks an instruction that holds only 32 bits of it. This picks the one that is later split in
// two.
void splitLongConstants(MachineFunction &function) {
  constexpr int64_t leastInlineConstant = -16;
  for (MachineInstr *move : allNamed(function, {"S_MOV_B64"})) {
    const MachineOperand &value = move->getOperand(1);
    if (!value.isImm() || (value.getImm() >= leastInlineConstant && value.getImm() <= UINT32_MAX))
      continue;
    move->setDesc(kindNamed(function, "S_MOV_B64_IMM_PSEUDO"));
  }
}

// On gfx8, a saturating addition or subtraction is one with a carry and a clamp. To fold a literal
// or a byte into it, LLVM picks an encoding that has no clamp.
void hideSaturatedOperands(MachineFunction &function) {
  for (MachineInstr *sum :
       allNamed(function, {"V_ADD_CO_U32_e64", "V_SUB_CO_U32_e64", "V_SUBREV_CO_U32_e64"})) {
    const MachineOperand &clamp = sum->getOperand(sum->getNumExplicitOperands() - 1);
    if (clamp.isImm() && clamp.getImm() != 0)
      for (MachineOperand &operand : sum->explicit_uses())
        if (operand.isReg() && operand.getReg().isVirtual())
          readThrough(TargetOpcode::ARITH_FENCE, operand);
  }
}

} // namespace guards

// The target calls this to turn an instruction into one of another kind. LLVM has no hook here, so
// the link puts `mutate` in place of the target's own function.
using Mutate = void(const TargetInstrInfo *, MachineInstr &, const MCInstrDesc &);
Mutate realMutate asm("__real__ZNK4llvm11SIInstrInfo24mutateAndCleanupImplicitE"
                      "RNS_12MachineInstrERKNS_11MCInstrDescE");
Mutate mutate asm("__wrap__ZNK4llvm11SIInstrInfo24mutateAndCleanupImplicitE"
                  "RNS_12MachineInstrERKNS_11MCInstrDescE");

void mutate(const TargetInstrInfo *target, MachineInstr &instruction, const MCInstrDesc &newKind) {
  guards::beforeMutation(instruction, newKind);
  realMutate(target, instruction, newKind);
}
