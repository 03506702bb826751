//! Lists in step order, such as the writes to each root. Values are traced from one place to the next, so a search
//! of a long list starts where the last one ended.

use super::storage::Root;
use smallvec::{Array, SmallVec};
use std::cell::Cell;

/// A list of at most this length is searched as a whole.
const SHORT: usize = 64;

pub struct History<A: Array> {
    items: SmallVec<A>,
    last_found: Cell<usize>,
}

impl<A: Array> Default for History<A> {
    fn default() -> Self {
        History { items: SmallVec::new(), last_found: Cell::new(0) }
    }
}

impl<A: Array> History<A> {
    pub fn push(&mut self, item: A::Item) {
        self.items.push(item);
    }

    pub fn all(&self) -> &[A::Item] {
        &self.items
    }

    /// The items for which `is_early` holds, which all come before the others.
    #[inline]
    pub fn early(&self, is_early: impl Fn(&A::Item) -> bool) -> &[A::Item] {
        let items = self.all();
        let near = self.last_found.get();
        let mut start = 0;
        let mut end = items.len();
        for reach in [8, 512].into_iter().filter(|_| items.len() > SHORT) {
            let low = near.saturating_sub(reach);
            let high = near + reach;
            if (low == 0 || is_early(&items[low - 1])) && items.get(high).is_none_or(|item| !is_early(item)) {
                start = low;
                end = end.min(high);
                break;
            }
        }
        self.last_found.set(start + items[start..end].partition_point(is_early));
        &items[..self.last_found.get()]
    }
}

/// A history for each root that has one.
pub struct Histories<A: Array> {
    histories: Vec<History<A>>,
    /// For each kind of root and each of that kind, one more than the position of its history, or zero.
    positions: [Vec<u32>; 5],
}

impl<A: Array> Default for Histories<A> {
    fn default() -> Self {
        Histories { histories: Vec::new(), positions: Default::default() }
    }
}

fn kind_and_number(root: Root) -> (usize, usize) {
    match root {
        Root::Physical(unit) => (0, unit.into()),
        Root::Virtual(reg) => (1, reg.as_u32() as usize),
        Root::Slot(slot) => (2, slot.as_u32() as usize),
        Root::Temporary(step) => (3, step as usize),
        Root::Memory => (4, 0),
    }
}

impl<A: Array> Histories<A> {
    pub fn push(&mut self, root: Root, item: A::Item) {
        let (kind, number) = kind_and_number(root);
        let positions = &mut self.positions[kind];
        if number >= positions.len() {
            positions.resize(number + 1, 0);
        }
        if positions[number] == 0 {
            self.histories.push(History::default());
            positions[number] = self.histories.len() as u32;
        }
        self.histories[positions[number] as usize - 1].push(item);
    }

    #[inline]
    pub fn of(&self, root: Root) -> Option<&History<A>> {
        let (kind, number) = kind_and_number(root);
        self.histories.get(self.positions[kind].get(number)?.checked_sub(1)? as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::History;

    #[test]
    fn a_search_finds_the_same_wherever_the_last_one_ended() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut history = History::<[i32; 1]>::default();
        let mut limit = 0;
        for item in 0..2000 {
            history.push(item);
        }
        for round in 0..20_000 {
            let stride = [12, 600, 3000][round % 3];
            limit = (limit + rng.i32(-stride..=stride)).clamp(0, 2000);
            assert_eq!(history.early(|&item| item < limit).len(), limit as usize);
        }
    }
}
