// Guards that change Clang's syntax tree before it becomes IR.

#include "steps.h"

#include <clang/AST/ASTContext.h>
#include <clang/AST/Expr.h>
#include <clang/AST/RecordLayout.h>
#include <clang/Basic/Builtins.h>
#include <clang/Basic/TargetInfo.h>
#include <clang/CodeGen/CodeGenABITypes.h>
#include <llvm/ADT/BitVector.h>
#include <llvm/IR/DataLayout.h>
#include <llvm/IR/DerivedTypes.h>

using namespace clang;

namespace guards {
namespace {

// Returns what should stand in the place of an expression, which may be the same.
using Rewrite = llvm::function_ref<Expr *(Expr &expression, const Stmt *parent)>;

void rewriteInside(Stmt &parent, Rewrite rewrite) {
  if (auto *block = dyn_cast<BlockExpr>(&parent))
    rewriteInside(*block->getBody(), rewrite);
  for (Stmt *&child : parent.children()) {
    if (!child)
      continue;
    rewriteInside(*child, rewrite);
    if (auto *expression = dyn_cast<Expr>(child))
      child = rewrite(*expression, &parent);
  }
}

void rewriteExpressions(Decl &declaration, Rewrite rewrite) {
  if (auto *variable = dyn_cast<VarDecl>(&declaration); variable && variable->hasInit()) {
    rewriteInside(*variable->getInit(), rewrite);
    *variable->getInitAddress() = rewrite(*variable->getInit(), nullptr);
  } else if (auto *function = dyn_cast<FunctionDecl>(&declaration);
             function && function->doesThisDeclarationHaveABody()) {
    rewriteInside(*function->getBody(), rewrite);
  }
}

Expr *convert(ASTContext &context, Expr &value, QualType type, CastKind kind) {
  return ImplicitCastExpr::Create(context, type, kind, &value, nullptr, VK_PRValue, {});
}

// Marks the bytes in which a C type may hold data. Returns whether it holds a union.
bool markData(const ASTContext &context, QualType type, uint64_t offset, llvm::BitVector &bytes) {
  bool holdsUnion = type->isUnionType();
  if (const RecordDecl *record = type->getAsRecordDecl()) {
    for (const FieldDecl *field : record->fields())
      holdsUnion |=
          markData(context, field->getType(), offset + context.getFieldOffset(field) / 8, bytes);
  } else if (const ConstantArrayType *array = context.getAsConstantArrayType(type)) {
    uint64_t stride = context.getTypeSizeInChars(array->getElementType()).getQuantity();
    for (uint64_t index = 0; stride && index < array->getZExtSize(); ++index)
      holdsUnion |= markData(context, array->getElementType(), offset + index * stride, bytes);
  } else if (!type->isIncompleteType()) {
    const auto *vector = type->getAs<VectorType>();
    uint64_t bits = vector
                        ? vector->getNumElements() * context.getTypeSize(vector->getElementType())
                        : context.getTypeSize(type);
    bytes.set(std::min<uint64_t>(offset, bytes.size()),
              std::min<uint64_t>(offset + bits / 8, bytes.size()));
  }
  return holdsUnion;
}

// Clears the bytes that a value of an IR type carries.
void clearCarried(const llvm::DataLayout &layout, llvm::Type *type, uint64_t offset,
                  llvm::BitVector &bytes) {
  if (auto *structure = dyn_cast<llvm::StructType>(type)) {
    for (auto [index, member] : llvm::enumerate(structure->elements()))
      clearCarried(layout, member,
                   offset + layout.getStructLayout(structure)->getElementOffset(index), bytes);
  } else if (auto *array = dyn_cast<llvm::ArrayType>(type)) {
    uint64_t stride = layout.getTypeAllocSize(array->getElementType());
    for (uint64_t index = 0; stride && index < array->getNumElements(); ++index)
      clearCarried(layout, array->getElementType(), offset + index * stride, bytes);
  } else {
    bytes.reset(offset, offset + layout.getTypeStoreSize(type));
  }
}

} // namespace

// Clang passes a small structure or union as a value of its IR type. A union's IR type is that of
// just one member, so data that another member keeps in that member's padding is lost. Such records
// are passed by address instead.
void passLossyUnionsByAddress(const ParsedDeclaration &source) {
  // Smaller records go as integers, and larger ones by address.
  constexpr int64_t smallestAsValue = 9, largestAsValue = 1024;
  auto *record = dyn_cast<RecordDecl>(&source.declaration);
  if (!record || !record->isCompleteDefinition() || record->isInvalidDecl())
    return;
  QualType type = source.context.getCanonicalTagType(record);
  int64_t size = source.context.getTypeSizeInChars(type).getQuantity();
  if (size < smallestAsValue || size > largestAsValue)
    return;
  llvm::BitVector lost(size);
  if (!markData(source.context, type, 0, lost))
    return;
  llvm::DataLayout layout(source.context.getTargetInfo().getDataLayoutString());
  clearCarried(layout, CodeGen::convertTypeForMemory(source.generator, type), 0, lost);
  if (lost.any())
    record->setArgPassingRestrictions(RecordArgPassingKind::CannotPassInRegs);
}

// With the generic address space, Clang gives parameters and temporaries a generic address but
// treats it as a private one, which is half as wide. Comparing the address makes invalid IR, and
// storing it overwrites what lies next to the pointer. An explicit conversion corrects its width.
void castPrivateAddresses(const ParsedDeclaration &source) {
  if (!source.context.getLangOpts().OpenCLGenericAddressSpace ||
      !isa<FunctionDecl>(source.declaration))
    return;
  rewriteExpressions(source.declaration, [&](Expr &expression, const Stmt *parent) {
    auto *unary = dyn_cast<UnaryOperator>(&expression);
    auto *cast = dyn_cast<CastExpr>(&expression);
    bool takesAddress =
        (unary && unary->getOpcode() == UO_AddrOf) ||
        (cast && cast->getCastKind() == CK_ArrayToPointerDecay && !isa<ArraySubscriptExpr>(parent));
    QualType type = expression.getType();
    if (!takesAddress || !type->isPointerType() ||
        type->getPointeeType().getAddressSpace() != LangAS::opencl_private)
      return &expression;
    return convert(source.context, expression, type, CK_AddressSpaceConversion);
  });
}

// Clang crashes when it looks for the literal behind a block in parentheses.
void stripParenthesesFromBlocks(const ParsedDeclaration &source) {
  if (source.context.getLangOpts().Blocks)
    rewriteExpressions(source.declaration, [](Expr &expression, const Stmt *) {
      bool isBlock = !expression.getType().isNull() && expression.getType()->isBlockPointerType();
      return isBlock ? expression.IgnoreParens() : &expression;
    });
}

// Clang converts `CLK_NULL_QUEUE` as if a queue were a pointer, and crashes on its pointee.
void convertNullQueues(const ParsedDeclaration &source) {
  if (source.context.getLangOpts().Blocks)
    rewriteExpressions(source.declaration, [](Expr &expression, const Stmt *) {
      auto *cast = dyn_cast<CastExpr>(&expression);
      if (cast && cast->getCastKind() == CK_NullToPointer && cast->getType()->isQueueT())
        cast->setCastKind(CK_ZeroToOCLOpaqueType);
      return &expression;
    });
}

// When `?:` chooses between a `void *` and a pointer into another address space, Clang mixes the
// numbers of the two spaces, and converts neither pointer.
void convertChosenPointers(const ParsedDeclaration &source) {
  ASTContext &context = source.context;
  if (!context.getLangOpts().OpenCLGenericAddressSpace)
    return;
  rewriteExpressions(source.declaration, [&](Expr &expression, const Stmt *) {
    auto *choice = dyn_cast<ConditionalOperator>(&expression);
    if (!choice || !choice->getType()->isVoidPointerType())
      return &expression;
    auto spaceOf = [](const Expr *pointer) {
      return pointer->getType()->getPointeeType().getAddressSpace();
    };
    SmallVector<ImplicitCastExpr *, 2> arms;
    for (Expr *arm : {choice->getTrueExpr(), choice->getFalseExpr()})
      if (auto *cast = dyn_cast<ImplicitCastExpr>(arm);
          cast && llvm::is_contained({CK_NoOp, CK_BitCast}, cast->getCastKind()) &&
          spaceOf(cast) != spaceOf(cast->getSubExpr()))
        arms.push_back(cast);
    QualType generic = context.getPointerType(
        context.getAddrSpaceQualType(context.VoidTy, LangAS::opencl_generic));
    for (ImplicitCastExpr *arm : arms) {
      arm->setCastKind(CK_AddressSpaceConversion);
      arm->setType(generic);
      choice->setType(generic);
    }
    return &expression;
  });
}

// `__builtin_readcyclecounter` and `__builtin_readsteadycounter` return `unsigned long long`, which
// has 128 bits in OpenCL C, but Clang generates a 64-bit value for them.
void widenCounters(const ParsedDeclaration &source) {
  rewriteExpressions(source.declaration, [&](Expr &expression, const Stmt *) {
    auto *call = dyn_cast<CallExpr>(&expression);
    unsigned callee = call ? call->getBuiltinCallee() : 0;
    if (callee != Builtin::BI__builtin_readcyclecounter &&
        callee != Builtin::BI__builtin_readsteadycounter)
      return &expression;
    call->setType(source.context.UnsignedLongTy);
    return convert(source.context, *call, source.context.UnsignedLongLongTy, CK_IntegralCast);
  });
}

} // namespace guards
