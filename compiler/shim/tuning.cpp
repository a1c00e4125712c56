// Adjusts LLVM's optimiser and code generator where no option does.

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/CodeGen/MachineRegisterInfo.h>
#include <llvm/CodeGen/MachineScheduler.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Transforms/Utils/UnrollLoop.h>

using namespace llvm;

namespace {

// LLVM obeys the count of a `#pragma unroll` whatever the size, and the counts of nested loops multiply.
constexpr uint64_t maxUnrolledInstructions = 250'000;

// The scheduler starts every read of local memory as early as occupancy allows, and each holds registers until it is
// used. Local memory is near, so a few reads ahead already hide its latency.
constexpr size_t maxLocalReadsAhead = 6;

cl::Option *longestLoopToAnalyze;

bool readsLocalMemory(const MachineInstr &instruction) {
  auto isLocal = [](const MachineMemOperand *place) { return place->getAddrSpace() == AMDGPUAS::LOCAL_ADDRESS; };
  return instruction.mayLoad() && !instruction.mayStore() && any_of(instruction.memoperands(), isLocal);
}

SUnit *firstUser(const SUnit &unit) {
  SUnit *first = nullptr;
  for (const SDep &edge : unit.Succs)
    if (SUnit *user = edge.getSUnit(); edge.getKind() == SDep::Data && !user->isBoundaryNode())
      first = first && first->NodeNum < user->NodeNum ? first : user;
  return first;
}

// A scalar shift sets the condition code, so `x < 2` costs more than `x >> 1 == 0` beside that shift. Older LLVMs,
// and so their SPIR-V, end every halving loop in the first way.
void branchOnShift(BranchInst &branch) {
  using namespace PatternMatch;
  CmpPredicate test;
  Value *shifted;
  const APInt *limit;
  if (!match(branch.getCondition(), m_OneUse(m_ICmp(test, m_Value(shifted), m_APInt(limit)))))
    return;
  APInt bound = test == CmpInst::ICMP_UGT ? *limit + 1 : *limit;
  if ((test != CmpInst::ICMP_ULT && test != CmpInst::ICMP_UGT) || !bound.isPowerOf2())
    return;
  for (Instruction &shift : *branch.getParent())
    if (match(&shift, m_LShr(m_Specific(shifted), m_SpecificInt(bound.logBase2())))) {
      shift.dropPoisonGeneratingFlags();
      IRBuilder<> builder(&branch);
      auto *old = cast<Instruction>(branch.getCondition());
      branch.setCondition(test == CmpInst::ICMP_ULT ? builder.CreateIsNull(&shift) : builder.CreateIsNotNull(&shift));
      old->eraseFromParent();
      return;
    }
}

class PaceLocalReads final : public ScheduleDAGMutation {
public:
  explicit PaceLocalReads(std::unique_ptr<ScheduleDAGMutation> clustering) : clustering(std::move(clustering)) {}

  void apply(ScheduleDAGInstrs *graph) override {
    // Once registers are allocated there are none to save.
    if (static_cast<ScheduleDAGMI *>(graph)->hasVRegLiveness())
      pace(*graph);
    if (clustering)
      clustering->apply(graph);
  }

private:
  static void pace(ScheduleDAGInstrs &graph) {
    SmallVector<SUnit *> users;
    for (SUnit &read : graph.SUnits) {
      if (!readsLocalMemory(*read.getInstr()))
        continue;
      users.push_back(firstUser(read));
      SUnit *user = users.size() > maxLocalReadsAhead ? users[users.size() - 1 - maxLocalReadsAhead] : nullptr;
      // A kernel that was written to read further ahead still does.
      if (user && user->NodeNum < read.NodeNum)
        graph.addEdge(&read, SDep(user, SDep::Artificial));
    }
  }

  std::unique_ptr<ScheduleDAGMutation> clustering;
};

} // namespace

// LLVM's thousands of options each enter a table as the library loads. Nothing here parses them, so none does.
extern "C" void __wrap__ZN4llvm2cl6Option11addArgumentEv(cl::Option *option) {
  if (option->ArgStr == "unroll-max-iteration-count-to-analyze")
    longestLoopToAnalyze = option;
}

