//! The forms that values take, each with one number. A hash table of all of them would miss the cache at every step
//! of a huge function, so most forms are found through what they are made of.

use super::graph::Part;
use super::steps::Origin;
use super::storage::Root;
use crate::target::Extension;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::ops::Index;

/// A [`Part`] whose node is the number of a [`Form`].
pub type Value = Part;
pub type Values = SmallVec<[Value; 4]>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Form {
    Undefined,
    Entry(Root),
    Origin(Origin),
    /// The side effect at this place in this station.
    SideEffect(u32, u32),
    /// A class of merges, by its first node.
    Merge(u32),
    Operation(u32, Values),
    /// Granules taken together as one number.
    Whole(Extension, Values),
    /// Width, constant, and forms with their factors.
    Sum(u16, i64, SmallVec<[(u32, i64); 2]>),
}

pub const UNDEFINED: u32 = 0;
pub const ZERO: u32 = 1;
const VACANT: u32 = u32::MAX;

pub struct Forms {
    all: Vec<Form>,
    /// For each form, the first one whose newest ingredient it is.
    first_users: Vec<u32>,
    /// By node.
    merges: Vec<u32>,
    /// By station and place.
    side_effects: Vec<SmallVec<[u32; 4]>>,
    others: FxHashMap<Form, u32>,
}

impl Forms {
    pub fn new(nodes: usize, stations: usize) -> Self {
        let mut forms = Forms {
            all: Vec::with_capacity(nodes),
            first_users: Vec::with_capacity(nodes),
            merges: vec![VACANT; nodes],
            side_effects: vec![SmallVec::new(); stations],
            others: FxHashMap::default(),
        };
        forms.intern(Form::Undefined);
        forms.intern(Form::Sum(0, 0, smallvec![]));
        forms
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn intern(&mut self, form: Form) -> u32 {
        let next = self.all.len() as u32;
        let at_home = self.home(&form).map(|home| {
            *home = next.min(*home);
            *home
        });
        let number = at_home
            .filter(|&number| number == next || self[number] == form)
            .or_else(|| self.others.get(&form).copied())
            .unwrap_or_else(|| *self.others.entry(form.clone()).or_insert(next));
        if number == next {
            self.all.push(form);
            self.first_users.push(VACANT);
        }
        number
    }

    /// Where the number of `form` is kept, unless another form came there first.
    fn home(&mut self, form: &Form) -> Option<&mut u32> {
        let newest = match *form {
            Form::Undefined | Form::Entry(_) | Form::Origin(_) => None,
            Form::Merge(node) => return self.merges.get_mut(node as usize),
            Form::SideEffect(station, place) => {
                let places = self.side_effects.get_mut(station as usize)?;
                places.resize(places.len().max(place as usize + 1), VACANT);
                return places.get_mut(place as usize);
            }
            Form::Operation(_, ref values) | Form::Whole(_, ref values) => values.iter().map(|value| value.node).max(),
            Form::Sum(_, _, ref terms) => terms.iter().map(|&(term, _)| term).max(),
        };
        self.first_users.get_mut(newest? as usize)
    }
}

impl Index<u32> for Forms {
    type Output = Form;
    fn index(&self, number: u32) -> &Form {
        &self.all[number as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_have_one_number_exactly_if_they_are_equal() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut forms = Forms::new(8, 4);
        let mut known = FxHashMap::default();
        for _ in 0..5000 {
            let node = rng.u32(..forms.count().min(200) as u32);
            let small = rng.u32(..6);
            let form = match rng.u8(..4) {
                0 => Form::Merge(node),
                1 => Form::SideEffect(small, node),
                2 => Form::Operation(small, smallvec![Value { node, result: 0, offset: 0 }]),
                _ => Form::Sum(8, small.into(), smallvec![(node, 1)]),
            };
            let expected = *known.entry(form.clone()).or_insert(forms.count() as u32);
            assert_eq!(forms.intern(form), expected);
        }
    }
}
