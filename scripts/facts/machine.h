// One LLVM subtarget with an empty function in it, ready to be asked questions.
#pragma once

#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

// A combination of features under which classes, sizes, orders or costs differ.
struct Mode {
  const char *name, *triple, *cpu, *features;
};

class Machine {
  llvm::LLVMContext context;
  llvm::Module module{"facts", context};
  std::unique_ptr<llvm::TargetMachine> target;
  std::unique_ptr<llvm::MachineModuleInfo> info;

public:
  llvm::MachineFunction *function;
  const llvm::TargetSubtargetInfo *subtarget;
  const llvm::TargetRegisterInfo *registers;
  const llvm::TargetInstrInfo *instructions;

  explicit Machine(const Mode &mode, unsigned convention = llvm::CallingConv::C) {
    using namespace llvm;
    std::string error;
    Triple triple(mode.triple);
    const Target *found = TargetRegistry::lookupTarget(triple, error);
    if (!found)
      report_fatal_error(StringRef(error));
    target.reset(found->createTargetMachine(triple, mode.cpu, mode.features, {}, std::nullopt));
    module.setTargetTriple(triple);
    module.setDataLayout(target->createDataLayout());
    auto *type = FunctionType::get(Type::getVoidTy(context), false);
    auto *source = Function::Create(type, Function::ExternalLinkage, "f", module);
    source->setCallingConv(convention);
    info = std::make_unique<MachineModuleInfo>(target.get());
    function = &info->getOrCreateMachineFunction(*source);
    function->push_back(function->CreateMachineBasicBlock());
    function->getRegInfo().freezeReservedRegs();
    subtarget = &function->getSubtarget();
    registers = subtarget->getRegisterInfo();
    instructions = subtarget->getInstrInfo();
  }
};
