//! Elementwise functions of two operands, with NumPy's broadcasting.

use core::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use tensmith_lean::{Loop, Nest};

use crate::context::Shared;
use crate::format::{Element, with_element};
use crate::vector::{Kernel, MAX_LANES, Vector, inlined};
use crate::{Clamp, Context, Format, Source, Storage};

/// An operand of fewer elements than this may be too short for vectors to take as it is.
const MAX_PERIOD: usize = 32;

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

/// Evaluates `$body` with the function as a constant, so that no loop in it has to ask which it is.
macro_rules! with_constant {
    ($function:ident => $body:expr) => {
        with_constant!($function => $body, Add Sub Mul Div Maximum Minimum SquaredDifference Prelu)
    };
    ($function:ident => $body:expr, $($variant:ident)*) => {
        match $function {
            $(Binary::$variant => {
                let $function = Binary::$variant;
                $body
            })*
        }
    };
}

pub(crate) use with_constant;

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

    /// The side and the length of an operand that is short, and is repeated many times along the whole of the other.
    fn short_period(&self) -> Option<(usize, usize)> {
        let [inner, outer, rest, ..] = self.nest.0;
        let side = outer.strides.iter().position(|&stride| stride == 0)?;
        let is_short = inner.len < MAX_PERIOD && !inner.len.is_multiple_of(MAX_LANES) && inner.strides == [1; 2];
        (is_short && outer.len >= MAX_PERIOD * MAX_LANES && rest.len == 1).then_some((side, inner.len))
    }
}

impl Binary {
    #[inline(always)]
    pub(crate) fn of<V: Vector>(self, a: V, b: V) -> V {
        match self {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a * b,
            Binary::Div => a / b,
            Binary::Maximum => a.maximum(b),
            Binary::Minimum => a.minimum(b),
            Binary::SquaredDifference => (a - b) * (a - b),
            Binary::Prelu => a.if_less(V::splat(0.0), a * b, a),
        }
    }

    /// Applies the function to each pair, and clamps the result.
    pub fn run(self, cx: Context, shapes: &Broadcast, operands: [Source; 2], clamp: Clamp, output: &mut [f32]) {
        self.zip(cx, shapes, operands, [Format::FLOATS, Format::FLOATS, Format::plain(Storage::F32, clamp)], output);
    }

    /// Applies the function to the numbers that two operands stand for. They and the result have these formats, all
    /// with one storage.
    ///
    /// It computes in `f32`, but for sums and differences of bytes, which it takes in fixed point as XNNPACK does.
    pub fn run_quantized(
        self,
        cx: Context,
        shapes: &Broadcast,
        operands: [Source<u8>; 2],
        formats: [Format; 3],
        output: &mut [u8],
    ) {
        assert!(formats.iter().all(|format| format.storage == formats[0].storage), "storage");
        with_element!(formats[0].storage, T => {
            let operands = operands.map(|operand| match operand {
                Source::Slice(bytes) => Source::Slice(cast_slice::<u8, T>(bytes)),
                Source::Output => Source::Output,
            });
            self.zip(cx, shapes, operands, formats, cast_slice_mut(output));
        });
    }

    fn zip<T: Element>(
        self,
        cx: Context,
        shapes: &Broadcast,
        operands: [Source<T>; 2],
        formats: [Format; 3],
        output: &mut [T],
    ) {
        let (len, output) = (output.len(), Shared(output.as_mut_ptr()));
        assert_eq!(len, shapes.nest.count(), "output length");
        let operands = [0, 1].map(|side| operands[side].locate(shapes.operand_lens[side], output, len));
        let run = |nest: &Nest<2>, operands| {
            cx.for_each_range(len, 2 * len, &|range| {
                cx.isa.run(Zip { function: self, nest, operands, formats, output, range });
            });
        };
        let Some((side, period)) = shapes.short_period() else { return run(&shapes.nest, operands) };
        // Runs as short as a pixel's three colours would leave most lanes idle, so the operand is written out many times.
        let (mut copies, run_len) = ([T::zeroed(); MAX_PERIOD * MAX_LANES], MAX_PERIOD / period * period * MAX_LANES);
        for copy in copies[..run_len].chunks_exact_mut(period) {
            // SAFETY: That is the operand's length. It is not the output, which is longer.
            copy.copy_from_slice(unsafe { core::slice::from_raw_parts(operands[side].get(), period) });
        }
        let (mut operands, mut strides) = (operands, [run_len as isize; 2]);
        (operands[side], strides[side]) = (Shared(copies.as_mut_ptr()), 0);
        let levels = [Loop { len: run_len, strides: [1; 2] }, Loop { len: len.div_ceil(run_len), strides }];
        run(&Nest::new(levels.into_iter()).expect("two levels fit"), operands);
    }
}

