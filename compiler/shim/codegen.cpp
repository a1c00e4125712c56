// Runs LLVM's code generator, with the guards placed between its passes.

#include "../guards/guards.h"
#include "bounds.h"
#include "conventions.h"
#include "shim.h"

#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/PassInfo.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace {

// A pass that runs the guards which belong before one of LLVM's passes on IR.
class FunctionSteps final : public FunctionPass {
public:
  explicit FunctionSteps(SmallVector<guards::FunctionStep> steps)
      : FunctionPass(identity), steps(std::move(steps)) {}

  bool runOnFunction(Function &function) override {
    for (guards::FunctionStep step : steps)
      step(function);
    return true;
  }

private:
  static inline char identity;
  SmallVector<guards::FunctionStep> steps;
};

// The same, before one of LLVM's passes on machine code.
class MachineSteps final : public MachineFunctionPass {
public:
  explicit MachineSteps(SmallVector<guards::MachineStep> steps)
      : MachineFunctionPass(identity), steps(std::move(steps)) {}

  bool runOnMachineFunction(MachineFunction &function) override {
    for (guards::MachineStep step : steps)
      step(function);
    return true;
  }

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesCFG();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

private:
  static inline char identity;
  SmallVector<guards::MachineStep> steps;
};

class BeforeGlobalIsel final : public FunctionPass {
public:
  BeforeGlobalIsel() : FunctionPass(identity) {}

  bool runOnFunction(Function &function) override {
    guards::beforeGlobalIsel(function,
                             getAnalysis<UniformityInfoWrapperPass>().getUniformityInfo());
    return true;
  }

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.addRequired<UniformityInfoWrapperPass>();
    usage.setPreservesCFG();
  }

private:
  static inline char identity;
};

// The target builds its pipeline by calling `add` for each pass. Overriding that lets us insert our
// passes before LLVM's, and leave some out.
class Pipeline final : public legacy::PassManager {
public:
  explicit Pipeline(Module &module) : module(module) {}

  void add(Pass *pass) override {
    const PassInfo *info = Pass::lookupPassInfo(pass->getPassID());
    StringRef name = info ? info->getPassArgument() : "";
    // This must come late, because earlier passes would join the blocks again.
    if (name == "amdgpu-unify-divergent-exit-nodes")
      PassManager::add(new FunctionSteps({separateLongRuns}));
    if (name == "irtranslator")
      PassManager::add(new BeforeGlobalIsel);
    if (auto steps = guards::functionStepsBefore(name); !steps.empty())
      PassManager::add(new FunctionSteps(std::move(steps)));
    if (auto steps = guards::machineStepsBefore(name); !steps.empty())
      PassManager::add(new MachineSteps(std::move(steps)));
    if (isTooSlowToGenerate(name, module))
      delete pass;
    else
      PassManager::add(pass);
  }

private:
  Module &module;
};

} // namespace

// Errors go to the context's diagnostic handler.
extern "C" void ochre_generate_code(TargetMachine *machine, Module *module, bool asText,
                                    Sink output) {
  for (Function &function : *module)
    flattenLongChains(function);
  applyConventions(*machine, *module);
  guards::beforeCodeGenerator(*module);
  SmallString<0> code;
  raw_svector_ostream stream(code);
  Pipeline pipeline(*module);
  if (machine->addPassesToEmitFile(pipeline, stream, nullptr,
                                   asText ? CodeGenFileType::AssemblyFile
                                          : CodeGenFileType::ObjectFile))
    abandonJob("LLVM has no code generator for this target");
  pipeline.run(*module);
  output(code);
}
