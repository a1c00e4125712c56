// Runs Clang from arguments to an unoptimised module. Rust supplies its files and watches its
// tokens.

#include "../guards/guards.h"
#include "language.h"
#include "shim.h"

#include <clang/AST/Decl.h>
#include <clang/Basic/Stack.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendActions.h>
#include <clang/Frontend/MultiplexConsumer.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <clang/Frontend/Utils.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Sema/Sema.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/VirtualFileSystem.h>

using namespace clang;
namespace vfs = llvm::vfs;

struct FileContent {
  // Followed by a zero byte, and valid until the job ends.
  Bytes text;
  uint64_t device, inode;
};

struct TokenSummary {
  uint32_t length;
  // The first character of a punctuator, else 0.
  char punctuator;
  // Whether it reaches the parser, and is not just passing through the preprocessor.
  bool parsed;
  bool fromMacro;
  // Whether it is a macro, such as `__TIME__`, whose value differs from build to build.
  bool readsClock;
};

struct FrontEndJob {
  const char *const *arguments;
  size_t argumentCount;
  Bytes name, source;
  void *context;
  bool (*readFile)(void *context, Bytes path, FileContent *content);
  // Returns why the build must stop, or null.
  const char *(*watchToken)(void *context, TokenSummary token);
};

namespace {

class JobFile final : public vfs::File {
public:
  JobFile(vfs::Status status, StringRef text) : info(std::move(status)), text(text) {}
  llvm::ErrorOr<vfs::Status> status() override { return info; }
  llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>> getBuffer(const Twine &name, int64_t, bool,
                                                               bool) override {
    return llvm::MemoryBuffer::getMemBuffer(text, name.str());
  }
  std::error_code close() override { return {}; }

private:
  vfs::Status info;
  StringRef text;
};

// The file system that Clang sees. It reports any path that is not a file as a folder, so Clang
// also searches include folders that do not exist. The cache then learns of every path where a
// header could appear later.
class JobFileSystem final : public vfs::FileSystem {
public:
  explicit JobFileSystem(const FrontEndJob &job) : job(job) {}

  llvm::ErrorOr<vfs::Status> status(const Twine &path) override {
    if (auto file = openFileForRead(path))
      return (*file)->status();
    llvm::sys::fs::UniqueID id(~0ull, llvm::hash_value(path.str()));
    return vfs::Status(path, id, {}, 0, 0, 0, llvm::sys::fs::file_type::directory_file,
                       llvm::sys::fs::all_all);
  }

  llvm::ErrorOr<std::unique_ptr<vfs::File>> openFileForRead(const Twine &path) override {
    FileContent file;
    if (!job.readFile(job.context, StringRef(path.str()), &file))
      return std::make_error_code(std::errc::no_such_file_or_directory);
    vfs::Status status(path, {file.device, file.inode}, {}, 0, 0, file.text.size,
                       llvm::sys::fs::file_type::regular_file, llvm::sys::fs::all_read);
    return std::unique_ptr<vfs::File>(new JobFile(status, file.text.text()));
  }

  vfs::directory_iterator dir_begin(const Twine &, std::error_code &) override { return {}; }
  std::error_code setCurrentWorkingDirectory(const Twine &) override { return {}; }
  llvm::ErrorOr<std::string> getCurrentWorkingDirectory() const override {
    return std::string(".");
  }

private:
  const FrontEndJob &job;
};

// Reports each token to Rust, which enforces the limits. Macro expansions are reported too, since
// they may take time and yield no token.
class Watcher final : public PPCallbacks {
public:
  Watcher(const FrontEndJob &job, Preprocessor &preprocessor, BuiltinDeclarations &builtins)
      : job(job), preprocessor(preprocessor), builtins(builtins) {
    preprocessor.setPreprocessToken(true);
    preprocessor.setTokenWatcher([this](const Token &token) { watch(token, false); });
  }

