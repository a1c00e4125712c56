// Guards on the structuriser and its neighbours: the passes that rebuild control flow as the nested
// branches and loops that a wave can follow.

#include "ir.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/CycleInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

using namespace llvm;

namespace guards {
namespace {

constexpr StringLiteral pinMark = "ochre.pin";

} // namespace

// LLVM rewrites a loop with several entries to have a single one. If one block branches to two of
// the entries, the values that it passes to one of them are lost, and the loop may never end.
// Splitting those edges first leaves no such block.
void splitEdgesToLoopEntries(Function &function) {
  CycleInfo cycles;
  cycles.compute(function);
  SetVector<std::pair<BasicBlock *, BasicBlock *>> edges;
  for (const Cycle *outermost : cycles.toplevel_cycles())
    for (const Cycle *cycle : depth_first(outermost))
      if (!cycle->isReducible())
        for (BasicBlock *from : predecessors(cycle->getHeader()))
          edges.insert({from, cycle->getHeader()});
  for (auto [from, to] : edges)
    SplitCriticalEdge(from, to, CriticalEdgeSplittingOptions().setMergeIdenticalEdges());
}

// The structuriser leaves a loop with as many back edges as it had. A work-item that waits at one
// of them, for work-items that take another, then loses a condition that it had computed. So each
// loop is given a single back edge first.
void mergeBackEdges(Function &function) {
  DominatorTree dominators(function);
  LoopInfo loops(dominators);
  for (Loop *loop : loops.getLoopsInPreorder()) {
    SmallVector<BasicBlock *> latches;
    loop->getLoopLatches(latches);
    if (latches.size() > 1 || loops.getLoopFor(latches.front()) != loop)
      SplitBlockPredecessors(loop->getHeader(), latches, "", &dominators, &loops);
  }
}

// The structuriser hoists cheap instructions that feed a phi. Where three paths meet, it then gives
// the hoisted value to the wrong path. So each such input goes through a `freeze`, which cannot be
// hoisted because its operand is still in the block. `unpinPhiInputs` removes them afterwards.
void pinPhiInputs(Function &function) {
  for (PHINode *phi : all<PHINode>(function))
    for (Use &input : phi->incoming_values()) {
      auto *instruction = dyn_cast<Instruction>(input);
      BasicBlock *block = phi->getIncomingBlock(input);
      if (!instruction || isa<PHINode>(instruction) || instruction->getParent() != block ||
          !block->getSingleSuccessor())
        continue;
      auto *pin = new FreezeInst(instruction, "", block->getTerminator()->getIterator());
      pin->setMetadata(pinMark, MDNode::get(function.getContext(), {}));
      input = pin;
    }
}

void unpinPhiInputs(Function &function) {
  for (FreezeInst *pin : all<FreezeInst>(function))
    if (pin->hasMetadata(pinMark))
      replace(*pin, pin->getOperand(0));
}

} // namespace guards
