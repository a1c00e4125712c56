// Follows pointers back to the arguments and variables that they were derived from.
#pragma once

#include "table.h"

#include <llvm/IR/IRBuilder.h>

namespace checks {

// Calls one of the functions of `checks.ll`, by the rest of its name.
llvm::Value *callSupport(llvm::IRBuilder<> &builder, llvm::StringRef name,
                         llvm::ArrayRef<llvm::Value *> arguments = {});

// What is known of a pointer before the kernel runs.
struct Origin {
  // It may have come from memory, from an integer or from a caller.
  bool mayBeUnknown = false;
  // It may point to memory whose size nobody knows, such as the dispatch packet.
  bool mayBeUnbounded = false;
  // It may point to memory that other work-items can write.
  bool mayBeShared = false;
  // What it was derived from, if that is always the same.
  llvm::Value *root = nullptr;
  bool hasSeveralRoots = false;

  // Returns whether this changed.
  bool include(const Origin &other);
};

// Values that say where a pointer is in its object.
struct Bounds {
  llvm::Value *offset;
  llvm::Value *size;
  llvm::Value *writableSize;
  llvm::Value *object;
};

class Origins {
public:
  // Code for the arguments' bounds goes before `start`.
  Origins(llvm::Function &function, llvm::Instruction &start, Table &table);

  Origin originOf(llvm::Value *pointer) const;
  // Adds code that computes them. The pointer may be neither unknown nor unbounded.
  Bounds boundsOf(llvm::Value *pointer);
  // The arguments that any of these pointers may be derived from.
  static llvm::SmallVector<unsigned> argumentsBehind(llvm::SmallVector<llvm::Value *> pointers);

private:
  Bounds computeBounds(llvm::Value *pointer);
  Bounds boundsOfRoot(llvm::Value *root);
  Bounds boundsOfPhi(llvm::PHINode &phi);

  llvm::Instruction &start;
  Table &table;
  llvm::DenseMap<llvm::Value *, Origin> origins;
  llvm::DenseMap<llvm::Value *, Bounds> bounds;
};

} // namespace checks
