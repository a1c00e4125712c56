// What LLVM's C interface leaves out, and a correction to its code generator.

#include "shim.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/SourceMgr.h>

using namespace llvm;

// Writes the message. Returns the `srcloc` of the inline assembly that it is about, or 0.
extern "C" uint64_t ochre_describe_diagnostic(const DiagnosticInfo *info, Sink sink) {
  std::string message;
  raw_string_ostream stream(message);
  uint64_t location = 0;
  if (auto *assembler = dyn_cast<DiagnosticInfoSrcMgr>(info)) {
    const SMDiagnostic &detail = assembler->getSMDiag();
    stream << detail.getMessage();
    if (!detail.getLineContents().empty()) {
      stream << '\n' << detail.getLineContents() << '\n';
      for (char skipped : detail.getLineContents().take_front(detail.getColumnNo()))
        stream << (skipped == '\t' ? '\t' : ' ');
      stream << '^';
    }
    location = assembler->getLocCookie();
  } else if (auto *operands = dyn_cast<DiagnosticInfoInlineAsm>(info)) {
    stream << operands->getMsgStr();
    location = operands->getLocCookie();
  } else {
    DiagnosticPrinterRawOStream printer(stream);
    info->print(printer);
  }
  sink(StringRef(message).rtrim());
  return location;
}

// Replaces the flag if there is one already.
extern "C" void ochre_set_code_object_version(Module *module, uint32_t version) {
  module->setModuleFlag(Module::Error, "amdhsa_code_object_version", version);
}

// LLVM 22's StructurizeCFG hoists instructions whose latency is zero, and where three paths meet it then gives one of
// them a wrong value. No option turns that off, so no instruction has a latency of zero.
using CostKind = TargetTransformInfo::TargetCostKind;
InstructionCost realCost(const TargetTransformInfo *, const User *, ArrayRef<const Value *>, CostKind) asm(
    "__real__ZNK4llvm19TargetTransformInfo18getInstructionCostEPKNS_4UserENS_8ArrayRefIPKNS_5ValueEEENS0_14TargetCostKindE");
InstructionCost cost(const TargetTransformInfo *, const User *, ArrayRef<const Value *>, CostKind) asm(
    "__wrap__ZNK4llvm19TargetTransformInfo18getInstructionCostEPKNS_4UserENS_8ArrayRefIPKNS_5ValueEEENS0_14TargetCostKindE");
InstructionCost cost(const TargetTransformInfo *target, const User *user, ArrayRef<const Value *> operands,
                     CostKind kind) {
  InstructionCost estimate = realCost(target, user, operands, kind);
  return kind == TargetTransformInfo::TCK_Latency && estimate == 0 ? 1 : estimate;
}
