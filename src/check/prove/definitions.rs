//! Finds where the value of a variable comes from at the start of a station: the end of a station that dominates it, or
//! a merge. Merges lie at the iterated dominance frontier, which is worked out only for a variable that needs it.

use super::product::Product;
use super::steps::Span;
use super::storage::Variable;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// This many stations with one predecessor are looked through before the whole graph is consulted.
const NEARBY: usize = 4;
const NO_SITE: u32 = u32::MAX;

pub enum Reaching {
    Entry,
    Value(Span),
    Merge(u32),
}

/// What the dominator tree says of one variable.
struct Sites {
    /// Sorted.
    merges: Vec<u32>,
    /// From each of these stations on, the nearest dominator that writes or merges the variable.
    nearest: Vec<(u32, u32)>,
}

pub struct Definitions<'a> {
    product: &'a Product,
    /// By variable: each station that writes it, in order, with what it then leaves there.
    writers: Vec<SmallVec<[(u32, Span); 1]>>,
    sites: FxHashMap<Variable, Sites>,
    /// By station: the last variable that was found to merge there.
    marks: Vec<Variable>,
}

impl<'a> Definitions<'a> {
    pub fn new(product: &'a Product, variables: usize) -> Self {
        let marks = vec![Variable::MAX; product.stations.len()];
        Definitions { product, writers: vec![SmallVec::new(); variables], sites: FxHashMap::default(), marks }
    }

    /// All are announced, station by station, before anything is asked.
    pub fn announce(&mut self, variable: Variable, station: u32) {
        let writers = &mut self.writers[variable as usize];
        if writers.last().is_none_or(|&(last, _)| last != station) {
            writers.push((station, Span::default()));
        }
    }

    pub fn set(&mut self, variable: Variable, station: u32, value: Span) {
        let writers = &mut self.writers[variable as usize];
        if let Ok(position) = writers.binary_search_by_key(&station, |&(writer, _)| writer) {
            writers[position].1 = value;
        }
    }

    fn left_by(&self, variable: Variable, station: u32) -> Option<Span> {
        let writers = &self.writers[variable as usize];
        writers.binary_search_by_key(&station, |&(writer, _)| writer).ok().map(|position| writers[position].1)
    }

    pub fn at_end(&mut self, variable: Variable, station: u32) -> Reaching {
        match self.left_by(variable, station) {
            Some(value) => Reaching::Value(value),
            None => self.at_start(variable, station),
        }
    }

    pub fn at_start(&mut self, variable: Variable, mut station: u32) -> Reaching {
        match self.writers[variable as usize][..] {
            [] => return Reaching::Entry,
            [(only, value)] if only != station && self.product.dominates(only, station) => {
                return Reaching::Value(value);
            }
            _ => {}
        }
        for _ in 0..NEARBY {
            let predecessors = &self.product[station].predecessors;
            let Some(&last) = predecessors.last() else { return Reaching::Entry };
            match (self.left_by(variable, last), predecessors.len()) {
                (Some(value), 1) => return Reaching::Value(value),
                (None, 1) => station = last,
                (Some(_), _) if last != self.product[station].dominator => return Reaching::Merge(station),
                _ => break,
            }
        }
        self.by_dominance(variable, station)
    }

    fn by_dominance(&mut self, variable: Variable, station: u32) -> Reaching {
        if station == 0 {
            return Reaching::Entry;
        }
        if !self.sites.contains_key(&variable) {
            let sites = self.find_sites(variable);
            self.sites.insert(variable, sites);
        }
        let sites = &self.sites[&variable];
        if sites.merges.binary_search(&station).is_ok() {
            return Reaching::Merge(station);
        }
        let dominator = self.product[station].dominator;
        match sites.nearest[..sites.nearest.partition_point(|&(from, _)| from <= dominator)] {
            [] | [.., (_, NO_SITE)] => Reaching::Entry,
            [.., (_, site)] => self.left_by(variable, site).map_or(Reaching::Merge(site), Reaching::Value),
        }
    }

    fn find_sites(&mut self, variable: Variable) -> Sites {
        let mut all: Vec<u32> = self.writers[variable as usize].iter().map(|&(station, _)| station).collect();
        let writer_count = all.len();
        let mut done = 0;
        while done < all.len() {
            for &join in &self.product[all[done]].frontier {
                if std::mem::replace(&mut self.marks[join as usize], variable) != variable {
                    all.push(join);
                }
            }
            done += 1;
        }
        let mut merges = all[writer_count..].to_vec();
        merges.sort_unstable();
        all.sort_unstable();
        all.dedup();
        let mut nearest = Vec::with_capacity(2 * all.len());
        let mut open: Vec<u32> = Vec::new();
        for site in all.into_iter().chain([NO_SITE]) {
            while let Some(left) = open.pop_if(|&mut outer| !self.product.dominates(outer, site)) {
                nearest.push((self.product[left].last_dominated + 1, open.last().copied().unwrap_or(NO_SITE)));
            }
            nearest.push((site, site));
            open.push(site);
        }
        Sites { merges, nearest }
    }
}
