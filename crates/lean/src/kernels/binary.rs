//! Functions of pairs of elements, which broadcast, and products of two tensors that are both computed.

use core::fmt::Debug;

use super::{Arithmetic, Bounds, Element, Grid, Integer, Kernel, Memory, Multiplier, Nest, Plain, Span};

/// A function from two `I` to `O`.
pub trait Operator<I, O>: Debug {
    /// Its value.
    fn at(&self, a: I, b: I) -> O;
}

/// Applies an operator to each pair of elements. The result may overwrite an operand of its own shape.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Zip<I, O, F> {
    pub inputs: [Span<I>; 2],
    pub output: Span<O>,
    /// Steps through the inputs, in the order of the output.
    pub nest: Nest<2>,
    pub operator: F,
}

impl<I: Plain, O: Plain, F: Operator<I, O>> Kernel for Zip<I, O, F> {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        let (mut done, strides) = (0, self.nest.0[0].strides.map(|stride| stride as usize));
        self.nest.for_each_run(0..self.output.count(), |starts, len| {
            let [lhs, rhs] = [0, 1].map(|side| self.inputs[side].skip(starts[side] as usize));
            memory.produce(self.output.part(done..done + len), |memory, range, block| {
                let (lhs, rhs) = (memory.get(lhs), memory.get(rhs));
                for (output, at) in block.iter_mut().zip(range) {
                    *output = self.operator.at(lhs[at * strides[0]], rhs[at * strides[1]]);
                }
            });
            done += len;
        });
    }
}

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident |$a:ident, $b:ident| { $($($number:ty),+: $value:expr;)+ })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        $($(impl Operator<$number, $number> for $name {
            #[inline(always)]
            fn at(&self, $a: $number, $b: $number) -> $number {
                $value
            }
        })+)+
    )*};
}

operators! {
    /// `a + b`
    Add |a, b| { f32: a + b; i32: a.wrapping_add(b); }
    /// `a - b`
    Sub |a, b| { f32: a - b; i32: a.wrapping_sub(b); }
    /// `a · b`
    Mul |a, b| { f32: a * b; i32: a.wrapping_mul(b); }
    /// `a / b`
    Div |a, b| { f32: a / b; }
    /// `(a - b)²`
    SquaredDifference |a, b| { f32: (a - b) * (a - b); }
    /// `a` from zero up, else `a · b`.
    Prelu |a, b| { f32: if a >= 0.0 { a } else { a * b }; }
    /// The greater.
    Maximum |a, b| { f32: Arithmetic::maximum(a, b); i8, u8, i16, i32: a.max(b); }
    /// The lesser.
    Minimum |a, b| { f32: Arithmetic::minimum(a, b); i8, u8, i16, i32: a.min(b); }
}

/// Compares, and gives the entry for less, equal, greater or unordered.
#[derive(Debug)]
pub struct Compare(pub [u8; 4]);

impl<T: PartialOrd> Operator<T, u8> for Compare {
    #[inline(always)]
    fn at(&self, a: T, b: T) -> u8 {
        self.0[a.partial_cmp(&b).map_or(3, |order| (order as isize + 1) as usize)]
    }
}

/// An operator on floats, and its activation.
#[derive(Debug)]
pub struct Bounded<F>(pub F, pub Bounds);

impl<F: Operator<f32, f32>> Operator<f32, f32> for Bounded<F> {
    #[inline(always)]
    fn at(&self, a: f32, b: f32) -> f32 {
        self.1.clamp()(self.0.at(a, b))
    }
}

/// An operator on the steps of quantized numbers.
#[derive(Debug)]
pub struct OnSteps<F> {
    /// Those of the operands.
    pub zero_points: [i32; 2],
    /// It gives steps of the result.
    pub operator: F,
    /// That of the result.
    pub grid: Grid,
}

impl<T: Integer, F: Operator<i32, i32>> Operator<T, T> for OnSteps<F> {
    #[inline(always)]
    fn at(&self, a: T, b: T) -> T {
        self.grid.store(self.operator.at(a.into() - self.zero_points[0], b.into() - self.zero_points[1]))
    }
}

/// Brings both operands to one fine scale, and adds or subtracts them.
#[derive(Debug)]
pub struct Aligned {
    /// To the common scale, after a shift left by `headroom`.
    pub operands: [Multiplier; 2],
    #[allow(missing_docs)]
    pub headroom: u32,
    /// -1 for a difference.
    pub sign: i32,
    /// Whether that is squared.
    pub is_squared: bool,
    /// To the result's scale.
    pub result: Multiplier,
}

impl Operator<i32, i32> for Aligned {
    #[inline(always)]
    fn at(&self, a: i32, b: i32) -> i32 {
        let sum = self.operands[0].times(a << self.headroom) + self.sign * self.operands[1].times(b << self.headroom);
        self.result.times(if self.is_squared { sum.wrapping_mul(sum) } else { sum })
    }
}

/// The rescaled product.
impl Operator<i32, i32> for Multiplier {
    #[inline(always)]
    fn at(&self, a: i32, b: i32) -> i32 {
        self.times(a.wrapping_mul(b))
    }
}

/// [`Prelu`] on steps.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Sloped {
    pub below: Multiplier,
    pub above: Multiplier,
}

impl Operator<i32, i32> for Sloped {
    #[inline(always)]
    fn at(&self, a: i32, b: i32) -> i32 {
        if a >= 0 { self.above.times(a) } else { self.below.at(a, b) }
    }
}

/// Products of matrices in any layout, neither of which need be a constant.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct MatMul<T: Element> {
    pub inputs: [Span<T>; 2],
    pub output: Span<T>,
    /// Steps through the first terms of each result.
    pub nest: Nest<2>,
    /// How many terms each has, and how far apart they lie in each input.
    pub depth: usize,
    pub strides: [usize; 2],
    /// What each input has for zero.
    pub zeros: [T; 2],
    /// For one channel.
    pub finish: T::Finish,
}

impl<T: Element> Kernel for MatMul<T> {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        let finish = T::finisher(self.finish, memory);
        memory.produce(self.output, |memory, range, block| {
            let (inputs, mut outputs) = (self.inputs.map(|input| memory.get(input)), block.iter_mut());
            self.nest.for_each(range, |starts| {
                let term = |side: usize, at: usize| {
                    T::Sum::from(inputs[side][starts[side] + at * self.strides[side]].factor(self.zeros[side]))
                };
                let mut sum = T::Sum::default();
                (0..self.depth).for_each(|at| sum += term(0, at) * term(1, at));
                outputs.next().into_iter().for_each(|output| *output = finish(0, sum));
            });
        });
    }
}
