//! An order of a function's ops that keeps little alive at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Module, Value};

use crate::schedule::{Schedule, bytes, reads};

/// Reorders the ops of each entry point, if some other order has fewer bytes alive at its worst.
pub fn order_for_memory(module: &mut Module) {
    for (function, _) in Vec::from_iter(module.entry_points()) {
        let schedule = Schedule::of(module, function.body);
        let memory = Memory::of(module, &schedule, module.yielded(function.body));
        let orders =
            [Vec::from_iter(0..schedule.ops.len()), depth_first(&schedule, &memory), thrifty(&schedule, &memory)];
        let best = orders.iter().min_by_key(|order| memory.peak(order)).expect("there are some");
        schedule.apply(module, function.body, best);
    }
}

/// What the ops of a schedule give and read, by their places, and what is left to be read as they run one by one.
#[derive(Clone)]
struct Memory {
    /// The bytes of each op's results.
    given: Vec<i128>,
    reads: Vec<Vec<Value>>,
    tensors: FxHashMap<Value, Reading>,
}

#[derive(Clone)]
struct Reading {
    bytes: i128,
    /// The places of the ops that have yet to read it.
    readers: FxHashSet<usize>,
}

impl Memory {
    /// The function's `results` are never freed.
    fn of(module: &Module, schedule: &Schedule, results: &[Value]) -> Self {
        // Sizes are capped so that no sum of them overflows.
        let size = |value| i128::from(bytes(module, value) as u64);
        let given = schedule.ops.iter().map(|&op| module[op].results().iter().copied().map(size).sum()).collect();
        let reads = Vec::from_iter(schedule.ops.iter().map(|&op| reads(module, op)));
        let mut tensors = FxHashMap::default();
        for (at, values) in reads.iter().enumerate() {
            for &value in values {
                let unread = || Reading { bytes: size(value), readers: FxHashSet::default() };
                tensors.entry(value).or_insert_with(unread).readers.insert(at);
            }
        }
        results.iter().for_each(|result| _ = tensors.remove(result));
        Self { given, reads, tensors }
    }

    /// How many more bytes are alive once an op has run, if it goes next.
    fn growth(&self, at: usize) -> i128 {
        let tensors = self.reads[at].iter().filter_map(|value| self.tensors.get(value));
        self.given[at] - tensors.filter(|tensor| tensor.readers.len() == 1).map(|tensor| tensor.bytes).sum::<i128>()
    }

    /// Runs an op, and gives the ops that have thereby become the last to read something.
    fn run(&mut self, at: usize) -> Vec<usize> {
        let mut last_readers = Vec::new();
        for value in &self.reads[at] {
            let Some(Reading { readers, .. }) = self.tensors.get_mut(value) else { continue };
            readers.remove(&at);
            if readers.len() == 1 {
                last_readers.extend(readers.iter());
            }
        }
        last_readers
    }

    /// The most bytes that are alive beyond the inputs, which every order starts with.
    fn peak(&self, order: &[usize]) -> i128 {
        let (mut memory, mut alive, mut peak) = (self.clone(), 0, 0);
        for &at in order {
            peak = peak.max(alive + memory.given[at]);
            alive += memory.growth(at);
            memory.run(at);
        }
        peak
    }
}

/// Of the ops that are ready, the one that leaves the least alive goes next, or of equals the one that has waited longest.
fn thrifty(schedule: &Schedule, memory: &Memory) -> Vec<usize> {
    let (mut memory, followers) = (memory.clone(), schedule.followers());
    let mut waiting = Vec::from_iter(schedule.after.iter().map(Vec::len));
    let mut candidates = Vec::from_iter((0..waiting.len()).filter(|&at| waiting[at] == 0));
    // For each op that is ready, how many had run by then.
    let mut ready_since = FxHashMap::from_iter(candidates.iter().map(|&at| (at, 0)));
    let (mut queue, mut order) = (BinaryHeap::new(), Vec::new());
    loop {
        // An op's growth only ever falls, so it is queued again, and its older entries come too late to count.
        for at in candidates {
            queue.extend(ready_since.get(&at).map(|&since| Reverse((memory.growth(at), since, at))));
        }
        let mut queued = std::iter::from_fn(|| queue.pop()).map(|Reverse((.., at))| at);
        let Some(next) = queued.find(|at| ready_since.remove(at).is_some()) else { return order };
        order.push(next);
        candidates = memory.run(next);
        for &follower in &followers[next] {
            waiting[follower] -= 1;
            if waiting[follower] == 0 {
                ready_since.insert(follower, order.len());
                candidates.push(follower);
            }
        }
    }
}

/// Each branch is finished before the next is begun, the one with the smallest result first.
fn depth_first(Schedule { ops, after }: &Schedule, memory: &Memory) -> Vec<usize> {
    let (mut is_seen, mut order) = (vec![false; ops.len()], Vec::new());
    let mut pending = Vec::from_iter((0..ops.len()).map(|at| (at, false)));
    while let Some((at, is_ready)) = pending.pop() {
        if is_ready {
            order.push(at);
        } else if !std::mem::replace(&mut is_seen[at], true) {
            let mut earlier = after[at].clone();
            earlier.sort_by_key(|&earlier| Reverse(memory.given[earlier]));
            pending.push((at, true));
            pending.extend(earlier.into_iter().map(|at| (at, false)));
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use tensmith_ir::{Builder, DType, Dim, Position, Signature, TensorType};
    use tensmith_ops::{Reduce, Unary, formula};

    use super::*;

    #[test]
    fn each_of_many_branches_on_one_input_is_finished_before_the_next() {
        const BRANCHES: usize = 5000;
        let mut module = Module::default();
        let function = module.add_function("main", [TensorType::new(DType::F32, [Dim::Fixed(64)]).into()]);
        let input = module.arguments(function.body)[0];
        let results = formula(&mut Builder::new(&mut module, Position::End(function.body)), |graph| {
            let wide = Vec::from_iter((0..BRANCHES).map(|_| graph.term(input).exp()));
            Ok(vec![graph.stack(&Vec::from_iter(wide.iter().map(|wide| wide.sum(0))), 0)])
        });
        function.finish(&mut module, results.unwrap());
        let signature = Signature { key: "main".into(), inputs: vec!["x".into()], outputs: vec!["y".into()] };
        function.set_signatures(&mut module, &[signature]);

        order_for_memory(&mut module);

        let ops = Schedule::of(&module, function.body).ops;
        let branches = ops.chunks_exact(2).filter(|pair| module.is::<Unary>(pair[0]) && module.is::<Reduce>(pair[1]));
        assert_eq!(branches.count(), BRANCHES);
    }
}
