// Lets kernels find their images' descriptors without following a pointer.
//
// The runtime puts the descriptors right after the hidden arguments, in the order of the image
// arguments. Reading them there saves a wave one wait for memory. LLVM also learns that the loads
// cannot fault, and so moves them out of loops.

#include <llvm/ADT/STLExtras.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/Module.h>

#include <array>
#include <string>

using namespace llvm;

namespace {

constexpr uint64_t hiddenArgumentsSize = 256;

// The code generator calls an argument an image exactly if its type has one of these names.
bool isImage(const MDOperand &type) {
  static constexpr std::array names = {
      "image1d_t",       "image1d_array_t",       "image1d_buffer_t",
      "image2d_t",       "image2d_array_t",       "image3d_t",
      "image2d_depth_t", "image2d_array_depth_t", "image2d_msaa_depth_t",
      "image2d_msaa_t",  "image2d_array_msaa_t",  "image2d_array_msaa_depth_t"};
  auto *name = dyn_cast_or_null<MDString>(type.get());
  return name && is_contained(names, name->getString());
}

void placeDescriptors(Function &kernel, uint64_t descriptorSize) {
  MDNode *types = kernel.getMetadata("kernel_arg_base_type");
  if (!types || none_of(types->operands(), isImage))
    return;
  BasicBlock &entry = kernel.getEntryBlock();
  IRBuilder<> builder(&entry, entry.getFirstNonPHIOrDbgOrAlloca());
  CallInst *hidden = builder.CreateIntrinsic(Intrinsic::amdgcn_implicitarg_ptr, {});
  uint64_t offset = hiddenArgumentsSize;
  for (auto [argument, type] : zip(kernel.args(), types->operands())) {
    if (!isImage(type))
      continue;
    if (argument.getType() == hidden->getType())
      argument.replaceAllUsesWith(builder.CreateConstGEP1_64(builder.getInt8Ty(), hidden, offset));
    offset += descriptorSize;
  }
  hidden->addDereferenceableRetAttr(offset);
  hidden->addRetAttr(Attribute::getWithAlignment(kernel.getContext(), Align(8)));
  kernel.removeFnAttr("amdgpu-no-implicitarg-ptr");
  kernel.addFnAttr("amdgpu-implicitarg-num-bytes", std::to_string(hiddenArgumentsSize));
}

} // namespace

extern "C" void ochre_place_descriptors(Module *module, uint64_t descriptorSize) {
  for (Function &function : *module) {
    // A kernel that another calls gets that one's images.
    bool isLaunchedOnly = none_of(function.users(), IsaPred<CallBase>);
    if (function.getCallingConv() == CallingConv::AMDGPU_KERNEL && !function.isDeclaration() &&
        isLaunchedOnly)
      placeDescriptors(function, descriptorSize);
  }
}
