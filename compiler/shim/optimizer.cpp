// Runs LLVM's optimiser, with the guards that belong before it.

#include "../checks/checks.h"
#include "../guards/guards.h"
#include "bounds.h"
#include "shim.h"

#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace {

cl::Option *longestLoopToAnalyze;

} // namespace

// LLVM's command-line options normally enter a global table when the library loads. LLD resets
// every option in that table at each link, while other jobs are reading them. So this replaces the
// registration, and only remembers the one option that we set.
void registerOption(cl::Option *) asm("__wrap__ZN4llvm2cl6Option11addArgumentEv");
void registerOption(cl::Option *option) {
  if (option->ArgStr == "unroll-max-iteration-count-to-analyze")
    longestLoopToAnalyze = option;
}

// LLVM unrolls a loop more readily if that turns its counter into constants, but by default it
// checks that only for very few iterations. This raises the number to 64.
extern "C" void ochre_initialize_optimizer() {
  if (cl::Option *option = longestLoopToAnalyze)
    option->addOccurrence(0, option->ArgStr, "64");
}

extern "C" void ochre_optimize(TargetMachine *machine, Module *module, Bytes pipeline,
                               bool vectorizes) {
  guards::beforeOptimizer(*module);

  PipelineTuningOptions tuning;
  tuning.SLPVectorization = vectorizes;
  tuning.CallGraphProfile = false;
  PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback([](StringRef pass, const Any &unit) {
    const Function *const *function = any_cast<const Function *>(&unit);
    return !function || (!(*function)->hasOptNone() && !isTooSlowToOptimize(pass, **function) &&
                         guards::allowsPass(pass, **function));
  });
  callbacks.registerBeforeNonSkippedPassCallback([](StringRef pass, const Any &unit) {
    if (const Function *const *function = any_cast<const Function *>(&unit))
      guards::beforePass(pass, const_cast<Function &>(**function));
  });
  PassBuilder builder(machine, tuning, std::nullopt, &callbacks);

  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraph;
  ModuleAnalysisManager modules;
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  checks::addIfWanted(*module, modules);

  ModulePassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline.text()))
    abandonJob(toString(std::move(error)));
  passes.run(*module, modules);
}
