//! How many registers of each file a function may use. The files are shared by the waves that run
//! together, so the fewest waves that the function must allow decide, and its attributes may ask for less.

use super::chip::Chip;
use super::info::{self, Info};
use super::names::{FLAT_SCR, VCC};
use super::registers::{agpr, named_units, sgpr, vgpr};
use crate::machine::PReg;
use crate::mir::Function;
use crate::target::Residency;

const TRAP_HANDLER_SGPRS: u32 = 16;
const NAMEABLE_SCALARS: u32 = 106;
const NAMEABLE_VECTORS: u32 = 256;
/// The most scalar registers with which llc reports ten waves, nine and so on: before gfx8, and from then to gfx9.
const SGPR_STEPS: [&[u32]; 2] = [&[48, 56, 64, 72, 80], &[80, 88, 100]];

#[derive(Clone, Copy)]
pub struct Budget {
    pub sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
}

/// An attribute of the form `A` or `A,B`.
fn pair(function: &Function, name: &str) -> Option<(u32, Option<u32>)> {
    let mut numbers = function.attributes.get(name)?.split(',').map(|number| number.trim().parse().ok());
    Some((numbers.next()??, numbers.next().flatten()))
}

fn round_down(value: u32, granule: u32) -> u32 {
    value - value % granule
}

impl Chip {
    pub fn budget(&self, function: &Function, info: &Info) -> Budget {
        let waves = self.waves_per_unit(function);
        let sgprs = self.scalar_budget(function, info, waves);
        let vectors = self.vector_budget(function, waves);
        if !self.has_unified_file() {
            return Budget { sgprs, vgprs: vectors, agprs: if self.has_accumulators() { vectors } else { 0 } };
        }
        let (least, most) = pair(function, "amdgpu-agpr-alloc").map_or((vectors / 2, vectors / 2), |(least, most)| {
            (least.min(NAMEABLE_VECTORS).next_multiple_of(4), most.unwrap_or(u32::MAX))
        });
        let vgprs = (vectors - least.min(vectors)).min(NAMEABLE_VECTORS);
        Budget { sgprs, vgprs, agprs: (vectors - vgprs).min(most.max(least)).min(NAMEABLE_VECTORS) }
    }

    fn most_waves(&self) -> u32 {
        match () {
            () if self.has_unified_file() => 8,
            () if self.is_gcn() => 10,
            () if self.features.has("gfx10-3-insts") => 16,
            () => 20,
        }
    }

    /// The fewest and the most waves that one execution unit is to hold.
    fn waves_per_unit(&self, function: &Function) -> (u32, u32) {
        let is_paired = !self.is_gcn() && !self.features.has("cumode");
        let units = if self.is_gcn() || is_paired { 4 } else { 2 };
        let usual = (1, if info::is_graphics_stage(function) { self.wave_size } else { 1024 });
        let (smallest, largest) = pair(function, "amdgpu-flat-work-group-size")
            .and_then(|(smallest, largest)| Some((smallest, largest?)))
            .filter(|&(smallest, largest)| 1 <= smallest && smallest <= largest && largest <= 1024)
            .unwrap_or(usual);
        let shared = pair(function, "amdgpu-lds-size").map_or(0, |(least, _)| least).max(1);
        let usual_memory = if self.is_before(7) { 32 << 10 } else { 64 << 10 << u32::from(is_paired) };
        let memory = if self.features.has("gfx950-insts") { 160 << 10 } else { usual_memory };
        let resident = |waves: u32| {
            let barriers = if waves == 1 { u32::MAX } else { 16 << u32::from(is_paired) };
            waves * (self.most_waves() * units / waves).min(barriers).min((memory / shared).max(1))
        };
        let group_waves = smallest.div_ceil(self.wave_size)..=largest.div_ceil(self.wave_size);
        let most = group_waves.clone().map(resident).max().unwrap_or(1).div_ceil(units).clamp(1, self.most_waves());
        let fewest = group_waves.end().div_ceil(units).min(most);
        pair(function, "amdgpu-waves-per-eu")
            .map(|(low, high)| (low, high.unwrap_or(self.most_waves())))
            .filter(|&(low, high)| (fewest..=most).contains(&low) && (low..=self.most_waves()).contains(&high))
            .map_or((fewest, most), |(low, high)| (low, high.min(most)))
    }

