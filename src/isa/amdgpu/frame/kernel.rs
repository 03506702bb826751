//! The prologue of a kernel or shader. The hardware hands it the scratch memory of the whole dispatch
//! and the wave's offset there; from those it makes the wave's own scratch base and buffer resource.

use super::site::{Site, killed};
use super::{Plan, needs_stack_pointer};
use crate::analysis::live_in_units;
use crate::isa::amdgpu::abi::{
    BASE_HALVES, GIVEN_BASE, GIVEN_RESOURCE, WAVE_OFFSET, given_resource, needs_scratch_base,
};
use crate::isa::amdgpu::chip::System;
use crate::isa::amdgpu::info::{self, Info};
use crate::isa::amdgpu::names::*;
use crate::isa::amdgpu::registers::{named_units, occupied_units, rename_everywhere, run_of, sgpr, words};
use crate::isa::common::def;
use crate::machine::{Opcode, PReg, UnitSet};
use crate::mir::{Function, Instr, MemFlags, MemOperand, Operand, Problem, RegOperand, SymbolKind};

/// Fields of the last word of a buffer resource.
const ADD_LANE_NUMBER: i64 = 1 << 23;
const LANE_STRIDE_AT: i64 = 21;
const ELEMENT_SIZE_AT: i64 = 19;
const GFX6_FORMAT: i64 = 0xf << 12;
const GFX10_FORMAT: i64 = 22 << 12 | 1 << 24 | 3 << 28;

pub(super) fn set_up(function: &mut Function, plan: &Plan) -> Result<(), Problem> {
    let gpu = plan.gpu;
    let info = &plan.info;
    let sets_base = needs_scratch_base(gpu, function, info);
    let used = info.resource.filter(|&reg| !gpu.chip.has_flat_scratch && named_units(function).meets(gpu.machine, reg));
    let resource = used.map(|reg| lower_resource(function, plan, reg));
    let mut live = live_in_units(function, function.entry());
    live.union_with(&preloaded(function, info));
    if let Some(reg) = resource {
        live.add(gpu.machine, reg);
    }
    let mut site = Site::at_entry(function, plan, live);
    let offset = (sets_base || resource.is_some()).then(|| site.wave_offset(resource)).transpose()?;
    if plan.shape.has_frame_pointer
        && let Some(frame) = info.frame
    {
        site.emit(S_MOV_B32, [def(frame), 0.into()]);
    }
    if needs_stack_pointer(site.function, plan) {
        site.emit(
            S_MOV_B32,
            [def(info.stack), (site.function.frame.stack_size as i64 * gpu.chip.stack_scale()).into()],
        );
    }
    let Some(offset) = offset else { return Ok(()) };
    if sets_base {
        site.set_scratch_base(offset)?;
    }
    if let Some(resource) = resource {
        site.make_resource(resource, offset)?;
    }
    Ok(())
}

/// Where PAL passes the low half of the pointer to its global table. Merged stages have eight SGPRs before it.
fn table_pointer(function: &Function) -> PReg {
    sgpr(if matches!(function.attributes.convention.as_str(), "amdgpu_hs" | "amdgpu_gs") { 8 } else { 0 })
}

fn preloaded(function: &Function, info: &Info) -> UnitSet {
    UnitSet::of(function.machine, (0..info.preloaded_sgprs).map(sgpr).chain([table_pointer(function)]))
}

/// Instruction selection reserves the highest SGPRs for the resource; it moves to the lowest that stayed unused.
fn lower_resource(function: &mut Function, plan: &Plan, resource: PReg) -> PReg {
    let machine = function.machine;
    let budget = plan.gpu.budget(function, &plan.info);
    let mut taken = occupied_units(function);
    taken.union_with(&plan.forbidden);
    taken.union_with(&preloaded(function, &plan.info));
    let is_highest = words(machine, resource)[0] == sgpr((budget.sgprs & !3).saturating_sub(4));
    if !is_highest {
        return resource;
    }
    let unused = machine.members(SGPR_128).iter().copied().find(|&reg| !taken.meets(machine, reg));
    let Some(lower) = unused else { return resource };
    rename_everywhere(function, resource, lower);
    info::set_register(function, info::RESOURCE, Some(lower));
    lower
}

