// What the shim's files share. src/shim.rs mirrors the types that cross to Rust.
#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/raw_ostream.h>

struct Bytes {
  const char *data;
  size_t size;

  Bytes(llvm::StringRef text = {}) : data(text.data()), size(text.size()) {}
  llvm::StringRef text() const { return {data, size}; }
};

// Receives bytes that live only for the call.
struct Sink {
  void *context;
  void (*receive)(void *context, Bytes bytes);

  void operator()(llvm::StringRef text) const { receive(context, text); }
};

// Whether this thread is running a job.
bool isInJob();

// Appends to the log of the job on this thread.
void writeLog(llvm::StringRef text);

class LogStream final : public llvm::raw_ostream {
public:
  LogStream() : raw_ostream(/*unbuffered=*/true) {}

private:
  void write_impl(const char *data, size_t size) override { writeLog({data, size}); }
  uint64_t current_pos() const override { return 0; }
};

// Logs the reason and abandons the job on this thread, which never runs again. job.h says what
// becomes of its state.
[[noreturn]] void abandonJob(llvm::StringRef reason);
