// Keeps a build's time in step with the size of the program, where one of LLVM's passes would take
// far longer.
//
// All of this starts at sizes that kernels written by hand do not reach.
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