impl Site<'_> {
    /// Makes `reg` live into the function.
    fn receive(&mut self, reg: PReg) -> PReg {
        let entry = self.function.entry();
        self.function[entry].add_live_in(reg);
        if self.function.live_ins.iter().all(|&(known, _)| known != reg) {
            self.function.live_ins.push((reg, None));
        }
        reg
    }

    fn argument(&mut self, key: &str) -> Result<PReg, Problem> {
        let reg = info::argument(self.function, key);
        Ok(self
            .receive(reg.ok_or_else(|| self.problem(format!("the stack is used, but 'argumentInfo' has no '{key}'")))?))
    }

    /// A register that holds the wave's offset even once `resource` is written.
    fn wave_offset(&mut self, resource: Option<PReg>) -> Result<PReg, Problem> {
        let given = self.argument(WAVE_OFFSET)?;
        if !resource.is_some_and(|resource| self.machine.overlap(resource, given)) {
            return Ok(given);
        }
        let copy = self.take_scalar(SGPR_32, "hold the wave's scratch offset")?;
        self.copy(copy, given);
        Ok(copy)
    }

    /// Emits `to = from + offset` on 64 bits. `whole` is a tuple around `to`.
    fn add_offset(&mut self, to: &[PReg], from: &[PReg], offset: PReg, whole: Option<PReg>) {
        let low = self.build(S_ADD_U32, [def(to[0]), from[0].into(), offset.into()]);
        let high = self.build(S_ADDC_U32, [def(to[1]), from[1].into(), 0.into()]).with_dead(SCC);
        for instr in [low, high] {
            _ = self.push(whole.into_iter().map(RegOperand::write).fold(instr, Instr::with_implicit))
        }
    }

    fn load_constant(&mut self, opcode: Opcode, to: PReg, pointer: PReg, offset: i64) {
        let flags = MemFlags::LOAD | MemFlags::INVARIANT | MemFlags::DEREFERENCEABLE;
        let memory = MemOperand {
            tail: self.function.keep(", addrspace 4"),
            ..MemOperand::anywhere(flags, self.machine.reg_bytes(to).into(), 4)
        };
        self.push(self.build(opcode, [def(to), pointer.into(), offset.into(), 0.into()]).accessing(memory));
    }

    /// Loads the start of PAL's scratch descriptor into `to`, through a pointer that is built in `pair`.
    fn load_from_table(&mut self, opcode: Opcode, to: PReg, pair: PReg) {
        let halves = words(self.machine, pair);
        let low = self.receive(table_pointer(self.function));
        // The low half is copied first if the pair is where it arrives.
        let arrives_inside = self.machine.overlap(pair, low);
        let low = if arrives_inside {
            self.take_free(SGPR_32).inspect(|&copy| _ = self.copy(copy, low)).unwrap_or(low)
        } else {
            low
        };
        match self
            .function
            .attributes
            .get("amdgpu-git-ptr-high")
            .and_then(parse_number)
            .filter(|&high| high != u32::MAX)
        {
            Some(high) => self.push(
                self.build(S_MOV_B32, [def(halves[1]), i64::from(high as i32).into()])
                    .with_implicit(RegOperand::write(pair)),
            ),
            None => self.emit(S_GETPC_B64_pseudo, [def(pair)]),
        };
        self.emit(S_MOV_B32, [def(halves[0]), low.into()]);
        // Before gfx8, an offset counts words.
        let second_entry = if self.plan.gpu.chip.is_before(8) { 4 } else { 16 };
        self.load_constant(
            opcode,
            to,
            pair,
            if self.function.attributes.convention == "amdgpu_cs" { second_entry } else { 0 },
        );
    }

    fn set_scratch_base(&mut self, offset: PReg) -> Result<(), Problem> {
        let given = if self.plan.gpu.chip.system == System::Pal {
            let pair = self.take_scalar(SGPR_64, "load the scratch base into")?;
            self.load_from_table(S_LOAD_DWORDX2_IMM, pair, pair);
            // The address has 48 bits.
            let high = words(self.machine, pair)[1];
            self.emit(S_AND_B32, [def(high), high.into(), 0xffff.into()]);
            pair
        } else {
            self.argument(GIVEN_BASE)?
        };
        let halves = words(self.machine, given);
        if self.plan.gpu.chip.is_before(9) {
            // The register takes a size, and an offset in units of 256 bytes.
            self.copy(FLAT_SCR_LO, halves[1]);
            self.emit(S_ADD_I32, [def(halves[0]), halves[0].into(), offset.into()]);
            self.emit(S_LSHR_B32, [def(FLAT_SCR_HI), killed(halves[0]), 8.into()]);
        } else if self.plan.gpu.chip.is_gcn() {
            self.add_offset(&[FLAT_SCR_LO, FLAT_SCR_HI], &halves, offset, None);
        } else {
            self.add_offset(&halves, &halves, offset, None);
            for (&half, field) in halves.iter().zip(BASE_HALVES) {
                self.emit(S_SETREG_B32, [half.into(), field.into()]);
            }
        }
        Ok(())
    }

    fn make_resource(&mut self, resource: PReg, offset: PReg) -> Result<(), Problem> {
        let gpu = self.plan.gpu;
        let parts = words(self.machine, resource);
        let pair = run_of(self.machine, resource, 0..2).expect("a resource has four words");
        match given_resource(gpu, self.function) {
            Some(given) if self.receive(given) == resource => {}
            Some(given) => _ = self.emit(Opcode::COPY, [def(resource), killed(given)]),
            None if gpu.chip.system == System::Pal => {
                self.load_from_table(S_LOAD_DWORDX4_IMM, resource, pair);
                // The driver's descriptor is for 64 lanes.
                if gpu.chip.wave_size == 32 {
                    self.emit(S_BITSET0_B32, [def(parts[3]), LANE_STRIDE_AT.into(), parts[3].into()]);
                }
            }
            None if gpu.chip.system == System::Hsa => return self.argument(GIVEN_RESOURCE).map(drop),
            None => self.build_resource(resource, pair),
        }
        self.add_offset(&parts, &parts, offset, Some(resource));
        Ok(())
    }

    /// The address comes through a pointer argument or from relocations, and the rest is constant.
    fn build_resource(&mut self, resource: PReg, pair: PReg) {
        let chip = &self.plan.gpu.chip;
        let parts = words(self.machine, resource);
        let mut values = Vec::new();
        match info::argument(self.function, "implicitBufferPtr").map(|pointer| self.receive(pointer)) {
            Some(pointer) if info::is_graphics_stage(self.function) => {
                self.load_constant(S_LOAD_DWORDX2_IMM, pair, pointer, 0)
            }
            Some(pointer) => _ = self.emit(S_MOV_B64, [def(pair), pointer.into()]),
            None => values.extend((0..2).map(|word| {
                Operand::Symbol(SymbolKind::External, self.function.keep(&format!("&SCRATCH_RSRC_DWORD{word}")))
            })),
        }
        let stride = i64::from(chip.wave_size.ilog2() - 3) << LANE_STRIDE_AT;
        let sizes = ["max-private-element-size-16", "max-private-element-size-8"];
        let element =
            (3 - sizes.iter().position(|size| chip.features.has(size)).unwrap_or(2) as i64) << ELEMENT_SIZE_AT;
        let format = match chip.generation {
            Some(..=7) => element | GFX6_FORMAT,
            Some(8) => element,
            Some(9) => 0,
            _ => GFX10_FORMAT,
        };
        values.extend([u32::MAX.into(), ADD_LANE_NUMBER | stride | format].map(Operand::Imm));
        for (&part, value) in parts[parts.len() - values.len()..].iter().zip(values) {
            self.push(self.build(S_MOV_B32, [def(part), value]).with_implicit(RegOperand::write(resource)));
        }
    }
}

fn parse_number(text: &str) -> Option<u32> {
    text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |digits| u32::from_str_radix(digits, 16).ok())
}
