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

struct Budget {
  size_t memory;
  size_t largestBlock;
  size_t stack;
};

// Appends to the log of the job on this thread.
class LogStream final : public llvm::raw_ostream {
public:
  LogStream() : raw_ostream(/*unbuffered=*/true) {}

private:
  void write_impl(const char *data, size_t size) override;
  uint64_t current_pos() const override { return 0; }
};

// Ends the job on this thread at once, running no destructor.
[[noreturn]] void abandonJob(const char *reason);

// Abandons the job on this thread if it is past its share of the stack.
void checkStack();

// Lets other threads link, if this one was linking.
void releaseLinker();
