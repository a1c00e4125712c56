#include "heap.h"

#include "shim.h"

#include <llvm/Support/MathExtras.h>

#include <cstring>
#include <sys/mman.h>

namespace {

constexpr size_t pageSize = 4096, naturalAlignment = alignof(max_align_t);
// Small blocks are carved from chunks, and the others have a mapping each.
constexpr size_t chunkSize = 1 << 20, largestCarved = 128 << 10;
// Released blocks up to this size are kept for reuse. Faulting their pages in again would take a
// third of a small build's time.
constexpr size_t largestKept = 2 << 20;

// This lies just before each block.
struct BlockHeader {
  enum State : uint32_t { inUse = 0x0c4e0001, released, insideAnother } state;
  // The block's size, including this header. For an aligned block that is `insideAnother`, it is
  // the distance back to the start of the outer block.
  uint32_t size;
};

BlockHeader &headerOf(void *block) { return static_cast<BlockHeader *>(block)[-1]; }

// Sizes go in steps of 16 bytes up to 128, and then in eight steps to each power of two.
constexpr size_t stepBits(size_t size) { return size < 128 ? 4 : 60 - __builtin_clzl(size); }
constexpr size_t sizeClassOf(size_t size) {
  return (stepBits(size) - 4) * 8 + (size >> stepBits(size));
}
constexpr size_t roundUp(size_t size) {
  return ((size - 1) | ((size_t(1) << stepBits(size)) - 1)) + 1;
}

// Every mapping of every heap, for `unmapAll`. An entry packs a mapping's first page with its
// length in pages, and an unused entry is zero.
constexpr unsigned lengthBits = 20;
std::atomic<uint64_t> mappings[1 << 15];
std::atomic<size_t> totalMapped;

uint64_t pack(const char *start, size_t size) {
  return uintptr_t(start) / pageSize << lengthBits | llvm::divideCeil(size, pageSize);
}

bool replaceMapping(uint64_t old, uint64_t replacement) {
  for (std::atomic<uint64_t> &entry : mappings)
    if (uint64_t expected = old;
        entry == old && entry.compare_exchange_strong(expected, replacement))
      return true;
  return false;
}

Heap heaps[Heap::count];

// The heap for the library's constructors. They have no way to report failure, so its first chunk
// is static memory.
Heap heapOutsideJobs;
alignas(naturalAlignment) char firstChunk[chunkSize];

thread_local Heap *heapOfJob;

Heap &currentHeap() { return heapOfJob ? *heapOfJob : heapOutsideJobs; }

} // namespace

Heap &Heap::borrow() {
  Heap &heap = *std::find_if(std::begin(heaps), std::end(heaps),
                             [](const Heap &heap) { return !heap.isBorrowed; });
  heap.isBorrowed = true;
  return heap;
}

void Heap::serveThisThread(size_t memory, size_t largestBlock) {
  used = 0;
  memoryLimit = memory;
  blockLimit = largestBlock;
  heapOfJob = this;
}

llvm::StringRef Heap::keepAnswer(llvm::StringRef answer) {
  release(std::exchange(lastAnswer, static_cast<char *>(allocate(answer.size()))));
  std::copy(answer.begin(), answer.end(), lastAnswer);
  return {lastAnswer, answer.size()};
}

size_t Heap::mappedBytes() { return totalMapped; }

void Heap::unmapAll() {
  for (uint64_t entry : mappings)
    if (entry) // NOLINTNEXTLINE(performance-no-int-to-ptr)
      munmap(reinterpret_cast<void *>((entry >> lengthBits) * pageSize),
             entry % (1 << lengthBits) * pageSize);
}

char *Heap::map(size_t size, int flags) {
  if (this == heapOfJob && used > ptrdiff_t(memoryLimit))
    abandonJob("the build needs more memory than the compiler's limits allow");
  mapping = true;
  auto *start = static_cast<char *>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0));
  if (start != MAP_FAILED && replaceMapping(0, pack(start, size))) {
    totalMapped += size;
    mapping = false;
    return start;
  }
  if (start != MAP_FAILED)
    munmap(start, size);
  if (this == heapOfJob)
    abandonJob("the host is out of memory");
  return nullptr;
}

