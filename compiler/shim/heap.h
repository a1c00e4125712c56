// Counts a job's memory against its budget, and keeps freed blocks for the next job.
#pragma once

#include "shim.h"

class Heap {
public:
  // Before the first job.
  static void initialize();
  // Takes over this thread's allocations, until `close`.
  void open(Budget budget);
  void close();
  // Frees what it can of an abandoned job's memory, after `close`.
  void salvage();

  void *allocate(size_t size);
  void release(void *block);
  // For a block that comes straight from libc: before it is made, once it is, and before it goes back.
  void admit(size_t size);
  void *record(void *block, size_t size);
  size_t forget(void *block);

private:
  // LLVM's own globals, which a job may create, are all smaller than this.
  static constexpr size_t largeSize = 128 << 10;
  static constexpr size_t maxLargeBlocks = 1 << 14;

  struct Spares *spares;
  Budget budget;
  ptrdiff_t used = 0, peak = 0;
  size_t largeCount = 0;
  void *large[maxLargeBlocks];
};
