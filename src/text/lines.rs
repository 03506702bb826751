//! From byte offsets to line numbers, for reports that ask many times.

pub struct Lines(Vec<u32>);

impl Lines {
    pub fn new(file: &str) -> Self {
        Lines(memchr::memchr_iter(b'\n', file.as_bytes()).map(|end| end as u32).collect())
    }

    /// Counted from one.
    pub fn of(&self, offset: u32) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}
