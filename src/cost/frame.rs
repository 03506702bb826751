//! What fills a frame.

use crate::machine::{PReg, Property};
use crate::mir::{Block, FrameObject, Function, Inst, InstFlags, MemBase, ObjectKind, Slot};
use crate::target::Backend;
use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Local,
    Spill,
    Save,
}

impl Purpose {
    /// By the object alone, which does not show every save: see [`Saves`].
    /// Absent for what takes no fixed room in this frame: the caller's arguments, and objects on other stacks.
    pub fn of(object: &FrameObject) -> Option<Purpose> {
        match object.kind {
            _ if object.stack_id.is_some() || object.is_fixed && object.offset >= 0 && object.saves.is_none() => None,
            _ if object.saves.is_some() => Some(Purpose::Save),
            // So llc lists x86's frame pointer, and the area that RISC-V pushes at once.
            ObjectKind::Spill if object.is_fixed => Some(Purpose::Save),
            ObjectKind::Spill => Some(Purpose::Spill),
            ObjectKind::Default | ObjectKind::VariableSized => Some(Purpose::Local),
        }
    }
}

/// The slots that hold a caller's register, whether or not the frame lists them so.
pub struct Saves(FxHashMap<Slot, PReg>);

impl Saves {
    pub fn new(function: &Function, backend: &dyn Backend) -> Self {
        let mut saves: FxHashMap<Slot, PReg> =
            function.frame.objects.iter().filter_map(|(slot, object)| Some((slot, object.saves?.reg))).collect();
        if !function.frame.is_callee_saved_info_valid || backend.waves().is_some() {
            return Saves(saves);
        }
        let mut unlisted = backend.callee_saved(function).unwrap_or_default();
        unlisted.retain(|&reg| saves.values().all(|&saved| !function.machine.overlap(saved, reg)));
        // A register that the prologue does not save is saved first thing in the blocks that need it.
        let mut untouched = FxHashMap::default();
        for block in function.blocks() {
            for inst in function.insts(block).take_while(|&inst| may_precede_save(function, inst)) {
                let instr = function.instr(inst);
                let regs = instr.uses().filter_map(|operand| operand.reg.phys().filter(|reg| unlisted.contains(reg)));
                let slots = instr.memory.iter().filter_map(|access| match access.base {
                    MemBase::Slot(slot) if function[slot].kind == ObjectKind::Spill => Some(slot),
                    _ => None,
                });
                for (slot, reg) in slots.zip(regs) {
                    if function.is(inst, Property::MayStore)
                        && untouched.entry(reg).or_insert_with(|| entered_untouched(function, reg)).contains(block)
                    {
                        saves.insert(slot, reg);
                    }
                }
            }
        }
        Saves(saves)
    }

    pub fn has(&self, reg: PReg) -> bool {
        self.0.values().any(|&saved| saved == reg)
    }

    pub fn register_in(&self, slot: Slot) -> Option<PReg> {
        self.0.get(&slot).copied()
    }

    pub fn purpose(&self, function: &Function, slot: Slot) -> Option<Purpose> {
        Purpose::of(&function[slot]).map(|purpose| if self.0.contains_key(&slot) { Purpose::Save } else { purpose })
    }
}

/// The blocks that some path reaches with the caller's value still in `reg`.
fn entered_untouched(function: &Function, reg: PReg) -> EntitySet<Block> {
    let writes_it = |inst| function.instr(inst).phys_defs().any(|def| function.machine.overlap(def, reg));
    let mut entered = EntitySet::new();
    let mut pending = vec![function.entry()];
    while let Some(block) = pending.pop() {
        if entered.insert(block) && !function.insts(block).any(writes_it) {
            pending.extend(function.successors(block));
        }
    }
    entered
}

fn may_precede_save(function: &Function, inst: Inst) -> bool {
    function.is_any(inst, [Property::Meta, Property::MayStore])
        || function.instr(inst).flags.contains(InstFlags::FRAME_SETUP)
}

/// In bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FrameUse {
    pub locals: u64,
    pub spills: u64,
    pub saves: u64,
    /// Outgoing arguments and padding, which are known only once the frame is laid out.
    pub other: u64,
    /// For each unit of `vscale`, beside all the rest.
    pub scalable: u64,
    /// How far the prologue lowers SP.
    pub allocated: u64,
    pub is_laid_out: bool,
    /// It also has objects whose size is known only at run time.
    pub is_dynamic: bool,
    /// The name and size of the largest local.
    pub largest_local: Option<(String, u64)>,
}

/// Whether `object` lies within another fixed object, as the saves do within an area that is pushed at once.
fn is_enclosed(function: &Function, object: &FrameObject) -> bool {
    let end = |object: &FrameObject| object.offset.saturating_add_unsigned(object.size);
    let mut others = function.frame.fixed_slots.iter().map(|&slot| &function[slot]);
    object.is_fixed
        && object.saves.is_some()
        && others.any(|other| other.size > object.size && other.offset <= object.offset && end(object) <= end(other))
}

impl FrameUse {
    pub(super) fn of(function: &Function, saves: &Saves, is_laid_out: bool, pending_saves: &[PReg]) -> Self {
        let frame = &function.frame;
        let objects = |purpose| {
            let slots = frame.objects.keys().filter(move |&slot| saves.purpose(function, slot) == Some(purpose));
            slots.map(|slot| &function[slot]).filter(|object| !is_enclosed(function, object))
        };
        let add = |sum: u64, object: &FrameObject| sum.saturating_add(object.size);
        let bytes = |purpose| objects(purpose).fold(0, add);
        let pending: u64 = pending_saves.iter().map(|&reg| u64::from(function.machine.reg_bytes(reg))).sum();
        let largest = objects(Purpose::Local).rev().max_by_key(|object| object.size).filter(|object| object.size > 0);
        let filled = FrameUse {
            locals: bytes(Purpose::Local),
            spills: bytes(Purpose::Spill),
            saves: bytes(Purpose::Save).saturating_add(pending),
            other: 0,
            scalable: frame.objects.values().filter(|object| object.is_scalable()).fold(0, add),
            allocated: frame.stack_size,
            is_laid_out,
            is_dynamic: frame.has_variable_sized_objects(),
            largest_local: largest.map(|object| (function[object.name].to_owned(), object.size)),
        };
        FrameUse { other: frame.stack_size.saturating_sub(filled.size()), ..filled }
    }

    pub fn size(&self) -> u64 {
        [self.spills, self.saves, self.other].into_iter().fold(self.locals, u64::saturating_add)
    }
}
