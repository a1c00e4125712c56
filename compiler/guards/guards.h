// Guards keep LLVM's and Clang's faults out of the code that Ochre generates. `table.cpp` lists
// them all.
//
// The shim calls these functions at each point of a build where a guard may act.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Analysis/UniformityAnalysis.h>

namespace clang {
class ASTContext;
class Decl;
namespace CodeGen {
class CodeGenModule;
}
} // namespace clang

namespace llvm {
class MachineFunction;
class Module;
} // namespace llvm

namespace guards {

using FunctionStep = void (*)(llvm::Function &);
using MachineStep = void (*)(llvm::MachineFunction &);

// A type's definition, or a declaration at file scope, that Clang has parsed and is about to turn
// into IR.
struct Source {
  clang::Decl &declaration;
  clang::ASTContext &context;
  clang::CodeGen::CodeGenModule &generator;
};
void beforeIr(const Source &source);

// The program is whole, with the built-in functions that it calls.
void beforeOptimizer(llvm::Module &module);
// `pass` is the name of a class.
bool allowsPass(llvm::StringRef pass, const llvm::Function &function);

void beforeCodeGenerator(llvm::Module &module);
void beforeGlobalIsel(llvm::Function &function, const llvm::UniformityInfo &uniformity);
// `pass` is a name as `llc -debug-pass=Arguments` prints it.
llvm::SmallVector<FunctionStep> functionStepsBefore(llvm::StringRef pass);
llvm::SmallVector<MachineStep> machineStepsBefore(llvm::StringRef pass);

} // namespace guards
