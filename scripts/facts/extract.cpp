// Asks LLVM for each target's registers, classes and opcodes, and writes them as the facts that
// mirtool is built from. Usage: extract ISA_FOLDER. docs/facts.md describes the records.
#include "machine.h"
#include "output.h"
#include "rewrites.h"
#include "llvm/CodeGen/RegisterBank.h"
#include "llvm/CodeGen/RegisterBankInfo.h"
#include "llvm/CodeGen/RegisterClassInfo.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/TargetSelect.h"
#include <set>

using namespace llvm;
using json::Array;
using json::Object;
using Numbers = std::vector<int64_t>;

struct Isa {
  const char *folder;
  std::vector<Mode> modes;
  std::vector<std::pair<const char *, unsigned>> conventions;
  bool keepsTargetFlags, hasRewrites;
};

static const Isa Isas[] = {
    {"riscv",
     {{"rv64", "riscv64-linux-gnu", "generic-rv64", "+m,+a,+f,+d,+v"},
      {"rv64c", "riscv64-linux-gnu", "generic-rv64", "+m,+a,+f,+d,+v,+c"},
      {"rv32", "riscv32-linux-gnu", "generic-rv32", "+m,+a,+f,+d,+v"},
      {"rv32c", "riscv32-linux-gnu", "generic-rv32", "+m,+a,+f,+d,+v,+c"}},
     {},
     true,
     false},
    {"aarch64",
     {{"default", "aarch64-linux-gnu", "generic", ""}},
     {{"ccc", CallingConv::C},
      {"preserve_mostcc", CallingConv::PreserveMost},
      {"preserve_allcc", CallingConv::PreserveAll},
      {"preserve_nonecc", CallingConv::PreserveNone},
      {"aarch64_vector_pcs", CallingConv::AArch64_VectorCall}},
     false,
     false},
    {"x86",
     {{"avx512", "x86_64-linux-gnu", "x86-64-v4", ""},
      {"avx512-no-vl", "x86_64-linux-gnu", "x86-64-v3", "+avx512f"},
      {"avx", "x86_64-linux-gnu", "x86-64-v3", ""},
      {"sse", "x86_64-linux-gnu", "x86-64", ""},
      {"x32", "x86_64-linux-gnux32", "x86-64", ""},
      {"i386", "i386-linux-gnu", "pentium4", ""}},
     {{"ccc", CallingConv::C},
      {"preserve_mostcc", CallingConv::PreserveMost},
      {"preserve_allcc", CallingConv::PreserveAll},
      {"preserve_nonecc", CallingConv::PreserveNone}},
     false,
     true},
    {"amdgpu",
     {{"wave64", "amdgcn-amd-amdhsa", "gfx900", ""},
      {"wave32", "amdgcn-amd-amdhsa", "gfx1030", ""},
      {"wave64-aligned", "amdgcn-amd-amdhsa", "gfx90a", ""},
      {"wave32-aligned", "amdgcn-amd-amdhsa", "gfx1250", ""}},
     {{"ccc", CallingConv::C}, {"amdgpu_gfx", CallingConv::AMDGPU_Gfx}},
     true,
     false},
};

static Numbers setBits(const uint32_t *words, unsigned count) {
  Numbers found;
  for (unsigned bit = 0; bit < count; ++bit)
    if (words[bit / 32] >> bit % 32 & 1)
      found.push_back(bit);
  return found;
}

static void writeRegisters(const TargetRegisterInfo &info, const std::string &folder) {
  Records records(folder, "registers");
  SharedRecords laneLists(folder, "unit-lanes");
  records.write(Array{"NoReg", Array{}, laneLists.lineOf(Array{}), 0, 0});
  for (unsigned reg = 1; reg < info.getNumRegs(); ++reg) {
    Numbers units;
    Array lanes;
    for (MCRegUnitMaskIterator each(reg, &info); each.isValid(); ++each) {
      units.push_back(static_cast<unsigned>((*each).first));
      lanes.push_back(uint64_t((*each).second.getAsInteger()));
    }
    unsigned flags = info.isInAllocatableClass(reg) | info.isConstantPhysReg(reg) << 1 | info.isArtificial(reg) << 2;
    records.write(Array{info.getName(reg), runs(units), laneLists.lineOf(std::move(lanes)), info.getEncodingValue(reg), flags});
  }
}

