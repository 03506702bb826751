//! Minimises sums of terms in one or two yes-or-no variables, by eliminating one variable after another.
//!
//! A sum is a polynomial in variables that are 0 or 1. Once the best answer for a variable is known for every answer of
//! its neighbours, it can give way to terms in those neighbours: the basic algorithm of Hammer, Rosenberg and Rudeanu. The
//! work doubles with each neighbour, but a flow graph leaves few in a [good order](super::elimination_order).
//!
//! The steps depend on which variables meet, and not on the coefficients. So they are planned once, and run on a batch of
//! polynomials at a time, as vector arithmetic.

use super::elimination_order::MOST_NEIGHBOURS;
use smallvec::SmallVec;

pub const BATCH_SIZE: usize = 8;

/// A number for each polynomial of a batch.
pub type Amounts = wide::f32x8;
/// A bit for each polynomial of a batch.
pub type Members = u8;

/// The position of a term among the coefficients.
pub type TermIndex = u32;

#[derive(Clone, Default)]
struct Step {
    /// The later variables that this one meets in a term, in order.
    neighbours: SmallVec<[u32; MOST_NEIGHBOURS]>,
    /// Its terms start here: its product with each subset of the neighbours, by the bits of that subset.
    first_term: TermIndex,
}

#[derive(Default)]
pub struct Elimination {
    /// By variable.
    steps: Vec<Step>,
    /// For each term, the term that is left without its first variable.
    remainders: Vec<TermIndex>,
}

impl Step {
    fn meet(&mut self, later: u32) {
        let position = self.neighbours.iter().take_while(|&&known| known < later).count();
        if self.neighbours.get(position) != Some(&later) {
            self.neighbours.insert(position, later);
        }
    }

    fn bit_of(&self, neighbour: u32) -> u32 {
        1 << self.neighbours.iter().take_while(|&&known| known < neighbour).count()
    }
}

/// The members for which a comparison of amounts holds.
#[inline(always)]
pub fn members_of(comparison: Amounts) -> Members {
    comparison.to_bitmask() as Members
}

/// `amount` for `members`, and zero for the rest.
#[inline(always)]
pub fn for_members(members: Members, amount: f32) -> Amounts {
    let bits = wide::i32x8::from([1, 2, 4, 8, 16, 32, 64, 128]);
    let is_member: Amounts = bytemuck::must_cast((wide::i32x8::splat(members.into()) & bits).simd_eq(bits));
    is_member & Amounts::splat(amount)
}

/// Combines each subset's entry with those of its own subsets.
#[inline(always)]
fn over_subsets(table: &mut [Amounts], combine: impl Fn(Amounts, Amounts) -> Amounts) {
    for bit in 0..table.len().ilog2() {
        for pair in table.chunks_exact_mut(2 << bit) {
            let (without, with) = pair.split_at_mut(1 << bit);
            for (own, &part) in with.iter_mut().zip(&*without) {
                *own = combine(*own, part);
            }
        }
    }
}

/// Turns the coefficients of one variable's terms into those of what it gains by its best answer. Notes for each answer of
/// its neighbours who says yes.
#[inline(always)]
fn take_best(terms: &mut [Amounts], choices: &mut [Members]) {
    over_subsets(terms, |own, part| own + part);
    for (cost_of_yes, choice) in terms.iter_mut().zip(choices) {
        *choice = members_of(cost_of_yes.simd_le(Amounts::ZERO));
        *cost_of_yes = cost_of_yes.fast_min(Amounts::ZERO);
    }
    over_subsets(terms, |own, part| own - part);
}

/// Each member's choice for the `answers` that it gives to `neighbours`. Uses up `table`.
#[inline(always)]
fn look_up(table: &mut [Members], neighbours: &[u32], answers: &[Members]) -> Members {
    let table = &mut table[..1 << neighbours.len()];
    for bit in (0..neighbours.len()).rev() {
        let says_yes = answers[neighbours[bit] as usize];
        for subset in 0..1 << bit {
            table[subset] = table[subset] & !says_yes | table[subset + (1 << bit)] & says_yes;
        }
    }
    table[0]
}

impl Elimination {
    /// The variables are numbered from 0 to `count` in the order of elimination, and `pairs` are those that meet in a term.
    pub fn new(count: usize, pairs: impl Iterator<Item = [u32; 2]>) -> Self {
        let mut steps = vec![Step::default(); count];
        for [a, b] in pairs.filter(|[a, b]| a != b) {
            steps[a.min(b) as usize].meet(a.max(b));
        }
        let mut term_count = 0;
        for variable in 0..count {
            let (done, later) = steps.split_at_mut(variable + 1);
            let step = &mut done[variable];
            step.first_term = term_count;
            term_count += 1 << step.neighbours.len();
            if let [next, others @ ..] = &step.neighbours[..] {
                for &other in others {
                    later[*next as usize - variable - 1].meet(other);
                }
            }
        }
        let mut remainders = vec![0; term_count as usize];
        for step in &steps {
            let own = &mut remainders[step.first_term as usize..];
            for subset in 1..1usize << step.neighbours.len() {
                let first = &steps[step.neighbours[subset.trailing_zeros() as usize] as usize];
                let last = subset.ilog2() as usize;
                own[subset] = match subset ^ 1 << last {
                    0 => first.first_term,
                    shorter => own[shorter] + first.bit_of(step.neighbours[last]),
                };
            }
        }
        Elimination { steps, remainders }
    }

