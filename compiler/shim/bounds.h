// Keeps a build's time proportional to the size of the program. Some of LLVM's passes take
// quadratic or cubic time on certain shapes of code, so those shapes are broken up or the passes
// are skipped.
//
// Only generated or heavily unrolled code is large enough for any of this to apply.
#pragma once

#include <llvm/IR/Module.h>

// Whether to leave out an optional pass of the optimiser, named by its class.
bool isTooSlowToOptimize(llvm::StringRef pass, const llvm::Function &function);

// Cuts long chains of `else if` into short ones that follow each other.
void flattenLongChains(llvm::Function &function);

// Whether to leave out an optional pass of the code generator, named as `llc -debug-pass=Arguments`
// prints it.
bool isTooSlowToGenerate(llvm::StringRef pass, llvm::Module &module);

// Cuts long runs of stores into several blocks.
void separateLongRuns(llvm::Function &function);
