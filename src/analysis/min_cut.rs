//! The cheapest way to part a graph in two, by augmenting paths. It is meant for cuts of few units.

/// The price of an edge that may not be cut.
pub const UNCUTTABLE: u32 = 1 << 28;

#[derive(Clone, Copy)]
struct Arc {
    to: u32,
    /// The next arc from the same vertex. An arc's reverse is its neighbour in the list of all arcs.
    next: u32,
    room: u32,
}

const END: u32 = u32::MAX;

/// An undirected graph. Some vertices are bound to the far side; others are tied to the near side at a price.
#[derive(Clone)]
pub struct Network {
    arcs: Vec<Arc>,
    firsts: Vec<u32>,
    is_far: Vec<bool>,
    ties: Vec<(u32, u32)>,
}

impl Network {
    pub fn new(vertices: usize) -> Self {
        Network { arcs: Vec::new(), firsts: vec![END; vertices], is_far: vec![false; vertices], ties: Vec::new() }
    }

    /// Edges are numbered from zero as they are added.
    pub fn add_edge(&mut self, [a, b]: [u32; 2], price: u32) {
        for (from, to) in [(a, b), (b, a)] {
            let next = std::mem::replace(&mut self.firsts[from as usize], self.arcs.len() as u32);
            self.arcs.push(Arc { to, next, room: price });
        }
    }

    pub fn remove_edge(&mut self, number: usize) {
        for arc in self.arcs[2 * number..][..2].iter_mut() {
            arc.room = 0;
        }
    }

    pub fn bind_far(&mut self, vertex: u32) {
        self.is_far[vertex as usize] = true;
    }

    pub fn tie_near(&mut self, vertex: u32, price: u32) {
        self.ties.push((vertex, price));
    }

    /// The price of the cheapest cut and the fewest vertices on its near side, if it costs less than `limit`.
    pub fn cut(mut self, limit: u32) -> Option<(u32, Vec<bool>)> {
        let mut search = Search {
            arrivals: vec![END; self.firsts.len()],
            is_seen: vec![false; self.firsts.len()],
            found: Vec::new(),
        };
        let mut ties = std::mem::take(&mut self.ties);
        let mut total = 0;
        // The dearest first, to reach the limit soon if it is to be reached.
        ties.sort_by_key(|&(_, price)| std::cmp::Reverse(price));
        for (source, mut supply) in ties {
            // What a search that fails has seen can never reach the far side again, so it stays seen.
            while supply > 0
                && let Some(end) = search.reach_far(&self, source)
            {
                let sent = self.send(&search.arrivals, [source, end], supply);
                supply -= sent;
                total += sent;
                if total >= limit {
                    return None;
                }
                for &vertex in search.found.iter() {
                    search.is_seen[vertex as usize] = false;
                }
            }
        }
        Some((total, search.is_seen))
    }

    /// Sends as much as fits along the path that `arrivals` leads back through.
    fn send(&mut self, arrivals: &[u32], [source, end]: [u32; 2], most: u32) -> u32 {
        let arrival = |vertex: u32| (vertex != source).then(|| arrivals[vertex as usize] as usize);
        let path: Vec<usize> = std::iter::successors(arrival(end), |&arc| arrival(self.arcs[arc ^ 1].to)).collect();
        let sent = path.iter().map(|&arc| self.arcs[arc].room).fold(most, u32::min);
        for arc in path {
            self.arcs[arc].room -= sent;
            self.arcs[arc ^ 1].room += sent;
        }
        sent
    }
}

struct Search {
    arrivals: Vec<u32>,
    is_seen: Vec<bool>,
    found: Vec<u32>,
}

impl Search {
    /// The nearest far vertex that arcs with room lead to.
    fn reach_far(&mut self, network: &Network, source: u32) -> Option<u32> {
        self.found.clear();
        self.found.extend((!std::mem::replace(&mut self.is_seen[source as usize], true)).then_some(source));
        let mut done = 0;
        while let Some(&vertex) = self.found.get(done) {
            if network.is_far[vertex as usize] {
                return Some(vertex);
            }
            let mut number = network.firsts[vertex as usize];
            while let Some(arc) = network.arcs.get(number as usize) {
                if arc.room > 0 && !std::mem::replace(&mut self.is_seen[arc.to as usize], true) {
                    self.arrivals[arc.to as usize] = number;
                    self.found.push(arc.to);
                }
                number = arc.next;
            }
            done += 1;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_costs_what_the_best_of_all_partings_does() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let edges: Vec<_> = (0..10).map(|_| ([rng.u32(..7), rng.u32(..7)], rng.u32(1..9))).collect();
            let ties: Vec<_> = (0..3).map(|_| (rng.u32(..7), rng.u32(1..12))).collect();
            let price = |is_near: &dyn Fn(u32) -> bool| -> u32 {
                let parted = edges.iter().filter(|([a, b], _)| is_near(*a) != is_near(*b)).map(|(_, price)| price);
                parted.chain(ties.iter().filter(|(vertex, _)| !is_near(*vertex)).map(|(_, price)| price)).sum()
            };
            let best = (0..128).step_by(2).map(|set: u32| price(&|vertex| set >> vertex & 1 != 0)).min().unwrap();
            let mut network = Network::new(7);
            network.bind_far(0);
            for &(ends, price) in edges.iter() {
                network.add_edge(ends, price);
            }
            for &(vertex, price) in ties.iter() {
                network.tie_near(vertex, price);
            }
            assert!(best == 0 || network.clone().cut(best).is_none(), "seed {seed}");
            let (total, is_near) = network.cut(best + 1).unwrap();
            assert_eq!((total, price(&|vertex| is_near[vertex as usize])), (best, best), "seed {seed}");
        }
    }
}
