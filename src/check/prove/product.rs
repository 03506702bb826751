//! Relates the two flow graphs by running them in step. A *station* is a stretch that both versions run together: a
//! path of runs in each, which ends at a decision of both or at a join of both. Where one version has merged what the
//! other keeps apart, its runs lie in several stations. So both versions get one and the same graph.

use super::dominance::{Neighbours, immediate_dominators, preorder, reverse_postorder};
use super::finding::Doubt;
use super::steps::{Effect, Label, Program};
use super::{AFTER, BEFORE};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// The stations may hold this many times the steps of both versions. Real code needs less than twice.
const MOST_UNFOLDING: usize = 16;

#[derive(Default)]
pub struct Station {
    pub paths: [SmallVec<[u32; 2]>; 2],
    pub predecessors: Neighbours,
    pub successors: Neighbours,
    pub dominator: u32,
    /// It dominates the stations from itself to this one.
    pub last_dominated: u32,
    /// Its dominance frontier, less what it reaches through that of a loop header. Iterating finds the same stations,
    /// and a nest of loops does not take quadratic room.
    pub frontier: Neighbours,
}

/// Stations are numbered in a preorder of the dominator tree in which only the edges of cycles lead backwards.
pub struct Product {
    pub stations: Vec<Station>,
    /// Each decision of one version is paired with just one of the other.
    pub is_one_to_one: bool,
}

impl Product {
    pub fn new(programs: &[Program; 2]) -> Result<Self, Doubt> {
        let mut walk = Walk::new(programs);
        walk.station([0, 0]);
        let mut done = 0;
        while done < walk.stations.len() {
            walk.fill(done)?;
            done += 1;
        }
        Ok(Product { is_one_to_one: walk.is_one_to_one, stations: in_dominance_order(walk.stations) })
    }

    pub fn dominates(&self, first: u32, second: u32) -> bool {
        (first..=self[first].last_dominated).contains(&second)
    }
}

impl std::ops::Index<u32> for Product {
    type Output = Station;
    fn index(&self, station: u32) -> &Station {
        &self.stations[station as usize]
    }
}

struct Walk<'p> {
    programs: &'p [Program<'p>; 2],
    /// By side and run.
    is_join: [Vec<bool>; 2],
    effect_counts: [Vec<u32>; 2],
    partners: [Vec<Option<u32>>; 2],
    stations: Vec<Station>,
    /// The runs in front of which each station starts.
    starts: Vec<[u32; 2]>,
    numbers: FxHashMap<[u32; 2], u32>,
    is_one_to_one: bool,
    budget: usize,
}

fn joins(program: &Program) -> Vec<bool> {
    let mut is_entered = vec![false; program.runs.len()];
    let mut is_join = vec![false; program.runs.len()];
    let mut last_source = vec![u32::MAX; program.runs.len()];
    for run in program.reverse_postorder() {
        for &(_, to) in &program.runs[run as usize].exits {
            if std::mem::replace(&mut last_source[to as usize], run) != run {
                is_join[to as usize] |= std::mem::replace(&mut is_entered[to as usize], true);
            }
        }
    }
    is_join
}

fn effect_counts(program: &Program) -> Vec<u32> {
    let count = |run| program.steps_of(run).iter().filter(|step| step.effect() != Effect::None).count() as u32;
    (0..program.runs.len() as u32).map(count).collect()
}