// LLVM unrolls a loop further when that would fold its counter into constants, but looks only at short loops.
extern "C" void ochre_initialize_tuning() {
  if (cl::Option *option = longestLoopToAnalyze)
    option->addOccurrence(0, option->ArgStr, "64");
}

// For an optimised module, since optimising might undo it.
extern "C" void ochre_branch_on_shifts(Module *module) {
  for (Function &function : *module)
    for (BasicBlock &block : function)
      if (auto *branch = dyn_cast<BranchInst>(block.getTerminator()); branch && branch->isConditional())
        branchOnShift(*branch);
}

decltype(createLoadClusterDAGMutation) realClusterLoads asm(
    "__real__ZN4llvm28createLoadClusterDAGMutationEPKNS_15TargetInstrInfoEPKNS_18TargetRegisterInfoEb");
decltype(createLoadClusterDAGMutation) clusterLoads asm(
    "__wrap__ZN4llvm28createLoadClusterDAGMutationEPKNS_15TargetInstrInfoEPKNS_18TargetRegisterInfoEb");
std::unique_ptr<ScheduleDAGMutation> clusterLoads(const TargetInstrInfo *instructions,
                                                  const TargetRegisterInfo *registers, bool mayReorder) {
  return std::make_unique<PaceLocalReads>(realClusterLoads(instructions, registers, mayReorder));
}

decltype(UnrollLoop) realUnroll asm(
    "__real__ZN4llvm10UnrollLoopEPNS_4LoopENS_17UnrollLoopOptionsEPNS_8LoopInfoEPNS_15ScalarEvolutionEPNS_13DominatorTreeEPNS_15AssumptionCacheEPKNS_19TargetTransformInfoEPNS_25OptimizationRemarkEmitterEbPS1_PNS_9AAResultsE");
decltype(UnrollLoop) unroll asm(
    "__wrap__ZN4llvm10UnrollLoopEPNS_4LoopENS_17UnrollLoopOptionsEPNS_8LoopInfoEPNS_15ScalarEvolutionEPNS_13DominatorTreeEPNS_15AssumptionCacheEPKNS_19TargetTransformInfoEPNS_25OptimizationRemarkEmitterEbPS1_PNS_9AAResultsE");
LoopUnrollResult unroll(Loop *loop, UnrollLoopOptions options, LoopInfo *loops, ScalarEvolution *evolution,
                        DominatorTree *dominators, AssumptionCache *assumptions, const TargetTransformInfo *target,
                        OptimizationRemarkEmitter *remarks, bool preservesForm, Loop **remainder, AAResults *aliases) {
  uint64_t size = 0, trips = evolution->getSmallConstantMaxTripCount(loop);
  for (const BasicBlock *block : loop->blocks())
    size += block->size();
  if (size * std::min<uint64_t>(options.Count, trips ? trips : options.Count) > maxUnrolledInstructions)
    return LoopUnrollResult::Unmodified;
  return realUnroll(loop, options, loops, evolution, dominators, assumptions, target, remarks, preservesForm, remainder,
                    aliases);
}

// LLVM's own first sorts the aliases of each register that it is asked about, which is a fifth of a small first build.
bool isRegisterUsed(const MachineRegisterInfo *, MCRegister, bool) asm(
    "__wrap__ZNK4llvm19MachineRegisterInfo13isPhysRegUsedENS_10MCRegisterEb");
bool isRegisterUsed(const MachineRegisterInfo *function, MCRegister physical, bool ignoresCalls) {
  if (!ignoresCalls && function->getUsedPhysRegsMask().test(physical.id()))
    return true;
  const TargetRegisterInfo *target = function->getTargetRegisterInfo();
  for (MCRegUnit unit : target->regunits(physical))
    for (MCRegUnitRootIterator root(unit, target); root.isValid(); ++root)
      for (MCPhysReg alias : target->superregs_inclusive(*root))
        if (!function->reg_nodbg_empty(alias))
          return true;
  return false;
}
