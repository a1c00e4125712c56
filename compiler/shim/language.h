// Makes Clang accept OpenCL C that other drivers accept, and that programs therefore contain.
#pragma once

#include <clang/Frontend/CompilerInstance.h>
#include <clang/Sema/ExternalSemaSource.h>
#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/Module.h>

// Declares a built-in function when the program uses its name. Clang can do that too, but then the
// program cannot have a variable of that name, and an overload of its own hides all the built-in
// ones.
class BuiltinDeclarations final : public clang::ExternalSemaSource {
public:
  void InitializeSema(clang::Sema &analysis) override { sema = &analysis; }
  bool LookupUnqualified(clang::LookupResult &result, clang::Scope *) override;

  // Called before the parser looks a name up. If the program overloads a built-in function of that
  // name, this declares the built-in overloads beside the program's.
  void see(const clang::Token &token);

private:
  bool declareBuiltins(clang::LookupResult &result);

  clang::Sema *sema = nullptr;
  llvm::SmallPtrSet<const clang::IdentifierInfo *, 8> joined;
};

// Lets a pragma name any extension whose macro is defined, also where Clang knows no pragma for it.
void acceptExtensionPragmas(clang::CompilerInstance &compiler);

// A program may declare an intrinsic by the name that an older LLVM gave it.
void upgradeIntrinsics(llvm::Module &module);
