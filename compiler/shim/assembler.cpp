// Assembles a whole file, which LLVM's C interface cannot do.

#include "shim.h"

#include <llvm/MC/MCAsmBackend.h>
#include <llvm/MC/MCCodeEmitter.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCObjectFileInfo.h>
#include <llvm/MC/MCObjectWriter.h>
#include <llvm/MC/MCParser/MCAsmParser.h>
#include <llvm/MC/MCParser/MCTargetAsmParser.h>
#include <llvm/MC/MCStreamer.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/VirtualFileSystem.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

extern "C" bool ochre_assemble(const TargetMachine *machine, Bytes name, Bytes text, bool debug,
                               Sink output) {
  const Target &target = machine->getTarget();
  const MCSubtargetInfo &subtarget = *machine->getMCSubtargetInfo();
  const MCTargetOptions &options = machine->Options.MCOptions;

  // The source manager prints errors on the standard error stream, which process.cpp sends to the
  // log.
  SourceMgr sources(vfs::getRealFileSystem());
  sources.AddNewSourceBuffer(MemoryBuffer::getMemBufferCopy(text.text(), name.text()), SMLoc());
  MCContext context(machine->getTargetTriple(), machine->getMCAsmInfo(),
                    machine->getMCRegisterInfo(), &subtarget, &sources, &options);
  std::unique_ptr<MCObjectFileInfo> format(target.createMCObjectFileInfo(context, /*PIC=*/true));
  context.setObjectFileInfo(format.get());
  context.setGenDwarfForAssembly(debug);
  if (debug)
    context.setGenDwarfRootFile(name.text(), text.text());

  SmallString<0> object;
  raw_svector_ostream stream(object);
  std::unique_ptr<MCAsmBackend> backend(
      target.createMCAsmBackend(subtarget, *machine->getMCRegisterInfo(), options));
  std::unique_ptr<MCObjectWriter> writer = backend->createObjectWriter(stream);
  std::unique_ptr<MCCodeEmitter> emitter(
      target.createMCCodeEmitter(*machine->getMCInstrInfo(), context));
  std::unique_ptr<MCStreamer> streamer(
      target.createMCObjectStreamer(machine->getTargetTriple(), context, std::move(backend),
                                    std::move(writer), std::move(emitter), subtarget));
  std::unique_ptr<MCAsmParser> parser(
      createMCAsmParser(sources, context, *streamer, *machine->getMCAsmInfo()));
  std::unique_ptr<MCTargetAsmParser> syntax(
      target.createMCAsmParser(subtarget, *parser, *machine->getMCInstrInfo(), options));
  parser->setTargetParser(*syntax);
  if (parser->Run(/*NoInitialTextSection=*/false) || context.hadError())
    return false;
  output(object);
  return true;
}
