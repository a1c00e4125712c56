// Makes a program read the hidden arguments that only Ochre's runtime fills.
#pragma once

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

// This comes after the optimiser, which finds the pointers that are local. It must run only once,
// so IR that leaves the compiler has not been through it.
void applyConventions(const llvm::TargetMachine &machine, llvm::Module &module);
