// Runs LLD with its input and output in memory. The link replaces the two functions through which
// LLD would open files.

#include "shim.h"

#include <lld/Common/CommonLinkerContext.h>
#include <lld/Common/Driver.h>
#include <llvm/Support/FileOutputBuffer.h>
#include <llvm/Support/MemoryBuffer.h>

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace llvm;

namespace {

constexpr char inputName[] = "<object>";

// LLD keeps its state in globals, so only one job may link at a time.
std::mutex linker;

struct Link {
  Bytes input;
  Sink output;
};
thread_local Link *activeLink;

class OutputBuffer final : public FileOutputBuffer {
public:
  OutputBuffer(StringRef path, size_t size) : FileOutputBuffer(path), bytes(size) {}
  uint8_t *getBufferStart() const override { return bytes.data(); }
  uint8_t *getBufferEnd() const override { return bytes.data() + bytes.size(); }
  size_t getBufferSize() const override { return bytes.size(); }
  Error commit() override {
    activeLink->output({reinterpret_cast<char *>(bytes.data()), bytes.size()});
    return Error::success();
  }

private:
  mutable std::vector<uint8_t> bytes;
};

} // namespace

using FileResult = ErrorOr<std::unique_ptr<MemoryBuffer>>;
FileResult realGetFile(const Twine &, bool, bool, bool, std::optional<Align>) asm(
    "__real__ZN4llvm12MemoryBuffer7getFileERKNS_5TwineEbbbSt8optionalINS_5AlignEE");
FileResult getFile(const Twine &, bool, bool, bool, std::optional<Align>) asm(
    "__wrap__ZN4llvm12MemoryBuffer7getFileERKNS_5TwineEbbbSt8optionalINS_5AlignEE");
FileResult getFile(const Twine &path, bool isText, bool endsInZero, bool isVolatile,
                   std::optional<Align> alignment) {
  if (activeLink && path.str() == inputName)
    return MemoryBuffer::getMemBufferCopy(activeLink->input.text(), inputName);
  return realGetFile(path, isText, endsInZero, isVolatile, alignment);
}

using OutputResult = Expected<std::unique_ptr<FileOutputBuffer>>;
OutputResult
createOutput(StringRef, size_t,
             unsigned) asm("__wrap__ZN4llvm16FileOutputBuffer6createENS_9StringRefEmj");
OutputResult createOutput(StringRef path, size_t size, unsigned) {
  return std::make_unique<OutputBuffer>(path, size);
}

extern "C" bool ochre_link(Bytes object, Sink output) {
  const char *arguments[] = {"ld.lld",      "-shared", "--no-undefined", "--no-dependent-libraries",
                             "--threads=1", "-o",      "/dev/null",      inputName};
  Link link{object, output};
  LogStream log;
  std::lock_guard held(linker);
  activeLink = &link;
  bool linked = lld::elf::link(arguments, log, log, /*exitEarly=*/false, /*disableOutput=*/false);
  lld::CommonLinkerContext::destroy();
  activeLink = nullptr;
  return linked;
}
