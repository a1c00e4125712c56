// The link routes this library's own calls of `malloc` and its kin through here. Blocks are libc's, but for the first.

#include "heap.h"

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

namespace {

// Even a small build touches 9 MiB. From libc that would come a page fault at a time, so the process's first blocks
// come from a range that another thread faults in. They are never given back, and each follows its size.
class FirstBlocks {
public:
  void reserve() {
    void *start = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
      return;
    base = static_cast<char *>(start);
    used = 0;
  }

  // In steps, since the job cannot change its mappings during one. Huge pages would be quicker as a rule, but in a
  // virtual machine they often take ten times as long.
  void populate() {
    for (size_t start = 0; base && start < capacity; start += step)
      madvise(base + start, step, MADV_POPULATE_WRITE);
  }

  void *take(size_t size) {
    size_t start = used.load(std::memory_order_relaxed) < capacity ? used.fetch_add(header + size) : capacity;
    if (start + header + size > capacity)
      return nullptr;
    return reinterpret_cast<char *>(new (base + start) size_t(size)) + header;
  }

  bool holds(void *block) const { return base && uintptr_t(block) - uintptr_t(base) < capacity; }
  static size_t sizeOf(void *block) { return *reinterpret_cast<size_t *>(static_cast<char *>(block) - header); }

private:
  static constexpr size_t capacity = 9 << 20, step = 128 << 10, header = alignof(max_align_t);
  char *base = nullptr;
  std::atomic<size_t> used = capacity;
} firstBlocks;

size_t sizeOf(void *block) { return firstBlocks.holds(block) ? FirstBlocks::sizeOf(block) : malloc_usable_size(block); }

void giveBack(void *block) {
  if (!firstBlocks.holds(block))
    __real_free(block);
}

} // namespace

// Freed blocks by size. libc would hand their pages back after each job, and a third of a small build's time would
// go on faulting them in again.
struct Spares {
  static constexpr size_t largest = 2 << 20, capacity = 12 << 20;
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
        giveBack(std::exchange(block, block->next));
    __real_free(this);
  }
};
static_assert(Spares::listFor(Spares::largest) < 128);

namespace {

// Spares scattered through a larger heap would keep all of it resident.
constexpr ptrdiff_t largestPeakWorthSpares = 24 << 20;

thread_local Heap *heap;
std::atomic<Spares *> idleSpares;

} // namespace

void Heap::initialize() { firstBlocks.reserve(); }

void Heap::open(Budget limits) {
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
    giveBack(large[index]);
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
  size = sizeOf(block);
  peak = std::max(peak, used += size);
  if (size >= largeSize && largeCount < maxLargeBlocks)
    large[largeCount++] = block;
  return block;
}

size_t Heap::forget(void *block) {
  size_t size = sizeOf(block);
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
    if (void *block = firstBlocks.take(size))
      return record(block, size);
  }
  admit(size);
  return record(__real_malloc(size), size);
}

void Heap::release(void *block) {
  size_t size = forget(block);
  if (size < sizeof(Spares::Block) || size > Spares::largest || spares->total + size > Spares::capacity)
    return giveBack(block);
  Spares::Block *&list = spares->lists[Spares::listFor(size)];
  list = new (block) Spares::Block{list, size};
  spares->total += size;
}

extern "C" {

void ochre_populate_heap() { firstBlocks.populate(); }

void *__wrap_malloc(size_t size) {
  Heap *current = heap;
  return current ? current->allocate(size) : __real_malloc(size);
}

void __wrap_free(void *block) {
  Heap *current = heap;
  current ? current->release(block) : giveBack(block);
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
  if (firstBlocks.holds(block)) {
    void *moved = __wrap_malloc(size);
    if (moved) {
      memcpy(moved, block, std::min(size, sizeOf(block)));
      __wrap_free(block);
    }
    return moved;
  }
  if (!heap)
    return __real_realloc(block, size);
  heap->admit(size);
  heap->forget(block);
  return heap->record(__real_realloc(block, size), size);
}
}