  void MacroExpands(const Token &name, const MacroDefinition &macro, SourceRange,
                    const MacroArgs *) override {
    const MacroInfo *info = macro.getMacroInfo();
    StringRef builtin = info && info->isBuiltinMacro() ? name.getIdentifierInfo()->getName() : "";
    watch(name, builtin == "__DATE__" || builtin.starts_with("__TIME"));
  }

private:
  void watch(const Token &token, bool readsClock) {
    const char *punctuator = tok::getPunctuatorSpelling(token.getKind());
    bool parsed =
        std::exchange(parsedCount, preprocessor.getTokenCount()) != preprocessor.getTokenCount();
    uint32_t length = token.isAnnotation() ? 0 : token.getLength();
    TokenSummary summary{length, punctuator ? *punctuator : '\0', parsed,
                         token.getLocation().isMacroID(), readsClock};
    if (const char *reason = job.watchToken(job.context, summary))
      stop(token.getLocation(), reason);
    if (parsed)
      builtins.see(token);
  }

  [[noreturn]] void stop(SourceLocation where, const char *reason) {
    const SourceManager &sources = preprocessor.getSourceManager();
    LogStream() << sources.getExpansionLoc(where).printToString(sources) << ": ";
    abandonJob(reason);
  }

  const FrontEndJob &job;
  Preprocessor &preprocessor;
  BuiltinDeclarations &builtins;
  unsigned parsedCount = 0;
};

// Prints diagnostics to the log, and stops the job after "cannot compile this". Clang would go on
// with a value that has no type, and crash.
class Printer final : public TextDiagnosticPrinter {
public:
  using TextDiagnosticPrinter::TextDiagnosticPrinter;

  void HandleDiagnostic(DiagnosticsEngine::Level level, const Diagnostic &diagnostic) override {
    TextDiagnosticPrinter::HandleDiagnostic(level, diagnostic);
    if (diagnostic.getDiags()
            ->getDiagnosticIDs()
            ->getDescription(diagnostic.getID())
            .starts_with("cannot compile this"))
      abandonJob("the compiler cannot go on");
  }
};

// Lets the guards change each declaration before Clang turns it into IR.
class GuardSource final : public ASTConsumer {
public:
  explicit GuardSource(CodeGenerator &generator) : generator(generator) {}

  bool HandleTopLevelDecl(DeclGroupRef group) override {
    for (Decl *declaration : group)
      guardWithin(*declaration);
    return true;
  }

  void HandleInlineFunctionDefinition(FunctionDecl *method) override { guard(*method); }

  void HandleTagDeclDefinition(TagDecl *definition) override { guard(*definition); }

private:
  void guardWithin(Decl &declaration) {
    if (isa<NamespaceDecl, LinkageSpecDecl>(declaration))
      for (Decl *member : cast<DeclContext>(declaration).decls())
        guardWithin(*member);
    else if (!isa<TagDecl>(declaration))
      guard(declaration);
  }

  // A template is left alone, since each of its instances comes here too.
  void guard(Decl &declaration) {
    ASTContext &context = declaration.getASTContext();
    if (!context.getDiagnostics().hasErrorOccurred() && !declaration.isTemplated())
      guards::beforeIr({declaration, context, generator.CGM()});
  }

  CodeGenerator &generator;
};

// Generates IR and nothing more. Clang's own action would also link in its driver for the back end.
class GenerateModule final : public ASTFrontendAction {
public:
  GenerateModule(llvm::LLVMContext &context, BuiltinDeclarations &builtins)
      : context(context), builtins(builtins) {}
  std::unique_ptr<llvm::Module> module;

private:
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &compiler,
                                                 StringRef name) override {
    auto consumer = CreateLLVMCodeGen(compiler, name, context);
    generator = consumer.get();
    std::vector<std::unique_ptr<ASTConsumer>> consumers;
    consumers.push_back(std::make_unique<GuardSource>(*generator));
    consumers.push_back(std::move(consumer));
    return std::make_unique<MultiplexConsumer>(std::move(consumers));
  }

  void ExecuteAction() override {
    CompilerInstance &compiler = getCompilerInstance();
    compiler.createSema(getTranslationUnitKind(), nullptr);
    builtins.InitializeSema(compiler.getSema());
    compiler.getSema().addExternalSource(&builtins);
    acceptExtensionPragmas(compiler);
    // When Clang has used almost 8 MiB of stack, it continues on a new thread, whose faults nothing
    // would catch. If it finds that it is already past 8 MiB, it assumes an unusual stack and does
    // nothing. So this moves the stack pointer past that mark. The memory is never touched.
    noteBottomOfStack(/*ForceSet=*/true);
    void *volatile gap = __builtin_alloca(DesiredStackSize + 1);
    ASTFrontendAction::ExecuteAction();
    (void)gap;
  }

