//! Plans a frame of its own for each noreturn block that calls and lies outside the function's frame, as after a
//! failed assertion. Such a frame holds only what unwinding needs, and is never taken down.

use super::region::{FramedBlocks, is_noreturn};
use crate::machine::Property;
use crate::mir::{Block, Frame, Function, Problem};
use crate::target::{FramePlan, FrameShape, Frames, ScalableArea};

/// The blocks, and the frame that each of them sets up.
pub struct NoreturnFrames {
    pub blocks: Vec<Block>,
    pub frame: FramePlan,
    /// The slots that `frame` names. They are no part of the function's frame, and leave no trace in it.
    pub objects: Frame,
}

impl NoreturnFrames {
    pub fn plan(
        function: &mut Function,
        backend: &dyn Frames,
        shape: FrameShape,
        region: &FramedBlocks,
    ) -> Result<Option<Self>, Problem> {
        let blocks = blocks_without_frame(function, region);
        if blocks.is_empty() {
            return Ok(None);
        }
        let registers = backend.frame_registers();
        let mut saved = Vec::from_iter(registers.link);
        if shape.has_frame_pointer {
            saved.push(registers.frame);
        }
        let shape = FrameShape { is_realigned: false, has_base_pointer: false, ..shape };
        let mut objects = Frame { save_points: function.frame.save_points.clone(), ..Frame::default() };
        let area = with_objects(function, &mut objects, |function| backend.place_saves(function, shape, &saved))?;
        let alignment = shape.stack_alignment;
        let depth = (area.depth + backend.platform().home_area).next_multiple_of(alignment);
        let frame = FramePlan {
            shape,
            area,
            scalable: ScalableArea::default(),
            depth,
            alignment,
            is_frame_pointer_clobbered: false,
        };
        Ok(Some(NoreturnFrames { blocks, frame, objects }))
    }
}

/// Runs `work` with `objects` in place of the function's own, since a target's hooks find slots through the function.
pub fn with_objects<T>(function: &mut Function, objects: &mut Frame, work: impl FnOnce(&mut Function) -> T) -> T {
    std::mem::swap(&mut function.frame, objects);
    let result = work(function);
    std::mem::swap(&mut function.frame, objects);
    result
}

fn blocks_without_frame(function: &Function, region: &FramedBlocks) -> Vec<Block> {
    if function.frame.save_points.is_empty() {
        return Vec::new();
    }
    let framed = region.blocks(function);
    let calls = |block| function.insts(block).any(|inst| function.is(inst, Property::Call));
    function.blocks().filter(|&block| !framed.contains(block) && is_noreturn(function, block) && calls(block)).collect()
}
