//! Reports for people and for programs: analyses, statistics, costs and explanations.
//!
//! A report is built as data and then rendered; its JSON is that data, under a schema generated from it.

pub mod allocated;
pub mod analyses;
pub mod bounds;
pub mod callees;
pub mod changes;
pub mod dot;
pub mod explain;
pub mod grid;
pub mod history;
mod names;
mod naming;
mod peaks;
mod pressure;
pub mod reaching;
pub mod remarks;
mod rounds;
pub mod stats;
pub mod survey;
pub mod sweep;
pub mod tables;
pub mod view;
pub mod waves;

/// The `version` of every JSON report. Fields may be added under the same version.
pub const SCHEMA_VERSION: u32 = 1;
