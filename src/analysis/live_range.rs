//! Where a register is live, and which of its values it holds there.

use super::Point;
use crate::mir::Inst;
use smallvec::SmallVec;

/// Live from `start` up to, but not at, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub start: Point,
    pub end: Point,
    /// An index into the range's values.
    pub value: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Inst(Inst),
    /// Different values meet at the start of a block.
    Merge,
    /// An `undef` definition of other lanes, or the function's entry.
    Undefined,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueDef {
    pub at: Point,
    pub origin: Origin,
}

/// Sorted, disjoint segments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveRange {
    pub segments: SmallVec<[Segment; 1]>,
    pub values: SmallVec<[ValueDef; 1]>,
}

impl ValueDef {
    pub fn inst(&self) -> Option<Inst> {
        if let Origin::Inst(inst) = self.origin { Some(inst) } else { None }
    }
}

impl LiveRange {
    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    pub fn start(&self) -> Point {
        self.segments.first().map(|segment| segment.start).unwrap_or_default()
    }

    pub fn end(&self) -> Point {
        self.segments.last().map(|segment| segment.end).unwrap_or_default()
    }

    /// The segments that end after `point`.
    pub fn onwards(&self, point: Point) -> &[Segment] {
        &self.segments[self.segments.partition_point(|segment| segment.end <= point)..]
    }

    fn segment_at(&self, point: Point) -> Option<&Segment> {
        self.onwards(point).first().filter(|segment| segment.start <= point)
    }

    pub fn value_at(&self, point: Point) -> Option<u32> {
        self.segment_at(point).map(|segment| segment.value)
    }

    pub fn is_live_at(&self, point: Point) -> bool {
        self.segment_at(point).is_some()
    }

    /// The length in instructions.
    pub fn size(&self) -> f32 {
        self.segments.iter().map(|segment| segment.start.distance_to(segment.end)).sum()
    }

    /// So many ranges, each with the values that `part_of_value` gives it, in their order.
    pub fn divided(&self, part_of_value: &[usize], count: usize) -> Vec<LiveRange> {
        let mut parts = vec![LiveRange::default(); count];
        let mut numbers = Vec::with_capacity(self.values.len());
        for (&value, &part) in self.values.iter().zip(part_of_value) {
            numbers.push(parts[part].values.len() as u32);
            parts[part].values.push(value);
        }
        for &segment in &self.segments {
            let value = segment.value as usize;
            parts[part_of_value[value]].segments.push(Segment { value: numbers[value], ..segment });
        }
        parts
    }

    pub fn move_points(&mut self, moved: &impl Fn(Point) -> Point) {
        for segment in self.segments.iter_mut() {
            (segment.start, segment.end) = (moved(segment.start), moved(segment.end));
        }
        for value in self.values.iter_mut() {
            value.at = moved(value.at);
        }
    }
}