void Heap::unmap(char *start, size_t size) {
  mapping = true;
  if (replaceMapping(pack(start, size), 0)) {
    munmap(start, size);
    totalMapped -= size;
  }
  mapping = false;
}

// Returns an aligned place for a block, with room for its header before it.
char *Heap::carve(size_t size) {
  if (size > largestCarved) {
    char *start = map(size + naturalAlignment, 0);
    return start ? start + naturalAlignment : nullptr;
  }
  if (size_t(unusedEnd - unusedStart) < size) {
    char *chunk =
        this == &heapOutsideJobs && !unusedStart ? firstChunk : map(chunkSize, MAP_POPULATE);
    if (!chunk)
      return nullptr;
    unusedStart = chunk + naturalAlignment;
    unusedEnd = chunk + chunkSize;
  }
  return std::exchange(unusedStart, unusedStart + size);
}

void *Heap::allocate(size_t size) {
  static_assert(sizeClassOf(largestKept) < sizeClasses);
  if (size > blockLimit && this == heapOfJob)
    abandonJob("the build needs more memory than the compiler's limits allow");
  size = roundUp(size + sizeof(BlockHeader));
  used += ptrdiff_t(size);
  FreeBlock *kept = size <= largestKept ? freeBlocks[sizeClassOf(size)] : nullptr;
  if (kept)
    freeBlocks[sizeClassOf(size)] = kept->next;
  void *block = kept ? static_cast<void *>(kept) : carve(size);
  if (block)
    headerOf(block) = {BlockHeader::inUse, uint32_t(size)};
  return block;
}

void *Heap::allocateAligned(size_t alignment, size_t size) {
  if (alignment <= naturalAlignment)
    return allocate(size);
  auto *outer = static_cast<char *>(allocate(llvm::SaturatingAdd(size, alignment)));
  if (!outer)
    return nullptr;
  size_t distance = alignment - uintptr_t(outer) % alignment;
  headerOf(outer + distance) = {BlockHeader::insideAnother, uint32_t(distance)};
  return outer + distance;
}

void *Heap::reallocate(void *block, size_t size) {
  if (!block)
    return allocate(size);
  size_t distance = headerOf(block).state == BlockHeader::insideAnother ? headerOf(block).size : 0;
  size_t room =
      headerOf(static_cast<char *>(block) - distance).size - sizeof(BlockHeader) - distance;
  if (size <= room)
    return block;
  void *moved = allocate(size);
  if (moved) {
    std::memcpy(moved, block, room);
    release(block);
  }
  return moved;
}

void Heap::release(void *block) {
  if (!block)
    return;
  if (headerOf(block).state == BlockHeader::insideAnother)
    block = static_cast<char *>(block) - headerOf(block).size;
  BlockHeader &header = headerOf(block);
  if (std::exchange(header.state, BlockHeader::released) != BlockHeader::inUse)
    abandonJob("the compiler crashed on this program: it damaged its own memory");
  used -= header.size;
  if (header.size > largestKept)
    return unmap(static_cast<char *>(block) - naturalAlignment, header.size + naturalAlignment);
  FreeBlock *&list = freeBlocks[sizeClassOf(header.size)];
  list = new (block) FreeBlock{list};
}

// These are all of libc's allocating functions that the library calls. A test checks that it
// imports no other.
extern "C" {

void *__wrap_malloc(size_t size) { return currentHeap().allocate(size); }

void __wrap_free(void *block) { currentHeap().release(block); }

void *__wrap_realloc(void *block, size_t size) { return currentHeap().reallocate(block, size); }

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
  return currentHeap().allocateAligned(alignment, size);
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t size) {
  *block = currentHeap().allocateAligned(alignment, size);
  return *block ? 0 : ENOMEM;
}

void *__wrap_calloc(size_t count, size_t size) {
  size = llvm::SaturatingMultiply(count, size);
  void *block = currentHeap().allocate(size);
  return block ? std::memset(block, 0, size) : nullptr;
}

char *__wrap_strdup(const char *text) {
  size_t size = std::strlen(text) + 1;
  void *copy = currentHeap().allocate(size);
  return copy ? static_cast<char *>(std::memcpy(copy, text, size)) : nullptr;
}
}
