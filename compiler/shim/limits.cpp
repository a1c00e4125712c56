// Stops LLVM in three places where it would never finish or would go on to make wrong code. LLVM
// has no hooks there, so the link puts these functions in place of its own.

#include "shim.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/MC/MCParser/AsmLexer.h>
#include <llvm/Transforms/Utils/UnrollLoop.h>

using namespace llvm;

namespace {

// Nested `.rept` directives multiply the work without using more memory, so no other limit stops
// them early.
constexpr unsigned maxTokensInAssembly = 20'000'000;

// LLVM obeys the count of a `#pragma unroll` whatever the size, and the counts of nested loops
// multiply.
constexpr uint64_t maxUnrolledInstructions = 250'000;

// Each job runs on a new thread, so this starts at zero.
thread_local unsigned tokensInAssembly;

} // namespace

AsmToken realLexAssembly(AsmLexer *) asm("__real__ZN4llvm8AsmLexer8LexTokenEv");
AsmToken lexAssembly(AsmLexer *) asm("__wrap__ZN4llvm8AsmLexer8LexTokenEv");
AsmToken lexAssembly(AsmLexer *lexer) {
  if (++tokensInAssembly > maxTokensInAssembly)
    abandonJob("the assembly expands to more than 20 million tokens");
  return realLexAssembly(lexer);
}

decltype(UnrollLoop) realUnroll asm(
    "__real__ZN4llvm10UnrollLoopEPNS_4LoopENS_17UnrollLoopOptionsEPNS_8LoopInfoE"
    "PNS_15ScalarEvolutionEPNS_13DominatorTreeEPNS_15AssumptionCacheE"
    "PKNS_19TargetTransformInfoEPNS_25OptimizationRemarkEmitterEbPS1_PNS_9AAResultsE");
decltype(UnrollLoop)
    unroll asm("__wrap__ZN4llvm10UnrollLoopEPNS_4LoopENS_17UnrollLoopOptionsEPNS_8LoopInfoE"
               "PNS_15ScalarEvolutionEPNS_13DominatorTreeEPNS_15AssumptionCacheE"
               "PKNS_19TargetTransformInfoEPNS_25OptimizationRemarkEmitterEbPS1_PNS_9AAResultsE");
LoopUnrollResult unroll(Loop *loop, UnrollLoopOptions options, LoopInfo *loops,
                        ScalarEvolution *evolution, DominatorTree *dominators,
                        AssumptionCache *assumptions, const TargetTransformInfo *target,
                        OptimizationRemarkEmitter *remarks, bool preservesForm, Loop **remainder,
                        AAResults *aliases) {
  uint64_t size = 0, trips = evolution->getSmallConstantMaxTripCount(loop);
  for (const BasicBlock *block : loop->blocks())
    size += block->size();
  if (size * std::min<uint64_t>(options.Count, trips ? trips : options.Count) >
      maxUnrolledInstructions)
    return LoopUnrollResult::Unmodified;
  return realUnroll(loop, options, loops, evolution, dominators, assumptions, target, remarks,
                    preservesForm, remainder, aliases);
}

// When the back end has no lowering for an operation, it prints the node and then runs off the end
// of the function. That need not crash, and might give wrong code.
using PrintNode = void(void *node, raw_ostream &to, void *graph);
PrintNode realPrintNode asm("__real__ZNK4llvm6SDNode5printERNS_11raw_ostreamEPKNS_12SelectionDAGE");
PrintNode printNode asm("__wrap__ZNK4llvm6SDNode5printERNS_11raw_ostreamEPKNS_12SelectionDAGE");
void printNode(void *node, raw_ostream &to, void *graph) {
  realPrintNode(node, to, graph);
  if (&to == &errs()) {
    to << '\n';
    abandonJob("the GPU has no such operation");
  }
}
