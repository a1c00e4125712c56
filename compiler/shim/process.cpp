// Keeps LLVM from ending the application's process, writing to it, or leaving anything behind in
// it.
//
// The link replaces each wrapped function, for this library's own calls only.

#include "shim.h"

#include <llvm/Support/ErrorHandling.h>

#include <pthread.h>
#include <unistd.h>

extern "C" {

void ochre_initialize_process() {
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) { abandonJob(reason); });
  llvm::outs().SetUnbuffered();
}

// The assembler's `.print` and stray messages of LLVM's belong in the build log.
ssize_t __real_write(int, const void *, size_t);
ssize_t __wrap_write(int file, const void *data, size_t size) {
  if (!isInJob() || (file != STDOUT_FILENO && file != STDERR_FILENO))
    return __real_write(file, data, size);
  writeLog({static_cast<const char *>(data), size});
  return ssize_t(size);
}

// Only `#pragma clang module build` makes a job start a thread, whose faults nothing would catch.
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
  if (isInJob())
    abandonJob("Clang's modules are not supported");
  return __real_pthread_create(thread, attributes, run, argument);
}

// Static destructors are dropped. They could run at exit while a build is still going, or on
// objects that a restart has discarded.
int __wrap___cxa_atexit(void (*)(void *), void *, void *) { return 0; }

// Destructors of thread-local variables are dropped too. libc's function takes the dynamic loader's
// lock, and an application that builds from a library's constructor holds that lock while it waits
// for the job. Memory that such variables own stays in the heap until a restart.
int __wrap___cxa_thread_atexit_impl(void (*)(void *), void *, void *) { return 0; }

// LLD ends the process after a fatal error, and so may code that has no diagnostic handler at hand.
void __wrap_exit(int) { abandonJob("the compiler gave up"); }
void __wrap__Exit(int) { abandonJob("the compiler gave up"); }
}
