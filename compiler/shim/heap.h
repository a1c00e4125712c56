// The library's own heap. The link sends this library's calls of `malloc` and its relatives here.
//
// Having our own heap lets us count a job's memory against the limits, keep damage away from the
// application's heap, and free everything at a restart. Each running job has a `Heap` to itself, so
// allocation takes no lock. Any job may release any block, which then belongs to that job's heap.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

class Heap {
public:
  // There is one heap for each job that can run at once.
  static constexpr unsigned count = 128;

  // One thread at a time may call these two.
  static Heap &borrow();
  void giveBack() { isBorrowed = false; }

  // Makes this thread allocate from this heap, within these limits.
  void serveThisThread(size_t memory, size_t largestBlock);
  // Whether it is in the middle of mapping or unmapping. Stopping the job then would leak memory,
  // because `unmapAll` would not know of it.
  bool isMapping() const { return mapping; }

  // Copies a job's answer so that it outlives the job. The copy is freed when this heap's next job
  // answers.
  llvm::StringRef keepAnswer(llvm::StringRef answer);

  static size_t mappedBytes();
  // Every block of every heap becomes invalid.
  static void unmapAll();

  void *allocate(size_t size);
  void *allocateAligned(size_t alignment, size_t size);
  void *reallocate(void *block, size_t size);
  void release(void *block);

private:
  struct FreeBlock {
    FreeBlock *next;
  };
  static constexpr size_t sizeClasses = 128;

  char *map(size_t size, int flags);
  void unmap(char *start, size_t size);
  char *carve(size_t size);

  FreeBlock *freeBlocks[sizeClasses] = {};
  char *unusedStart = nullptr, *unusedEnd = nullptr;
  char *lastAnswer = nullptr;
  // A job may release what an earlier one allocated, so this can be negative.
  ptrdiff_t used = 0;
  size_t memoryLimit = 0, blockLimit = 0;
  std::atomic<bool> mapping = false;
  bool isBorrowed = false;
};