/// A sum of two bytes, each times a multiplier of up to 21 bits, with `shift` bits after its point.
struct FixedSum {
    multipliers: [i32; 2],
    /// Takes away the zero points, and makes the shift round.
    offset: i32,
    shift: i32,
}

impl FixedSum {
    /// Fails for ratios of scales that it has too few bits for.
    fn new(ratios: [f32; 2], zero_points: [i32; 2]) -> Option<FixedSum> {
        if !ratios.iter().all(|ratio| (1.0 / 1024.0..256.0).contains(&ratio.abs())) {
            return None;
        }
        let shift = 20 - libm::ilogbf(ratios[0].abs().max(ratios[1].abs()));
        let multipliers = ratios.map(|ratio| libm::rintf(libm::ldexpf(ratio, shift)) as i32);
        let zeros = (0..2).map(|side| multipliers[side].wrapping_mul(zero_points[side]));
        Some(FixedSum { multipliers, offset: zeros.fold(1 << (shift - 1), i32::wrapping_sub), shift })
    }
}

/// One task. `range` of `nest` stays within the operands, and the task alone uses it in the output.
struct Zip<'a, T> {
    function: Binary,
    nest: &'a Nest<2>,
    operands: [Shared<T>; 2],
    formats: [Format; 3],
    output: Shared<T>,
    range: Range<usize>,
}

impl<T: Element> Zip<'_, T> {
    /// Applies a function of floats. For integers, `factors` scale its operands from steps and its result to steps.
    #[inline(always)]
    fn apply<V: Vector>(&self, factors: [f32; 3], function: impl Fn(V, V) -> V) {
        let [lhs, rhs, result] = self.formats;
        self.apply_to_lanes(inlined!(|a: V, b: V| result.lanes::<T, V>(if T::IS_INTEGER {
            let (a, b) = (lhs.steps::<T, V>(a) * V::splat(factors[0]), rhs.steps::<T, V>(b) * V::splat(factors[1]));
            function(a, b) * V::splat(factors[2])
        } else {
            function(a, b)
        })));
    }

    #[inline(always)]
    fn apply_fixed<V: Vector>(&self, FixedSum { multipliers, offset, shift }: FixedSum) {
        let Format { zero_point, range, .. } = self.formats[2];
        let (min, max) = (V::splat_i32(range.min as i32), V::splat_i32(range.max as i32));
        self.apply_to_lanes(inlined!(|a: V, b: V| {
            let sum = a.mul_i32(V::splat_i32(multipliers[0])).add_i32(b.mul_i32(V::splat_i32(multipliers[1])));
            sum.add_i32(V::splat_i32(offset))
                .shift_right_i32(shift)
                .add_i32(V::splat_i32(zero_point))
                .clamp_i32(min, max)
        }));
    }

    /// Along a run, an operand is contiguous or else repeats one element. That is read from a vector's worth of copies,
    /// so one loop serves all cases.
    #[inline(always)]
    fn apply_to_lanes<V: Vector>(&self, function: impl Fn(V, V) -> V) {
        let (mut next, operands) = (self.output.get().wrapping_add(self.range.start), self.operands);
        let (steps, mut copies) = (self.nest.0[0].strides.map(|stride| stride as usize), [[T::zeroed(); MAX_LANES]; 2]);
        self.nest.for_each_run(
            self.range.clone(),
            #[inline(always)]
            // SAFETY: A run has `len` outputs, and as many elements of each operand that does not repeat. An operand
            // that is the output has its length, so it is not broadcast, and each element is read before it is written.
            |offsets, len| unsafe {
                let mut locate = inlined!(|side: usize| {
                    let first = operands[side].get().offset(offsets[side]).cast_const();
                    if steps[side] != 0 {
                        return first;
                    }
                    copies[side][..V::LANES].fill(*first);
                    copies[side].as_ptr()
                });
                let (mut a, mut b, whole) = (locate(0), locate(1), next.add(len - len % V::LANES));
                let mut output = next;
                while output != whole {
                    T::store(function(T::load(a), T::load(b)), output);
                    (a, b, output) = (a.add(steps[0] * V::LANES), b.add(steps[1] * V::LANES), output.add(V::LANES));
                }
                if let rest @ 1.. = len % V::LANES {
                    T::store_up_to(function(T::load_up_to(a, rest), T::load_up_to(b, rest)), output, rest);
                }
                next = next.add(len);
            },
        );
    }
}

