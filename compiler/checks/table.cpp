#include "table.h"

#include "../shim/shim.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

using namespace llvm;

namespace checks {
namespace {

std::string asText(StringRef bytes) {
  return json::isUTF8(bytes) ? bytes.str() : json::fixUTF8(bytes);
}

std::pair<StringRef, unsigned> lineOf(const Instruction &instruction) {
  const DILocation *location = instruction.getDebugLoc().get();
  while (location && location->getLine() == 0)
    location = location->getInlinedAt();
  if (!location)
    return {"<source>", 0};
  return {location->getFilename(), location->getLine()};
}

// Clang calls a kernel's variable `kernel.name`. Inlining and SROA add suffixes after a dot.
StringRef sourceName(const Value &variable) {
  auto [first, rest] = variable.getName().split('.');
  StringRef second = rest.split('.').first;
  if (!isa<GlobalVariable>(variable) || second.empty() || isDigit(second.front()))
    return first;
  return first == "__const" ? variable.getName().rsplit('.').second : second;
}

StringRef spaceName(unsigned space) {
  switch (space) {
  case AMDGPUAS::LOCAL_ADDRESS:
    return "local";
  case AMDGPUAS::CONSTANT_ADDRESS:
    return "constant";
  case AMDGPUAS::PRIVATE_ADDRESS:
    return "private";
  default:
    return "global";
  }
}

} // namespace

uint32_t Table::siteOf(const Instruction &access, StringRef action, uint32_t object) {
  auto [file, line] = lineOf(access);
  auto [entry, isNew] = siteNumbers.try_emplace({file, line, action, object});
  if (isNew)
    entry->second = newSite(access, action);
  return entry->second;
}

uint32_t Table::newSite(const Instruction &instruction, StringRef action) {
  if (sites.size() >> siteBits)
    abandonJob("the program has more than 262,144 places to check");
  auto [file, line] = lineOf(instruction);
  sites.push_back(json::Object{{"file", asText(file)}, {"line", line}, {"action", action}});
  return sites.size() - 1;
}

uint32_t Table::objectOf(const Value &variable) {
  std::string name = asText(sourceName(variable));
  unsigned space = variable.getType()->getPointerAddressSpace();
  auto [entry, isNew] = variableNumbers.try_emplace({name, space}, variables.size());
  if (isNew)
    variables.push_back(json::Object{{"name", name}, {"space", spaceName(space)}});
  return firstVariable + entry->second;
}

void Table::setWrittenArguments(const Function &kernel, ArrayRef<unsigned> indices) {
  writtenArguments[asText(kernel.getName())] = json::Array(indices);
}

void Table::embedIn(Module &module) {
  std::string text;
  raw_string_ostream(text) << json::Value(
      json::Object{{"sites", std::move(sites)},
                   {"variables", std::move(variables)},
                   {"written_arguments", std::move(writtenArguments)}});
  Constant *content = ConstantDataArray::getString(module.getContext(), text, /*AddNull=*/false);
  auto *table = new GlobalVariable(module, content->getType(), /*isConstant=*/true,
                                   GlobalValue::PrivateLinkage, content, "__ochre_sites", nullptr,
                                   GlobalValue::NotThreadLocal, AMDGPUAS::CONSTANT_ADDRESS);
  table->setSection(".ochre.sites");
  appendToUsed(module, table);
}

} // namespace checks
