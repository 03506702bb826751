//! Reports for people: analyses, statistics and timings.

pub mod analyses;
pub mod reaching;
pub mod tables;
