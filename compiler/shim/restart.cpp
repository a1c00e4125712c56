#include "restart.h"

#include "heap.h"

#include <algorithm>
#include <cstring>
#include <elf.h>
#include <sys/mman.h>

using Constructor = void (*)(int, char **, char **);

// The linker defines these.
#pragma GCC visibility push(hidden)
extern char libraryStart[] asm("__ehdr_start"), codeEnd[] asm("_etext");
extern char survivorsStart[] asm("__start_ochre_survivors");
extern char survivorsEnd[] asm("__stop_ochre_survivors");
extern Constructor constructorsStart[] asm("__init_array_start");
extern Constructor constructorsEnd[] asm("__init_array_end");
#pragma GCC visibility pop

namespace {

// A copy of the library's variables as they were before any constructor ran.
SURVIVES_RESTART char *firstValues;

// The last segment holds every variable: first those that have a value in the file, then those that
// start as zero.
const Elf64_Phdr &variables() {
  auto &header = *reinterpret_cast<Elf64_Ehdr *>(libraryStart);
  auto *segment =
      reinterpret_cast<Elf64_Phdr *>(libraryStart + header.e_phoff) + header.e_phnum - 1;
  while (segment->p_type != PT_LOAD)
    --segment;
  return *segment;
}

void rememberFirstValues() {
  if (firstValues)
    return;
  const Elf64_Phdr &segment = variables();
  void *copy =
      mmap(nullptr, segment.p_filesz, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED)
    return;
  firstValues =
      static_cast<char *>(std::memcpy(copy, libraryStart + segment.p_vaddr, segment.p_filesz));
  mprotect(copy, segment.p_filesz, PROT_READ);
}

[[gnu::section(".init_array.00000"), gnu::used]] void (*firstConstructor)() = rememberFirstValues;

} // namespace

bool canRestart() { return firstValues != nullptr; }

void discardLibraryState() {
  Heap::unmapAll();
  const Elf64_Phdr &segment = variables();
  char *start = libraryStart + segment.p_vaddr;
  std::copy(firstValues, firstValues + (survivorsStart - start), start);
  std::copy(firstValues + (survivorsEnd - start), firstValues + segment.p_filesz, survivorsEnd);
  std::fill(start + segment.p_filesz, start + segment.p_memsz, 0);
}

void runConstructors() {
  for (Constructor *construct = constructorsStart; construct != constructorsEnd; ++construct)
    (*construct)(0, nullptr, nullptr);
}

bool isLibraryCode(uintptr_t address) {
  return address >= uintptr_t(libraryStart) && address < uintptr_t(codeEnd);
}
