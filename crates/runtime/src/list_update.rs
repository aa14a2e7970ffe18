//! Finds the ops that replace some rows of a tensor, which is how a loop writes an element of a list.

use tensmith_ir::{Infer, Module, OpId, Value};
use tensmith_ops::{Activation, Concat, Slice};

/// A join of the two ends of a tensor with an update between them, as TensorFlow's converter writes it.
pub(crate) struct Spliced {
    pub input: Value,
    pub update: Value,
    /// The sizes of the first end.
    pub head: Value,
    /// Where the other end begins.
    pub tail: Value,
    /// The two ends, which nothing else reads.
    pub ends: [Value; 2],
}

impl Spliced {
    pub fn of(module: &Module, op: OpId) -> Option<Spliced> {
        let cx = Infer::new(module);
        let Concat { inputs, axis: 0, activation: Activation::None } = module.view(op)? else { return None };
        let (&[before, update, after], &[output]) = (&inputs[..], module[op].results()) else { return None };
        let slice = |value| module.view::<Slice>(module.producer(value)?).filter(|_| module.uses(value).len() == 1);
        let (Slice { input, begin, size: head }, Slice { input: same, begin: tail, size }) =
            (slice(before)?, slice(after)?);
        let reach_ends = cx.ints(begin)?.iter().all(|&at| at == 0) && cx.ints(size)?.iter().all(|&len| len == -1);
        let is_alike = module.ty(output) == module.ty(input) && cx.element(update) == cx.element(input);
        (input == same && reach_ends && is_alike).then_some(Spliced {
            input,
            update,
            head,
            tail,
            ends: [before, after],
        })
    }
}