impl<'p> Walk<'p> {
    fn new(programs: &'p [Program<'p>; 2]) -> Self {
        let size: usize = programs.iter().map(|program| program.steps.len() + program.runs.len()).sum();
        Walk {
            programs,
            is_join: programs.each_ref().map(joins),
            effect_counts: programs.each_ref().map(effect_counts),
            partners: programs.each_ref().map(|program| vec![None; program.runs.len()]),
            stations: Vec::new(),
            starts: Vec::new(),
            numbers: FxHashMap::default(),
            is_one_to_one: true,
            budget: MOST_UNFOLDING * size,
        }
    }

    fn station(&mut self, start: [u32; 2]) -> u32 {
        let next = self.stations.len() as u32;
        let number = *self.numbers.entry(start).or_insert(next);
        if number == next {
            self.stations.push(Station::default());
            self.starts.push(start);
        }
        number
    }

    fn fill(&mut self, number: usize) -> Result<(), Doubt> {
        let mut station = Station::default();
        // The run that each version would enter next, unless it has come to a decision.
        let mut next = self.starts[number].map(Some);
        let mut effects = [0, 0];
        loop {
            let is_inside = |side: usize| next[side].is_some_and(|run| !self.is_join[side][run as usize]);
            let has_started = station.paths.iter().any(|path| !path.is_empty());
            let sides: &[usize] = match next {
                _ if is_inside(BEFORE) => &[BEFORE],
                _ if is_inside(AFTER) => &[AFTER],
                [None, None] => break self.follow_decision(&mut station)?,
                [Some(_), Some(_)] if !has_started => &[BEFORE, AFTER],
                [Some(old), Some(new)] if effects[BEFORE] == effects[AFTER] => {
                    break station.successors.push(self.station([old, new]));
                }
                [Some(_), Some(_)] if effects[AFTER] < effects[BEFORE] => &[AFTER],
                [Some(_), _] => &[BEFORE],
                [None, Some(_)] => &[AFTER],
            };
            for &side in sides {
                let Some(run) = next[side] else { continue };
                station.paths[side].push(run);
                effects[side] += self.effect_counts[side][run as usize];
                next[side] = self.programs[side].runs[run as usize].jump_target();
                let cost = 1 + self.programs[side].steps_of(run).len();
                self.budget = self.budget.checked_sub(cost).ok_or_else(|| self.mismatch(self.starts[number]))?;
            }
        }
        self.stations[number] = station;
        Ok(())
    }

    fn mismatch(&self, runs: [u32; 2]) -> Doubt {
        let [before, after] = [BEFORE, AFTER].map(|side| {
            let program = &self.programs[side];
            let decision = program.steps_of(runs[side]).iter().rfind(|step| step.effect() == Effect::Decision);
            decision.map_or(program.runs[runs[side] as usize].source, |step| program.source_of(step))
        });
        Doubt::unsupported("the control flow differs", before, after)
    }

    fn follow_decision(&mut self, station: &mut Station) -> Result<(), Doubt> {
        let runs = station.paths.each_ref().map(|path| path[path.len() - 1]);
        for (side, other) in [(BEFORE, AFTER), (AFTER, BEFORE)] {
            self.is_one_to_one &= *self.partners[side][runs[side] as usize].get_or_insert(runs[other]) == runs[other];
        }
        for start in self.paired_exits(runs).ok_or_else(|| self.mismatch(runs))? {
            station.successors.push(self.station(start));
        }
        station.successors.sort_unstable();
        station.successors.dedup();
        Ok(())
    }

    /// Where the two decisions lead under each label. A jump table that only one seems to use is left out, as long as
    /// the others account for all its targets.
    fn paired_exits(&self, runs: [u32; 2]) -> Option<SmallVec<[[u32; 2]; 2]>> {
        let [old, new] = [BEFORE, AFTER].map(|side| &self.programs[side].runs[runs[side] as usize].exits);
        let mut pairs = SmallVec::new();
        for &(label, target) in old {
            match (new.binary_search_by_key(&label, |&(label, _)| label), label) {
                (Ok(position), _) => pairs.push([target, new[position].1]),
                (_, Label::Entry(table, _))
                    if !self.programs[BEFORE].evident_tables.contains(&(runs[BEFORE], table)) => {}
                _ => return None,
            }
        }
        let is_covered = |side: usize, exits: &[(Label, u32)]| {
            let paired: FxHashSet<u32> = pairs.iter().map(|pair: &[u32; 2]| pair[side]).collect();
            exits.iter().all(|(_, target)| paired.contains(target))
        };
        let is_whole = pairs.len() == old.len() && pairs.len() == new.len();
        (is_whole || is_covered(BEFORE, old) && is_covered(AFTER, new)).then_some(pairs)
    }
}

/// Renumbers `stations` as `order` lists them, and fills in their predecessors.
fn reordered(mut stations: Vec<Station>, order: &[u32]) -> Vec<Station> {
    let mut numbers = vec![0; stations.len()];
    for (new, &old) in (0..).zip(order) {
        numbers[old as usize] = new;
    }
    let mut sorted: Vec<Station> = order.iter().map(|&old| std::mem::take(&mut stations[old as usize])).collect();
    for station in &mut sorted {
        station.predecessors.clear();
        station.dominator = numbers[station.dominator as usize];
        for successor in &mut station.successors {
            *successor = numbers[*successor as usize];
        }
    }
    for number in 0..sorted.len() {
        for index in 0..sorted[number].successors.len() {
            let successor = sorted[number].successors[index];
            sorted[successor as usize].predecessors.push(number as u32);
        }
    }
    sorted
}

fn in_dominance_order(stations: Vec<Station>) -> Vec<Station> {
    let successor = |station: u32, index| stations[station as usize].successors.get(index).copied();
    let order = reverse_postorder(stations.len(), successor);
    let mut stations = reordered(stations, &order);
    let predecessors: Vec<Neighbours> = stations.iter().map(|station| station.predecessors.clone()).collect();
    let parents = immediate_dominators(&predecessors);
    let mut order = vec![0; stations.len()];
    for (number, (place, last)) in preorder(&parents).into_iter().enumerate() {
        order[place as usize] = number as u32;
        stations[number].dominator = parents[number];
        stations[number].last_dominated = last;
    }
    let mut stations = reordered(stations, &order);
    add_frontiers(&mut stations);
    stations
}

/// The stations are in a preorder of the dominator tree.
fn add_frontiers(stations: &mut [Station]) {
    // By station: the innermost loop header in its frontier that lies above it.
    let mut headers: Vec<Option<u32>> = vec![None; stations.len()];
    for join in (0..stations.len() as u32).rev() {
        let Station { dominator, last_dominated, .. } = stations[join as usize];
        for mut runner in stations[join as usize].predecessors.clone() {
            while runner != dominator && stations[runner as usize].frontier.last() != Some(&join) {
                if let Some(header) = headers[runner as usize] {
                    runner = header;
                    continue;
                }
                stations[runner as usize].frontier.push(join);
                if (join + 1..=last_dominated).contains(&runner) {
                    headers[runner as usize] = Some(join);
                }
                runner = stations[runner as usize].dominator;
            }
        }
    }
}
