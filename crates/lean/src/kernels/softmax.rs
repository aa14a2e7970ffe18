//! Softmax. Integers take their exponentials from tables that are filled when a model is compiled.

use core::fmt::Debug;

use super::fixed_point::high_product;
use super::{Arithmetic, Kernel, Memory, Multiplier, Plain, Span, math};

/// How one row becomes shares of its sum.
pub trait Shares<T>: Debug {
    /// Gives what does that.
    fn of_rows<'a>(&self, memory: &Memory<'a>) -> impl Fn(&[T], &mut [T]) + use<'a, Self, T>;
}

/// The softmax of each row of `depth` elements.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Softmax<T, F> {
    pub input: Span<T>,
    pub output: Span<T>,
    pub depth: usize,
    pub shares: F,
}

impl<T: Plain, F: Shares<T>> Kernel for Softmax<T, F> {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        let (share, (input, output)) = (self.shares.of_rows(memory), memory.pair(self.input, self.output));
        input.chunks(self.depth).zip(output.chunks_mut(self.depth)).for_each(|(input, output)| share(input, output));
    }
}

/// For floats, which are first multiplied by `beta`.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct FloatShares {
    pub beta: f32,
}

impl Shares<f32> for FloatShares {
    fn of_rows<'a>(&self, _: &Memory<'a>) -> impl Fn(&[f32], &mut [f32]) + use<'a> {
        let beta = self.beta;
        move |input, output| {
            let greatest = input.iter().copied().fold(f32::NEG_INFINITY, Arithmetic::maximum);
            output.iter_mut().zip(input).for_each(|(output, x)| *output = math::exp((x - greatest) * beta));
            let sum: f32 = output.iter().sum();
            output.iter_mut().for_each(|output| *output /= sum);
        }
    }
}

/// For bytes. The results are in steps of 1/256, from -128.
#[derive(Debug)]
pub struct ByteShares {
    /// For each distance below a row's greatest, with 31 fractional bits. Those beyond are zero.
    pub exponentials: Span<i32>,
}

impl ByteShares {
    /// The whole bits of a row's sum, beside the one that a signed sum would have for its sign.
    pub const SUM_BITS: u32 = 12;
}

impl Shares<i8> for ByteShares {
    fn of_rows<'a>(&self, memory: &Memory<'a>) -> impl Fn(&[i8], &mut [i8]) + use<'a> {
        let exponentials = memory.constant(self.exponentials);
        move |input, output| {
            let greatest = input.iter().copied().fold(i8::MIN, i8::max);
            let exp = |x: i8| exponentials.get(usize::from(greatest.abs_diff(x))).copied().unwrap_or(0);
            let halved = |int: i32, times: u32| (int as u32).unbounded_shr(times - 1).div_ceil(2);
            let sum = input.iter().fold(0_u32, |sum, &x| sum.saturating_add(halved(exp(x), Self::SUM_BITS)));
            let headroom = sum.leading_zeros();
            let inverse = over_one_plus((sum << headroom) as i32 & i32::MAX);
            for (output, &x) in output.iter_mut().zip(input) {
                let share = halved(high_product(inverse, exp(x)), Self::SUM_BITS - headroom + 31 - i8::BITS);
                *output = i8::MIN.saturating_add_unsigned(share.min(u8::MAX.into()) as u8);
            }
        }
    }
}

/// `1 / (1 + x)` for `x` from 0 to 1, by Newton's method. Guesses have two whole bits, and the rest none.
fn over_one_plus(x: i32) -> i32 {
    const ONE: i32 = 1 << 29;
    const FIRST_GUESS: [i32; 2] = [(48.0 / 17.0 * ONE as f64 + 0.5) as i32, (-32.0 / 17.0 * ONE as f64 - 0.5) as i32];
    let half_sum = x / 2 + (1 << 30);
    let refine = |guess: i32, _| guess + high_product(guess, ONE - high_product(half_sum, guess)).saturating_mul(4);
    (0..3).fold(FIRST_GUESS[0] + high_product(half_sum, FIRST_GUESS[1]), refine).saturating_mul(2)
}

/// For `int16`. The results and both tables have 15 fractional bits, and each table has 513 knots.
#[derive(Clone, Copy, Debug)]
pub struct ShortShares {
    /// Takes a distance to steps of which 65,535 make 10.
    pub multiplier: Multiplier,
    /// From -10 to 0.
    pub exponentials: Span<i16>,
    /// `1 / (1 + x)`, from 0 to 1.
    pub inverses: Span<i16>,
}

impl Shares<i16> for ShortShares {
    fn of_rows<'a>(&self, memory: &Memory<'a>) -> impl Fn(&[i16], &mut [i16]) + use<'a> {
        let (multiplier, [exponentials, inverses]) =
            (self.multiplier, [self.exponentials, self.inverses].map(|knots| memory.constant(knots)));
        move |input, output| {
            let greatest = i32::from(input.iter().copied().fold(i16::MIN, i16::max));
            for (output, &x) in output.iter_mut().zip(input) {
                *output = interpolate(exponentials, multiplier.times(i32::from(x) - greatest) + 0xFFFF) as i16;
            }
            let sum: u32 = output.iter().map(|&exp| exp as u32).sum();
            let headroom = sum.leading_zeros();
            let fraction = (((sum << (headroom - 1)) + (1 << 13)) >> 14) as i32 - (1 << 16);
            let (inverse, shift) = (interpolate(inverses, fraction), 31 - headroom);
            for output in output {
                let share = (i32::from(*output) * inverse + (1 << (shift - 1))) >> shift;
                *output = share.min(i16::MAX.into()) as i16;
            }
        }
    }
}

/// The knots lie 128 apart, and `x` is kept among them.
fn interpolate(knots: &[i16], x: i32) -> i32 {
    let x = Ord::clamp(x, 0, 0xFFFF);
    let [low, high] = [0, 1].map(|side| i32::from(knots[x as usize / 128 + side]));
    low + (((high - low) * (x % 128) + 64) >> 7)
}
