//! Which ops must stay in order: by the values that they pass, and by the state that they touch.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::{Effects, Module, OpId};

/// How an op touches a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It may pass other reads.
    Read,
    /// It passes nothing else that touches the resource.
    Write,
}

/// The state that running an op may touch. Resources of type `R` that are not equal share nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Footprint<R> {
    /// What it is known to touch.
    pub accesses: Vec<(R, Access)>,
    /// Whether it may also write any other state.
    pub is_unbounded: bool,
}

impl<R> Footprint<R> {
    /// That of a pure op.
    pub const NOTHING: Self = Self { accesses: Vec::new(), is_unbounded: false };
    /// That of an op of which nothing is known.
    pub const ANYTHING: Self = Self { accesses: Vec::new(), is_unbounded: true };

    /// These accesses and no others.
    pub fn only(accesses: impl IntoIterator<Item = (R, Access)>) -> Self {
        Self { accesses: accesses.into_iter().collect(), is_unbounded: false }
    }

    /// Whether it touches no state at all.
    pub fn is_empty(&self) -> bool {
        self.accesses.is_empty() && !self.is_unbounded
    }
}

/// With all state taken for one resource.
impl From<Effects> for Footprint<()> {
    fn from(effects: Effects) -> Self {
        match effects {
            Effects::Pure => Self::NOTHING,
            Effects::Reads => Self::only([((), Access::Read)]),
            Effects::Random | Effects::Writes | Effects::Unknown => Self::ANYTHING,
        }
    }
}

/// What each of some ops of one region directly follows. Any order that keeps this computes the same.
///
/// An op goes by its place among [`ops`](Self::ops), and each list is sorted.
#[derive(Clone, Debug)]
pub struct Order {
    /// The ops, as they stand in their region.
    pub ops: Vec<OpId>,
    /// For each, those whose results it or its regions read.
    pub by_data: Vec<Vec<usize>>,
    /// For each, the nearest ones that touch the same state, unless both only read it.
    pub by_state: Vec<Vec<usize>>,
}

impl Order {
    /// Takes time in proportion to the ops and their footprints.
    pub fn of<R: Eq + Hash>(
        module: &Module,
        ops: impl IntoIterator<Item = OpId>,
        mut footprint: impl FnMut(OpId) -> Footprint<R>,
    ) -> Self {
        let ops = Vec::from_iter(ops);
        let places: FxHashMap<OpId, usize> = ops.iter().copied().zip(0..).collect();
        let givers = |&op: &OpId| {
            sorted(module.inputs(op).filter_map(|value| places.get(&module.producer(value)?).copied()).collect())
        };
        let mut tokens = Tokens { of: FxHashMap::default(), barrier: None };
        let by_state = ops.iter().enumerate().map(|(at, &op)| tokens.take(at, footprint(op))).collect();
        Self { by_data: ops.iter().map(givers).collect(), by_state, ops }
    }

    /// All that the op at a place directly follows.
    pub fn before(&self, at: usize) -> impl Iterator<Item = usize> {
        self.by_data[at].iter().chain(&self.by_state[at]).copied()
    }
}

/// Who has touched each resource since the last op that may have touched anything.
struct Tokens<R> {
    of: FxHashMap<R, Holders>,
    barrier: Option<usize>,
}

#[derive(Default)]
struct Holders {
    writer: Option<usize>,
    /// Since the writer.
    readers: Vec<usize>,
}

impl Holders {
    fn latest(self) -> Vec<usize> {
        if self.readers.is_empty() { Vec::from_iter(self.writer) } else { self.readers }
    }
}

impl<R: Eq + Hash> Tokens<R> {
    /// Notes the op at a place, and gives those that it must follow.
    fn take(&mut self, at: usize, footprint: Footprint<R>) -> Vec<usize> {
        let (barrier, mut earlier) = (self.barrier.filter(|_| !footprint.is_empty()), Vec::new());
        if footprint.is_unbounded {
            earlier.extend(std::mem::take(&mut self.of).into_values().flat_map(Holders::latest));
            self.barrier = Some(at);
        } else {
            for (resource, access) in footprint.accesses {
                let holders = self.of.entry(resource).or_default();
                if access == Access::Read {
                    earlier.extend(holders.writer);
                    holders.readers.push(at);
                } else {
                    earlier.extend(std::mem::replace(holders, Holders { writer: Some(at), readers: vec![] }).latest());
                }
            }
            earlier.retain(|&other| other != at);
        }
        // Every holder follows the barrier already.
        if earlier.is_empty() { Vec::from_iter(barrier) } else { sorted(earlier) }
    }
}

fn sorted(mut places: Vec<usize>) -> Vec<usize> {
    places.sort_unstable();
    places.dedup();
    places
}

impl Module {
    /// Moves the ops of `order` that are members together, in as few runs as keep them in their order, and gives the
    /// runs. Each stands where its last op stood, and what had to follow an earlier one of its ops now follows it all.
    pub fn gather(&mut self, order: &Order, is_member: impl Fn(&Self, OpId) -> bool) -> Vec<Vec<OpId>> {
        let members = Vec::from_iter(order.ops.iter().map(|&op| is_member(self, op)));
        // For each op, how many runs there were when it was last found to be in one, or to follow one.
        let (mut runs, mut follows) = (Vec::<(Vec<OpId>, Vec<OpId>)>::new(), vec![0; members.len()]);
        let mut followers = Vec::new();
        for (at, &op) in order.ops.iter().enumerate() {
            let mut awaited = order.before(at).filter(|&earlier| follows[earlier] == runs.len());
            if !members[at] {
                if !runs.is_empty() && awaited.next().is_some() {
                    follows[at] = runs.len();
                    followers.push(op);
                }
                continue;
            }
            let is_cut_off = awaited.any(|earlier| !members[earlier]);
            match runs.last_mut().filter(|_| !is_cut_off) {
                Some((run, displaced)) => {
                    run.push(op);
                    displaced.append(&mut followers);
                }
                None => {
                    runs.push((vec![op], Vec::new()));
                    followers.clear();
                }
            }
            follows[at] = runs.len();
        }
        for (run, displaced) in &runs {
            let position = self.after(run[run.len() - 1]);
            run.iter().chain(displaced).for_each(|&op| self.move_op(op, position));
        }
        runs.into_iter().map(|(run, _)| run).collect()
    }
}
