//! Gives each of many yes-or-no variables the answer that makes a sum of penalties least, by a minimum cut.
//!
//! The flow is kept from one solution to the next, so a small change of the penalties takes little work.

/// A variable, or an answer that is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Term {
    Given(bool),
    Variable(u32),
}

const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Arc {
    to: u32,
    /// The next arc from the same variable. An arc's reverse is its neighbour in the list of all arcs.
    next: u32,
    room: f64,
}

#[derive(Default)]
pub struct Labelling {
    arcs: Vec<Arc>,
    firsts: Vec<u32>,
    /// By how much each variable would rather be yes, less the flow that has left it.
    excess: Vec<f64>,
    /// The penalty with every variable at no.
    all_no: f64,
    /// The distance to a variable that would rather be no; `END` for those that are yes.
    distances: Vec<u32>,
    /// The variables that are no, the nearest first.
    found: Vec<u32>,
}

impl Labelling {
    pub fn variable(&mut self) -> Term {
        self.firsts.push(END);
        self.excess.push(0.0);
        Term::Variable(self.firsts.len() as u32 - 1)
    }

    /// `amount` may be negative, to take back some of an earlier one.
    pub fn charge_if(&mut self, term: Term, answer: bool, amount: f64) {
        match term {
            Term::Given(given) if given == answer => self.all_no += amount,
            Term::Given(_) => {}
            Term::Variable(variable) if answer => self.excess[variable as usize] -= amount,
            Term::Variable(variable) => {
                self.all_no += amount;
                self.excess[variable as usize] += amount;
            }
        }
    }

    /// Charges `amount` if the first is yes and the second no. Between two variables it may be infinite.
    pub fn charge_unless_implied(&mut self, yes: Term, no: Term, amount: f64) {
        match (yes, no) {
            (Term::Given(false), _) | (_, Term::Given(true)) => {}
            (Term::Given(true), _) => self.charge_if(no, false, amount),
            (_, Term::Given(false)) => self.charge_if(yes, true, amount),
            (Term::Variable(from), Term::Variable(to)) if from != to && amount > 0.0 => {
                self.add_arcs(from, to, amount);
            }
            _ => {}
        }
    }

    fn add_arcs(&mut self, yes: u32, no: u32, amount: f64) {
        for (from, to, room) in [(yes, no, amount), (no, yes, 0.0)] {
            let next = std::mem::replace(&mut self.firsts[from as usize], self.arcs.len() as u32);
            self.arcs.push(Arc { to, next, room });
        }
    }

    /// As of the last solution. Before the first, and of equally good answers, it is yes.
    pub fn answer(&self, term: Term) -> bool {
        match term {
            Term::Given(given) => given,
            Term::Variable(variable) => self.distances.get(variable as usize).is_none_or(|&distance| distance == END),
        }
    }

    /// Returns the least penalty. Each excess is pushed towards its nearest deficit until none can reach one.
    pub fn solve(&mut self) -> f64 {
        while self.measure_distances() {
            for position in (0..self.found.len()).rev() {
                self.push_on(self.found[position] as usize);
            }
        }
        // No arc with room leads from a yes to a no, so only the excesses are left to count.
        self.all_no - self.excess.iter().map(|excess| excess.max(0.0)).sum::<f64>()
    }

    /// Returns whether any excess can reach a deficit.
    fn measure_distances(&mut self) -> bool {
        let Labelling { arcs, firsts, excess, distances, found, .. } = self;
        distances.clear();
        distances.extend(excess.iter().map(|&excess| if excess < 0.0 { 0 } else { END }));
        found.clear();
        found.extend((0..excess.len() as u32).filter(|&variable| distances[variable as usize] == 0));
        let mut has_excess = false;
        let mut done = 0;
        while done < found.len() && found.len() < excess.len() {
            let variable = found[done] as usize;
            let mut number = firsts[variable] as usize;
            while let Some(arc) = arcs.get(number) {
                if distances[arc.to as usize] == END && arcs[number ^ 1].room > 0.0 {
                    distances[arc.to as usize] = distances[variable] + 1;
                    has_excess |= excess[arc.to as usize] > 0.0;
                    found.push(arc.to);
                }
                number = arc.next as usize;
            }
            done += 1;
        }
        has_excess
    }

    /// Sends what fits of the excess of `variable` one step nearer.
    #[inline]
    fn push_on(&mut self, variable: usize) {
        let mut number = self.firsts[variable] as usize;
        while self.excess[variable] > 0.0
            && let Some(&Arc { to, next, room }) = self.arcs.get(number)
        {
            if room > 0.0 && self.distances[to as usize] < self.distances[variable] {
                let sent = room.min(self.excess[variable]);
                self.arcs[number].room -= sent;
                self.arcs[number ^ 1].room += sent;
                self.excess[variable] -= sent;
                self.excess[to as usize] += sent;
            }
            number = next as usize;
        }
    }
}

#[test]
fn a_solution_is_the_best_of_all_answers_as_the_penalties_change() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut labelling = Labelling::default();
        let mut terms: Vec<Term> = (0..7).map(|_| labelling.variable()).collect();
        terms.extend([Term::Given(true), Term::Given(false)]);
        let mut charges = Vec::new();
        for _ in 0..5 {
            for _ in 0..5 {
                let charge = (terms[rng.usize(..9)], terms[rng.usize(..9)], f64::from(rng.u8(1..9)));
                labelling.charge_unless_implied(charge.0, charge.1, charge.2);
                charges.push(charge);
            }
            let penalty = |answer: &dyn Fn(Term) -> bool| -> f64 {
                charges.iter().filter(|&&(yes, no, _)| answer(yes) && !answer(no)).map(|&(.., amount)| amount).sum()
            };
            let answer_in = |set: u32, term| match term {
                Term::Given(given) => given,
                Term::Variable(variable) => set >> variable & 1 != 0,
            };
            let best = (0..128).map(|set| penalty(&|term| answer_in(set, term))).fold(f64::INFINITY, f64::min);
            assert_eq!(labelling.solve(), best, "seed {seed}");
            assert_eq!(penalty(&|term| labelling.answer(term)), best, "seed {seed}");
        }
    }
}
