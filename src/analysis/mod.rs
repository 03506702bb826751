//! Facts derived from a function. An analysis is a value, computed on demand and valid until the
//! function changes in a way that it depends on; none is stored in the function.

mod alias;
mod cycles;
mod def_use;
mod dominators;
mod edge_bundles;
pub mod elimination;
mod elimination_order;
mod flow;
mod frequency;
mod interval_union;
mod intervals;
mod irreducible;
mod labelling;
mod live_intervals;
mod live_range;
mod live_units;
mod markov;
mod min_cut;
mod numbering;
mod order;
mod phi_inputs;
mod predecessors;
mod reaching;
mod sese;
mod single_value;
mod union_find;

pub use alias::Aliases;
pub use cycles::{Cycle, Cycles};
pub use def_use::DefUse;
pub use dominators::DominatorTree;
pub use edge_bundles::{BundleBlock, EdgeBundle, EdgeBundles};
pub use elimination::Elimination;
pub use elimination_order::elimination_order;
pub use flow::{Flow, FlowCache};
pub use frequency::Frequencies;
pub use interval_union::{IntervalUnion, OwnedSegment, gallop};
pub use intervals::{Interval, IntervalBuilder};
pub use labelling::{Labelling, Term};
pub use live_intervals::{KnownIntervals, LiveIntervals};
pub use live_range::{LiveRange, Origin, Segment, ValueDef};
pub use live_units::{is_live_at, live_in_list, live_in_units, live_out_units, step_back, step_over_writes};
pub use min_cut::{Network, UNCUTTABLE};
pub use numbering::{Numbering, Point, Side};
pub use order::{Order, reached_from};
pub use phi_inputs::PhiInputs;
pub use reaching::{Def, Location, ReachingDefs, slots_accessed};
pub use sese::SeseRegions;
pub use union_find::UnionFind;

use cranelift_entity::{EntityRef, SecondaryMap};

/// A side table that need not grow for the first `count` keys.
pub fn side_table<K: EntityRef, V: Clone + Default>(count: usize) -> SecondaryMap<K, V> {
    let mut table = SecondaryMap::with_capacity(count);
    table.resize(count);
    table
}
