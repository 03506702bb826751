//! The vector extension's part in spills and frames: whole-register transfers, and offsets that count `vlenb`.

use super::RiscV;
use super::names::*;
use super::opcodes::VECTOR_TRANSFER;
use crate::isa::common::def;
use crate::machine::{Class, Machine, Opcode, PReg};
use crate::mir::{Inst, Instr, Problem, Reg, RegFlags, RegOperand};
use crate::target::dwarf::LengthRegister;
use crate::target::{Base, Emitter, FrameCode, ScalableSave, Scaling, StackOffset, transfer_at};

/// The scalable bytes of one register.
const REGISTER: i64 = 8;

/// For each size of a group: its class, its load and its store.
const GROUPS: [(Class, Opcode, Opcode); 4] =
    [(VR, VL1RE8_V, VS1R_V), (VRM2, VL2RE8_V, VS2R_V), (VRM4, VL4RE8_V, VS4R_V), (VRM8, VL8RE8_V, VS8R_V)];

/// The registers of `class` within `whole`, in memory order.
fn parts(machine: Machine, whole: PReg, class: Class) -> Vec<PReg> {
    let all = machine.sub_registers(whole).map(|(_, part)| part).chain([whole]);
    let mut parts: Vec<PReg> = all.filter(|&part| machine.contains(class, part)).collect();
    parts.sort_by_key(|&part| machine.encoding(part));
    parts.dedup();
    parts
}

pub fn is_vector_class(machine: Machine, class: Class) -> bool {
    let holds_vector = |&member: &PReg| machine.members(VR).iter().any(|&vector| machine.overlap(vector, member));
    machine.members(class).first().is_some_and(holds_vector)
}

/// The load and the store of a whole register of `class`. A tuple has a pseudo-instruction for each shape.
pub fn vector_transfers(machine: Machine, class: Class) -> Option<[Opcode; 2]> {
    let &member = machine.members(class).first()?;
    let (power, &(group, load, store)) =
        GROUPS.iter().enumerate().rfind(|&(_, &(group, ..))| !parts(machine, member, group).is_empty())?;
    let fields = parts(machine, member, group).len();
    if fields == 1 {
        return Some([load, store]);
    }
    let [load, store] =
        ["RELOAD", "SPILL"].map(|way| machine.opcode_named(&format!("PseudoV{way}{fields}_M{}", 1 << power)));
    Some([load?, store?])
}

/// Sets `product` to `factor` times `unit` by shifts and additions, since multiplication is an extension.
fn multiply(emitter: &mut Emitter, product: Reg, unit: Reg, factor: i64) {
    let shift = i64::from(factor.trailing_zeros());
    let odd = factor >> shift;
    let mut source = unit;
    if odd > 1 {
        let is_difference = odd % 4 == 3 && odd > 3;
        multiply(emitter, product, unit, if is_difference { odd + 1 } else { odd - 1 });
        emitter.emit(if is_difference { SUB } else { ADD }, [def(product), product.into(), unit.into()]);
        source = product;
    }
    if shift > 0 {
        emitter.emit(SLLI, [def(product), source.into(), shift.into()]);
    }
}

impl RiscV {
    /// Emits `to = from + bytes * vscale`.
    pub(super) fn add_scalable(&self, emitter: &mut Emitter, to: Reg, from: PReg, bytes: i64) {
        let registers = bytes.abs() / REGISTER;
        let product = if to == from || to == SP { emitter.scratch().into() } else { to };
        let unit = if registers.count_ones() == 1 { product } else { emitter.scratch().into() };
        emitter.emit(PseudoReadVLENB, [def(unit)]);
        multiply(emitter, product, unit, registers);
        let instr = emitter.build(if bytes < 0 { SUB } else { ADD }, [def(to), from.into(), product.into()]);
        emitter.push_step(instr, to, StackOffset::scalable(bytes));
    }

    /// Replaces the spill or reload of a tuple by one for each field, as llc does with frame indices. Returns whether
    /// `inst` is one.
    pub(super) fn expand_tuple(&self, emitter: &mut Emitter, inst: Inst, base: Base) -> bool {
        let pseudo = emitter.function.instr(inst).to_instr();
        let Some(transfer) = VECTOR_TRANSFER.get(self.machine, pseudo.opcode).filter(|found| found.fields > 1) else {
            return false;
        };
        let tuple = *pseudo.view().reg_at(0);
        let Some(whole) = tuple.reg.phys() else { return false };
        let size = transfer.registers / transfer.fields;
        let (class, load, store) = GROUPS[size.ilog2() as usize];
        let address = Reg::from(emitter.scratch());
        self.add(emitter, address, base.reg, base.offset);
        let stride = Reg::from(emitter.scratch());
        emitter.emit(PseudoReadVLENB, [def(stride)]);
        multiply(emitter, stride, stride, size.into());
        for (position, field) in parts(self.machine, whole, class).into_iter().enumerate() {
            if position > 0 {
                emitter.emit(ADD, [def(address), address.into(), stride.into()]);
            }
            // Some fields may hold nothing, which naming the tuple excuses.
            let instr = if tuple.is_def() {
                Instr::bare(load, [def(field), address.into()])
            } else {
                let flags = RegFlags::IMPLICIT | tuple.flags & RegFlags::UNDEF;
                let value = RegOperand::read(field).with(flags - RegFlags::IMPLICIT);
                Instr::bare(store, [value.into(), address.into(), RegOperand::read(whole).with(flags).into()])
            };
            emitter.push(Instr { memory: pseudo.memory.clone(), ..instr });
        }
        emitter.function.remove(inst);
        true
    }
}

impl Scaling for RiscV {
    fn length_register(&self) -> LengthRegister {
        const VLENB: u64 = 0xc22;
        LengthRegister { number: 4096 + VLENB, unit: REGISTER }
    }

    fn largest_scale(&self) -> u64 {
        1024
    }

    fn granule(&self) -> u64 {
        if self.features.has("zvl128b") { 8 } else { 16 }
    }

    /// Registers that make up a group are saved as one.
    fn take_saves(&self, saved: &mut Vec<PReg>) -> Vec<(PReg, Class)> {
        let machine = self.machine;
        let mut taken = Vec::new();
        let mut singles: Vec<PReg> = Vec::new();
        for reg in saved.extract_if(.., |reg| !parts(machine, *reg, VR).is_empty()) {
            singles.extend(parts(machine, reg, VR));
        }
        for &(class, ..) in GROUPS.iter().rev() {
            for &group in machine.members(class) {
                if !singles.is_empty() && parts(machine, group, VR).iter().all(|part| singles.contains(part)) {
                    singles.retain(|&single| !machine.overlap(single, group));
                    taken.push((group, class));
                }
            }
        }
        taken
    }

    fn unwound_parts(&self, reg: PReg) -> Vec<(PReg, i64)> {
        parts(self.machine, reg, VR).into_iter().zip((0..).step_by(REGISTER as usize)).collect()
    }

    fn transfer_save(
        &self,
        emitter: &mut Emitter,
        reg: RegOperand,
        save: ScalableSave,
        base: Base,
    ) -> Result<(), Problem> {
        transfer_at(self, emitter, reg, (save.class, save.slot), base)
    }
}
