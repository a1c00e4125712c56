// Operations on IR and diagnostics that LLVM's C interface lacks.

#include "shim.h"

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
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

// Forbids fusing a product with the sum that uses it, except where unsafe math was asked for.
extern "C" void ochre_forbid_contraction(Module *module) {
  for (Function &function : *module)
    for (Instruction &operation : make_early_inc_range(instructions(function))) {
      if (!isa<FPMathOperator>(operation) || operation.hasAllowReassoc())
        continue;
      operation.setHasAllowContract(false);
      auto *call = dyn_cast<IntrinsicInst>(&operation);
      if (!call || call->getIntrinsicID() != Intrinsic::fmuladd)
        continue;
      IRBuilder<> builder(call);
      Value *product = builder.CreateFMulFMF(call->getArgOperand(0), call->getArgOperand(1), call);
      call->replaceAllUsesWith(builder.CreateFAddFMF(product, call->getArgOperand(2), call));
      call->eraseFromParent();
    }
}
