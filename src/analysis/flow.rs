//! The analyses of control flow, and the cache that keeps them from one pass to the next.

use super::{Cycles, DominatorTree, Frequencies, Order};
use crate::mir::Function;
use std::cell::RefCell;
use std::rc::Rc;

pub struct Flow {
    pub order: Order,
    pub dominators: DominatorTree,
    pub cycles: Cycles,
    pub frequency: Frequencies,
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        let order = Order::new(function);
        let cycles = Cycles::new(function, &order);
        let frequency = Frequencies::new(function, &order, &cycles);
        Flow { dominators: DominatorTree::new(function), order, cycles, frequency }
    }
}

/// Serves one function. Any edit of its blocks or edges invalidates the cache, with nothing for a pass to remember.
#[derive(Default)]
pub struct FlowCache(RefCell<Option<(u64, Rc<Flow>)>>);

impl FlowCache {
    pub fn of(&self, function: &Function) -> Rc<Flow> {
        let mut kept = self.0.borrow_mut();
        kept.take_if(|(version, _)| *version != function.flow_version());
        let (_, flow) = kept.get_or_insert_with(|| (function.flow_version(), Rc::new(Flow::new(function))));
        Rc::clone(flow)
    }
}
