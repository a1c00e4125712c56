// Numbers a program's sites and variables. analysis/src/sites.rs describes the table.
#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Support/JSON.h>

#include <map>

namespace checks {

constexpr uint32_t nullObject = 1U << 20;
constexpr uint32_t unknownObject = nullObject + 1;
constexpr uint32_t firstVariable = nullObject + 2;
// Marks an object that the launch does not write to.
constexpr uint32_t neverWritten = 1U << 31;
constexpr unsigned siteBits = 18;

class Table {
public:
  // Copies of one line share a number, if they do the same to the same object.
  uint32_t siteOf(const llvm::Instruction &access, llvm::StringRef action, uint32_t object);
  uint32_t newSite(const llvm::Instruction &instruction, llvm::StringRef action);
  uint32_t objectOf(const llvm::Value &variable);
  void setWrittenArguments(const llvm::Function &kernel, llvm::ArrayRef<unsigned> indices);
  // For a program in which any kernel may write anywhere.
  void forgetWrittenArguments() { writtenArguments.clear(); }
  void embedIn(llvm::Module &module);

private:
  using SiteKey = std::tuple<llvm::StringRef, unsigned, llvm::StringRef, uint32_t>;

  llvm::json::Array sites;
  llvm::json::Array variables;
  llvm::json::Object writtenArguments;
  std::map<SiteKey, uint32_t> siteNumbers;
  std::map<std::pair<std::string, unsigned>, uint32_t> variableNumbers;
};

} // namespace checks
