#include "bounds.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/SSAUpdater.h>

using namespace llvm;

namespace {

constexpr unsigned longestChain = 32, deepestNesting = 128, mostStoresInBlock = 64,
                   storesInVeryLongRun = 256, integerOperationsInVeryLongRun = 1024;

bool endsLongChain(const BasicBlock &block) {
  return block.hasNPredecessorsOrMore(2 * longestChain);
}

bool isVeryLongRun(const BasicBlock &block) {
  auto isIntegerOperation = [](const Instruction &instruction) {
    return instruction.isBinaryOp() && instruction.getType()->isIntegerTy();
  };
  return count_if(block, IsaPred<StoreInst>) > storesInVeryLongRun ||
         count_if(block, isIntegerOperation) > integerOperationsInVeryLongRun;
}

// How many conditions the most deeply nested block is under.
unsigned nestingOf(Function &function) {
  DominatorTree dominators(function);
  PostDominatorTree postDominators(function);
  DenseMap<const DomTreeNode *, unsigned> depths;
  unsigned deepest = 0;
  for (const DomTreeNode *node : depth_first(dominators.getRootNode()))
    if (const DomTreeNode *parent = node->getIDom()) {
      unsigned depth =
          depths.lookup(parent) + !postDominators.dominates(node->getBlock(), parent->getBlock());
      depths[node] = depth;
      deepest = std::max(deepest, depth);
    }
  return deepest;
}

// Cuts a chain of conditions before `rest`. The `exits` of the first part, and its edge to `rest`,
// all go to one new block. That block then branches to `rest` or to `end`, by the way it was
// reached. Returns the new block.
BasicBlock *meetBefore(BasicBlock &rest, ArrayRef<BasicBlock *> exits, BasicBlock &end) {
  BasicBlock *meeting = SplitBlockPredecessors(&end, exits, "");
  FoldSingleEntryPHINodes(&rest);
  BasicBlock *onward = SplitBlockPredecessors(&rest, {rest.getSinglePredecessor()}, "");
  for (PHINode &phi : meeting->phis())
    phi.addIncoming(PoisonValue::get(phi.getType()), onward);
  IRBuilder<> builder(meeting, meeting->begin());
  PHINode *goesOn = builder.CreatePHI(builder.getInt1Ty(), exits.size() + 1);
  onward->getTerminator()->setSuccessor(0, meeting);
  for (BasicBlock *from : predecessors(meeting))
    goesOn->addIncoming(builder.getInt1(from == onward), from);
  ReplaceInstWithInst(meeting->getTerminator(), BranchInst::Create(&rest, &end, goesOn));
  return meeting;
}

// After a cut, a definition may no longer dominate its uses, though every path that can really be
// taken still passes through it. This adds the phis that make the IR valid again.
void repairUses(Function &function) {
  DominatorTree dominators(function);
  for (Instruction *definition : to_vector(make_pointer_range(instructions(function)))) {
    auto isCutOff = [&](Use &use) { return !dominators.dominates(definition, use); };
    SmallVector<Use *> uses(make_pointer_range(make_filter_range(definition->uses(), isCutOff)));
    if (uses.empty())
      continue;
    SSAUpdater updater;
    updater.Initialize(definition->getType(), "");
    updater.AddAvailableValue(definition->getParent(), definition);
    for (Use *use : uses)
      updater.RewriteUse(*use);
  }
}

bool flattenChainTo(BasicBlock &end) {
  DominatorTree dominators(*end.getParent());
  SmallSetVector<BasicBlock *, 0> exits(pred_begin(&end), pred_end(&end));
  if (!all_of(exits, [&](BasicBlock *exit) {
        return dominators.isReachableFromEntry(exit) && !dominators.dominates(&end, exit);
      }))
    return false;
  auto depthOf = [&](BasicBlock *block) { return dominators[block]->getLevel(); };
  BasicBlock *deepest =
      *max_element(exits, [&](BasicBlock *a, BasicBlock *b) { return depthOf(a) < depthOf(b); });
  SmallVector<BasicBlock *> chain;
  for (DomTreeNode *link = dominators[deepest]; link != dominators[&end]->getIDom();
       link = link->getIDom())
    if (link->getBlock()->getSinglePredecessor())
      chain.push_back(link->getBlock());
  std::reverse(chain.begin(), chain.end());

  SmallVector<BasicBlock *> early;
  bool changed = false;
  for (size_t cut = longestChain; cut < chain.size(); cut += longestChain) {
    auto isEarly = [&](BasicBlock *exit) { return !dominators.dominates(chain[cut], exit); };
    append_range(early, make_filter_range(exits, isEarly));
    exits.remove_if(isEarly);
    if (early.size() < 2)
      continue;
    early = {meetBefore(*chain[cut], early, end)};
    changed = true;
  }
  return changed;
}

} // namespace

// Both passes compare each condition in a chain with every one before it.
bool isTooSlowToOptimize(StringRef pass, const Function &function) {
  auto endsVeryLongChain = [](const BasicBlock &block) {
    return block.hasNPredecessorsOrMore(deepestNesting);
  };
  return (pass == "ConstraintEliminationPass" || pass == "AMDGPUUniformIntrinsicCombinePass") &&
         any_of(function, endsVeryLongChain);
}

// A chain of `else if` nests as deeply as it is long, and most passes on control flow take time
// quadratic in that depth. The GPU also keeps an execution mask in registers for each level.
void flattenLongChains(Function &function) {
  for (BasicBlock *end : to_vector(make_pointer_range(make_filter_range(function, endsLongChain))))
    if (flattenChainTo(*end))
      repairUses(function);
}

bool isTooSlowToGenerate(StringRef pass, Module &module) {
  auto isDeep = [](Function &function) {
    return function.size() > deepestNesting && nestingOf(function) > deepestNesting;
  };
  auto hasVeryLongRun = [](Function &function) { return any_of(function, isVeryLongRun); };
  // The first pass is cubic in the depth of nesting. The second is quadratic in the number of
  // addresses in a block. It also takes up to a third of the time for an unrolled hash function,
  // and finds nothing there.
  return (pass == "si-opt-vgpr-liverange" && any_of(module, isDeep)) ||
         (pass == "slsr" && any_of(module, hasVeryLongRun));
}

// Long blocks are slow in two places. The schedulers compare each store with every other access in
// its block. The register allocator tries to move each value that is local to a block, for every
// other such value and every register.
void separateLongRuns(Function &function) {
  SmallVector<Instruction *> starts;
  for (BasicBlock &block : function) {
    unsigned stores = 0;
    for (Instruction &instruction : block)
      if (isa<StoreInst>(instruction) && ++stores % mostStoresInBlock == 0)
        starts.push_back(instruction.getNextNode());
  }
  for (Instruction *start : reverse(starts)) {
    // LLVM joins the blocks again before its last scheduler, so that one needs a barrier.
    IRBuilder<> builder(start);
    builder.CreateIntrinsic(Intrinsic::amdgcn_sched_barrier, {builder.getInt32(0)});
    start->getParent()->splitBasicBlock(start);
  }
}
