// The code that `ochre run --check` adds to a program. docs/architecture.md gives the design.
//
// It is added before the optimiser runs, so it sees the accesses that the source makes: none has
// been merged, widened or moved ahead of its condition.
#pragma once

#include <llvm/IR/PassManager.h>

namespace checks {

// Adds the checks, if `lower::complete` has linked the functions of `checks.ll` into the module.
void addIfWanted(llvm::Module &module, llvm::ModuleAnalysisManager &analyses);

} // namespace checks
