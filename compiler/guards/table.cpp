// The table of guards: each one's name, the point of a build where it acts, and the numbers of the
// issues and pull requests in llvm/llvm-project that concern its fault.
//
// `-fno-guard=NAME` turns one off. Each guard has a test that expects a wrong result with it off.
// If that test fails under a later LLVM, the guard may no longer be needed.

#include "../shim/shim.h"
#include "steps.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/CodeGen/SelectionDAGNodes.h>

#include <bitset>
#include <variant>

using namespace llvm;

namespace guards {
namespace {

// The kinds of action, one for each point where a guard can act.
//
// Changes a declaration before Clang turns it into IR.
struct OnSource {
  void (*step)(const ParsedDeclaration &);
};
// Changes the module before it is optimised.
struct BeforeOptimizer {
  void (*step)(Module &);
};
// Skips one of the optimiser's passes for some functions.
struct SkipPass {
  StringLiteral pass;
  bool (*when)(const Function &);
};
// Changes a function before each run of one of the optimiser's passes. The step must keep the
// control flow and the memory accesses as they are, because their analyses are not made again.
struct BeforePass {
  StringLiteral before;
  FunctionStep step;
};
// Limits what LLVM may conclude about an address.
struct OnAlias {
  AliasCheck *distrusts;
};
// Overrules LLVM when it takes a select for a minimum or a maximum.
struct OnSelect {
  SelectCheck *isWrong;
};
// Changes the module after it is optimised.
struct BeforeCodeGenerator {
  void (*step)(Module &);
};
// Changes a function's IR before the named pass of the code generator.
struct OnIr {
  StringLiteral before;
  FunctionStep step;
};
// Changes a function's IR before GlobalISel translates it.
struct BeforeGlobalIsel {
  void (*step)(Function &, const UniformityInfo &);
};
// Keeps the target from rewriting a node of the selection graph.
struct SkipCombine {
  NodeCheck *when;
};
// Rejects a rewrite that the target has proposed for a node.
struct OnCombine {
  CombineCheck *isWrong;
};
// Replaces a node of the finished graph, before instructions are selected for it.
struct BeforePatterns {
  NodeRewrite *rewrite;
};
// Changes a function's machine code before the named pass.
struct OnMachineCode {
  StringLiteral before;
  MachineStep step;
};
// Corrects a machine instruction while the target turns it into one of another kind.
struct OnMutation {
  MutationFix *fix;
};

struct Guard {
  // Empty for a step that other guards rely on, which cannot be turned off.
  StringLiteral name;
  std::variant<OnSource, BeforeOptimizer, SkipPass, BeforePass, OnAlias, OnSelect, BeforePatterns,
               BeforeCodeGenerator, OnIr, BeforeGlobalIsel, SkipCombine, OnCombine, OnMachineCode,
               OnMutation>
      action;
};

// No later pass rewrites arithmetic, or moves it to another block.
constexpr StringLiteral lastChanceOnIr = "amdgpu-late-codegenprepare";

constexpr Guard table[] = {
    // Clang.
    {"union-padding", OnSource{passLossyUnionsByAddress}},       // 76017, 198603
    {"parameter-address", OnSource{castPrivateAddresses}},       // No thread found
    {"block-parentheses", OnSource{stripParenthesesFromBlocks}}, // No thread found
    {"null-queue", OnSource{convertNullQueues}},                 // No thread found
    {"chosen-pointer", OnSource{convertChosenPointers}},         // No thread found
    {"counter-width", OnSource{widenCounters}},                  // No thread found

    // LLVM's rules allow more than OpenCL's. These are not faults upstream, and will stay.
    {"division", BeforeOptimizer{defineDivision}}, // Also avoids the faults of 203436 and 204469
    {"conversion", BeforeOptimizer{defineConversions}},
    {"shift", BeforeOptimizer{defineShifts}},
    {"unset-variable", BeforeOptimizer{defineUnsetVariables}},
    {"infinity", BeforeOptimizer{keepInfinities}},
    {"lockstep", OnAlias{mayBeShared}},
    {"lockstep", BeforePass{"JumpThreadingPass", keepReadsAfterWrites}},
    {"lockstep", BeforePass{"GVNPass", keepReadsAfterWrites}},

    // The optimiser.
    {"own-function", BeforeOptimizer{keepOwnFunctions}}, // No thread found
    {"half-overflow", BeforeOptimizer{fenceHalves}},     // No thread found
    {"half-overflow", BeforeCodeGenerator{unfenceHalves}},
    {"converted-zero", OnSelect{mayChooseBetweenZeros}}, // No thread found
    {"power", BeforeOptimizer{keepPowerCalls}},          // 200578, 200579

    // A pass that both the optimiser and the code generator run. Fixed in LLVM 23.
    {"loaded-index", BeforePass{"AMDGPUPromoteAllocaToVectorPass", separateLoadedIndices}},
    {"loaded-index", OnIr{"amdgpu-promote-alloca", separateLoadedIndices}},

    // The code generator's passes on IR.
    {"aperture", BeforeOptimizer{inlineEverythingBeforeGfx9}},          // No thread found
    {"division-24", OnIr{"amdgpu-codegenprepare", hideWideNumerators}}, // 196418, 201186, 202753
    {"recast-select", OnIr{"amdgpu-codegenprepare", hideRecastSelections}},       // No thread found
    {"masked-id", SkipPass{"AMDGPUUniformIntrinsicCombinePass", mayMisjudgeIds}}, // No thread found
    {"masked-id", OnIr{"amdgpu-uniform-intrinsic-combine", hideMaskedIds}},
    {"masked-id", OnIr{"amdgpu-codegenprepare", hideMaskedIds}},
    {"masked-id", OnIr{lastChanceOnIr, hideMaskedIds}},
    {"loop-entries", OnIr{"fix-irreducible", splitEdgesToLoopEntries}}, // No thread found
    {"back-edges", OnIr{"structurizecfg", mergeBackEdges}},             // 210695
    {"hoisting", OnIr{"structurizecfg", pinPhiInputs}},                 // 183792
    {"hoisting", OnIr{"amdgpu-annotate-uniform", unpinPhiInputs}},

    // Instruction selection.
    {"multiply-24", OnIr{lastChanceOnIr, widenProducts}},              // 198729
    {"half-product", OnIr{lastChanceOnIr, hideNarrowedProducts}},      // 214544
    {"half-sign", OnIr{lastChanceOnIr, hideHalfSigns}},                // 203492
    {"chosen-zero", OnIr{lastChanceOnIr, hideChosenZeros}},            // No thread found
    {"sign-mask", OnIr{lastChanceOnIr, hideSignMasks}},                // No thread found
    {"count-zeros", OnIr{lastChanceOnIr, testLongsForZero}},           // 216707
    {"vector-index", OnIr{lastChanceOnIr, clampVectorIndices}},        // No thread found
    {"bit-operation", BeforeCodeGenerator{avoidTernaryBitOperations}}, // 198373, 198419, 198556
    {"byte-dot", OnCombine{formsByteDotProduct}},                      // 198412, 216015
    {"half-dot", OnCombine{formsHalfDotProduct}},                      // 205101
    {"byte-permute", OnCombine{movesWrongBytes}},                      // 198708
    {"carry", SkipCombine{changesCarry}},                              // 204362
    {"nan-select", SkipCombine{selectsNan}},                           // 213029
    {"negated-median", SkipCombine{negatesMedian}},                    // 203827
    {"vector-negation", SkipCombine{negatesOnlyLastElement}},          // Fixed in LLVM 23
    {"zero-bounds", SkipCombine{clampsBetweenZeros}},                  // No thread found
    {"zero-minus", BeforePatterns{addNegationToZero}},                 // No thread found
    {"half-zero", BeforePatterns{packNegativeZeroAsBits}},             // No thread found
    {"divergent-phi", BeforeGlobalIsel{hideDivergentPhiInputs}},       // No thread found
    {"", OnIr{"irtranslator", hideFromGlobalIsel}},
    {"", OnMachineCode{"si-fix-sgpr-copies", revealInMachineCode}},

    // Passes on machine code.
    {"half-register", OnMachineCode{"si-i1-copies", narrowPackedHalves}},      // 160891, 161290
    {"half-register", OnMachineCode{"si-i1-copies", unpackScalarUpperHalves}}, // No thread found
    {"all-ones", OnMutation{restoreAllOnes}},                                  // Fixed in LLVM 23
    {"loop-exit", OnMachineCode{"si-fold-operands", hideCopiesAfterLoops}},    // 203256
    {"float-sign", OnMachineCode{"si-peephole-sdwa", separateSignExtensions}}, // No thread found
    {"byte-select", OnMachineCode{"si-peephole-sdwa", separateMergedSelections}}, // No thread found
    {"indexed-read", OnMachineCode{"si-peephole-sdwa", separateIndexedReads}},    // No thread found
    {"bit-test", OnMachineCode{"peephole-opt", separateBitTests}},                // No thread found
    {"short-shift", OnMachineCode{"si-peephole-sdwa", separateShortShifts}},      // 198491
    {"saturation", OnMachineCode{"peephole-opt", hideSaturatedOperands}},         // No thread found
    {"", OnMachineCode{"si-shrink-instructions", revealInMachineCode}},
    {"half-register", OnMachineCode{"machine-cp", pinUpperHalves}},
    {"", OnMachineCode{"postrapseudos", splitLongConstants}},                // 200576
    {"branch-mask", OnMachineCode{"si-pre-emit-peephole", keepBranchMasks}}, // No thread found
};

// Each job runs on a new thread, so it starts with every guard on.
thread_local std::bitset<std::size(table)> isOff;

// Visits the actions of one kind that are on, in the table's order.
template <typename Action, typename Visit> void forEach(Visit visit) {
  for (size_t index = 0; index < std::size(table); ++index)
    if (const auto *action = std::get_if<Action>(&table[index].action); action && !isOff[index])
      visit(*action);
}

template <typename Action> auto stepsBefore(StringRef pass) {
  SmallVector<decltype(Action::step)> steps;
  forEach<Action>([&](const Action &action) {
    if (action.before == pass)
      steps.push_back(action.step);
  });
  return steps;
}

} // namespace

void beforeIr(const ParsedDeclaration &source) {
  forEach<OnSource>([&](OnSource action) { action.step(source); });
}

void beforeOptimizer(Module &module) {
  forEach<BeforeOptimizer>([&](BeforeOptimizer action) { action.step(module); });
}

bool allowsPass(StringRef pass, const Function &function) {
  bool isSkipped = false;
  forEach<SkipPass>(
      [&](const SkipPass &action) { isSkipped |= action.pass == pass && action.when(function); });
  return !isSkipped;
}

void beforePass(StringRef pass, Function &function) {
  for (FunctionStep step : stepsBefore<BeforePass>(pass))
    step(function);
}

void beforeCodeGenerator(Module &module) {
  forEach<BeforeCodeGenerator>([&](BeforeCodeGenerator action) { action.step(module); });
}

void beforeGlobalIsel(Function &function, const UniformityInfo &uniformity) {
  forEach<BeforeGlobalIsel>([&](BeforeGlobalIsel action) { action.step(function, uniformity); });
}

SmallVector<FunctionStep> functionStepsBefore(StringRef pass) { return stepsBefore<OnIr>(pass); }

SmallVector<MachineStep> machineStepsBefore(StringRef pass) {
  return stepsBefore<OnMachineCode>(pass);
}

bool distrustsInequality(const Value &pointer) {
  bool distrusts = false;
  forEach<OnAlias>([&](OnAlias action) { distrusts |= action.distrusts(pointer); });
  return distrusts;
}

bool isWrongExtreme(Value &select, Value &left, Value &right) {
  bool isWrong = false;
  forEach<OnSelect>([&](OnSelect action) { isWrong |= action.isWrong(select, left, right); });
  return isWrong;
}

SDValue beforePatterns(SDNode &node, SelectionDAG &graph) {
  SDValue replacement;
  forEach<BeforePatterns>([&](BeforePatterns action) {
    if (!replacement)
      replacement = action.rewrite(node, graph);
  });
  return replacement;
}

bool skipsCombine(SDNode &node, SelectionDAG &graph) {
  bool isSkipped = false;
  forEach<SkipCombine>([&](SkipCombine action) { isSkipped |= action.when(node, graph); });
  return isSkipped;
}

bool isWrongCombine(SDNode &node, SDValue replacement, SelectionDAG &graph) {
  bool isWrong = false;
  forEach<OnCombine>(
      [&](OnCombine action) { isWrong |= action.isWrong(node, replacement, graph); });
  return isWrong;
}

void beforeMutation(MachineInstr &instruction, const MCInstrDesc &newKind) {
  forEach<OnMutation>([&](OnMutation action) { action.fix(instruction, newKind); });
}

} // namespace guards

// Turns a guard off, or `all` of them, for the job on this thread. Returns false if there is no
// such guard.
extern "C" bool ochre_disable_guard(Bytes name) {
  bool found = false;
  for (auto [index, guard] : enumerate(guards::table))
    if (!guard.name.empty() && (guard.name == name.text() || name.text() == "all"))
      guards::isOff[index] = found = true;
  return found;
}

extern "C" void ochre_list_guards(Sink output) {
  SmallVector<StringRef> names;
  for (const guards::Guard &guard : guards::table)
    if (!guard.name.empty() && !is_contained(names, guard.name))
      names.push_back(guard.name);
  output(join(names, ", "));
}
