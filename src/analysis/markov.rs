//! The steady state of a Markov chain: how much time it spends in each state, for one unit in state 0.
//!
//! States with few neighbours are eliminated, which is exact, and so is the Gaussian elimination of a small rest.
//! That covers the control flow of real programs. Eliminating a large, well-connected rest would take cubic time, so
//! it is solved by a bounded number of multigrid cycles: Gauss-Seidel sweeps settle each neighbourhood, and a chain
//! of groups of states, solved in the same way, settles the shares of the groups.
//!
//! Nothing is ever subtracted (Grassmann, Taksar and Heyman), so a rare exit loses no precision.

/// Gaussian elimination of this many states takes under a millisecond.
const MOST_DENSE: usize = 128;
/// Eliminating a state may add this many transitions, which admits three ways in and three out.
const MOST_FILL: usize = 3;
/// A round of elimination takes at least one state in this many, so that all rounds together take linear time.
const LEAST_YIELD: usize = 12;
/// Only a chain that mixes very slowly takes them all. A grid of 10,000 blocks does, and is then within 0.2%.
const MOST_CYCLES: usize = 40;
/// Before and after each correction by groups. They cost about as much as forming the groups does.
const SWEEPS: usize = 6;
/// A sweep keeps this share of the old value, or a periodic chain could oscillate for ever.
const DAMPING: f64 = 0.1;
/// A cycle that changes no value by this share is the last.
const TOLERANCE: f64 = 1e-7;
/// Rates and times stay between this and its inverse, so that a product of three is finite and not zero.
const TINY: f64 = 1e-100;

#[derive(Clone, Copy)]
pub struct Transition {
    pub from: usize,
    pub to: usize,
    pub rate: f64,
}

/// Each state must lead to every other.
pub struct Chain {
    /// Sorted by source, one for a pair of states, and none from a state to itself.
    transitions: Vec<Transition>,
    /// Where the transitions of each state start, and where the last one's end.
    starts: Vec<usize>,
    /// The sum of each state's rates.
    leaving: Vec<f64>,
}

fn bounded(value: f64) -> f64 {
    value.clamp(TINY, 1.0 / TINY)
}

/// A stable counting sort by `key`, which is below `count`.
fn sorted_by(transitions: &[Transition], count: usize, key: impl Fn(&Transition) -> usize) -> Vec<Transition> {
    let mut places = vec![0; count + 1];
    for each in transitions {
        places[key(each) + 1] += 1;
    }
    for state in 0..count {
        places[state + 1] += places[state];
    }
    let mut sorted = transitions.to_vec();
    for each in transitions {
        sorted[places[key(each)]] = *each;
        places[key(each)] += 1;
    }
    sorted
}

impl Chain {
    pub fn new(count: usize, mut transitions: Vec<Transition>) -> Self {
        transitions.retain(|each| each.from != each.to);
        transitions = sorted_by(&transitions, count, |each| each.to);
        transitions = sorted_by(&transitions, count, |each| each.from);
        transitions.dedup_by(|later, first| {
            let is_repeat = (later.from, later.to) == (first.from, first.to);
            if is_repeat {
                first.rate += later.rate;
            }
            is_repeat
        });
        let mut starts = vec![0; count + 1];
        let mut leaving = vec![0.0; count];
        for each in &mut transitions {
            each.rate = bounded(each.rate);
            starts[each.from + 1] += 1;
            leaving[each.from] += each.rate;
        }
        for state in 0..count {
            starts[state + 1] += starts[state];
            leaving[state] = bounded(leaving[state]);
        }
        Chain { transitions, starts, leaving }
    }

    pub fn steady_state(&self) -> Vec<f64> {
        self.solve(vec![1.0; self.len()], MOST_CYCLES)
    }

    fn len(&self) -> usize {
        self.leaving.len()
    }

    fn out_of(&self, state: usize) -> &[Transition] {
        &self.transitions[self.starts[state]..self.starts[state + 1]]
    }

    fn solve(&self, guess: Vec<f64>, cycles: usize) -> Vec<f64> {
        if self.len() <= MOST_DENSE {
            return self.solve_densely();
        }
        let is_eliminated = self.cheap_states();
        if is_eliminated.iter().filter(|&&is_chosen| is_chosen).count() * LEAST_YIELD >= self.len() {
            self.solve_without(&is_eliminated, guess, cycles)
        } else {
            self.iterate(guess, cycles)
        }
    }

    fn solve_densely(&self) -> Vec<f64> {
        let count = self.len();
        let mut rates = vec![vec![0.0; count]; count];
        for each in &self.transitions {
            rates[each.from][each.to] = each.rate;
        }
        for last in (1..count).rev() {
            let (kept, gone) = rates.split_at_mut(last);
            let onwards = &gone[0][..last];
            let leaving = bounded(onwards.iter().sum());
            for row in kept.iter_mut().filter(|row| row[last] > 0.0) {
                let time_in_last = row[last] / leaving;
                row[last] = time_in_last;
                for (rate, onward) in row.iter_mut().zip(onwards) {
                    *rate += time_in_last * onward;
                }
            }
        }
        let mut times = vec![1.0; count];
        for state in 1..count {
            times[state] = bounded((0..state).map(|from| times[from] * rates[from][state]).sum());
        }
        times
    }