  void EndSourceFileAction() override {
    module = generator->ReleaseModule();
    if (!module)
      return;
    for (llvm::Function &function : *module)
      recordLocations(function);
    upgradeIntrinsics(*module);
  }

  // Stores source locations as text, for errors in the back end. Those come after the source is
  // gone, and perhaps in another process.
  void recordLocations(llvm::Function &function) {
    if (const Decl *declaration = generator->GetDeclForMangledName(function.getName()))
      function.setMetadata("ochre.locations",
                           llvm::MDNode::get(context, describe(declaration->getLocation())));
    for (llvm::Instruction &instruction : llvm::instructions(function)) {
      llvm::MDNode *lines = instruction.getMetadata("srcloc");
      if (!lines)
        continue;
      SmallVector<llvm::Metadata *> locations;
      for (const llvm::MDOperand &line : lines->operands()) {
        uint64_t encoded = llvm::mdconst::extract<llvm::ConstantInt>(line)->getZExtValue();
        locations.push_back(describe(SourceLocation::getFromRawEncoding(encoded)));
      }
      instruction.setMetadata("srcloc", nullptr);
      instruction.setMetadata("ochre.locations", llvm::MDNode::get(context, locations));
    }
  }

  llvm::Metadata *describe(SourceLocation location) {
    const SourceManager &sources = getCompilerInstance().getSourceManager();
    return llvm::MDString::get(context, sources.getExpansionLoc(location).printToString(sources));
  }

  llvm::LLVMContext &context;
  BuiltinDeclarations &builtins;
  CodeGenerator *generator = nullptr;
};

class Preprocess final : public PreprocessorFrontendAction {
public:
  std::string text;

private:
  void ExecuteAction() override {
    llvm::raw_string_ostream stream(text);
    PreprocessorOutputOptions options;
    options.ShowCPP = true;
    DoPrintPreprocessedInput(getCompilerInstance().getPreprocessor(), &stream, options);
  }
};

bool run(const FrontEndJob &job, FrontendAction &action, BuiltinDeclarations &builtins) {
  LogStream log;
  auto files = llvm::makeIntrusiveRefCnt<JobFileSystem>(job);
  auto invocation = std::make_shared<CompilerInvocation>();
  DiagnosticOptions defaults;
  auto diagnostics = CompilerInstance::createDiagnostics(*files, defaults,
                                                         new TextDiagnosticPrinter(log, defaults));
  if (!CompilerInvocation::CreateFromArgs(*invocation, {job.arguments, job.argumentCount},
                                          *diagnostics))
    return false;

  auto compiler = std::make_unique<CompilerInstance>(invocation);
  compiler->setVirtualFileSystem(files);
  compiler->setVerboseOutputStream(log);
  compiler->createDiagnostics(new Printer(log, compiler->getDiagnosticOpts()));
  FrontendInputFile input(llvm::MemoryBufferRef(job.source.text(), job.name.text()),
                          InputKind(Language::OpenCL));
  if (!compiler->createTarget() || !action.BeginSourceFile(*compiler, input))
    return false;
  compiler->getPreprocessor().addPPCallbacks(
      std::make_unique<Watcher>(job, compiler->getPreprocessor(), builtins));
  llvm::logAllUnhandledErrors(action.Execute(), log);
  action.EndSourceFile();
  compiler->printDiagnosticStats();
  return !compiler->getDiagnostics().hasErrorOccurred();
}

} // namespace

extern "C" llvm::Module *ochre_generate_module(const FrontEndJob *job, llvm::LLVMContext *context) {
  auto builtins = llvm::makeIntrusiveRefCnt<BuiltinDeclarations>();
  GenerateModule action(*context, *builtins);
  return run(*job, action, *builtins) ? action.module.release() : nullptr;
}

extern "C" void ochre_preprocess(const FrontEndJob *job, Sink output) {
  Preprocess action;
  BuiltinDeclarations unused;
  run(*job, action, unused);
  output(action.text);
}
