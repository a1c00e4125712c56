// Admits jobs, stops those that must not go on, and restarts the library when its state cannot be
// trusted.
//
// Jobs share the library's heap and static variables. So when one is abandoned, the others are
// stopped too, and each runs again after the restart with the library to itself. This file runs on
// the application's threads, and uses nothing that a restart discards unless it holds the lock or
// has been admitted.

#include "faults.h"
#include "job.h"
#include "restart.h"

#include <cstdio>
#include <mutex>

namespace {

// The heap gives memory back only in a restart, so one follows when the jobs have ended and it
// holds more than this.
constexpr size_t largestIdleHeap = 32 << 20;

enum class Library : uint8_t { loaded, ready, spoiled, discarded };

SURVIVES_RESTART std::mutex lock;
SURVIVES_RESTART pthread_cond_t jobEnded = PTHREAD_COND_INITIALIZER;
SURVIVES_RESTART std::atomic<Library> library = Library::loaded;
SURVIVES_RESTART unsigned runningJobs, jobsThatWantToBeAlone;
SURVIVES_RESTART pthread_once_t forkHandlersOnce = PTHREAD_ONCE_INIT;

void afterLastJob() {
  releaseFaults();
  if (library == Library::spoiled || Heap::mappedBytes() > largestIdleHeap) {
    discardLibraryState();
    library = Library::discarded;
  }
}

// A child has only the thread that forked, so to it the jobs that were running are as good as
// abandoned.
void afterForkInChild() {
  jobEnded = PTHREAD_COND_INITIALIZER;
  jobsThatWantToBeAlone = 0;
  if (std::exchange(runningJobs, 0) > 0) {
    releaseFaults();
    library = Library::spoiled;
  }
  lock.unlock();
}

Heap &admit(bool alone, void (*initialize)()) {
  pthread_once(&forkHandlersOnce, [] {
    pthread_atfork([] { lock.lock(); }, [] { lock.unlock(); }, afterForkInChild);
  });
  std::lock_guard held(lock);
  jobsThatWantToBeAlone += alone;
  auto mayStart = [&] {
    if (alone)
      return runningJobs == 0;
    return jobsThatWantToBeAlone == 0 && runningJobs < Heap::count &&
           (runningJobs == 0 || library == Library::ready);
  };
  while (!mayStart())
    pthread_cond_wait(&jobEnded, lock.native_handle());
  if (library == Library::spoiled)
    afterLastJob();
  if (library == Library::discarded)
    runConstructors();
  if (library.exchange(Library::ready) != Library::ready)
    initialize();
  ++runningJobs;
  catchFaults();
  return Heap::borrow();
}

void leave(bool alone, Heap &heap) {
  std::lock_guard held(lock);
  heap.giveBack();
  jobsThatWantToBeAlone -= alone;
  if (--runningJobs == 0)
    afterLastJob();
  pthread_cond_broadcast(&jobEnded);
}

// Waits for the job. Returns false if another job spoiled the library under it, so that its outcome
// means nothing.
bool supervise(Job &job, uint64_t seconds) {
  char overTime[160];
  snprintf(overTime, sizeof overTime,
           "the build took more than %lu s of processor time; OCHRE_BUILD_SECONDS raises the limit",
           seconds);
  while (!job.hasEnded()) {
    if (library == Library::spoiled || job.isOverTime()) {
      std::lock_guard held(lock);
      catchFaults();
      job.askToStop(overTime);
    }
  }
  return (job.wasAbandoned() ? library.exchange(Library::spoiled) : library.load()) !=
         Library::spoiled;
}

} // namespace

// `initialize` runs before the first job, and again after each restart. An abandoned job has no
// answer.
extern "C" void ochre_run_job(void (*initialize)(), Work work, Bytes request, Limits limits,
                              Sink log, Sink answer) {
  const char *noRoom = "error: the host has no memory or no thread left for the compiler\n";
  if (!canRestart())
    return log(noRoom);
  for (bool alone : {false, true}) {
    Job job(work, request, limits);
    Heap &heap = admit(alone, initialize);
    bool started = job.start(heap);
    // A crash may come of what another job did to the library, so it counts only in one that has
    // just restarted.
    bool isDone = !started || (supervise(job, limits.seconds) && (alone || !job.hasCrashed()));
    if (isDone) {
      log(started ? job.log() : noRoom);
      answer(job.answer());
    }
    leave(alone, heap);
    if (isDone)
      return;
  }
}
