//! Elementwise functions of two operands, with NumPy's broadcasting.

use core::ops::Range;

use crate::context::Shared;
use crate::shape::{Loop, Nest};
use crate::vector::{Kernel, Vector, inlined};
use crate::{Clamp, Context, Source};

/// An elementwise function of `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a · b`
    Mul,
    /// `a / b`
    Div,
    /// The greater, or NaN if either is.
    Maximum,
    /// The lesser, or NaN if either is.
    Minimum,
    /// `(a - b)²`
    SquaredDifference,
    /// `a · b` where `a` is below zero, else `a`.
    Prelu,
}

/// How the elements of two shapes pair up.
#[derive(Clone, Copy, Debug)]
pub struct Broadcast {
    nest: Nest<2>,
    operand_lens: [usize; 2],
}

impl Broadcast {
    /// Fails if the shapes do not broadcast, or need more than [`MAX_RANK`](crate::MAX_RANK) loops.
    pub fn new(a: &[usize], b: &[usize]) -> Option<Broadcast> {
        let mut operand_lens = [1_usize; 2];
        let mut agree = true;
        let nest = Nest::new((0..a.len().max(b.len())).map(|level| {
            let dims = [a, b].map(|shape| shape.iter().nth_back(level).copied().unwrap_or(1));
            agree &= dims[0] == dims[1] || dims.contains(&1);
            let strides = [0, 1].map(|side| if dims[side] == 1 { 0 } else { operand_lens[side] as isize });
            operand_lens = [0, 1].map(|side| operand_lens[side].saturating_mul(dims[side]));
            Loop { len: if dims[0] == 1 { dims[1] } else { dims[0] }, strides }
        }))?;
        agree.then_some(Broadcast { nest, operand_lens })
    }
}

impl Binary {
    /// Applies the function to each pair, and clamps the result.
    pub fn run(self, cx: Context, shapes: &Broadcast, operands: [Source; 2], clamp: Clamp, output: &mut [f32]) {
        let (len, output) = (output.len(), Shared(output.as_mut_ptr()));
        assert_eq!(len, shapes.nest.len(), "output length");
        let operands = [0, 1].map(|side| operands[side].locate(shapes.operand_lens[side], output, len));
        cx.for_each_range(len, 2 * len, &|range| {
            cx.isa.run(Zip { function: self, nest: &shapes.nest, operands, clamp, output, range });
        });
    }
}

/// One task. `nest` stays within the operands, and the task alone uses `range` of the output.
struct Zip<'a> {
    function: Binary,
    nest: &'a Nest<2>,
    operands: [Shared<f32>; 2],
    clamp: Clamp,
    output: Shared<f32>,
    range: Range<usize>,
}

impl Zip<'_> {
    #[inline(always)]
    fn apply<V: Vector>(&self, function: impl Fn(V, V) -> V) {
        match self.nest.0[0].strides {
            [0, _] => self.apply_runs::<V, true, false>(function),
            [_, 0] => self.apply_runs::<V, false, true>(function),
            _ => self.apply_runs::<V, false, false>(function),
        }
    }

    /// Along a run, an operand either repeats one element or is contiguous.
    #[inline(always)]
    fn apply_runs<V: Vector, const A_REPEATS: bool, const B_REPEATS: bool>(&self, function: impl Fn(V, V) -> V) {
        let mut output = self.output.get().wrapping_add(self.range.start);
        let Clamp { min, max } = self.clamp;
        self.nest.for_each_run(
            self.range.clone(),
            #[inline(always)]
            // SAFETY: A run has `len` outputs, and as many elements of each operand that does not repeat. An operand
            // that is the output has its length, so it is not broadcast, and each element is read before it is written.
            |offsets, len| unsafe {
                let [a, b] = [0, 1].map(|side| self.operands[side].get().offset(offsets[side]));
                let (first_a, first_b) = (V::splat(*a), V::splat(*b));
                let step = inlined!(|at: usize, count: usize| {
                    let a = if A_REPEATS { first_a } else { V::load_up_to(a.add(at), count) };
                    let b = if B_REPEATS { first_b } else { V::load_up_to(b.add(at), count) };
                    function(a, b).clamp(min, max).store_up_to(output.add(at), count);
                });
                for vector in 0..len / V::LANES {
                    step(vector * V::LANES, V::LANES);
                }
                if let rest @ 1.. = len % V::LANES {
                    step(len - rest, rest);
                }
                output = output.add(len);
            },
        );
    }
}

impl Kernel for Zip<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        match self.function {
            Binary::Add => self.apply(inlined!(|a: V, b| a + b)),
            Binary::Sub => self.apply(inlined!(|a: V, b| a - b)),
            Binary::Mul => self.apply(inlined!(|a: V, b| a * b)),
            Binary::Div => self.apply(inlined!(|a: V, b| a / b)),
            Binary::Maximum => self.apply(inlined!(|a: V, b| a.maximum(b))),
            Binary::Minimum => self.apply(inlined!(|a: V, b| a.minimum(b))),
            Binary::SquaredDifference => self.apply(inlined!(|a: V, b| (a - b) * (a - b))),
            Binary::Prelu => self.apply(inlined!(|a: V, b| a.if_less(V::splat(0.0), a * b, a))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::testing::{assert_computes, for_each_seed, indices};

    fn scalar(function: Binary, a: f32, b: f32) -> f32 {
        match function {
            _ if function != Binary::Prelu && (a.is_nan() || b.is_nan()) => f32::NAN,
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a * b,
            Binary::Div => a / b,
            Binary::Maximum => a.max(b),
            Binary::Minimum => a.min(b),
            Binary::SquaredDifference => (a - b) * (a - b),
            Binary::Prelu if a < 0.0 => a * b,
            Binary::Prelu => a,
        }
    }

    #[test]
    fn matches_scalar_loops() {
        use Binary::*;
        for_each_seed(300, |rng| {
            let function = rng.pick(&[Add, Sub, Mul, Div, Maximum, Minimum, SquaredDifference, Prelu]);
            let dims = [rng.size(0..=5), rng.size(1..=9), rng.size(1..=40), rng.size(1..=70)];
            let shapes = [(); 2].map(|()| dims.map(|dim| rng.pick(&[dim, dim, 1])));
            let dims = [0, 1, 2, 3].map(|axis| if shapes[0][axis] == 1 { shapes[1][axis] } else { shapes[0][axis] });
            let [a, b] = shapes.map(|shape| rng.floats_with_nan(shape.iter().product()));
            let clamp = rng.clamp();
            let offset =
                |shape: [usize; 4], index: [usize; 4]| (0..4).fold(0, |at, i| at * shape[i] + index[i] % shape[i]);
            let expected: Vec<_> = indices(dims)
                .map(|index| scalar(function, a[offset(shapes[0], index)], b[offset(shapes[1], index)]))
                .map(|result| result.clamp(clamp.min, clamp.max))
                .collect();
            let leading_ones = shapes[1].iter().take_while(|&&dim| dim == 1).count();
            let broadcast = Broadcast::new(&shapes[0], &shapes[1][leading_ones..]).unwrap();
            let in_place = shapes[0] == dims && rng.pick(&[true, false]);
            assert_computes(&expected, 0.0, |cx, output| {
                if in_place {
                    output.copy_from_slice(&a);
                }
                let a = if in_place { Source::Output } else { Source::Slice(&a) };
                function.run(cx, &broadcast, [a, Source::Slice(&b)], clamp, output);
            });
        });
    }

    #[test]
    fn shapes_that_disagree_are_refused() {
        assert!(Broadcast::new(&[2, 3], &[2]).is_none());
    }
}
