//! Disjoint sets of small numbers.

/// A union-find forest.
#[derive(Clone, Debug, Default)]
pub struct Sets(Vec<usize>);

impl Sets {
    /// The numbers below `len`, each in a set of its own.
    pub fn new(len: usize) -> Self {
        Self((0..len).collect())
    }

    /// Adds so many numbers, each in a set of its own, and gives the first.
    pub fn grow(&mut self, count: usize) -> usize {
        let first = self.0.len();
        self.0.extend(first..first + count);
        first
    }

    /// How many numbers there are.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The least member of a number's set.
    pub fn find(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    /// Makes one set of those of two numbers, and gives its least member.
    pub fn join(&mut self, a: usize, b: usize) -> usize {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
        a.min(b)
    }
}
