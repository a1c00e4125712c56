// What each guard does. The comment on each definition says what would go wrong without it.
#pragma once

#include "guards.h"

namespace llvm {
class IRBuilderBase;
class SDNode;
class SDValue;
class SelectionDAG;
class Value;
} // namespace llvm

namespace guards {

// source.cpp
void passLossyUnionsByAddress(const Source &);
void castPrivateAddresses(const Source &);
void stripParenthesesFromBlocks(const Source &);
void widenCounters(const Source &);

// unspecified.cpp
void defineDivision(llvm::Module &);
void defineConversions(llvm::Module &);
void defineShifts(llvm::Module &);
void defineUnsetVariables(llvm::Module &);
void keepInfinities(llvm::Module &);

// optimizer.cpp
// Says whether a selection was wrongly taken for the minimum or maximum of two numbers, but for a
// conversion.
using SelectCheck = bool(llvm::Value &select, llvm::Value &left, llvm::Value &right);
SelectCheck mayChooseBetweenZeros;
void fenceHalves(llvm::Module &);
void unfenceHalves(llvm::Module &);
void keepOwnFunctions(llvm::Module &);
void keepPowerCalls(llvm::Module &);
void inlineEverythingBeforeGfx9(llvm::Module &);

// hiding.cpp
// Gives the same value, of which neither the passes on IR nor instruction selection know anything.
// It costs no instruction. The value is a number of at most 64 bits, or a vector of them.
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
NodeCheck changesCarry, selectsNan, negatesMedian, clampsBetweenZeros;
// Says whether the target was wrong to replace the node so.
using CombineCheck = bool(llvm::SDNode &node, llvm::SDValue replacement, llvm::SelectionDAG &);
CombineCheck formsByteDotProduct, formsHalfDotProduct, movesWrongBytes;

// patterns.cpp
// Gives what should stand in the place of the node, or nothing.
using NodeRewrite = llvm::SDValue(llvm::SDNode &, llvm::SelectionDAG &);
NodeRewrite addNegationToZero, packNegativeZeroAsBits;

// table.cpp. These ask each guard that is on.
SelectCheck isWrongExtreme;
NodeRewrite beforePatterns;
NodeCheck skipsCombine;
CombineCheck isWrongCombine;

// peepholes.cpp
void separateBitTests(llvm::MachineFunction &);
void separateShortShifts(llvm::MachineFunction &);
void separateSignExtensions(llvm::MachineFunction &);
void separateMergedSelections(llvm::MachineFunction &);
void separateIndexedReads(llvm::MachineFunction &);
void hideCopiesAfterLoops(llvm::MachineFunction &);
void hideAllOnes(llvm::MachineFunction &);
void pinUpperHalves(llvm::MachineFunction &);
void narrowPackedHalves(llvm::MachineFunction &);
void keepBranchMasks(llvm::MachineFunction &);
void splitLongConstants(llvm::MachineFunction &);
void hideSaturatedOperands(llvm::MachineFunction &);

} // namespace guards
