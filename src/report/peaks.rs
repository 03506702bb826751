//! Range-maximum queries: where a curve is highest within a span, in time logarithmic in the span.

use std::cmp::Reverse;
use std::ops::Range;

/// A query reads whole pages from the level above, and up to this many entries on either side.
const PAGE: usize = 16;

/// All positions of a curve; then the highest of each page of them; then that of each page of those, and so on.
#[derive(Default)]
pub struct Peaks(Vec<Vec<usize>>);

/// The first of `positions` at which `curve` is highest.
pub fn highest(curve: &[u32], positions: impl Iterator<Item = usize>) -> Option<usize> {
    positions.min_by_key(|&at| (Reverse(curve[at]), at))
}

impl Peaks {
    pub fn new(curve: &[u32]) -> Self {
        let mut levels = Vec::new();
        let mut level: Vec<usize> = (0..curve.len()).collect();
        while !level.is_empty() {
            let above = level.chunks_exact(PAGE).filter_map(|page| highest(curve, page.iter().copied())).collect();
            levels.push(std::mem::replace(&mut level, above));
        }
        Peaks(levels)
    }

    pub fn within(&self, curve: &[u32], span: Range<usize>) -> Option<usize> {
        self.within_level(curve, 0, span)
    }

    fn within_level(&self, curve: &[u32], level: usize, span: Range<usize>) -> Option<usize> {
        let entries = self.0.get(level)?;
        let pages = span.start.div_ceil(PAGE)..span.end / PAGE;
        if pages.is_empty() {
            return highest(curve, entries[span].iter().copied());
        }
        let sides = entries[span.start..pages.start * PAGE].iter().chain(&entries[pages.end * PAGE..span.end]);
        highest(curve, sides.copied().chain(self.within_level(curve, level + 1, pages)))
    }
}

#[cfg(test)]
mod tests {
    use super::{Peaks, highest};

    #[test]
    fn the_index_finds_the_peak_that_a_scan_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let curve: Vec<u32> = (0..1000).map(|_| rng.u32(..300)).collect();
        let peaks = Peaks::new(&curve);
        for _ in 0..2000 {
            let start = rng.usize(..1000);
            let span = start..rng.usize(start..=1000);
            assert_eq!(peaks.within(&curve, span.clone()), highest(&curve, span));
        }
    }
}
