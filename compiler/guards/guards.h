// A guard works around one fault of LLVM or Clang that would give wrong code. `table.cpp` lists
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
struct ParsedDeclaration {
  clang::Decl &declaration;
  clang::ASTContext &context;
  clang::CodeGen::CodeGenModule &generator;
};
void beforeIr(const ParsedDeclaration &source);

// Called once the built-in functions have been linked into the program.
void beforeOptimizer(llvm::Module &module);
// Whether the optimiser may run a pass, which is named by its C++ class.
bool allowsPass(llvm::StringRef pass, const llvm::Function &function);
// Runs before each pass that the optimiser runs on a function.
void beforePass(llvm::StringRef pass, llvm::Function &);

void beforeCodeGenerator(llvm::Module &module);
void beforeGlobalIsel(llvm::Function &function, const llvm::UniformityInfo &uniformity);
// The guards to run before a pass of the code generator. The pass is named as
// `llc -debug-pass=Arguments` prints it.
llvm::SmallVector<FunctionStep> functionStepsBefore(llvm::StringRef pass);
llvm::SmallVector<MachineStep> machineStepsBefore(llvm::StringRef pass);

} // namespace guards