    pub fn term_count(&self) -> usize {
        self.remainders.len()
    }

    pub fn term_of(&self, variable: u32) -> TermIndex {
        self.steps[variable as usize].first_term
    }

    /// The product of one of the pairs.
    pub fn term_of_pair(&self, [a, b]: [u32; 2]) -> TermIndex {
        let step = &self.steps[a.min(b) as usize];
        step.first_term + if a == b { 0 } else { step.bit_of(a.max(b)) }
    }

    /// Returns the least value of each polynomial, and uses up its `coefficients`. `choices` has an entry for each term,
    /// and is left for [`Elimination::answers`].
    pub fn minimise(&self, coefficients: &mut [Amounts], choices: &mut [Members]) -> Amounts {
        let mut least = Amounts::ZERO;
        for step in &self.steps {
            let first = step.first_term as usize;
            // With their sizes known, the usual steps have no loops.
            least += match step.neighbours.len() {
                1 => self.eliminate(first, 2, coefficients, choices),
                2 => self.eliminate(first, 4, coefficients, choices),
                3 => self.eliminate(first, 8, coefficients, choices),
                4 => self.eliminate(first, 16, coefficients, choices),
                count => self.eliminate(first, 1 << count, coefficients, choices),
            };
        }
        least
    }

    /// Returns the constant that the `count` terms from `first` leave.
    #[inline(always)]
    fn eliminate(&self, first: usize, count: usize, coefficients: &mut [Amounts], choices: &mut [Members]) -> Amounts {
        let (done, later) = coefficients.split_at_mut(first + count);
        let terms = &mut done[first..];
        take_best(terms, &mut choices[first..][..count]);
        let remainders = &self.remainders[first..][..count];
        for subset in 1..count {
            later[remainders[subset] as usize - first - count] += terms[subset];
        }
        terms[0]
    }

    /// For each variable, the members that say yes in their best solution. Of equally good answers, it is yes.
    pub fn answers(&self, choices: &mut [Members], answers: &mut [Members]) {
        for (variable, step) in self.steps.iter().enumerate().rev() {
            let table = &mut choices[step.first_term as usize..];
            answers[variable] = match step.neighbours[..] {
                [a] => look_up(table, &[a], answers),
                [a, b] => look_up(table, &[a, b], answers),
                [a, b, c] => look_up(table, &[a, b, c], answers),
                _ => look_up(table, &step.neighbours, answers),
            };
        }
    }
}

#[test]
fn each_member_gets_the_best_of_all_answers() {
    const COUNT: u32 = 7;
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut terms: Vec<([u32; 2], Amounts)> = Vec::new();
        for _ in 0..seed % 25 {
            terms.push((
                [rng.u32(..COUNT), rng.u32(..COUNT)],
                Amounts::from([(); BATCH_SIZE].map(|()| f32::from(rng.i8(-9..9)))),
            ));
        }
        let elimination = Elimination::new(COUNT as usize, terms.iter().map(|&(pair, _)| pair));
        let mut coefficients = vec![Amounts::default(); elimination.term_count()];
        for &(pair, amounts) in &terms {
            coefficients[elimination.term_of_pair(pair) as usize] += amounts;
        }
        let mut choices = vec![0; coefficients.len()];
        let mut answers = [0; COUNT as usize];
        let least = elimination.minimise(&mut coefficients, &mut choices);
        elimination.answers(&mut choices, &mut answers);
        for member in 0..BATCH_SIZE {
            let value = |is_yes: &dyn Fn(u32) -> bool| -> f32 {
                terms
                    .iter()
                    .filter(|([a, b], _)| is_yes(*a) && is_yes(*b))
                    .map(|(_, amounts)| amounts.as_array()[member])
                    .sum()
            };
            let best = (0..1 << COUNT).map(|set| value(&|variable| set >> variable & 1 != 0)).fold(0.0, f32::min);
            assert_eq!(least.as_array()[member], best, "seed {seed}");
            assert_eq!(value(&|variable| answers[variable as usize] >> member & 1 != 0), best, "seed {seed}");
        }
    }
}

#[test]
fn no_graph_leaves_a_node_too_many_neighbours_and_a_ring_needs_no_merge() {
    use super::elimination_order::elimination_order;
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let edges: Vec<_> = (0..4 * seed).map(|_| [rng.u32(..40), rng.u32(..40)]).collect();
        let turns = elimination_order(40, edges.iter().copied());
        let pairs = edges.iter().map(|edge| edge.map(|node| turns[node as usize]));
        let steps = Elimination::new(40, pairs).steps;
        assert!(steps.iter().all(|step| step.neighbours.len() <= MOST_NEIGHBOURS), "seed {seed}");
    }
    let mut turns = elimination_order(40, (0..40).map(|node| [node, (node + 1) % 40]));
    turns.sort_unstable();
    assert!(turns.into_iter().eq(0..40));
}
