// The library's own heap, which the link puts in place of libc's for this library's calls.
//
// It counts a job's memory against the limits, keeps damage away from the application's heap, and
// can be freed whole without knowing what is in it. Each running job has a `Heap` to itself, so
// allocation takes no lock. A block may be released by any job, and then belongs to that job's
// heap.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

class Heap {
public:
  // The jobs that can run at once.
  static constexpr unsigned count = 128;

  // One thread at a time may call these two.
  static Heap &borrow();
  void giveBack() { isBorrowed = false; }

  void serveThisThread(size_t memory, size_t largestBlock);
  // Whether it holds a mapping that `unmapAll` does not know of yet.
  bool isMapping() const { return mapping; }

  // Returns a copy that outlives the job, until the heap's next job has an answer.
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