// How a sub-register's own lanes land in its parent: [mask, left rotation] steps.
static Array laneRotations(const TargetRegisterInfo &info, unsigned index) {
  std::map<unsigned, uint64_t> masks;
  for (unsigned from = 0; from < 64; ++from) {
    uint64_t landed = info.composeSubRegIndexLaneMask(index, LaneBitmask::getLane(from)).getAsInteger();
    for (unsigned to = 0; to < 64; ++to)
      if (landed >> to & 1)
        masks[(to - from) % 64] |= 1ull << from;
  }
  Array steps;
  for (auto [rotation, mask] : masks)
    steps.push_back(Array{mask, rotation});
  return steps;
}

static void writeSubRegisters(const TargetRegisterInfo &info, const std::string &folder) {
  std::vector<Numbers> parents(info.getNumSubRegIndices()), children(parents.size());
  for (unsigned reg = 1; reg < info.getNumRegs(); ++reg)
    for (MCSubRegIndexIterator each(reg, &info); each.isValid(); ++each) {
      parents[each.getSubRegIndex()].push_back(reg);
      children[each.getSubRegIndex()].push_back(each.getSubReg().id());
    }
  Records records(folder, "subregs");
  for (unsigned index = 1; index < parents.size(); ++index) {
    // LLVM's composition table holds noise for pairs that no register has, so walk real registers.
    std::set<unsigned> inner;
    for (int64_t child : children[index])
      for (MCSubRegIndexIterator each(child, &info); each.isValid(); ++each)
        inner.insert(each.getSubRegIndex());
    Numbers composed;
    for (unsigned second : inner)
      composed.push_back(info.composeSubRegIndices(index, second));
    records.write(Object{{"name", info.getSubRegIndexName(index)},
                         {"lanes", uint64_t(info.getSubRegIndexLaneMask(index).getAsInteger())},
                         {"rotations", laneRotations(info, index)},
                         {"parents", runs(parents[index])},
                         {"children", runs(children[index])},
                         {"inner", runsOf(inner)},
                         {"composed", runs(composed)}});
  }
}

static void writeClasses(const TargetRegisterInfo &info, const std::string &folder) {
  Records records(folder, "classes");
  for (const TargetRegisterClass *each : info.regclasses()) {
    Numbers pressureSets;
    for (const int *set = info.getRegClassPressureSets(each); *set != -1; ++set)
      pressureSets.push_back(*set);
    unsigned flags = each->isAllocatable() | each->GlobalPriority << 1 | each->HasDisjunctSubRegs << 2 |
                     each->CoveredBySubRegs << 3 | each->expensiveOrImpossibleToCopy() << 4;
    records.write(Object{{"name", info.getRegClassName(each)},
                         {"members", runsOf(each->getRegisters())},
                         {"subclasses", runs(setBits(each->getSubClassMask(), info.getNumRegClasses()))},
                         {"lanes", uint64_t(each->getLaneMask().getAsInteger())},
                         {"priority", each->AllocationPriority},
                         {"flags", flags},
                         {"target", each->TSFlags},
                         {"weight", info.getRegClassWeight(each).RegWeight},
                         {"pressure", runs(pressureSets)}});
  }
}

// A class id, -1 for none, or -2 - N for entry N of the mode's table.
static int operandClass(const MCOperandInfo &operand) {
  return operand.isLookupRegClassByHwMode() ? -2 - operand.RegClass : operand.RegClass;
}

