#include "language.h"

#include <clang/AST/Attr.h>
#include <clang/Basic/DiagnosticParse.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Sema/Lookup.h>
#include <clang/Sema/Sema.h>
#include <llvm/IR/AutoUpgrade.h>
#include <llvm/IR/Module.h>

using namespace clang;

namespace {

class ExtensionPragmas final : public PPCallbacks {
public:
  explicit ExtensionPragmas(DiagnosticsEngine &diagnostics) : diagnostics(diagnostics) {}

  void PragmaOpenCLExtension(SourceLocation start, const IdentifierInfo *name, SourceLocation end,
                             unsigned) override {
    if (!name->hasMacroDefinition())
      return;
    diagnostics.pushMappings(start);
    for (unsigned warning :
         {diag::warn_pragma_unknown_extension, diag::warn_pragma_unsupported_extension})
      diagnostics.setSeverity(warning, diag::Severity::Ignored, start);
    diagnostics.popMappings(end);
  }

private:
  DiagnosticsEngine &diagnostics;
};

bool isOverload(const NamedDecl *declaration) {
  return declaration->isFunctionOrFunctionTemplate() &&
         (declaration->getLangOpts().CPlusPlus || declaration->hasAttr<OverloadableAttr>());
}

} // namespace

bool BuiltinDeclarations::declareBuiltins(LookupResult &result) {
  auto &language = const_cast<LangOptions &>(sema->getLangOpts());
  bool before = language.DeclareOpenCLBuiltins;
  language.DeclareOpenCLBuiltins = true;
  sema->LookupBuiltin(result);
  language.DeclareOpenCLBuiltins = before;
  return !result.empty();
}

bool BuiltinDeclarations::LookupUnqualified(LookupResult &result, Scope *) {
  return !result.isForRedeclaration() && declareBuiltins(result);
}

void BuiltinDeclarations::see(const Token &token) {
  IdentifierInfo *name = token.is(tok::identifier) ? token.getIdentifierInfo() : nullptr;
  if (!name || !name->getFETokenInfo() || !sema || !sema->TUScope)
    return;
  SmallVector<NamedDecl *> own(sema->IdResolver.decls(name));
  if (!llvm::all_of(own, isOverload) || own.empty() || !joined.insert(name).second)
    return;
  LookupResult builtins(*sema, name, token.getLocation(), Sema::LookupOrdinaryName);
  builtins.suppressDiagnostics();
  declareBuiltins(builtins);
  for (NamedDecl *builtin : builtins) {
    auto isReplacement = [&](NamedDecl *overload) {
      auto *function = dyn_cast<FunctionDecl>(overload);
      return function && function->getDeclContext()->getRedeclContext()->isTranslationUnit() &&
             !sema->IsOverload(function, cast<FunctionDecl>(builtin), false);
    };
    if (isOverload(builtin) && llvm::none_of(own, isReplacement))
      // A qualified name, such as `::max`, is looked up in the context.
      sema->PushOnScopeChains(builtin, sema->TUScope,
                              /*AddToContext=*/sema->getLangOpts().CPlusPlus);
  }
}

void acceptExtensionPragmas(CompilerInstance &compiler) {
  compiler.getPreprocessor().addPPCallbacks(
      std::make_unique<ExtensionPragmas>(compiler.getDiagnostics()));
}

void upgradeIntrinsics(llvm::Module &module) {
  for (llvm::Function &function : llvm::make_early_inc_range(module))
    if (function.isIntrinsic())
      llvm::UpgradeCallsToIntrinsic(&function);
}
