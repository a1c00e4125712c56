// Lowers the built-ins that take a block. Each block that is enqueued becomes a kernel with a
// number, and each call goes to builtins/opencl/enqueue.cl.

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/DIBuilder.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include <string>

using namespace llvm;

// What the kernels of blocks are compiled for. src/shim.rs mirrors it.
struct BlockSettings {
  uint32_t largestGroup;
  uint32_t waveSize;
  bool hasUniformGroups;
};

namespace {

// That of `long16`.
constexpr Align largestAlignment = Align::Constant<128>();

struct Block {
  // Takes the literal, which holds what the block captures, and then the local pointers.
  Function *invoke;
  uint64_t literalSize;
};

// The operands of one of Clang's forms of `enqueue_kernel`. All start with a queue, flags and a
// range. A handle is followed by the literal, and by the number and sizes of any local arguments.
struct EnqueueForm {
  StringLiteral name;
  bool hasEvents;
  bool hasLocals;
};
constexpr EnqueueForm enqueueForms[] = {{"__enqueue_kernel_basic", false, false},
                                        {"__enqueue_kernel_basic_events", true, false},
                                        {"__enqueue_kernel_varargs", false, true},
                                        {"__enqueue_kernel_events_varargs", true, true}};

class BlockLowering {
public:
  BlockLowering(Module &module, BlockSettings settings)
      : module(module), settings(settings), builder(module.getContext()) {}

  // Returns whether any block is enqueued.
  bool run() {
    findBlocks();
    if (blocks.empty())
      return false;
    for (const EnqueueForm &form : enqueueForms)
      replaceCalls(form.name, [&](CallInst &call) { return enqueue(call, form); });
    auto answerWith = [&](StringRef query, uint32_t answer) {
      replaceCalls(query, [&](CallInst &) { return builder.getInt32(answer); });
    };
    answerWith("__get_kernel_work_group_size_impl", settings.largestGroup);
    answerWith("__get_kernel_preferred_work_group_size_multiple_impl", settings.waveSize);
    answerWith("__get_kernel_max_sub_group_size_for_ndrange_impl", settings.waveSize);
    replaceCalls("__get_kernel_sub_group_count_for_ndrange_impl", [&](CallInst &call) {
      return callLibrary("__ochre_count_sub_groups",
                         {generic(call.getArgOperand(0)), builder.getInt32(settings.largestGroup),
                          builder.getInt32(settings.waveSize)});
    });
    removeHandles();
    return !numbers.empty();
  }

private:
  // A call names its block by a handle. Clang associates that with a kernel of its own making,
  // which misaligns the literal. The SPIR-V translator puts the block in the handle itself.
  void findBlocks() {
    for (GlobalVariable &handle : module.globals()) {
      auto *fields = dyn_cast_or_null<ConstantStruct>(
          handle.hasInitializer() ? handle.getInitializer() : nullptr);
      if (fields && handle.getSection() == "ochre.block")
        blocks[&handle] = {cast<Function>(fields->getOperand(0)),
                           cast<ConstantInt>(fields->getOperand(1))->getZExtValue()};
    }
    for (Function &kernel : module) {
      MDNode *associated = kernel.getMetadata(LLVMContext::MD_associated);
      auto *handle = associated
                         ? mdconst::dyn_extract_or_null<GlobalVariable>(associated->getOperand(0))
                         : nullptr;
      Function *invoke = handle && !kernel.arg_empty() ? onlyCallee(kernel) : nullptr;
      if (!invoke)
        continue;
      Type *literal = kernel.getArg(0)->getType();
      blocks[handle] = {invoke, module.getDataLayout().getTypeAllocSize(literal)};
      kernelsOfClang.insert(&kernel);
    }
  }

  // The optimiser of another compiler may have inlined the block, which then cannot be found.
  static Function *onlyCallee(Function &kernel) {
    auto *call = dyn_cast_or_null<CallInst>(kernel.size() == 1 ? kernel.front().back().getPrevNode()
                                                               : nullptr);
    Function *callee = call ? call->getCalledFunction() : nullptr;
    return callee && kernel.getName().starts_with(callee->getName()) ? callee : nullptr;
  }

  // A call for which `replace` gives null stays, and is refused later as undefined.
  void replaceCalls(StringRef name, function_ref<Value *(CallInst &)> replace) {
    Function *function = module.getFunction(name);
    if (!function || !function->isDeclaration())
      return;
    for (User *user : make_early_inc_range(function->users())) {
      auto *call = dyn_cast<CallInst>(user);
      if (!call)
        continue;
      builder.SetInsertPoint(call);
      if (Value *result = replace(*call)) {
        call->replaceAllUsesWith(result);
        call->eraseFromParent();
      }
    }
  }

  // Clang passes each pointer in whichever address space it happens to have.
  Value *generic(Value *pointer) {
    return builder.CreateAddrSpaceCast(pointer, builder.getPtrTy());
  }

  Value *callLibrary(StringRef name, ArrayRef<Value *> arguments) {
    auto types = map_to_vector(arguments, [](Value *value) { return value->getType(); });
    auto *type = FunctionType::get(builder.getInt32Ty(), types, false);
    return builder.CreateCall(module.getOrInsertFunction(name, type), arguments);
  }

