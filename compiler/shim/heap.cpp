// The link routes this library's own calls of `malloc` and its kin through here. Every block is still libc's.

#include "heap.h"

#include <llvm/ADT/ArrayRef.h>

#include <atomic>
#include <malloc.h>
#include <sys/mman.h>

extern "C" {
void *__real_malloc(size_t);
void *__real_calloc(size_t, size_t);
void *__real_aligned_alloc(size_t, size_t);
void *__real_realloc(void *, size_t);
void __real_free(void *);
}

// Freed blocks by size. libc would hand their pages back after each job, and a third of a small build's time would
// go on faulting them in again.
struct Spares {
  static constexpr size_t largest = 1 << 20, capacity = 12 << 20;
  struct Block {
    Block *next;
    size_t size;
  };

  // Steps of 16 bytes up to 128, and then eight steps to each power of two.
  static constexpr unsigned stepBits(size_t size) { return size < 128 ? 4 : 60 - __builtin_clzl(size); }
  static constexpr size_t listFor(size_t size) { return (stepBits(size) - 4) * 8 + (size >> stepBits(size)); }
  static size_t roundUp(size_t size) { return ((std::max(size, sizeof(Block)) - 1) | ((1ul << stepBits(size)) - 1)) + 1; }

  Block *lists[128];
  size_t total;

  void destroy() {
    for (Block *block : lists)
      while (block)
        __real_free(std::exchange(block, block->next));
    __real_free(this);
  }
};
static_assert(Spares::listFor(Spares::largest) < 128);

namespace {

// Spares scattered through a larger heap would keep all of it resident.
constexpr ptrdiff_t largestPeakWorthSpares = 24 << 20;

thread_local Heap *heap;
std::atomic<Spares *> idleSpares;

// Even a small build touches 6 MiB. Left to itself, libc would grow the heap a page at a time, and each would fault.
void prepareFirstHeap() {
  constexpr size_t page = 4096, blockSize = 120 << 10;
  void *blocks[50];
  for (void *&block : blocks)
    if ((block = __real_malloc(blockSize)))
      madvise(reinterpret_cast<void *>(uintptr_t(block) & -page), blockSize, MADV_POPULATE_WRITE);
  // The last block stays, or libc would give all the pages back.
  for (void *block : llvm::ArrayRef(blocks).drop_back())
    __real_free(block);
}

} // namespace

void Heap::open(Budget limits) {
  static std::atomic_flag prepared = ATOMIC_FLAG_INIT;
  if (!prepared.test_and_set())
    prepareFirstHeap();
  budget = limits;
  spares = idleSpares.exchange(nullptr);
  if (!spares)
    spares = static_cast<Spares *>(__real_calloc(1, sizeof(Spares)));
  if (!spares)
    abandonJob("the host is out of memory");
  heap = this;
}

void Heap::close() {
  if (!std::exchange(heap, nullptr))
    return;
  if (Spares *unwanted = peak > largestPeakWorthSpares ? spares : idleSpares.exchange(spares))
    unwanted->destroy();
}

void Heap::salvage() {
  for (size_t index = 0; index < largeCount; ++index)
    __real_free(large[index]);
}

void Heap::admit(size_t size) {
  if (size > budget.largestBlock || used + ptrdiff_t(size) > ptrdiff_t(budget.memory))
    abandonJob("the build needs more memory than the compiler's limits allow");
  // Deep recursion in LLVM allocates as it descends, so this is a place to notice it.
  checkStack();
}

void *Heap::record(void *block, size_t size) {
  if (!block && size)
    abandonJob("the host is out of memory");
  size = malloc_usable_size(block);
  peak = std::max(peak, used += size);
  if (size >= largeSize && largeCount < maxLargeBlocks)
    large[largeCount++] = block;
  return block;
}

size_t Heap::forget(void *block) {
  size_t size = malloc_usable_size(block);
  used -= size;
  for (size_t index = size >= largeSize ? largeCount : 0; index-- > 0;)
    if (large[index] == block) {
      large[index] = large[--largeCount];
      break;
    }
  return size;
}

void *Heap::allocate(size_t size) {
  if (size <= Spares::largest) {
    size = Spares::roundUp(size);
    Spares::Block *&list = spares->lists[Spares::listFor(size)];
    if (Spares::Block *block = list) {
      list = block->next;
      spares->total -= block->size;
      if (size >= largeSize / 2)
        return record(block, size);
      used += block->size;
      return block;
    }
  }
  admit(size);
  return record(__real_malloc(size), size);
}

void Heap::release(void *block) {
  size_t size = forget(block);
  if (size < sizeof(Spares::Block) || size > Spares::largest || spares->total + size > Spares::capacity)
    return __real_free(block);
  Spares::Block *&list = spares->lists[Spares::listFor(size)];
  list = new (block) Spares::Block{list, size};
  spares->total += size;
}

extern "C" {

void *__wrap_malloc(size_t size) {
  Heap *current = heap;
  return current ? current->allocate(size) : __real_malloc(size);
}

void __wrap_free(void *block) {
  Heap *current = heap;
  current ? current->release(block) : __real_free(block);
}

void *__wrap_calloc(size_t count, size_t size) {
  size_t total;
  if (!heap || __builtin_mul_overflow(count, size, &total))
    return __real_calloc(count, size);
  return memset(heap->allocate(total), 0, total);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
  if (!heap)
    return __real_aligned_alloc(alignment, size);
  if (alignment <= alignof(max_align_t))
    return heap->allocate(size);
  heap->admit(size);
  return heap->record(__real_aligned_alloc(alignment, size), size);
}

void *__wrap_realloc(void *block, size_t size) {
  if (!heap)
    return __real_realloc(block, size);
  heap->admit(size);
  heap->forget(block);
  return heap->record(__real_realloc(block, size), size);
}
}
