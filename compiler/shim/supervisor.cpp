// Admits jobs, stops those that must not go on, and restarts the library when its state cannot be
// trusted.
//
// Jobs share the library's heap and static variables. So when one is abandoned, the others are
// stopped too. After the restart each of those runs again, alone.
//
// This file runs on the application's threads, perhaps during a restart. It may use what a restart
// discards only while it holds the lock, or between `admit` and `leave`.

#include "faults.h"
#include "job.h"
#include "restart.h"

#include <cstdio>
#include <mutex>

namespace {

// Only a restart returns all of the heap to the system. So the library also restarts when the last
// job ends and the heap is larger than this.
constexpr size_t largestIdleHeap = 32 << 20;

enum class LibraryState : uint8_t {
  // The constructors have run, but `initialize` has not.
  loaded,
  ready,
  // A job was abandoned. The state must be discarded as soon as the other jobs have stopped.
  damaged,
  // The state is gone, and the constructors must run again.
  discarded,
};

SURVIVES_RESTART std::mutex lock;
SURVIVES_RESTART pthread_cond_t jobEnded = PTHREAD_COND_INITIALIZER;
SURVIVES_RESTART std::atomic<LibraryState> library = LibraryState::loaded;
SURVIVES_RESTART unsigned runningJobs, jobsThatWantToBeAlone;
SURVIVES_RESTART pthread_once_t forkHandlersOnce = PTHREAD_ONCE_INIT;

void afterLastJob() {
  releaseFaults();
  if (library == LibraryState::damaged || Heap::mappedBytes() > largestIdleHeap) {
    discardLibraryState();
    library = LibraryState::discarded;
  }
}

// A child process has only the thread that forked, so any jobs that were running count as abandoned
// there.
void afterForkInChild() {
  jobEnded = PTHREAD_COND_INITIALIZER;
  jobsThatWantToBeAlone = 0;
  if (std::exchange(runningJobs, 0) > 0) {
    releaseFaults();
    library = LibraryState::damaged;
  }
  lock.unlock();
}

// Waits until a job may start, finishes any restart, and gives the job a heap.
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
           (runningJobs == 0 || library == LibraryState::ready);
  };
  while (!mayStart())
    pthread_cond_wait(&jobEnded, lock.native_handle());
  if (library == LibraryState::damaged)
    afterLastJob();
  if (library == LibraryState::discarded)
    runConstructors();
  if (library.exchange(LibraryState::ready) != LibraryState::ready)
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

// Waits for the job. Returns false if another job damaged the library meanwhile, in which case this
// job's outcome cannot be trusted.
bool supervise(Job &job, uint64_t seconds) {
  char overTime[160];
  snprintf(overTime, sizeof overTime,
           "the build took more than %lu s of processor time; OCHRE_BUILD_SECONDS raises the limit",
           seconds);
  while (!job.hasEnded()) {
    if (library == LibraryState::damaged || job.isOverTime()) {
      std::lock_guard held(lock);
      catchFaults();
      job.askToStop(overTime);
    }
  }
  return (job.wasAbandoned() ? library.exchange(LibraryState::damaged) : library.load()) !=
         LibraryState::damaged;
}

} // namespace

// `initialize` runs before the first job, and again after each restart. An abandoned job has no
// answer.
extern "C" void ochre_run_job(void (*initialize)(), Work work, Bytes request, JobLimits limits,
                              Sink log, Sink answer) {
  const char *noRoom = "error: the host has no memory or no thread left for the compiler\n";
  if (!canRestart())
    return log(noRoom);
  for (bool alone : {false, true}) {
    Job job(work, request, limits);
    Heap &heap = admit(alone, initialize);
    bool started = job.start(heap);
    // A crash may be due to what an earlier job did to the library. It is reported only if it
    // happens again on the second try, alone and just after a restart.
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
