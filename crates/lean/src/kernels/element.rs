//! The three kinds of product: in floats, in int8, and in 16x8.

use core::fmt::Debug;
use core::ops::{AddAssign, Mul};

use super::dot::{self, LANES};
use super::{Arithmetic, Grid, Memory, Multiplier, Plain, Quad, Span};

/// So many quads of 16-bit inputs cannot overflow a 32-bit sum.
const SAFE_QUADS: usize = 64;

/// A closure that is always inlined. An attribute can go on one only where it is an argument.
macro_rules! inlined {
    ($closure:expr) => {
        core::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}

/// What activations can be.
pub trait Element: Plain {
    /// An element's steps from zero, as products take them.
    type Factor: Plain;
    /// What those are multiplied by.
    type Weight: Plain;
    /// A sum of products.
    type Sum: Plain + From<Self::Factor> + From<Self::Weight> + AddAssign + Mul<Output = Self::Sum>;
    /// What makes elements of sums.
    type Finish: Copy + Debug;

    /// The steps from `zero`.
    fn factor(self, zero: Self) -> Self::Factor;

    /// For each of two filters, its sum with each of some rows.
    fn dot<const ROWS: usize>(
        rows: [&[Quad<Self::Factor>]; ROWS],
        weights: &[Quad<[Self::Weight; 2]>],
    ) -> [[Self::Sum; ROWS]; 2];

    /// The function of a channel and its sum that `finish` describes.
    fn finisher<'a>(
        finish: Self::Finish,
        memory: &Memory<'a>,
    ) -> impl Fn(usize, Self::Sum) -> Self + Copy + use<'a, Self>;

    /// The steps from `zero`, times a weight.
    #[inline(always)]
    fn product(self, zero: Self, weight: Self::Weight) -> Self::Sum {
        Self::Sum::from(self.factor(zero)) * weight.into()
    }

    /// Adds a [`product`](Self::product) to each sum.
    #[inline(always)]
    fn add_lanes(sums: &mut [Self::Sum; LANES], inputs: &[Self; LANES], zero: Self, weights: &[Self::Weight; LANES]) {
        (0..LANES).for_each(|lane| sums[lane] += inputs[lane].product(zero, weights[lane]));
    }
}

/// The least and the greatest float that an activation leaves. NaN passes through.
#[derive(Clone, Copy, Debug)]
pub struct Bounds(pub Option<f32>, pub Option<f32>);

impl Bounds {
    #[inline(always)]
    pub(super) fn clamp(self) -> impl Fn(f32) -> f32 + Copy {
        let (least, most) = (self.0.unwrap_or(f32::NEG_INFINITY), self.1.unwrap_or(f32::INFINITY));
        move |x| Arithmetic::clamp(x, least, most)
    }
}

/// Finishes sums of floats.
#[derive(Clone, Copy, Debug)]
pub struct Biased {
    /// One for each channel.
    pub bias: Span<f32>,
    /// The activation.
    pub bounds: Bounds,
}

/// Finishes sums of integers.
#[derive(Clone, Copy, Debug)]
pub struct Rescaled<S> {
    /// One for each channel.
    pub bias: Span<S>,
    /// One for each channel, or one for all.
    pub multipliers: Span<Multiplier>,
    /// That of the results.
    pub grid: Grid,
}

impl<S: Plain> Rescaled<S> {
    /// The bias and the multiplier of each channel.
    #[inline(always)]
    pub(super) fn channels<'a>(self, memory: &Memory<'a>) -> impl Fn(usize) -> (S, Multiplier) + Copy + use<'a, S> {
        let (bias, multipliers) = (memory.constant(self.bias), memory.constant(self.multipliers));
        let first = &multipliers[0];
        move |channel| (bias[channel], *multipliers.get(channel).unwrap_or(first))
    }
}

/// Finishes sums in 16x8, which round in the way that goes with the type of the model's bias.
#[derive(Clone, Copy, Debug)]
pub struct Widened {
    /// The bias is held in 64 bits either way.
    pub rescaled: Rescaled<i64>,
    /// Whether the model's is as wide.
    pub is_wide: bool,
}

impl Element for f32 {
    type Factor = f32;
    type Weight = f32;
    type Sum = f32;
    type Finish = Biased;

    #[inline(always)]
    fn factor(self, _: Self) -> f32 {
        self
    }

    #[inline(always)]
    fn dot<const ROWS: usize>(rows: [&[Quad<f32>]; ROWS], weights: &[Quad<[f32; 2]>]) -> [[f32; ROWS]; 2] {
        dot::portable(rows, weights)
    }

    #[inline(always)]
    fn finisher<'a>(finish: Biased, memory: &Memory<'a>) -> impl Fn(usize, f32) -> f32 + Copy + use<'a> {
        let (bias, clamp) = (memory.constant(finish.bias), finish.bounds.clamp());
        move |channel, sum| clamp(sum + bias[channel])
    }
}

impl Element for i8 {
    type Factor = i16;
    type Weight = i8;
    type Sum = i32;
    type Finish = Rescaled<i32>;

    #[inline(always)]
    fn factor(self, zero: Self) -> i16 {
        i16::from(self) - i16::from(zero)
    }

    #[inline(always)]
    fn dot<const ROWS: usize>(rows: [&[Quad<i16>]; ROWS], weights: &[Quad<[i8; 2]>]) -> [[i32; ROWS]; 2] {
        dot::integers(rows, weights)
    }

    #[inline(always)]
    fn finisher<'a>(finish: Rescaled<i32>, memory: &Memory<'a>) -> impl Fn(usize, i32) -> i8 + Copy + use<'a> {
        let channels = finish.channels(memory);
        inlined!(move |channel, sum: i32| {
            let (bias, multiplier) = channels(channel);
            finish.grid.store(multiplier.times(sum.wrapping_add(bias)))
        })
    }

    #[inline(always)]
    fn add_lanes(sums: &mut [i32; LANES], inputs: &[i8; LANES], zero: i8, weights: &[i8; LANES]) {
        dot::add_lanes(sums, inputs, zero, weights);
    }
}

/// Its zero is always 0.
impl Element for i16 {
    type Factor = i16;
    type Weight = i8;
    type Sum = i64;
    type Finish = Widened;

    #[inline(always)]
    fn factor(self, _: Self) -> i16 {
        self
    }

    #[inline(always)]
    fn dot<const ROWS: usize>(mut rows: [&[Quad<i16>]; ROWS], weights: &[Quad<[i8; 2]>]) -> [[i64; ROWS]; 2] {
        let mut sums = [[0; ROWS]; 2];
        for weights in weights.chunks(SAFE_QUADS) {
            let parts: [[i32; ROWS]; 2] = dot::integers(rows, weights);
            sums.as_flattened_mut()
                .iter_mut()
                .zip(parts.as_flattened())
                .for_each(|(sum, &part)| *sum += i64::from(part));
            rows.iter_mut().for_each(|row| *row = &row[weights.len()..]);
        }
        sums
    }

    #[inline(always)]
    fn finisher<'a>(finish: Widened, memory: &Memory<'a>) -> impl Fn(usize, i64) -> i16 + Copy + use<'a> {
        let channels = finish.rescaled.channels(memory);
        inlined!(move |channel, sum: i64| {
            let (bias, multiplier) = channels(channel);
            let sum = sum.wrapping_add(bias);
            finish.rescaled.grid.store(if finish.is_wide {
                multiplier.times_wide(sum)
            } else {
                multiplier.times(sum as i32)
            })
        })
    }
}