  Value *enqueue(CallInst &call, const EnqueueForm &form) {
    unsigned handle = form.hasEvents ? 6 : 3;
    auto *found = blocks.find(call.getArgOperand(handle)->stripPointerCasts());
    if (found == blocks.end())
      return nullptr;
    const Block &block = found->second;
    auto count = [&](bool isGiven, unsigned index) {
      return isGiven ? call.getArgOperand(index) : builder.getInt32(0);
    };
    auto pointer = [&](bool isGiven, unsigned index) {
      return isGiven ? generic(call.getArgOperand(index))
                     : Constant::getNullValue(builder.getPtrTy());
    };
    return callLibrary("__ochre_enqueue",
                       {call.getArgOperand(0), pointer(true, 2), count(form.hasEvents, 3),
                        pointer(form.hasEvents, 4), pointer(form.hasEvents, 5),
                        builder.getInt32(numberOf(block)), builder.getInt32(settings.largestGroup),
                        pointer(true, handle + 1), builder.getInt32(block.literalSize),
                        count(form.hasLocals, handle + 2), pointer(form.hasLocals, handle + 3)});
  }

  uint32_t numberOf(const Block &block) {
    auto [entry, isNew] = numbers.try_emplace({block.invoke, block.literalSize}, numbers.size());
    if (isNew)
      defineKernel(block, entry->second);
    return entry->second;
  }

  // The block reads its literal straight from the kernarg segment, since it cannot change it.
  void defineKernel(const Block &block, uint32_t number) {
    LLVMContext &context = module.getContext();
    SmallVector<Type *> parameters(std::max<size_t>(block.invoke->arg_size(), 1),
                                   builder.getPtrTy(AMDGPUAS::LOCAL_ADDRESS));
    parameters[0] = builder.getPtrTy(AMDGPUAS::CONSTANT_ADDRESS);
    Function *kernel = Function::Create(
        FunctionType::get(builder.getVoidTy(), parameters, false), GlobalValue::ExternalLinkage,
        "ochre.block." + Twine(number) + "." + block.invoke->getName().ltrim('_'), module);
    kernel->setCallingConv(CallingConv::AMDGPU_KERNEL);
    kernel->setConvergent();
    kernel->addFnAttr("amdgpu-flat-work-group-size", "1," + std::to_string(settings.largestGroup));
    kernel->addFnAttr("uniform-work-group-size", toStringRef(settings.hasUniformGroups));
    Type *literal = ArrayType::get(builder.getInt8Ty(), block.literalSize);
    kernel->addParamAttr(0, Attribute::getWithByRefType(context, literal));
    for (Argument &argument : kernel->args())
      argument.addAttr(Attribute::getWithAlignment(context, largestAlignment));

    IRBuilder<> body(BasicBlock::Create(context, "", kernel));
    if (DISubprogram *source = block.invoke->getSubprogram())
      body.SetCurrentDebugLocation(describeLike(*kernel, *source));
    SmallVector<Value *> arguments;
    for (auto [given, taken] : zip(kernel->args(), block.invoke->args()))
      arguments.push_back(body.CreateAddrSpaceCast(&given, taken.getType()));
    body.CreateCall(block.invoke, arguments)->setCallingConv(block.invoke->getCallingConv());
    body.CreateRetVoid();
  }

  // Without a description of its own, the kernel would lose the source lines of its block.
  DILocation *describeLike(Function &kernel, DISubprogram &source) {
    DIBuilder describer(module, true, source.getUnit());
    DISubprogram *own = describer.createFunction(
        source.getFile(), kernel.getName(), {}, source.getFile(), source.getLine(),
        source.getType(), source.getLine(), DINode::FlagArtificial, DISubprogram::SPFlagDefinition);
    kernel.setSubprogram(own);
    describer.finalizeSubprogram(own);
    return DILocation::get(module.getContext(), source.getLine(), 0, own);
  }

  void removeHandles() {
    removeFromUsedLists(module, [&](Constant *used) {
      return blocks.contains(used) || kernelsOfClang.contains(used);
    });
    for (auto [handle, block] : blocks)
      erase(*cast<GlobalValue>(handle));
    for (Constant *kernel : kernelsOfClang)
      erase(*cast<GlobalValue>(kernel));
    // Each literal holds its function's address. Nothing reads that, but it would keep a second
    // copy of the code alive.
    for (auto [handle, block] : blocks)
      block.invoke->replaceUsesWithIf(Constant::getNullValue(block.invoke->getType()),
                                      [](Use &use) { return !isa<CallBase>(use.getUser()); });
  }

  static void erase(GlobalValue &symbol) {
    symbol.replaceAllUsesWith(Constant::getNullValue(symbol.getType()));
    symbol.eraseFromParent();
  }

  Module &module;
  BlockSettings settings;
  IRBuilder<> builder;
  // By their handles.
  MapVector<Value *, Block> blocks;
  SmallPtrSet<Constant *, 8> kernelsOfClang;
  DenseMap<std::pair<Function *, uint64_t>, uint32_t> numbers;
};

} // namespace

// Returns whether the program enqueues any block.
extern "C" bool ochre_lower_blocks(Module *module, BlockSettings settings) {
  return BlockLowering(*module, settings).run();
}
