// The functions that implement the guards, by file. The comment on each definition says what would
// go wrong without it.
#pragma once

#include "guards.h"

namespace llvm {
class IRBuilderBase;
class MachineInstr;
class MCInstrDesc;
class SDNode;
class SDValue;
class SelectionDAG;
class Value;
} // namespace llvm

namespace guards {

// source.cpp
void passLossyUnionsByAddress(const ParsedDeclaration &);
void castPrivateAddresses(const ParsedDeclaration &);
void stripParenthesesFromBlocks(const ParsedDeclaration &);
void convertNullQueues(const ParsedDeclaration &);
void convertChosenPointers(const ParsedDeclaration &);
void widenCounters(const ParsedDeclaration &);

// unspecified.cpp
void defineDivision(llvm::Module &);
void defineConversions(llvm::Module &);
void defineShifts(llvm::Module &);
void defineUnsetVariables(llvm::Module &);
void keepInfinities(llvm::Module &);

// lockstep.cpp
// Called when LLVM asks whether two accesses overlap. Returns true if it must not conclude that
// they do not, just because their indices differ within one work-item.
using AliasCheck = bool(const llvm::Value &pointer);
AliasCheck mayBeShared;
void keepReadsAfterWrites(llvm::Function &);

// optimizer.cpp
// Called when LLVM takes a select for a converted minimum or maximum of `left` and `right`. Returns
// true if that is wrong.
using SelectCheck = bool(llvm::Value &select, llvm::Value &left, llvm::Value &right);
SelectCheck mayChooseBetweenZeros;
void fenceHalves(llvm::Module &);
void unfenceHalves(llvm::Module &);
void keepOwnFunctions(llvm::Module &);
void keepPowerCalls(llvm::Module &);
void separateLoadedIndices(llvm::Function &);
void inlineEverythingBeforeGfx9(llvm::Module &);

// hiding.cpp
// Returns a value equal to the given one, about which neither the passes on IR nor instruction
// selection know anything. It costs no instruction. The value must be a number of at most 64 bits,
// or a vector of them.
llvm::Value *hide(llvm::IRBuilderBase &, llvm::Value *);
void hideFromGlobalIsel(llvm::Function &);
void revealInMachineCode(llvm::MachineFunction &);

// control_flow.cpp
void splitEdgesToLoopEntries(llvm::Function &);
void mergeBackEdges(llvm::Function &);
void pinPhiInputs(llvm::Function &);
void unpinPhiInputs(llvm::Function &);

// selection.cpp
void hideWideNumerators(llvm::Function &);
void hideRecastSelections(llvm::Function &);
void widenProducts(llvm::Function &);
void hideNarrowedProducts(llvm::Function &);
void hideHalfSigns(llvm::Function &);
void hideChosenZeros(llvm::Function &);
void hideSignMasks(llvm::Function &);
void testLongsForZero(llvm::Function &);
void hideDivergentPhiInputs(llvm::Function &, const llvm::UniformityInfo &);
void clampVectorIndices(llvm::Function &);
void hideMaskedIds(llvm::Function &);
bool mayMisjudgeIds(const llvm::Function &);
void avoidTernaryBitOperations(llvm::Module &);

// combines.cpp
// Says whether the target might rewrite the node wrongly.
using NodeCheck = bool(llvm::SDNode &, llvm::SelectionDAG &);
NodeCheck changesCarry, selectsNan, negatesMedian, negatesOnlyLastElement, clampsBetweenZeros;
// Says whether the target's replacement for the node is wrong.
using CombineCheck = bool(llvm::SDNode &node, llvm::SDValue replacement, llvm::SelectionDAG &);
CombineCheck formsByteDotProduct, formsHalfDotProduct, movesWrongBytes;

// patterns.cpp
// Returns a replacement for the node, or an empty value to leave it alone.
using NodeRewrite = llvm::SDValue(llvm::SDNode &, llvm::SelectionDAG &);
NodeRewrite addNegationToZero, packNegativeZeroAsBits;

// peepholes.cpp
void separateBitTests(llvm::MachineFunction &);
void separateShortShifts(llvm::MachineFunction &);
void separateSignExtensions(llvm::MachineFunction &);
void separateMergedSelections(llvm::MachineFunction &);
void separateIndexedReads(llvm::MachineFunction &);
void hideCopiesAfterLoops(llvm::MachineFunction &);
void pinUpperHalves(llvm::MachineFunction &);
void narrowPackedHalves(llvm::MachineFunction &);
void unpackScalarUpperHalves(llvm::MachineFunction &);
void keepBranchMasks(llvm::MachineFunction &);
void splitLongConstants(llvm::MachineFunction &);
void hideSaturatedOperands(llvm::MachineFunction &);
// Corrects an instruction that the target is about to turn into one of another kind.
using MutationFix = void(llvm::MachineInstr &, const llvm::MCInstrDesc &newKind);
MutationFix restoreAllOnes;

// table.cpp. Each of these asks all the guards of its kind that are on.
AliasCheck distrustsInequality;
SelectCheck isWrongExtreme;
NodeRewrite beforePatterns;
NodeCheck skipsCombine;
CombineCheck isWrongCombine;
MutationFix beforeMutation;

} // namespace guards