    /// States whose elimination adds few transitions. No two are neighbours, and state 0 is not among them.
    fn cheap_states(&self) -> Vec<bool> {
        let mut ways_in = vec![0; self.len()];
        for each in &self.transitions {
            ways_in[each.to] += 1;
        }
        let mut is_chosen = vec![false; self.len()];
        let mut follows_chosen = vec![false; self.len()];
        for state in 1..self.len() {
            let ways_out = self.out_of(state);
            let is_cheap = ways_in[state] * ways_out.len() <= ways_in[state] + ways_out.len() + MOST_FILL;
            if is_cheap && !follows_chosen[state] && !ways_out.iter().any(|each| is_chosen[each.to]) {
                is_chosen[state] = true;
                for each in ways_out {
                    follows_chosen[each.to] = true;
                }
            }
        }
        is_chosen
    }

    /// Solves the chain in which transitions bypass the eliminated states, and derives their times from that.
    fn solve_without(&self, is_eliminated: &[bool], guess: Vec<f64>, cycles: usize) -> Vec<f64> {
        let kept: Vec<usize> = (0..self.len()).filter(|&state| !is_eliminated[state]).collect();
        let mut numbers = vec![0; self.len()];
        for (number, &state) in kept.iter().enumerate() {
            numbers[state] = number;
        }
        let mut transitions = Vec::with_capacity(self.transitions.len());
        for each in self.transitions.iter().filter(|each| !is_eliminated[each.from]) {
            let from = numbers[each.from];
            if !is_eliminated[each.to] {
                transitions.push(Transition { from, to: numbers[each.to], rate: each.rate });
                continue;
            }
            for next in self.out_of(each.to) {
                let rate = each.rate * next.rate / self.leaving[each.to];
                transitions.push(Transition { from, to: numbers[next.to], rate });
            }
        }
        let guess = kept.iter().map(|&state| guess[state]).collect();
        let solved = Chain::new(kept.len(), transitions).solve(guess, cycles);
        let mut times = vec![0.0; self.len()];
        for (&state, time) in kept.iter().zip(solved) {
            times[state] = time;
            for each in self.out_of(state).iter().filter(|each| is_eliminated[each.to]) {
                times[each.to] += time * each.rate / self.leaving[each.to];
            }
        }
        times.into_iter().map(bounded).collect()
    }

    fn iterate(&self, mut times: Vec<f64>, cycles: usize) -> Vec<f64> {
        let groups = self.groups();
        let by_target = sorted_by(&self.transitions, self.len(), |each| each.to);
        for _ in 0..cycles {
            let before = times.clone();
            self.sweep(&by_target, &mut times);
            self.correct_by_groups(&groups, &mut times);
            self.sweep(&by_target, &mut times);
            if times.iter().zip(before).all(|(new, old)| (new / old - 1.0).abs() < TOLERANCE) {
                break;
            }
        }
        times
    }

    /// Gives each state in turn the time at which as much leaves it as arrives.
    fn sweep(&self, by_target: &[Transition], times: &mut [f64]) {
        for _ in 0..SWEEPS {
            for ways_in in by_target.chunk_by(|a, b| a.to == b.to) {
                let state = ways_in[0].to;
                let arriving: f64 = ways_in.iter().map(|each| times[each.from] * each.rate).sum();
                times[state] = bounded(DAMPING * times[state] + (1.0 - DAMPING) * arriving / self.leaving[state]);
            }
        }
        let unit = times[0];
        for time in times {
            *time = bounded(*time / unit);
        }
    }

    /// The group of each state, which is that of its likeliest successor or has it as a member. So groups have two
    /// states or more, and a part of the chain that is seldom left has groups of its own.
    fn groups(&self) -> Vec<usize> {
        let likeliest = |state: usize| {
            self.out_of(state).iter().max_by(|a, b| a.rate.total_cmp(&b.rate)).map_or(state, |each| each.to)
        };
        let mut pairs = vec![None; self.len()];
        let mut count = 0;
        for state in 0..self.len() {
            let partner = likeliest(state);
            if pairs[state].is_none() && pairs[partner].is_none() {
                pairs[state] = Some(count);
                pairs[partner] = Some(count);
                count += 1;
            }
        }
        (0..self.len()).map(|state| pairs[state].or_else(|| pairs[likeliest(state)]).unwrap_or(0)).collect()
    }

    /// Scales each group as a whole, so that as much leaves it as arrives.
    fn correct_by_groups(&self, groups: &[usize], times: &mut [f64]) {
        let count = groups.iter().max().map_or(0, |last| last + 1);
        let mut totals = vec![0.0; count];
        for (&group, time) in groups.iter().zip(&*times) {
            totals[group] += time;
        }
        let between_groups = |each: &Transition| {
            let from = groups[each.from];
            Transition { from, to: groups[each.to], rate: each.rate * times[each.from] / totals[from] }
        };
        let solved = Chain::new(count, self.transitions.iter().map(between_groups).collect()).solve(totals.clone(), 1);
        for (&group, time) in groups.iter().zip(times) {
            *time = bounded(*time / totals[group] * solved[group]);
        }
    }
}
