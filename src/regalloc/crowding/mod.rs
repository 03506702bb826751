//! Register allocation with colouring left out: only the number of values in registers at each point counts.
//!
//! That limit is relaxed in turn, after Lagrange: a value pays a *price* for each crowded point at which it holds a
//! register, and so can decide alone where to be. For any prices, what the values pay less the worth of the registers is
//! a lower bound on the true cost, and good prices lead the values to a good plan.

mod points;
mod prices;
mod seats;

pub use points::{BETWEEN, Crowded, MOMENTS, Points, READS, WRITES, moment, moments_of};
pub use prices::{Prices, Schedule, Takings, search};
