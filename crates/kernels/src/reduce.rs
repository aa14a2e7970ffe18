//! Reductions over one axis, with any number of elements on either side of it.

use bytemuck::cast_slice;

use tensmith_lean::volume;

use crate::context::split;
use crate::format::{Element, with_element};
use crate::vector::{Kernel, Vector, inlined};
use crate::{Context, Storage};

/// How the elements along an axis become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// Their mean.
    Mean,
    /// The greatest, or NaN if any is.
    Max,
    /// The least, or NaN if any is.
    Min,
}

/// Long sums are taken in blocks of this many terms, which keeps their rounding error small.
const BLOCK: usize = 256;
/// Independent accumulators, to hide the latency of combining.
const CHAINS: usize = 4;

impl Reduction {
    /// Reduces the middle axis of `input`, as the floats of the numbers that are stored there.
    pub fn run(self, cx: Context, storage: Storage, input: &[u8], [outer, len, inner]: [usize; 3], output: &mut [f32]) {
        with_element!(storage, T => {
            let input = cast_slice::<u8, T>(input);
            assert_eq!(input.len(), volume(&[outer, len, inner]), "input length");
            assert_eq!(output.len(), volume(&[outer, inner]), "output length");
            cx.for_each_rows(output, inner, 2 * input.len(), &|first, output| {
                cx.isa.run(Reduce { reduction: self, input: &input[first * len * inner..], len, inner, output });
            });
        });
    }
}

pub(crate) struct Reduce<'a, T> {
    pub reduction: Reduction,
    pub input: &'a [T],
    pub len: usize,
    pub inner: usize,
    pub output: &'a mut [f32],
}

impl<T: Element> Reduce<'_, T> {
    #[inline(always)]
    fn apply<V: Vector>(self, identity: f32, combine: impl Fn(V, V) -> V + Copy) {
        let Reduce { reduction, input, len, inner, output } = self;
        let divisor = V::splat(if reduction == Reduction::Mean { len as f32 } else { 1.0 });
        let width = CHAINS * V::LANES;
        for (index, output) in output.chunks_mut(inner).enumerate() {
            let input = &input[index * len * inner..][..len * inner];
            if inner == 1 {
                let [a, b, c, d] = fold_rows(input, len.div_ceil(width), width, identity, combine);
                (combine(combine(a, b), combine(c, d)).fold_lanes(combine) / divisor).write(output);
                continue;
            }
            for (group, output) in output.chunks_mut(width).enumerate() {
                let totals = fold_rows(&input[input.len().min(group * width)..], len, inner, identity, combine);
                for (total, output) in totals.into_iter().zip(output.chunks_mut(V::LANES)) {
                    (total / divisor).write(output);
                }
            }
        }
    }
}

/// Combines the first `CHAINS` vectors of each row. What lies past the end of `input` counts as `identity`.
#[inline(always)]
fn fold_rows<T: Element, V: Vector>(
    input: &[T],
    rows: usize,
    row_stride: usize,
    identity: f32,
    combine: impl Fn(V, V) -> V,
) -> [V; CHAINS] {
    let mut totals = [V::splat(identity); CHAINS];
    for block in split(0..rows, BLOCK) {
        let mut parts = [V::splat(identity); CHAINS];
        for row in block {
            let row = &input[row * row_stride..];
            let mut add = inlined!(|row: &[T]| {
                for (chain, part) in parts.iter_mut().enumerate() {
                    let rest = &row[row.len().min(chain * V::LANES)..];
                    *part = combine(*part, T::to_floats(T::read::<V>(rest)).fill_from(rest.len(), identity));
                }
            });
            // The first arm knows its length, and so has no checks.
            match row.get(..CHAINS * V::LANES) {
                Some(whole) => add(whole),
                None => add(row),
            }
        }
        for (total, part) in totals.iter_mut().zip(parts) {
            *total = combine(*total, part);
        }
    }
    totals
}

impl<T: Element> Kernel for Reduce<'_, T> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        match self.reduction {
            Reduction::Sum | Reduction::Mean => self.apply(0.0, inlined!(|a: V, b| a + b)),
            Reduction::Max => self.apply(f32::NEG_INFINITY, inlined!(|a: V, b| a.maximum(b))),
            Reduction::Min => self.apply(f32::INFINITY, inlined!(|a: V, b| a.minimum(b))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::testing::{assert_computes, for_each_seed, indices};

    #[test]
    fn matches_scalar_loops() {
        for_each_seed(200, |rng| {
            let reduction = rng.pick(&[Reduction::Sum, Reduction::Mean, Reduction::Max, Reduction::Min]);
            let (outer, len, inner) = (rng.size(0..=6), rng.size(0..=600), rng.size(1..=90));
            let inner = rng.pick(&[1, inner]);
            let storage = rng.pick(&[Storage::F32, Storage::F32, Storage::I8, Storage::U8]);
            let (mut input, stored) =
                (rng.floats_with_nan(outer * len * inner), crate::Format::plain(storage, storage.range()));
            let integers = (storage != Storage::F32).then(|| rng.integers(stored, input.len()));
            if let Some(integers) = &integers {
                input = integers.steps.iter().map(|&int| int as f32).collect();
            }
            let bytes = integers.as_ref().map_or(cast_slice(&input), |integers| integers.bytes());
            let reduce = |[o, i]: [usize; 2]| {
                let terms = (0..len).map(|at| f64::from(input[(o * len + at) * inner + i]));
                match reduction {
                    _ if terms.clone().any(f64::is_nan) => f64::NAN,
                    Reduction::Sum => terms.sum(),
                    Reduction::Mean => terms.sum::<f64>() / len as f64,
                    Reduction::Max => terms.fold(f64::NEG_INFINITY, f64::max),
                    Reduction::Min => terms.fold(f64::INFINITY, f64::min),
                }
            };
            let expected: Vec<_> = indices([outer, inner]).map(|index| reduce(index) as f32).collect();
            assert_computes(&expected, 2e-5, |cx, output| {
                reduction.run(cx, storage, bytes, [outer, len, inner], output)
            });
        });
    }
}
