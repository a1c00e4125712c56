// Reads a code object's line table.

#include "shim.h"

#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Object/ObjectFile.h>

using namespace llvm;

struct LineRow {
  uint64_t address;
  // 0 for code that belongs to no line.
  uint32_t line;
  Bytes file;
  // The whole file, if it was embedded.
  Bytes source;
};

// Gives the rows for the addresses from `start` to `start + size`, in order.
extern "C" void ochre_read_lines(Bytes executable, uint64_t start, uint64_t size, void *context,
                                 void (*receive)(void *context, LineRow row)) {
  auto file =
      object::ObjectFile::createELFObjectFile(MemoryBufferRef(executable.text(), "<binary>"));
  if (!file)
    return logAllUnhandledErrors(file.takeError(), errs());
  auto dwarf = DWARFContext::create(**file);
  DILineInfoSpecifier names(DILineInfoSpecifier::FileLineInfoKind::RelativeFilePath);
  for (auto &[address, row] : dwarf->getLineInfoForAddressRange({start}, size, names)) {
    // Only the query for one address finds the embedded source.
    std::optional<DILineInfo> single = dwarf->getLineInfoForAddress({address}, names);
    StringRef source =
        single && single->FileName == row.FileName ? single->Source.value_or("") : "";
    receive(context, {address, row.Line, StringRef(row.FileName), source});
  }
}
