// Tells the emulator what the source does. analysis/src/probe.rs describes the protocol.
#pragma once

#include "accesses.h"
#include "origins.h"

namespace checks {

// An access with all that was worked out for it before the code changed.
struct PlannedAccess : Access {
  Origin origin;
  // Only if the origin is known.
  std::optional<Bounds> bounds;
  uint32_t site;
  uint32_t elements;
  bool isGuess;
};

class Probes {
public:
  // Computes the work-item's ids before `start`.
  explicit Probes(llvm::Instruction &start);

  void addStart(llvm::Instruction &start, bool seesAllLocalWrites);
  void addEnd(llvm::Instruction &exit);
  void addFence(llvm::FenceInst &fence);
  void addBarrier(llvm::CallBase &barrier, uint32_t site);
  // This may split the instruction's block.
  void addAccess(llvm::Instruction &instruction, const PlannedAccess &access);

  llvm::Value *const item;
  llvm::Value *const group;

private:
  // Those that are null are not needed.
  struct Operands {
    llvm::Value *address = nullptr;
    llvm::Value *size = nullptr;
    llvm::Value *value = nullptr;
    llvm::Value *object = nullptr;
    llvm::Value *offset = nullptr;
  };

  void emit(llvm::IRBuilder<> &builder, uint32_t event, uint32_t details, const Operands &operands);
  llvm::Value *hashOf(llvm::IRBuilder<> &builder, llvm::Value *written);
};

} // namespace checks
