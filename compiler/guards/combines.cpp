// Guards that refuse some of the target's rewrites of the selection graph.
//
// These faults need shapes that arise only in that graph, once types are legal, so no pass on IR
// can see them all. LLVM has no hook here, so the link puts `combine`, at the end of this file, in
// place of the target's own function.

#include "steps.h"

#include <llvm/CodeGen/SelectionDAG.h>
#include <llvm/CodeGen/SelectionDAGTargetInfo.h>
#include <llvm/CodeGen/TargetLowering.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

using namespace llvm;

namespace guards {
namespace {

// The target's own opcodes are not in LLVM's headers.
bool isTargetNode(SDValue value, StringRef name, const SelectionDAG &graph) {
  const char *actual = value->isTargetOpcode()
                           ? graph.getSelectionDAGInfo().getTargetNodeName(value.getOpcode())
                           : nullptr;
  return actual && StringRef(actual).rsplit("::").second == name;
}

// Where a byte comes from: byte `index` of `source`. With no source, it is the constant `index`.
struct Byte {
  SDValue source;
  uint64_t index;

  bool is(uint64_t number) const { return !source && index == number; }
  bool operator==(const Byte &other) const {
    return source == other.source && index == other.index;
  }
};

// Follows a byte back through the operations that only move bytes. Where it is unsure, it stops.
class ByteTracer {
public:
  explicit ByteTracer(const SelectionDAG &graph) : graph(graph) {}

  Byte trace(SDValue value, uint64_t index) {
    std::optional<Byte> found;
    if (stepsLeft > 0 && hasWholeBytes(value)) {
      --stepsLeft;
      found = value.getValueType().isVector() ? throughAnyType(value, index)
                                              : throughScalar(value, index);
    }
    return found.value_or(Byte{value, index});
  }

private:
  static bool hasWholeBytes(SDValue value) {
    EVT type = value.getValueType();
    return (type.isInteger() || type.isFloatingPoint()) && type.getScalarSizeInBits() % 8 == 0;
  }

  static uint64_t sizeOf(EVT type) { return type.getFixedSizeInBits() / 8; }

  // The constant operand as a count of bytes, if it is a whole one below `size`.
  static std::optional<uint64_t> bytesShifted(SDValue count, uint64_t size) {
    auto *bits = dyn_cast<ConstantSDNode>(count);
    if (!bits || bits->getZExtValue() % 8 != 0 || bits->getZExtValue() / 8 >= size)
      return std::nullopt;
    return bits->getZExtValue() / 8;
  }

  std::optional<Byte> throughAnyType(SDValue value, uint64_t index) {
    switch (value.getOpcode()) {
    case ISD::BITCAST:
      return trace(value.getOperand(0), index);
    case ISD::BUILD_VECTOR:
    case ISD::BUILD_PAIR:
    case ISD::CONCAT_VECTORS: {
      uint64_t part = sizeOf(value.getValueType()) / value.getNumOperands();
      return trace(value.getOperand(index / part), index % part);
    }
    case ISD::AND:
    case ISD::OR: {
      uint64_t neutral = value.getOpcode() == ISD::AND ? 0xff : 0;
      Byte right = trace(value.getOperand(1), index), left = trace(value.getOperand(0), index);
      if (right.is(neutral) || left.is(neutral ^ 0xff))
        return left;
      if (left.is(neutral) || right.is(neutral ^ 0xff))
        return right;
      return std::nullopt;
    }
    default:
      return std::nullopt;
    }
  }

  std::optional<Byte> throughShift(SDValue value, uint64_t index) {
    uint64_t size = sizeOf(value.getValueType());
    std::optional<uint64_t> count = bytesShifted(value->ops().back(), size);
    if (!count)
      return std::nullopt;
    if (value.getOpcode() == ISD::SHL)
      return index < *count ? Byte{{}, 0} : trace(value.getOperand(0), index - *count);
    if (index + *count < size)
      return trace(value.getOperand(value.getOpcode() == ISD::FSHR ? 1 : 0), index + *count);
    if (value.getOpcode() == ISD::SRA)
      return std::nullopt;
    return value.getOpcode() == ISD::SRL ? Byte{{}, 0}
                                         : trace(value.getOperand(0), index + *count - size);
  }

