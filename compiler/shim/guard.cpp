// Keeps LLVM from ending, exhausting or writing to the host's process.
//
// The link replaces each libc function below, for this library's own calls only. No signal handler is involved.

#include "shim.h"

#include <llvm/Support/ErrorHandling.h>

#include <csetjmp>
#include <malloc.h>
#include <unistd.h>

struct Budget {
  size_t memory;
  size_t stack;
};

namespace {

struct Job {
  Sink log;
  Sink failure;
  ptrdiff_t memoryLeft;
  uintptr_t stackFloor;
  std::jmp_buf exit;
};

thread_local Job *job;

Job *charge(size_t size) {
  Job *current = job;
  if (!current)
    return nullptr;
  if (size > size_t(std::max<ptrdiff_t>(current->memoryLeft, 0)))
    abandonJob("the build needs more memory than the compiler's limit");
  // Deep recursion in LLVM allocates as it descends, so this is a place to notice it.
  if (uintptr_t(__builtin_frame_address(0)) < current->stackFloor)
    abandonJob("the program is nested too deeply");
  return current;
}

void *record(Job *current, void *block, size_t size) {
  if (current && !block && size)
    abandonJob("the host is out of memory");
  if (current)
    current->memoryLeft -= malloc_usable_size(block);
  return block;
}

void stopIfInJob() {
  if (job)
    abandonJob("the compiler gave up");
}

} // namespace

void LogStream::write_impl(const char *data, size_t size) { job->log({data, size}); }

void abandonJob(const char *reason) {
  Job *ending = std::exchange(job, nullptr);
  ending->failure(reason);
  releaseLinker();
  std::longjmp(ending->exit, 1);
}

extern "C" {

void ochre_initialize_guard() {
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) { abandonJob(reason); });
  llvm::outs().SetUnbuffered();
}

// Runs `work`. If it has to be abandoned, `failure` receives the reason.
void ochre_guard(void (*work)(void *), void *context, Budget budget, Sink log, Sink failure) {
  Job current{log, failure, ptrdiff_t(budget.memory), uintptr_t(__builtin_frame_address(0)) - budget.stack, {}};
  if (setjmp(current.exit) == 0) {
    job = &current;
    work(context);
    job = nullptr;
  }
}

void *__real_malloc(size_t);
void *__wrap_malloc(size_t size) {
  Job *current = charge(size);
  return record(current, __real_malloc(size), size);
}

void *__real_calloc(size_t, size_t);
void *__wrap_calloc(size_t count, size_t size) {
  Job *current = charge(count * size);
  return record(current, __real_calloc(count, size), count * size);
}

void *__real_aligned_alloc(size_t, size_t);
void *__wrap_aligned_alloc(size_t alignment, size_t size) {
  Job *current = charge(size);
  return record(current, __real_aligned_alloc(alignment, size), size);
}

void *__real_realloc(void *, size_t);
void *__wrap_realloc(void *block, size_t size) {
  Job *current = charge(size);
  if (current)
    current->memoryLeft += malloc_usable_size(block);
  return record(current, __real_realloc(block, size), size);
}

void __real_free(void *);
void __wrap_free(void *block) {
  if (Job *current = job)
    current->memoryLeft += malloc_usable_size(block);
  __real_free(block);
}

// The assembler's `.print`, stray LLVM messages and Rust's panics belong in the build log.
ssize_t __real_write(int, const void *, size_t);
ssize_t __wrap_write(int file, const void *data, size_t size) {
  if (!job || (file != STDOUT_FILENO && file != STDERR_FILENO))
    return __real_write(file, data, size);
  job->log({static_cast<const char *>(data), size});
  return size;
}

[[noreturn]] void __real_abort();
void __wrap_abort() {
  stopIfInJob();
  __real_abort();
}

[[noreturn]] void __real_exit(int);
void __wrap_exit(int status) {
  stopIfInJob();
  __real_exit(status);
}

// LLVM's static destructors would run under a live build, or before an exit handler that starts one.
int __wrap___cxa_atexit(void (*)(void *), void *, void *) { return 0; }
}