static void writeOpcodes(const TargetInstrInfo &info, const Isa &isa, const std::string &folder) {
  Records records(folder, "opcodes");
  SharedRecords shapes(folder, "shapes"), operandLists(folder, "operands");
  for (unsigned opcode = 0; opcode < info.getNumOpcodes(); ++opcode) {
    const MCInstrDesc &desc = info.get(opcode);
    Array operands;
    for (auto [index, operand] : enumerate(desc.operands())) {
      unsigned flags = (desc.getOperandConstraint(index, MCOI::EARLY_CLOBBER) >= 0) | operand.isOptionalDef() << 1;
      operands.push_back(Array{operandClass(operand), operand.OperandType, desc.getOperandConstraint(index, MCOI::TIED_TO), flags});
    }
    Array shape{uint64_t(desc.getFlags()), isa.keepsTargetFlags ? uint64_t(desc.TSFlags) : 0, desc.getNumDefs(),
                operandLists.lineOf(std::move(operands)), runsOf(desc.implicit_defs()), runsOf(desc.implicit_uses())};
    records.write(Array{info.getName(opcode), shapes.lineOf(std::move(shape))});
  }
}

static Array modeClasses(const TargetInstrInfo &info) {
  Numbers classes;
  for (unsigned opcode = 0; opcode < info.getNumOpcodes(); ++opcode)
    for (const MCOperandInfo &operand : info.get(opcode).operands())
      if (operand.isLookupRegClassByHwMode()) {
        classes.resize(std::max<size_t>(classes.size(), operand.RegClass + 1), -1);
        classes[operand.RegClass] = info.getOpRegClassID(operand);
      }
  return runs(classes);
}

static void describeClasses(Machine &machine, Object &record) {
  const TargetRegisterInfo &info = *machine.registers;
  Numbers bits, spillSizes, spillAlignments, widest;
  Array orders;
  for (const TargetRegisterClass *each : info.regclasses()) {
    bits.push_back(info.getRegSizeInBits(*each).getKnownMinValue());
    spillSizes.push_back(info.getSpillSize(*each));
    // A class that cannot be spilled has the alignment zero, which reads as 2^63.
    uint64_t alignment = info.getSpillAlign(*each).value();
    spillAlignments.push_back(alignment > UINT16_MAX ? 1 : alignment);
    const TargetRegisterClass *wide = each->isAllocatable() ? info.getLargestLegalSuperClass(each, *machine.function) : each;
    widest.push_back((wide ? wide : each)->getID());
    ArrayRef<MCPhysReg> order = each->getRawAllocationOrder(*machine.function);
    if (order != each->getRegisters())
      orders.push_back(Array{each->getID(), runsOf(order)});
  }
  record["class_bits"] = runs(bits);
  record["spill_sizes"] = runs(spillSizes);
  record["spill_alignments"] = runs(spillAlignments);
  record["widest_classes"] = runs(widest);
  record["orders"] = std::move(orders);
}

static void describeRegisters(Machine &machine, Object &record) {
  const TargetRegisterInfo &info = *machine.registers;
  Numbers cfiNames{0}, offsets{0}, sizes{0}, limits;
  for (unsigned reg = 1; reg < info.getNumRegs(); ++reg) {
    int64_t dwarf = info.getDwarfRegNum(reg, true);
    cfiNames.push_back(dwarf < 0 ? 0 : info.getLLVMRegNum(dwarf, true).value_or(MCRegister()).id());
  }
  for (unsigned index = 1; index < info.getNumSubRegIndices(); ++index) {
    offsets.push_back(uint16_t(info.getSubRegIdxOffset(index)));
    sizes.push_back(uint16_t(info.getSubRegIdxSize(index)));
  }
  RegisterClassInfo classInfo;
  classInfo.runOnMachineFunction(*machine.function);
  for (unsigned set = 0; set < info.getNumRegPressureSets(); ++set)
    limits.push_back(std::max(0, int(classInfo.getRegPressureSetLimit(set))));
  // Without REX, the low bytes of four registers have no names. llc reserves them alone, which units cannot say.
  std::vector<uint8_t> costs = info.getRegisterCosts(*machine.function).vec();
  if (machine.function->getTarget().getTargetTriple().getArch() == Triple::x86)
    for (unsigned reg = 1; reg < info.getNumRegs(); reg++)
      if (is_contained({"SIL", "DIL", "BPL", "SPL"}, StringRef(info.getName(reg)))) costs[reg] = 255;
  record["costs"] = runsOf(costs);
  record["cfi_registers"] = runs(cfiNames);
  record["subreg_offsets"] = runs(offsets);
  record["subreg_bits"] = runs(sizes);
  record["pressure_limits"] = runs(limits);
}