  std::optional<Byte> throughPermutation(SDValue value, uint64_t index) {
    constexpr uint64_t selectsZero = 0x0c;
    auto *selectors = dyn_cast<ConstantSDNode>(value.getOperand(2));
    if (!selectors)
      return std::nullopt;
    uint64_t selector = selectors->getZExtValue() >> index * 8 & 0xff;
    if (selector < 8)
      return trace(value.getOperand(selector < 4 ? 1 : 0), selector % 4);
    if (selector >= selectsZero)
      return Byte{{}, selector == selectsZero ? 0U : 0xffU};
    return std::nullopt;
  }

  // An extension keeps the operand's bytes, as far as the `narrow` type reaches.
  std::optional<Byte> throughExtension(SDValue value, uint64_t index, EVT narrow, bool addsZeros) {
    if (index < sizeOf(narrow))
      return trace(value.getOperand(0), index);
    if (addsZeros && narrow.isByteSized())
      return Byte{{}, 0};
    return std::nullopt;
  }

  std::optional<Byte> throughScalar(SDValue value, uint64_t index) {
    switch (unsigned opcode = value.getOpcode()) {
    case ISD::Constant:
      return Byte{{}, value->getAsAPIntVal().extractBitsAsZExtValue(8, index * 8)};
    case ISD::SHL:
    case ISD::SRL:
    case ISD::SRA:
    case ISD::ROTR:
    case ISD::FSHR:
      return throughShift(value, index);
    case ISD::BSWAP:
      return trace(value.getOperand(0), sizeOf(value.getValueType()) - 1 - index);
    case ISD::TRUNCATE:
    case ISD::AssertSext:
    case ISD::AssertZext:
      return trace(value.getOperand(0), index);
    case ISD::ANY_EXTEND:
    case ISD::SIGN_EXTEND:
    case ISD::ZERO_EXTEND:
      return throughExtension(value, index, value.getOperand(0).getValueType(),
                              opcode == ISD::ZERO_EXTEND);
    case ISD::SIGN_EXTEND_INREG:
      return throughExtension(value, index, cast<VTSDNode>(value.getOperand(1))->getVT(), false);
    case ISD::EXTRACT_VECTOR_ELT: {
      uint64_t laneSize = value.getOperand(0).getScalarValueSizeInBits() / 8;
      auto *lane = dyn_cast<ConstantSDNode>(value.getOperand(1));
      if (!lane || !hasWholeBytes(value.getOperand(0)) || index >= laneSize ||
          lane->getZExtValue() >= value.getOperand(0).getValueType().getVectorNumElements())
        return std::nullopt;
      return trace(value.getOperand(0), lane->getZExtValue() * laneSize + index);
    }
    case ISD::LOAD:
      if (ISD::isZEXTLoad(value.getNode()) &&
          index >= cast<LoadSDNode>(value)->getMemoryVT().getStoreSize())
        return Byte{{}, 0};
      return std::nullopt;
    default:
      return isTargetNode(value, "PERM", graph) ? throughPermutation(value, index)
                                                : throughAnyType(value, index);
    }
  }

