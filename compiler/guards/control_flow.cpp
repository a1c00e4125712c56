// Guards on the passes that rebuild control flow as the nested branches and loops which a wave can
// follow.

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

// A loop with several entries is given a single one. If a block branches to two of the entries, the
// values that it passes to one are lost, and the loop may never end.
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

// The structuriser leaves a loop with the several back edges that it came with. A condition that a
// work-item computed is then lost while it waits at one of them for those that take another.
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

// The structuriser hoists a free instruction that feeds a phi, and where three paths meet it then
// gives that value to a wrong path. It cannot hoist a copy, whose operand is still in the block.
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