static Array calleeSavedLists(const Isa &isa, const Mode &mode) {
  Array lists;
  for (auto [name, convention] : isa.conventions) {
    Machine machine(mode, convention);
    Numbers saved;
    for (const MCPhysReg *reg = machine.registers->getCalleeSavedRegs(machine.function); *reg; ++reg)
      saved.push_back(*reg);
    lists.push_back(Array{name, runs(saved)});
  }
  return lists;
}

static void writeModes(const Isa &isa, const std::string &folder) {
  Records records(folder, "modes");
  for (const Mode &mode : isa.modes) {
    Machine machine(mode);
    Object record{{"name", mode.name},
                  {"operand_classes", modeClasses(*machine.instructions)},
                  {"callee_saved", calleeSavedLists(isa, mode)}};
    describeClasses(machine, record);
    describeRegisters(machine, record);
    records.write(std::move(record));
  }
}

static void writeMasks(const TargetRegisterInfo &info, const std::string &folder) {
  Records records(folder, "masks");
  for (auto [name, mask] : zip(info.getRegMaskNames(), info.getRegMasks()))
    records.write(Array{name, runs(setBits(mask, info.getNumRegs()))});
}

// Named lists of words: what the text may spell, and the features that each CPU or feature implies.
static void writeWords(Machine &machine, const std::string &folder) {
  Records records(folder, "words");
  auto names = [&](const char *key, auto pairs) {
    Array words;
    for (auto [value, name] : pairs)
      words.push_back(name);
    records.write(Array{key, std::move(words)});
  };
  names("direct-flags", machine.instructions->getSerializableDirectMachineOperandTargetFlags());
  names("bitmask-flags", machine.instructions->getSerializableBitmaskMachineOperandTargetFlags());
  names("memory-flags", machine.instructions->getSerializableMachineMemOperandTargetFlags());
  names("target-indices", machine.instructions->getSerializableTargetIndices());
  Array banks;
  const RegisterBankInfo &bankInfo = *machine.subtarget->getRegBankInfo();
  for (unsigned bank = 0; bank < bankInfo.getNumRegBanks(); ++bank)
    banks.push_back(StringRef(bankInfo.getRegBank(bank).getName()).lower());
  records.write(Array{"banks", std::move(banks)});

  auto implied = [&](const std::string &key, const FeatureBitset &bits) {
    Array words;
    for (const SubtargetFeatureKV &feature : machine.subtarget->getAllProcessorFeatures())
      if (bits.test(feature.Value))
        words.push_back(feature.Key);
    records.write(Array{key, std::move(words)});
  };
  for (const SubtargetFeatureKV &feature : machine.subtarget->getAllProcessorFeatures())
    implied(std::string("+") + feature.Key, feature.Implies.getAsBitset());
  for (const SubtargetSubTypeKV &cpu : machine.subtarget->getAllProcessorDescriptions())
    implied(std::string("cpu=") + cpu.Key, cpu.Implies.getAsBitset());
}

int main(int count, char **arguments) {
  if (count != 2) {
    errs() << "usage: extract ISA_FOLDER\n";
    return 2;
  }
  InitializeAllTargetInfos();
  InitializeAllTargets();
  InitializeAllTargetMCs();
  for (const Isa &isa : Isas) {
    std::string folder = std::string(arguments[1]) + "/" + isa.folder + "/facts";
    sys::fs::create_directories(folder);
    Machine machine(isa.modes.front());
    writeRegisters(*machine.registers, folder);
    writeSubRegisters(*machine.registers, folder);
    writeClasses(*machine.registers, folder);
    writeMasks(*machine.registers, folder);
    writeOpcodes(*machine.instructions, isa, folder);
    writeWords(machine, folder);
    writeModes(isa, folder);
    if (isa.hasRewrites)
      rewrites::write(machine, folder);
  }
}
