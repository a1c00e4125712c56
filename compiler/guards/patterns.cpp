// Guards that change the finished selection graph, so that a faulty pattern does not match it.
//
// These faults involve constants, and some values become constant only in that graph. LLVM has no
// hook here, so the link puts `prepare` in place of the target's own function.

#include "steps.h"

#include <llvm/CodeGen/SelectionDAG.h>
#include <llvm/CodeGen/SelectionDAGISel.h>

using namespace llvm;

namespace guards {
namespace {

bool isExactly(SDValue value, double number) {
  auto *constant = dyn_cast<ConstantFPSDNode>(value);
  return constant && constant->isExactlyValue(number);
}

} // namespace

// LLVM selects `0 - x` as a negation, which gives -0 for +0. `-x + 0` is selected correctly.
SDValue addNegationToZero(SDNode &node, SelectionDAG &graph) {
  if (node.getOpcode() != ISD::FSUB || !isExactly(node.getOperand(0), 0.0) ||
      node.getFlags().hasNoSignedZeros())
    return {};
  SDLoc place(&node);
  EVT type = node.getValueType(0);
  SDValue negation = graph.getNode(ISD::FNEG, place, type, node.getOperand(1));
  return graph.getNode(ISD::FADD, place, type, negation, node.getOperand(0), node.getFlags());
}

// When LLVM packs a half of -0 beside another half, it takes it for zero bits. Packing the two as
// integers keeps the sign.
SDValue packNegativeZeroAsBits(SDNode &node, SelectionDAG &graph) {
  auto isNegativeZero = [](SDValue half) { return isExactly(half, -0.0); };
  if (node.getOpcode() != ISD::BUILD_VECTOR || node.getValueType(0) != MVT::v2f16 ||
      none_of(node.op_values(), isNegativeZero))
    return {};
  SDValue low = graph.getBitcast(MVT::i16, node.getOperand(0)),
          high = graph.getBitcast(MVT::i16, node.getOperand(1));
  return graph.getBitcast(MVT::v2f16, graph.getBuildVector(MVT::v2i16, SDLoc(&node), {low, high}));
}

} // namespace guards

void realPrepare(SelectionDAGISel *) asm(
    "__real__ZN4llvm18AMDGPUDAGToDAGISel17PreprocessISelDAGEv");
void prepare(SelectionDAGISel *) asm("__wrap__ZN4llvm18AMDGPUDAGToDAGISel17PreprocessISelDAGEv");

void prepare(SelectionDAGISel *selector) {
  SelectionDAG &graph = *selector->CurDAG;
  bool changed = false;
  // A replacement may merge and delete the node's users, but never the node that this loop stands
  // on.
  for (SDNode &node : graph.allnodes())
    if (SDValue replacement = node.use_empty() ? SDValue() : guards::beforePatterns(node, graph)) {
      graph.ReplaceAllUsesOfValueWith({&node, 0}, replacement);
      changed = true;
    }
  if (changed)
    graph.RemoveDeadNodes();
  realPrepare(selector);
}
