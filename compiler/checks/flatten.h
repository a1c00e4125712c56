// Brings each access into the function where its pointer starts, so that its object is known.
#pragma once

#include <llvm/IR/InstrTypes.h>
#include <llvm/IR/PassManager.h>

namespace checks {

enum class BarrierKind : uint8_t { none, workGroup, subGroup };

// Recognises OpenCL's barriers, the GPU's own, and those in inline assembly.
BarrierKind barrierKindOf(const llvm::CallBase &call);

// Inlines the functions that take pointers or synchronise, within a budget, and puts variables in
// registers. Calls of OpenCL's barriers stay, because their flags matter.
void flatten(llvm::Module &module, llvm::ModuleAnalysisManager &analyses);

} // namespace checks
