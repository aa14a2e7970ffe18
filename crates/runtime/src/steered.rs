//! The nodes that indices steer while they run.
//!
//! They are plain loops. What they save is the reference evaluator's overhead, which a loop pays on every turn.

use smallvec::{SmallVec, smallvec};
use tensmith_ir::{DType, Module, OpResult, Value, Values, ensure};
use tensmith_kernels::{Context, Source, StridedCopy};

use crate::memory::Operands;

/// A value of `i32` or `i64`.
#[derive(Clone, Copy)]
pub(crate) struct Whole(Value, DType);

pub(crate) enum Steered {
    /// For each of the `batches`, picks along the middle of three axes, of which the last is `run` bytes long.
    Gather { input: Value, indices: Whole, batches: usize, size: usize, run: usize },
    /// `copy` puts the update at the origin. For each axis, `slack` is the furthest that it may move, and its stride.
    UpdateSlice { input: Value, update: Value, begin: Whole, slack: Vec<(usize, usize)>, copy: Box<StridedCopy> },
    /// Joins a slice of `input` from its origin with the sizes `head`, `update`, and the slice from `tail` on. Together
    /// they must have the input's `shape`. This is how TensorFlow's converter writes an element of a list.
    Splice { input: Value, update: Value, head: Whole, tail: Whole, shape: Vec<usize> },
}

impl Steered {
    pub fn inputs(&self) -> Values {
        match *self {
            Steered::Gather { input, indices, .. } => smallvec![input, indices.0],
            Steered::UpdateSlice { input, update, begin, .. } => smallvec![input, update, begin.0],
            Steered::Splice { input, update, head, tail, .. } => smallvec![input, update, head.0, tail.0],
        }
    }

    pub fn run(&self, cx: Context, values: &Operands, output: &mut [u8]) -> OpResult<()> {
        if let Steered::UpdateSlice { input, .. } | Steered::Splice { input, .. } = self
            && let Source::Slice(input) = values.source(*input)
        {
            output.copy_from_slice(input);
        }
        match *self {
            Steered::Gather { input, indices, batches, size, run } => {
                let [input, all] = [input, indices.0].map(|value| values.get::<u8>(value));
                let [inputs, all] = [input, all].map(|bytes| bytes.chunks_exact(bytes.len() / batches));
                for ((input, own), output) in inputs.zip(all).zip(output.chunks_exact_mut(output.len() / batches)) {
                    match run {
                        // A copy of a known length is no call.
                        4 => gather(input, indices.parse(own), [size, 4], output)?,
                        _ => gather(input, indices.parse(own), [size, run], output)?,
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
        }
        Ok(())
    }
}

impl Whole {
    pub fn new(module: &Module, value: Value) -> Option<Whole> {
        let dtype = module.ty(value).element()?.plain()?;
        matches!(dtype, DType::I32 | DType::I64).then_some(Whole(value, dtype))
    }

    fn read<'a>(self, values: &Operands<'a>) -> impl Iterator<Item = i64> + Clone + use<'a> {
        self.parse(values.get(self.0))
    }

    fn parse(self, bytes: &[u8]) -> impl Iterator<Item = i64> + Clone {
        bytes.chunks_exact(self.1.width()).map(|bytes| match *bytes {
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
            _ => bytemuck::pod_read_unaligned(bytes),
        })
    }
}

/// Copies the runs that `indices` name out of each block of `size` of them.
#[inline(always)]
fn gather(
    input: &[u8],
    indices: impl Iterator<Item = i64> + Clone,
    [size, run]: [usize; 2],
    output: &mut [u8],
) -> OpResult<()> {
    let mut runs = output.chunks_exact_mut(run);
    for block in input.chunks_exact(size * run) {
        for (index, to) in indices.clone().zip(&mut runs) {
            ensure!((0..size as i64).contains(&index), "index {index} is outside an axis of size {size}");
            to.copy_from_slice(&block[index as usize * run..][..run]);
        }
    }
    Ok(())
}