  const SelectionDAG &graph;
  unsigned stepsLeft = 200;
};

} // namespace

// LLVM turns a sum of products into `v_dot4` even if the factors are wider than bytes, or other
// operations lie between the terms. The rewrite is refused outright: programs that want the
// instruction can call `dot`.
bool formsByteDotProduct(SDNode &node, SDValue replacement, SelectionDAG &) {
  if (node.getOpcode() != ISD::ADD)
    return false;
  while (ISD::isExtOpcode(replacement.getOpcode()) || replacement.getOpcode() == ISD::TRUNCATE)
    replacement = replacement.getOperand(0);
  return replacement.getOpcode() == ISD::INTRINSIC_WO_CHAIN &&
         is_contained({Intrinsic::amdgcn_sdot4, Intrinsic::amdgcn_udot4},
                      replacement.getConstantOperandVal(0));
}

// LLVM turns two contracted products of halves into `v_dot2_f32_f16`, which flushes denormals even
// when the program keeps them.
bool formsHalfDotProduct(SDNode &node, SDValue replacement, SelectionDAG &graph) {
  return node.getOpcode() == ISD::FMA && isTargetNode(replacement, "FDOT2", graph) &&
         graph.getDenormalMode(MVT::f32) != DenormalMode::getPreserveSign();
}

// LLVM turns shifts and masks that pack bytes into one `v_perm`. Its search for each byte's source
// makes several mistakes, such as taking sign bits for data or for zeros. The instruction is worth
// having, so each rewrite is kept if every byte can be traced to the same source before and after.
bool movesWrongBytes(SDNode &node, SDValue replacement, SelectionDAG &graph) {
  EVT type = node.getValueType(0);
  if ((node.getOpcode() != ISD::OR && node.getOpcode() != ISD::FSHR) ||
      (type != MVT::i32 && type != MVT::v2i32))
    return false;
  return replacement.getValueType() != type ||
         !all_of(seq(type.getFixedSizeInBits() / 8), [&](uint64_t index) {
           return ByteTracer(graph).trace({&node, 0}, index) ==
                  ByteTracer(graph).trace(replacement, index);
         });
}

// LLVM turns `(x + y) + carry` into one addition. The carry out of that also includes the carry of
// `x + y`, which is wrong if anything uses it.
bool changesCarry(SDNode &node, SelectionDAG &) {
  return (node.getOpcode() == ISD::UADDO_CARRY || node.getOpcode() == ISD::USUBO_CARRY) &&
         node.hasAnyUseOfValue(1);
}

// To save a constant, LLVM turns `x < k || x > k ? y : k` into `x < k || x > k ? y : x`. When `x`
// is a NaN, that gives the NaN instead of `k`.
bool selectsNan(SDNode &node, SelectionDAG &) {
  SDValue test = node.getOpcode() == ISD::SELECT ? node.getOperand(0) : SDValue();
  return test && test.getOpcode() == ISD::SETCC &&
         cast<CondCodeSDNode>(test.getOperand(2))->get() == ISD::SETONE &&
         isa<ConstantFPSDNode>(node.getOperand(2));
}

// LLVM turns the negation of a median into the median of the negated operands. A NaN sorts lowest
// whatever its sign, so a clamped NaN then gives the wrong bound.
bool negatesMedian(SDNode &node, SelectionDAG &graph) {
  return node.getOpcode() == ISD::FNEG && isTargetNode(node.getOperand(0), "FMED3", graph) &&
         !node.getFlags().hasNoNaNs();
}

// To negate a double that is built from two words, LLVM negates only the last word. It does the
// same to a vector that is built from words, and so leaves the other elements as they were.
bool negatesOnlyLastElement(SDNode &node, SelectionDAG &) {
  return node.getOpcode() == ISD::FNEG && node.getValueType(0).isVector() &&
         node.getOperand(0).getOpcode() == ISD::BITCAST &&
         node.getOperand(0).getOperand(0).getOpcode() == ISD::BUILD_VECTOR;
}

// LLVM turns a minimum of a maximum into a median if the bounds are in order. It wrongly counts a
// lower bound of +0 and an upper bound of -0 as in order.
bool clampsBetweenZeros(SDNode &node, SelectionDAG &) {
  auto isBoundedByZero = [](const SDNode &extreme) {
    auto *bound =
        extreme.getNumOperands() == 2 ? isConstOrConstSplatFP(extreme.getOperand(1)) : nullptr;
    return bound && bound->isZero();
  };
  return is_contained({ISD::FMINNUM, ISD::FMINNUM_IEEE, ISD::FMINIMUMNUM, ISD::FMINIMUM},
                      node.getOpcode()) &&
         isBoundedByZero(node) && isBoundedByZero(*node.getOperand(0).getNode());
}

} // namespace guards

using Combine = SDValue(const TargetLowering *, SDNode *, TargetLowering::DAGCombinerInfo &);
Combine realCombine asm("__real__ZNK4llvm16SITargetLowering17PerformDAGCombineEPNS_6SDNodeE"
                        "RNS_14TargetLowering15DAGCombinerInfoE");
Combine combine asm("__wrap__ZNK4llvm16SITargetLowering17PerformDAGCombineEPNS_6SDNodeE"
                    "RNS_14TargetLowering15DAGCombinerInfoE");

SDValue combine(const TargetLowering *target, SDNode *node,
                TargetLowering::DAGCombinerInfo &combiner) {
  if (guards::skipsCombine(*node, combiner.DAG))
    return SDValue();
  // It is safe to drop a rewrite after it was made. Those that the guards check change no existing
  // node, and LLVM deletes new nodes that nothing uses.
  SDValue replacement = realCombine(target, node, combiner);
  bool isProposal = replacement && replacement.getNode() != node;
  return isProposal && guards::isWrongCombine(*node, replacement, combiner.DAG) ? SDValue()
                                                                                : replacement;
}
