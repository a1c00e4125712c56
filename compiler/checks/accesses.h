// Which memory an instruction reads and writes.
#pragma once

#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/IR/Instructions.h>

namespace checks {

// Operands are held by their use, since guarding a load replaces its value.
struct Access {
  llvm::Use *pointer;
  // The operand that gives the size in bytes, or else null and the size.
  llvm::Use *length;
  uint64_t size;
  bool writes;
};

llvm::SmallVector<Access, 2> accessesOf(llvm::Instruction &instruction);

// A mask of the elements that the source means a vector's load or store to touch. Clang loads a
// whole vector to read `p->x`, and loads and stores it to write `p->x`.
uint32_t elementsMeant(llvm::Instruction &access);

// The loads that only give a compare-and-swap its first guess. A stale value does no harm there.
llvm::SmallPtrSet<llvm::Instruction *, 4> findGuesses(llvm::Function &function);

} // namespace checks
