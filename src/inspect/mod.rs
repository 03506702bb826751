//! A read-only view of MIR: functions, blocks, instructions, live intervals and costs.
//!
//! ```
//! use mirtool::inspect::Module;
//!
//! let source = "
//! name: double
//! tracksRegLiveness: true
//! body: |
//!   bb.0:
//!     liveins: $x10
//!     %0:gpr = COPY $x10
//!     $x10 = ADD %0, %0
//!     PseudoRET implicit $x10
//! ";
//! let mut options = mirtool::Options::default();
//! options.set_triple("riscv64");
//! let module = Module::parse(source, &options)?;
//! let function = &module.functions()[0];
//! let opcodes: Vec<_> = function.blocks().flat_map(|block| block.instructions()).map(|each| each.opcode()).collect();
//! assert_eq!(opcodes, ["COPY", "ADD", "PseudoRET"]);
//! assert_eq!(function.live_intervals()?[0].segments, [1..2]);
//! # Ok::<(), mirtool::Error>(())
//! ```

mod code;
mod cost;
mod function;
mod module;

pub use code::{Block, Instruction, Register};
pub use cost::{Cost, Tally};
pub use function::{Function, LiveInterval};
pub use module::Module;