impl<T: Element> Kernel for Zip<'_, T> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let [a, b, result] = self.formats.map(|format| format.scale);
        let (reals, ratios) = ([a, b, 1.0 / result], [a / result, b / result, 1.0]);
        if let (1, Binary::Add | Binary::Sub) = (size_of::<T>(), self.function) {
            let signed = [ratios[0], if self.function == Binary::Sub { -ratios[1] } else { ratios[1] }];
            if let Some(sum) = FixedSum::new(signed, [0, 1].map(|side| self.formats[side].zero_point)) {
                return self.apply_fixed::<V>(sum);
            }
        }
        let function = self.function;
        with_constant!(function => {
            let factors = match function {
                Binary::Add | Binary::Sub | Binary::Maximum | Binary::Minimum => ratios,
                Binary::Mul => [1.0, 1.0, a * b / result],
                Binary::Div | Binary::SquaredDifference | Binary::Prelu => reals,
            };
            self.apply(factors, inlined!(|a: V, b| function.of(a, b)));
        });
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::testing::{assert_computes, assert_stores, for_each_seed, indices};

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
            let (image, colours) = ([1, 30, rng.size(20..=40), dims[3] / 2 + 1], [1, 1, 1, dims[3] / 2 + 1]);
            let shapes = rng.pick(&[shapes, shapes, shapes, shapes, [image, colours], [colours, image]]);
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
    fn quantized_results_are_those_of_the_floats() {
        use Binary::*;
        for_each_seed(200, |rng| {
            let function = rng.pick(&[Add, Add, Sub, Mul, Div, Maximum, Minimum, SquaredDifference, Prelu]);
            let (storage, rows, len) =
                (rng.pick(&[Storage::I8, Storage::U8, Storage::I16]), rng.size(1..=200), rng.size(1..=70));
            // With powers of two for scales, the order of the roundings does not matter.
            let formats =
                [(); 3].map(|()| Format { scale: rng.pick(&[0.125, 0.25, 1.0, 512.0]), ..rng.format(storage) });
            let b_len = rng.pick(&[1, len]);
            let (a, b) = (rng.integers(formats[0], rows * len), rng.integers(formats[1], b_len));
            let ratios = [0, 1].map(|side| formats[side].scale / formats[2].scale);
            let ties_go_up =
                matches!(function, Add | Sub) && storage != Storage::I16 && FixedSum::new(ratios, [0; 2]).is_some();
            let steps = |(&a, &b): (&i32, &i32)| {
                let steps =
                    scalar(function, a as f32 * formats[0].scale, b as f32 * formats[1].scale) / formats[2].scale;
                if ties_go_up { (steps + 0.5).floor() } else { steps }
            };
            let expected: Vec<_> = a.steps.iter().zip(b.steps.iter().cycle()).map(steps).collect();
            let shapes = Broadcast::new(&[rows, len], &[b_len]).unwrap();
            assert_stores(formats[2], &expected, |cx, output| {
                output.copy_from_slice(a.bytes());
                function.run_quantized(cx, &shapes, [Source::Output, Source::Slice(b.bytes())], formats, output);
            });
        });
    }

    #[test]
    fn shapes_that_disagree_are_refused() {
        assert!(Broadcast::new(&[2, 3], &[2]).is_none());
    }
}
