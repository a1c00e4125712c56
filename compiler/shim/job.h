// One run of the compiler, contained so that it cannot harm the application.
//
// A job has a thread of its own, and runs there as a coroutine on a stack of its own. When it
// crashes or meets a limit it is *abandoned*: it is suspended and never resumed. Nothing is unwound
// and none of its frames returns, so no code, in Rust or C++, ever sees what the job left half
// done.
//
// The supervisor then *restarts* the library. It discards everything that the job could have
// changed: its stack, the library's heap and the library's static variables. To LLVM, that is the
// same as one process ending and another starting.
#pragma once

#include "heap.h"
#include "shim.h"

#include <atomic>
#include <csignal>
#include <pthread.h>
#include <ucontext.h>

// src/limits.rs describes these.
struct JobLimits {
  size_t memory, largestBlock, stack, log;
  uint64_t seconds;
};

using Work = void (*)(Bytes request, Sink answer);

class Job {
public:
  Job(Work work, Bytes request, JobLimits limits) : work(work), request(request), limits(limits) {}
  Job(const Job &) = delete;
  ~Job();

  // The thread that asked for the job calls these.

  // Returns false if the host has no memory or thread for it.
  bool start(Heap &memory);
  // Waits for a moment, and returns whether the job's thread has ended.
  bool hasEnded() const;
  bool isOverTime() const;
  // Asks the job to abandon itself. It may ignore a few requests, until it is somewhere that it
  // holds none of libc's locks, so the caller must keep asking.
  void askToStop(const char *reason);

  bool wasAbandoned() const { return abandoned; }
  bool hasCrashed() const { return crashed; }
  llvm::StringRef answer() const { return abandoned ? "" : result.text(); }
  llvm::StringRef log() const { return {logStart, logSize}; }

  // Abandons the job on this thread if the signal is its own. Returns false if the signal is the
  // application's.
  static bool takeSignal(int number, const siginfo_t &info, const ucontext_t &context);

private:
  friend bool isInJob();
  friend void writeLog(llvm::StringRef);
  friend void abandonJob(llvm::StringRef);

  static Job *onThisThread();
  void runThread();
  void append(llvm::StringRef text, size_t capacity);
  size_t mappingSize() const;

  const Work work;
  const Bytes request;
  const JobLimits limits;
  Heap *heap = nullptr;
  pthread_t thread = 0;
  // From low addresses to high: a gap that catches overflow, the stack, a stack for signals, and
  // the log.
  char *mapping = nullptr;
  char *logStart = nullptr;
  size_t logSize = 0;
  ucontext_t outside{};
  Bytes result;
  std::atomic<bool> running = false, abandoned = false, crashed = false;
  std::atomic<const char *> stopReason = nullptr;
  unsigned stopRequests = 0;
};
