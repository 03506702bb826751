// Learns which instructions commute and which take a stack slot in place of a register, by
// trying each on a synthetic instruction. LLVM exports neither table.
#pragma once

#include "machine.h"
#include "output.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include <sys/wait.h>
#include <unistd.h>

namespace rewrites {
using namespace llvm;

constexpr unsigned AddressOperands = 5;

// An instruction with a distinct virtual register in each register operand, ties respected.
inline MachineInstr *synthesise(Machine &machine, const MCInstrDesc &desc) {
  MachineBasicBlock &block = machine.function->front();
  MachineInstrBuilder built = BuildMI(block, block.end(), DebugLoc(), desc);
  for (unsigned index = 0; index < desc.getNumOperands(); ++index) {
    const TargetRegisterClass *registerClass = machine.instructions->getRegClass(desc, index);
    int tiedTo = desc.getOperandConstraint(index, MCOI::TIED_TO);
    if (!registerClass)
      built.addImm(1);
    else if (tiedTo >= 0)
      built.addReg(built->getOperand(tiedTo).getReg());
    else if (!registerClass->isAllocatable())
      built.addReg(0);
    else if (index < desc.getNumDefs())
      built.addDef(machine.function->getRegInfo().createVirtualRegister(registerClass));
    else
      built.addReg(machine.function->getRegInfo().createVirtualRegister(registerClass));
  }
  return built;
}

// What the explicit operands hold, with -1 for each operand of a stack address.
inline std::vector<int64_t> contents(const MachineInstr &instruction) {
  std::vector<int64_t> found;
  while (found.size() < instruction.getNumExplicitOperands()) {
    const MachineOperand &operand = instruction.getOperand(found.size());
    if (operand.isFI())
      found.insert(found.end(), AddressOperands, -1);
    else
      found.push_back(operand.isReg() ? operand.getReg().id() : operand.getImm());
  }
  return found;
}

inline bool isVirtual(const MachineOperand &operand) { return operand.isReg() && operand.getReg().isVirtual(); }

// The memory form, if it is the instruction with an address in place of the operand and no other change.
inline std::optional<unsigned> fold(Machine &machine, const MCInstrDesc &desc, unsigned index, unsigned alignment) {
  MachineInstr *instruction = synthesise(machine, desc);
  const MachineOperand &operand = instruction->getOperand(index);
  if (!isVirtual(operand) || (operand.isUse() && operand.isTied()))
    return {};
  std::vector<int64_t> expected = contents(*instruction);
  if (operand.isTied())
    expected.erase(expected.begin() + instruction->findTiedOperandIdx(index));
  expected[index] = -1;
  expected.insert(expected.begin() + index, AddressOperands - 1, -1);
  unsigned size = machine.registers->getSpillSize(*machine.instructions->getRegClass(desc, index));
  int slot = machine.function->getFrameInfo().CreateSpillStackObject(size, Align(alignment));
  MachineInstr *folded = machine.instructions->foldMemoryOperand(*instruction, {index}, slot);
  if (!folded || contents(*folded) != expected)
    return {};
  return folded->getOpcode();
}

inline json::Array folds(Machine &machine, const MCInstrDesc &desc) {
  json::Array found;
  // A move folds as a spill would, to an opcode that depends on the CPU.
  if (desc.isMoveReg())
    return found;
  for (unsigned index = 0; index < desc.getNumOperands(); ++index)
    for (unsigned alignment : {1, 16, 32, 64})
      if (auto opcode = fold(machine, desc, index, alignment)) {
        found.push_back(json::Array{index, *opcode, alignment});
        break;
      }
  return found;
}

// An immediate may decide whether operands commute, or change when they do; those are left out.
inline bool hasImmediate(const MCInstrDesc &desc) {
  return any_of(desc.operands(), [](const MCOperandInfo &operand) {
    return operand.RegClass < 0 && operand.OperandType != MCOI::OPERAND_MEMORY;
  });
}

inline json::Array commutations(Machine &machine, const MCInstrDesc &desc) {
  json::Array found;
  if (!desc.isCommutable() || hasImmediate(desc))
    return found;
  for (unsigned first = desc.getNumDefs(); first < desc.getNumOperands(); ++first)
    for (unsigned second = first + 1; second < desc.getNumOperands(); ++second) {
      MachineInstr *instruction = synthesise(machine, desc);
      unsigned a = first, b = second;
      if (!isVirtual(instruction->getOperand(a)) || !isVirtual(instruction->getOperand(b)) ||
          !machine.instructions->findCommutedOpIndices(*instruction, a, b))
        continue;
      MachineInstr *commuted = machine.instructions->commuteInstruction(*instruction, false, first, second);
      if (commuted && commuted->getDesc().getNumOperands() == desc.getNumOperands())
        found.push_back(json::Array{first, second, commuted->getOpcode()});
    }
  return found;
}

// The hooks crash on instructions they do not expect, so each opcode is tried in its own process.
inline void write(Machine &machine, const std::string &folder) {
  std::error_code error;
  raw_fd_ostream stream(folder + "/rewrites.jsonl", error);
  stream.SetUnbuffered();
  for (unsigned opcode = TargetOpcode::GENERIC_OP_END + 1; opcode < machine.instructions->getNumOpcodes(); ++opcode) {
    if (fork() != 0) {
      wait(nullptr);
      continue;
    }
    const MCInstrDesc &desc = machine.instructions->get(opcode);
    json::Array folded = folds(machine, desc), commuted = commutations(machine, desc);
    if (!folded.empty() || !commuted.empty())
      stream << formatv("{0}\n", json::Value(json::Array{opcode, std::move(folded), std::move(commuted)})).str();
    _exit(0);
  }
}
} // namespace rewrites