    fn scalar_budget(&self, function: &Function, info: &Info, (fewest, most): (u32, u32)) -> u32 {
        let trap = if self.features.has("trap-handler") { TRAP_HANDLER_SGPRS } else { 0 };
        let (file, granule) = if self.is_before(8) { (512, 8) } else { (800, 16) };
        let share = |waves: u32| round_down(file / waves - trap, granule);
        // VCC, and on GCN the scratch base and the replay mask, lie at the top of a wave's share.
        let has_base = info.may_set_scratch_base || self.presets_scratch();
        let has_replay = self.features.has("xnack") && self.features.has("xnack-support");
        let (granted, nameable, hidden) = match () {
            () if !self.is_gcn() => (108, 106, 2),
            () if self.is_before(8) => {
                (share(fewest).min(104), 104, if has_base && !self.is_before(7) { 4 } else { 2 })
            }
            () if has_base => (share(fewest).min(112), 102, 6),
            () => (share(fewest).min(112), 102, if has_replay { 4 } else { 2 }),
        };
        if self.features.has("sgpr-init-bug") {
            return 96 - hidden;
        }
        let least = if self.is_gcn() && most < self.most_waves() { (share(most + 1) + 1).min(nameable) } else { 0 };
        let asked = pair(function, "amdgpu-num-sgpr")
            .filter(|&(asked, _)| asked > hidden)
            .map(|(asked, _)| asked.max(info.preloaded_sgprs))
            .filter(|asked| (least..=granted).contains(asked));
        (asked.unwrap_or(granted) - hidden).min(nameable)
    }

    /// The size of the vector file, the step in which it is shared out, and how much of it a wave can name.
    fn vector_file(&self) -> (u32, u32, u32) {
        let narrow = 64 / self.wave_size;
        match () {
            () if self.has_unified_file() => (512, 8, 2 * NAMEABLE_VECTORS),
            () if self.is_gcn() => (256, 4, NAMEABLE_VECTORS),
            () if self.features.has("allocate1_5xvgprs") => (768 * narrow, 12 * narrow, NAMEABLE_VECTORS),
            () if self.features.has("gfx10-3-insts") => (512 * narrow, 8 * narrow, NAMEABLE_VECTORS),
            () => (512 * narrow, 4 * narrow, NAMEABLE_VECTORS),
        }
    }

    pub fn residency(&self, function: &Function, info: &Info) -> Residency {
        let named = named_units(function);
        let is_named = |reg| named.meets(function.machine, reg);
        let count =
            |file: fn(u32) -> PReg, size| (0..size).rfind(|&number| is_named(file(number))).map_or(0, |last| last + 1);
        let has_base = is_named(FLAT_SCR) && info.may_set_scratch_base || self.presets_scratch();
        let hidden_sgprs = match () {
            () if self.is_gcn() && has_base => 4 + 2 * u32::from(!self.is_before(8)),
            () if self.is_gcn() && self.features.has("xnack-support") && self.features.has("xnack") => 4,
            () => 2 * u32::from(is_named(VCC)),
        };
        let (file, granule, _) = self.vector_file();
        let steps = if self.is_gcn() { SGPR_STEPS[usize::from(!self.is_before(8))] } else { &[] };
        let sgpr_share = |waves: u32| 10u32.checked_sub(waves).and_then(|step| steps.get(step as usize)).copied();
        Residency {
            named_sgprs: count(sgpr, NAMEABLE_SCALARS),
            vgprs: count(vgpr, NAMEABLE_VECTORS),
            agprs: count(agpr, NAMEABLE_VECTORS),
            hidden_sgprs,
            is_entry: info.role == info::Role::Entry,
            is_unified: self.has_unified_file(),
            allowed_waves: self.waves_per_unit(function).1,
            sgpr_shares: (1..=self.most_waves()).map(|waves| sgpr_share(waves).unwrap_or(u32::MAX)).collect(),
            vector_shares: (1..=self.most_waves()).map(|waves| round_down(file / waves, granule)).collect(),
        }
    }

    fn vector_budget(&self, function: &Function, (fewest, most): (u32, u32)) -> u32 {
        let (file, granule, nameable) = self.vector_file();
        let share = |waves: u32| round_down(file / waves, granule);
        let granted = share(fewest).min(nameable);
        // With fewer than this, more waves would fit than the function wants.
        let most = most.max(file / nameable.next_multiple_of(granule));
        let least = match share(most) == share(self.most_waves()) {
            true => 0,
            false => 1 + (share(most) - granule).min(share(most + 1)),
        };
        pair(function, "amdgpu-num-vgpr")
            .filter(|&(asked, _)| asked > 0 && asked != granted)
            .map_or(granted, |(asked, _)| asked.saturating_mul(nameable / NAMEABLE_VECTORS).max(least).min(granted))
    }
}
