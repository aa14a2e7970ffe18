//! Functions of each element. Each is a type of its own, so that firmware holds just those that its model has.

use core::fmt::Debug;

use super::{Arithmetic, Bounds, Grid, Integer, Kernel, Memory, Multiplier, Plain, Span, math};

/// A function from `I` to `O`.
pub trait Function<I, O>: Debug {
    /// Its value. A table is read from `memory`.
    fn at(&self, x: I, memory: &Memory) -> O;
}

/// Applies a function to each element. The result may overwrite what has been read.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Map<I, O, F> {
    pub input: Span<I>,
    pub output: Span<O>,
    pub function: F,
}

impl<I: Plain, O: Plain, F: Function<I, O>> Kernel for Map<I, O, F> {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        memory.produce(self.output, |memory, range, block| {
            let inputs = memory.get(self.input.part(range));
            block.iter_mut().zip(inputs).for_each(|(output, &x)| *output = self.function.at(x, memory));
        });
    }
}

macro_rules! float_functions {
    ($($(#[$doc:meta])* $name:ident: |$x:ident| $value:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl Function<f32, f32> for $name {
            #[inline]
            fn at(&self, $x: f32, _: &Memory) -> f32 {
                $value
            }
        }
    )*};
}

float_functions! {
    /// `|x|`
    Abs: |x| x.abs();
    /// The next whole number up.
    Ceil: |x| math::ceil(x);
    /// `eˣ - 1` below zero, else `x`.
    Elu: |x| if x < 0.0 { math::exp_m1_of_negative(x) } else { x };
    /// `eˣ`
    Exp: |x| math::exp(x);
    /// The next whole number down.
    Floor: |x| math::floor(x);
    /// `x (1 + erf(x / √2)) / 2`
    Gelu: |x| math::gelu(x);
    /// Its approximation by `tanh`.
    GeluTanh: |x| math::gelu_tanh(x);
    /// `x · clamp(x + 3, 0, 6) / 6`
    HardSwish: |x| x * Arithmetic::clamp(x + 3.0, 0.0, 6.0) / 6.0;
    /// The natural logarithm.
    Log: |x| math::log(x);
    /// `1 / (1 + e⁻ˣ)`
    Logistic: |x| math::times_logistic(1.0, x);
    /// `-x`
    Neg: |x| -x;
    /// The nearest whole number. A tie goes to even.
    Round: |x| math::round(x);
    /// `1 / √x`
    Rsqrt: |x| 1.0 / Arithmetic::sqrt(x);
    /// `√x`
    Sqrt: |x| Arithmetic::sqrt(x);
    /// `x²`
    Square: |x| x * x;
    /// The hyperbolic tangent.
    Tanh: |x| math::tanh(x);
}

impl Function<f32, f32> for Bounds {
    #[inline]
    fn at(&self, x: f32, _: &Memory) -> f32 {
        self.clamp()(x)
    }
}

/// `x` times this slope below zero, else `x`.
#[derive(Debug)]
pub struct Leaky(pub f32);

impl Function<f32, f32> for Leaky {
    #[inline]
    fn at(&self, x: f32, _: &Memory) -> f32 {
        if x > 0.0 { x } else { x * self.0 }
    }
}

/// A conversion between plain numbers, as Rust's `as` makes it.
#[derive(Debug)]
pub struct Cast;

macro_rules! casts {
    ($($from:ty),*) => { $(casts!($from => i8, u8, i16, i32, i64, f32);)* };
    ($from:ty => $($to:ty),*) => {$(
        impl Function<$from, $to> for Cast {
            #[inline]
            fn at(&self, x: $from, _: &Memory) -> $to {
                x as $to
            }
        }
    )*};
}

casts!(i8, u8, i16, i32, i64, f32);

/// A conversion to booleans.
#[derive(Debug)]
pub struct IsNotZero;

impl<I: Plain + PartialEq> Function<I, u8> for IsNotZero {
    #[inline]
    fn at(&self, x: I, _: &Memory) -> u8 {
        (x != I::default()).into()
    }
}

/// Rounds floats to steps of `scale`. A tie goes away from zero.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Quantize {
    pub scale: f32,
    pub grid: Grid,
}

impl<O: Integer> Function<f32, O> for Quantize {
    #[inline]
    fn at(&self, x: f32, _: &Memory) -> O {
        let steps = x / self.scale;
        self.grid.store((steps + 0.5_f32.next_down().copysign(steps)) as i32)
    }
}

/// Gives the floats that integers stand for.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Dequantize {
    pub scale: f32,
    pub zero_point: i32,
}

impl<I: Integer> Function<I, f32> for Dequantize {
    #[inline]
    fn at(&self, x: I, _: &Memory) -> f32 {
        (x.into() - self.zero_point) as f32 * self.scale
    }
}

/// Takes integers to another scale, with a slope for each side of zero: a requantization, a ReLU, or a leaky one.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Rescale {
    pub zero_point: i32,
    pub below: Multiplier,
    pub above: Multiplier,
    pub grid: Grid,
}

impl<I: Integer, O: Integer> Function<I, O> for Rescale {
    #[inline]
    fn at(&self, x: I, _: &Memory) -> O {
        let steps = x.into() - self.zero_point;
        self.grid.store(if steps < 0 { self.below } else { self.above }.times(steps))
    }
}

/// Any function of a byte: its value for each of the 256.
#[derive(Debug)]
pub struct Table(pub Span<u8>);

impl Function<u8, u8> for Table {
    #[inline]
    fn at(&self, x: u8, memory: &Memory) -> u8 {
        memory.constant(self.0)[usize::from(x)]
    }
}

/// The logistic function or `tanh` of an `int16`, with 15 fractional bits. Both are interpolated in one table, since
/// `tanh(x) = 2 logistic(2 x) - 1`.
#[derive(Clone, Copy, Debug)]
pub struct Sigmoid {
    /// `logistic(i / 24)` for each `i` below 256, with 16 fractional bits.
    pub knots: Span<u16>,
    /// Whether it is `tanh`.
    pub is_tanh: bool,
    /// This over `2^shift` takes an input to steps of `1 / (3 · 4096)`.
    pub multiplier: i32,
    #[allow(missing_docs)]
    pub shift: u32,
}

impl Function<i16, i16> for Sigmoid {
    #[inline]
    fn at(&self, x: i16, memory: &Memory) -> i16 {
        let x = (i32::from(x) * self.multiplier + (1 << self.shift >> 1)) >> self.shift;
        let (bits, most) = if self.is_tanh { (8, 0xFFFF << 8) } else { (9, 0x7FFF << 10) };
        let (knot, share) = ((x.abs() >> bits) as usize, x.abs() & ((1 << bits) - 1));
        let of_magnitude = match memory.constant(self.knots).get(knot..) {
            Some(&[low, high, ..]) => (i32::from(low) << bits) + share * i32::from(high - low),
            _ => most,
        };
        let logistic = if x >= 0 { of_magnitude } else { (1 << (16 + bits)) - of_magnitude - 1 };
        (if self.is_tanh { (logistic - (1 << 23) + (1 << 7)) >> 8 } else { (logistic + (1 << 9)) >> 10 }) as i16
    }
}
