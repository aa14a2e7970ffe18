//! The nodes that indices and conditions steer while they run, and those that compute indices and conditions.
//!
//! They are plain loops. What they save is the reference evaluator's overhead, which a loop pays on every turn.

use std::cmp::Ordering;

use smallvec::{SmallVec, smallvec};
use tensmith_ir::{DType, Layout, Module, OpResult, Value, Values, ensure, op_error};
use tensmith_kernels::{Context, Source, StridedCopy};

use crate::memory::Operands;

/// A value of booleans, `i32` or `i64`.
#[derive(Clone, Copy)]
pub(crate) struct Whole(Value, DType);

pub(crate) enum Steered {
    /// Picks along the middle of three axes, of which the last is `run` bytes long.
    Gather { input: Value, indices: Whole, size: usize, run: usize },
    /// `copy` puts the update at the origin. For each axis, `slack` is the furthest that it may move, and its stride.
    UpdateSlice { input: Value, update: Value, begin: Whole, slack: Vec<(usize, usize)>, copy: Box<StridedCopy> },
    /// Joins a slice of `input` from its origin with the sizes `head`, `update`, and the slice from `tail` on. Together
    /// they must have the input's `shape`. This is how TensorFlow's converter writes an element of a list.
    Splice { input: Value, update: Value, head: Whole, tail: Whole, shape: Vec<usize> },
    /// Each position of `conditions` chooses `run` bytes. A choice has the output's shape, or is one element.
    Select { condition: Value, conditions: Layout, choices: [Value; 2], run: usize },
    /// Each operand has the output's shape, or is one element.
    Arithmetic(fn(i128, i128) -> Option<i128>, [Whole; 2]),
    /// Likewise.
    Comparison(fn(Option<Ordering>) -> bool, [Whole; 2]),
}

impl Steered {
    pub fn inputs(&self) -> Values {
        match *self {
            Steered::Gather { input, indices, .. } => smallvec![input, indices.0],
            Steered::UpdateSlice { input, update, begin, .. } => smallvec![input, update, begin.0],
            Steered::Splice { input, update, head, tail, .. } => smallvec![input, update, head.0, tail.0],
            Steered::Select { condition, choices: [a, b], .. } => smallvec![condition, a, b],
            Steered::Arithmetic(_, [a, b]) | Steered::Comparison(_, [a, b]) => smallvec![a.0, b.0],
        }
    }

    pub fn run(&self, cx: Context, values: &Operands, output: &mut [u8]) -> OpResult<()> {
        if let Steered::UpdateSlice { input, .. } | Steered::Splice { input, .. } = self
            && let Source::Slice(input) = values.source(*input)
        {
            output.copy_from_slice(input);
        }
        match *self {
            Steered::Gather { input, indices, size, run } => {
                let mut runs = output.chunks_exact_mut(run);
                for block in values.get::<u8>(input).chunks_exact(size * run) {
                    for (index, to) in indices.read(values).zip(&mut runs) {
                        ensure!((0..size as i64).contains(&index), "index {index} is outside an axis of size {size}");
                        to.copy_from_slice(&block[index as usize * run..][..run]);
                    }
                }
            }
            Steered::UpdateSlice { update, begin, ref slack, ref copy, .. } => {
                let offset =
                    |(at, &(slack, stride)): (i64, &(usize, usize))| at.clamp(0, slack as i64) as usize * stride;
                copy.run(cx, values.get(update), &mut output[begin.read(values).zip(slack).map(offset).sum()..]);
            }
            Steered::Splice { update, head, tail, ref shape, .. } => {
                let [head, tail]: [SmallVec<[i64; 4]>; 2] = [head, tail].map(|ints| ints.read(values).collect());
                let (update, row) = (values.get::<u8>(update), output.len() / shape[0]);
                let is_whole = |axis: usize| (head[axis] == -1 || head[axis] == shape[axis] as i64) && tail[axis] == 0;
                let meets = head[0] >= 0 && tail[0].checked_sub(head[0]) == Some((update.len() / row) as i64);
                let fits = meets && tail[0] <= shape[0] as i64 && (1..shape.len()).all(is_whole);
                ensure!(fits, "slices of the sizes {head:?} and from {tail:?} on do not make up the shape {shape:?}");
                output[head[0] as usize * row..][..update.len()].copy_from_slice(update);
            }
            Steered::Select { condition, ref conditions, choices, run } => {
                let (holds, choices) = (values.get::<u8>(condition), choices.map(|choice| values.get::<u8>(choice)));
                match run {
                    4 => select(holds, conditions, choices, 4, output),
                    _ => select(holds, conditions, choices, run, output),
                }
            }
            Steered::Arithmetic(function, [a, b]) => {
                for (to, (a, b)) in output.chunks_exact_mut(a.1.width()).zip(pairs(values, [a, b])) {
                    let undefined = || op_error!("it divides an integer by zero, or raises one to a negative power");
                    to.copy_from_slice(&function(a.into(), b.into()).ok_or_else(undefined)?.to_le_bytes()[..to.len()]);
                }
            }
            Steered::Comparison(holds, operands) => {
                output
                    .iter_mut()
                    .zip(pairs(values, operands))
                    .for_each(|(to, (a, b))| *to = holds(Some(a.cmp(&b))).into());
            }
        }
        Ok(())
    }
}

impl Whole {
    pub fn new(module: &Module, value: Value) -> Option<Whole> {
        let dtype = module.ty(value).element()?.plain()?;
        matches!(dtype, DType::Bool | DType::I32 | DType::I64).then_some(Whole(value, dtype))
    }

    fn read<'a>(self, values: &Operands<'a>) -> impl Iterator<Item = i64> + Clone + use<'a> {
        values.get::<u8>(self.0).chunks_exact(self.1.width()).map(|bytes| match *bytes {
            [byte] => (byte != 0).into(),
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
            _ => bytemuck::pod_read_unaligned(bytes),
        })
    }
}

/// The elements of two operands side by side, without end.
fn pairs<'a>(values: &Operands<'a>, [a, b]: [Whole; 2]) -> impl Iterator<Item = (i64, i64)> + use<'a> {
    a.read(values).cycle().zip(b.read(values).cycle())
}

#[inline(always)]
fn select(holds: &[u8], conditions: &Layout, choices: [&[u8]; 2], run: usize, output: &mut [u8]) {
    let mut at = 0;
    conditions.for_each_position(|position| {
        let choice = choices[usize::from(holds[position] == 0)];
        match choice.len() == output.len() {
            true => output[at..][..run].copy_from_slice(&choice[at..][..run]),
            false => output[at..][..run].chunks_exact_mut(choice.len()).for_each(|to| to.copy_from_slice(choice)),
        }
        at += run;
    });
}
