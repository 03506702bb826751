//! Finds the blocks that never go on, and make a least frame of their own instead of using the function's.

use crate::analysis::{Order, reached_from};
use crate::machine::{PReg, Property};
use crate::mir::{Block, Function, Inst, InstFlags, InstrRef};
use crate::target::{Backend, FrameShape};
use cranelift_entity::EntitySet;

#[derive(Default)]
pub struct NoreturnFrames {
    pub blocks: EntitySet<Block>,
    /// The size of each one's frame: the return address, any frame pointer, and padding.
    pub depth: i64,
}

fn is_setup(instr: InstrRef) -> bool {
    instr.flags.contains(InstFlags::FRAME_SETUP)
}

/// Such a frame has no room for stack objects or outgoing arguments. So no other prologue may lead to its block, and
/// nothing there or on the way there may use the stack.
pub fn with_own_frame(function: &Function, backend: &dyn Backend, shape: FrameShape) -> NoreturnFrames {
    let record = u64::from(backend.pointer_bits(0) / 8) * (1 + u64::from(shape.has_frame_pointer));
    let depth = record.next_multiple_of(shape.stack_alignment) as i64;
    let setup = |block| function.insts(block).map(|inst| function.instr(inst)).filter(|&instr| is_setup(instr));
    let builds = |block| setup(block).next().is_some();
    let looks_own = |&block: &Block| {
        let pushed = backend.return_address_size() as i64;
        function.successors(block).len() == 0
            && !function.is_return_block(block)
            && builds(block)
            && setup(block).all(|instr| instr.memory.is_empty())
            && setup(block).fold(pushed, |sum, instr| sum.wrapping_add(descent(backend, instr))) == depth
    };
    let candidates: Vec<Block> = function.blocks().filter(looks_own).collect();
    if candidates.is_empty() || shape.is_realigned {
        return NoreturnFrames::default();
    }
    let registers = backend.frame_registers();
    let order = Order::new(function);
    let pointers = [Some(registers.stack), shape.has_frame_pointer.then_some(registers.frame)];
    let uses_stack =
        |block| function.insts(block).any(|inst| pointers.into_iter().flatten().any(|reg| uses(function, inst, reg)));
    let users = function.blocks().filter(|&block| order.is_reachable(block) && (builds(block) || uses_stack(block)));
    let framed = reached_from(function, users);
    let mut blocks = EntitySet::new();
    blocks.extend(candidates.into_iter().filter(|&block| !framed.contains(block) && !uses_stack(block)));
    NoreturnFrames { blocks, depth }
}

/// Whether `inst` names `pointer`, other than to build a frame or as every call does.
fn uses(function: &Function, inst: Inst, pointer: PReg) -> bool {
    let instr = function.instr(inst);
    let is_call = function.is(inst, Property::Call);
    let named = instr.regs().filter(|operand| !(is_call && operand.is_implicit()));
    !is_setup(instr)
        && !instr.is_debug()
        && named.filter_map(|operand| operand.reg.phys()).any(|reg| function.machine.overlap(reg, pointer))
}

/// How far `instr` seems to lower SP. The proof does not rely on it.
fn descent(backend: &dyn Backend, instr: InstrRef) -> i64 {
    let moved = match backend.addressing(instr) {
        Some(addressing) => Some(addressing.write_back),
        None => backend.linear(instr).filter(|_| instr.writes(backend.frame_registers().stack)).map(|sum| sum.constant),
    };
    moved.unwrap_or(0).wrapping_neg()
}
