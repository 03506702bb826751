//! Disjoint sets of numbers. A set is known by its least member.

pub struct UnionFind(Vec<u32>);

impl UnionFind {
    /// Each number below `count` starts alone.
    pub fn new(count: usize) -> Self {
        UnionFind((0..count as u32).collect())
    }

    pub fn root(&mut self, mut member: u32) -> u32 {
        let parents = &mut self.0;
        while parents[member as usize] != member {
            parents[member as usize] = parents[parents[member as usize] as usize];
            member = parents[member as usize];
        }
        member
    }

    pub fn join(&mut self, a: u32, b: u32) {
        let a = self.root(a);
        let b = self.root(b);
        self.0[a.max(b) as usize] = a.min(b);
    }
}
