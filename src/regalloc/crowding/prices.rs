//! The search for good prices.
//!
//! A point's price rises where the values want more registers than it has, and falls where they want fewer. What they
//! want is averaged over the rounds, which keeps the prices from swinging: Barahona and Anbil's volume algorithm. Steps
//! are in proportion to each point's frequency.

use super::points::Crowded;
use std::ops::Range;
use std::time::Instant;

/// The least weight of the last round in the average. Other values for these three move a bound by about 3%.
const RECENCY: f64 = 0.05;
/// The step grows by this after a round that raises the bound, and shrinks by the other after one that does not.
const GROWTH: f64 = 1.3;
const SHRINKAGE: f64 = 0.93;
/// Below this step, nothing more is gained.
const LEAST_STEP: f64 = 1e-5;

/// A number for each point, kept as running totals.
pub struct Prices(Vec<f64>);

impl Prices {
    pub fn new(prices: impl Iterator<Item = f64>) -> Self {
        let mut totals = Prices(Vec::new());
        totals.set(prices);
        totals
    }

    fn set(&mut self, prices: impl Iterator<Item = f64>) {
        let mut sum = 0.0;
        self.0.clear();
        self.0.push(sum);
        self.0.extend(prices.map(move |price| {
            sum += price;
            sum
        }));
    }

    #[inline]
    pub fn of(&self, points: &Range<u32>) -> f64 {
        self.0[points.end as usize] - self.0[points.start as usize]
    }
}

/// How many registers are taken at each point, kept as differences.
pub struct Takings(Vec<i32>);

impl Takings {
    pub fn new(points: &[Crowded]) -> Self {
        Takings(vec![0; points.len() + 1])
    }

    #[inline]
    pub fn add(&mut self, points: &Range<u32>, registers: i32) {
        self.0[points.start as usize] += registers;
        self.0[points.end as usize] -= registers;
    }

    pub fn totals(&self) -> impl Iterator<Item = i32> {
        self.0.iter().scan(0, |sum, step| {
            *sum += step;
            Some(*sum)
        })
    }
}

#[derive(Clone, Copy)]
pub struct Schedule {
    /// How many sets of prices are tried at most.
    pub rounds: usize,
    /// As a share of a point's frequency, for each register too many.
    pub first_step: f64,
    pub deadline: Option<Instant>,
}

pub struct Found {
    pub prices: Prices,
    /// The lower bound that they give.
    pub bound: f64,
    pub is_cut_short: bool,
}

/// `capacities` are the registers that each point has for the bidders. `bid` returns the least that they pay at some
/// prices, and notes what they then take.
pub fn search(
    points: &[Crowded],
    capacities: &[i32],
    schedule: Schedule,
    mut bid: impl FnMut(&Prices, &mut Takings) -> f64,
) -> Found {
    let mut best_prices = vec![0.0; points.len()];
    let mut prices = vec![0.0; points.len()];
    let mut bound = f64::NEG_INFINITY;
    let mut direction = vec![0.0; points.len()];
    let mut step = schedule.first_step / GROWTH;
    let mut is_cut_short = false;
    let mut totals = Prices(Vec::new());
    let mut takings = Takings::new(points);
    for round in 1..=schedule.rounds {
        for (((price, best), point), direction) in prices.iter_mut().zip(&best_prices).zip(points).zip(&direction) {
            *price = f64::max(best + step * point.frequency * direction, 0.0);
        }
        totals.set(prices.iter().copied());
        takings.0.fill(0);
        let mut paid = bid(&totals, &mut takings);
        let recency = RECENCY.max(1.0 / round as f64);
        for (((direction, price), &capacity), taken) in
            direction.iter_mut().zip(&prices).zip(capacities).zip(takings.totals())
        {
            paid -= price * f64::from(capacity);
            *direction += recency * (f64::from(taken - capacity) - *direction);
        }
        step *= if paid > bound { GROWTH } else { SHRINKAGE };
        if paid > bound {
            bound = paid;
            std::mem::swap(&mut best_prices, &mut prices);
        }
        if points.is_empty() || step < LEAST_STEP {
            break;
        } else if schedule.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            is_cut_short = true;
            break;
        }
    }
    Found { prices: Prices::new(best_prices.into_iter()), bound, is_cut_short }
}
