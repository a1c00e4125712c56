// Keeps LLVM from ending, or writing to, the host's process.
//
// The link replaces each wrapped function, for this library's own calls only. No signal handler is involved.

#include "heap.h"

#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCExpr.h>
#include <llvm/MC/MCObjectStreamer.h>
#include <llvm/MC/MCParser/AsmLexer.h>
#include <llvm/Support/ErrorHandling.h>

#include <cfenv>
#include <csetjmp>
#include <pthread.h>
#include <unistd.h>

namespace {

// The parsers for assembly and IR recurse without allocating, and what walks their trees has larger frames.
constexpr size_t shareOfStackForParsers = 32;
constexpr unsigned maxTokensInAssemblyOperand = 100'000;
constexpr unsigned maxTokensInAssembly = 20'000'000;
constexpr uint64_t maxFilledBytes = 64 << 20;

struct Job {
  Sink log;
  Sink failure;
  uintptr_t stackTop;
  size_t stackBudget;
  unsigned tokensInOperand, tokensInAssembly;
  uint64_t filledBytes;
  std::jmp_buf exit;
  Heap heap;
};

thread_local Job *job;

void checkShareOfStack(size_t divisor) {
  if (job->stackTop - uintptr_t(__builtin_frame_address(0)) > job->stackBudget / divisor)
    abandonJob("the program is nested too deeply");
}

void stopIfInJob(const char *reason) {
  if (job)
    abandonJob(reason);
}

} // namespace

void LogStream::write_impl(const char *data, size_t size) { job->log({data, size}); }

void checkStack() { checkShareOfStack(1); }

void abandonJob(const char *reason) {
  Job *ending = std::exchange(job, nullptr);
  ending->heap.close();
  ending->failure(reason);
  ending->heap.salvage();
  releaseLinker();
  std::longjmp(ending->exit, 1);
}

llvm::AsmToken realLexAssembly(llvm::AsmLexer *) asm("__real__ZN4llvm8AsmLexer8LexTokenEv");
llvm::AsmToken lexAssembly(llvm::AsmLexer *) asm("__wrap__ZN4llvm8AsmLexer8LexTokenEv");
llvm::AsmToken lexAssembly(llvm::AsmLexer *lexer) {
  llvm::AsmToken token = realLexAssembly(lexer);
  checkShareOfStack(shareOfStackForParsers);
  if (token.is(llvm::AsmToken::EndOfStatement) || token.is(llvm::AsmToken::Comma))
    job->tokensInOperand = 0;
  else if (++job->tokensInOperand > maxTokensInAssemblyOperand)
    abandonJob("an operand in the assembly has more than 100,000 tokens");
  if (++job->tokensInAssembly > maxTokensInAssembly)
    abandonJob("the assembly expands to more than 20 million tokens");
  return token;
}

// `.fill` takes its memory in small blocks, which abandoning the job at the memory limit would lose.
using Fill = void(llvm::MCObjectStreamer *, const llvm::MCExpr &, int64_t, int64_t, llvm::SMLoc);
Fill realFill asm("__real__ZN4llvm16MCObjectStreamer8emitFillERKNS_6MCExprEllNS_5SMLocE");
Fill fill asm("__wrap__ZN4llvm16MCObjectStreamer8emitFillERKNS_6MCExprEllNS_5SMLocE");
void fill(llvm::MCObjectStreamer *output, const llvm::MCExpr &repeats, int64_t size, int64_t value, llvm::SMLoc where) {
  int64_t count;
  if (repeats.evaluateAsAbsolute(count, output->getAssemblerPtr()) && count > 0)
    job->filledBytes = llvm::SaturatingMultiplyAdd<uint64_t>(count, std::max<int64_t>(size, 1), job->filledBytes);
  if (job->filledBytes > maxFilledBytes)
    return output->getContext().reportError(where, "'.fill' may add at most 64 MiB to a program");
  realFill(output, repeats, size, value, where);
}

extern "C" {

void ochre_initialize_guard() {
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) { abandonJob(reason); });
  llvm::outs().SetUnbuffered();
  Heap::initialize();
}

// Runs `work`. If it has to be abandoned, `failure` receives the reason, and then its large blocks are freed.
void ochre_guard(void (*work)(void *), void *context, Budget budget, Sink log, Sink failure) {
  // A thread inherits the rounding mode and the traps of its creator, and LLVM folds constants with the host's libm.
  std::fesetenv(FE_DFL_ENV);
  Job current;
  current.log = log;
  current.failure = failure;
  current.stackTop = uintptr_t(__builtin_frame_address(0));
  current.stackBudget = budget.stack;
  current.tokensInOperand = current.tokensInAssembly = current.filledBytes = 0;
  if (setjmp(current.exit) == 0) {
    job = &current;
    current.heap.open(budget);
    work(context);
    current.heap.close();
    job = nullptr;
  }
}

int __real__ZN4llvm7LLLexer8LexTokenEv(void *);
int __wrap__ZN4llvm7LLLexer8LexTokenEv(void *lexer) {
  checkShareOfStack(shareOfStackForParsers);
  return __real__ZN4llvm7LLLexer8LexTokenEv(lexer);
}

// When the back end has no lowering for an operation, it prints the node and then runs off the end of the function.
void __real__ZNK4llvm6SDNode5printERNS_11raw_ostreamEPKNS_12SelectionDAGE(void *, llvm::raw_ostream *, void *);
void __wrap__ZNK4llvm6SDNode5printERNS_11raw_ostreamEPKNS_12SelectionDAGE(void *node, llvm::raw_ostream *to, void *dag) {
  __real__ZNK4llvm6SDNode5printERNS_11raw_ostreamEPKNS_12SelectionDAGE(node, to, dag);
  if (to == &llvm::errs()) {
    *to << '\n';
    abandonJob("the GPU has no such operation");
  }
}

// The assembler's `.print`, stray LLVM messages and Rust's panics belong in the build log.
ssize_t __real_write(int, const void *, size_t);
ssize_t __wrap_write(int file, const void *data, size_t size) {
  if (!job || (file != STDOUT_FILENO && file != STDERR_FILENO))
    return __real_write(file, data, size);
  job->log({static_cast<const char *>(data), size});
  return size;
}

// Only `#pragma clang module build` starts a thread, which would be outside the guard.
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
  stopIfInJob("Clang's modules are not supported");
  return __real_pthread_create(thread, attributes, run, argument);
}

[[noreturn]] void __real_abort();
void __wrap_abort() {
  stopIfInJob("the compiler gave up");
  __real_abort();
}

[[noreturn]] void __real_exit(int);
void __wrap_exit(int status) {
  stopIfInJob("the compiler gave up");
  __real_exit(status);
}

// LLVM's static destructors would run under a live build, or before an exit handler that starts one.
int __wrap___cxa_atexit(void (*)(void *), void *, void *) { return 0; }

// libc's takes the loader's lock, which a caller in a library's constructor holds while it waits for the job.
int __wrap___cxa_thread_atexit_impl(void (*destroy)(void *), void *object, void *) {
  struct Destructor {
    void (*destroy)(void *);
    void *object;
    Destructor *next;
  };
  static pthread_key_t key;
  static const int error = pthread_key_create(&key, [](void *list) {
    for (auto *entry = static_cast<Destructor *>(list); entry; delete std::exchange(entry, entry->next))
      entry->destroy(entry->object);
  });
  if (error)
    return error;
  return pthread_setspecific(key, new Destructor{destroy, object, static_cast<Destructor *>(pthread_getspecific(key))});
}
}
