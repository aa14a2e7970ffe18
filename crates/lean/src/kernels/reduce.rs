//! Reductions and pools.

use core::fmt::Debug;

use super::{Grid, Integer, Kernel, Memory, Multiplier, Nest, Operator, Patch, Plain, Sliding, Span};

/// What makes one `O` of several `I`.
pub trait Fold<I, O>: Debug {
    /// What it keeps between elements.
    type State: Copy;

    /// After the first.
    fn start(&self, first: I) -> Self::State;
    /// After another, which is the `index`th.
    fn add(&self, state: Self::State, x: I, index: usize) -> Self::State;
    /// After all `count`.
    fn finish(&self, state: Self::State, count: usize) -> O;
}

/// A fold under way.
struct Folding<'f, I, O, F: Fold<I, O>> {
    fold: &'f F,
    state: F::State,
    count: usize,
}

impl<'f, I: Copy, O, F: Fold<I, O>> Folding<'f, I, O, F> {
    #[inline(always)]
    fn new(fold: &'f F, first: I) -> Self {
        Self { fold, state: fold.start(first), count: 0 }
    }

    /// It must be given the first element too.
    #[inline(always)]
    fn add(&mut self, x: I) {
        if self.count > 0 {
            self.state = self.fold.add(self.state, x, self.count);
        }
        self.count += 1;
    }

    #[inline(always)]
    fn finish(self) -> O {
        self.fold.finish(self.state, self.count)
    }
}

/// Folds some axes.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Reduce<I, O, F> {
    pub input: Span<I>,
    pub output: Span<O>,
    /// Steps through the axes that stay.
    pub kept: Nest<1>,
    /// And through the others.
    pub folded: Nest<1>,
    pub fold: F,
}

impl<I: Plain, O: Plain, F: Fold<I, O>> Kernel for Reduce<I, O, F> {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        let ((input, output), count) = (memory.pair(self.input, self.output), self.folded.count());
        let (all, mut outputs) = (0..output.len(), output.iter_mut());
        self.kept.for_each(all, |[start]| {
            let mut folding = Folding::new(&self.fold, input[start]);
            self.folded.for_each(0..count, |[at]| folding.add(input[start + at]));
            *outputs.next().expect("there is one for each turn") = folding.finish();
        });
    }
}

/// Folds each window of each channel, without its padding.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Pool<T, F> {
    pub input: Span<T>,
    pub output: Span<T>,
    pub sliding: Sliding,
    pub channels: usize,
    pub fold: F,
    /// The least and the greatest result that the activation leaves.
    pub bounds: [Option<T>; 2],
}

impl<T: Plain + PartialOrd, F: Fold<T, T>> Kernel for Pool<T, F> {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        let Self { sliding, channels, bounds: [least, most], .. } = *self;
        let [down, across] = sliding.tap_distances().map(|pixels| pixels * channels);
        for place in sliding.order(self.input, self.output) {
            let Patch { rows, columns, pixels } = sliding.patch(sliding.position(place));
            let read = self.input.part(pixels.start * channels..pixels.end * channels);
            let (input, output) = memory.pair(read, self.output.row(place, channels));
            for (channel, output) in output.iter_mut().enumerate() {
                let mut folding = Folding::new(&self.fold, input[channel]);
                for row in 0..rows.len() {
                    (0..columns.len()).for_each(|column| folding.add(input[channel + row * down + column * across]));
                }
                let result = folding.finish();
                *output =
                    least.filter(|&least| result < least).or(most.filter(|&most| result > most)).unwrap_or(result);
            }
        }
    }
}

/// Folds with an operator.
#[derive(Debug)]
pub struct Running<F>(pub F);

impl<T: Copy, F: Operator<T, T>> Fold<T, T> for Running<F> {
    type State = T;

    fn start(&self, first: T) -> T {
        first
    }

    fn add(&self, state: T, x: T, _: usize) -> T {
        self.0.at(state, x)
    }

    fn finish(&self, state: T, _: usize) -> T {
        state
    }
}

/// The index of the first greatest element, or of the first least.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Position {
    pub of_greatest: bool,
}

impl<T: Copy + PartialOrd, O: From<i32>> Fold<T, O> for Position {
    type State = (T, usize);

    fn start(&self, first: T) -> (T, usize) {
        (first, 0)
    }

    fn add(&self, best: (T, usize), x: T, index: usize) -> (T, usize) {
        let wins = if self.of_greatest { x > best.0 } else { x < best.0 };
        if wins { (x, index) } else { best }
    }

    fn finish(&self, (_, index): (T, usize), _: usize) -> O {
        O::from(index as i32)
    }
}

/// The mean of floats.
#[derive(Debug)]
pub struct Mean;

impl Fold<f32, f32> for Mean {
    type State = f32;

    fn start(&self, first: f32) -> f32 {
        first
    }

    fn add(&self, sum: f32, x: f32, _: usize) -> f32 {
        sum + x
    }

    fn finish(&self, sum: f32, count: usize) -> f32 {
        sum / count as f32
    }
}

/// What is made of a sum of stored integers.
pub trait Total<T>: Debug {
    /// Given how many there were.
    fn of(&self, sum: i32, count: i32) -> T;
}

/// Sums stored integers.
#[derive(Debug)]
pub struct Summed<F>(pub F);

impl<T: Integer, F: Total<T>> Fold<T, T> for Summed<F> {
    type State = i32;

    fn start(&self, first: T) -> i32 {
        first.into()
    }

    fn add(&self, sum: i32, x: T, _: usize) -> i32 {
        sum.wrapping_add(x.into())
    }

    fn finish(&self, sum: i32, count: usize) -> T {
        self.0.of(sum, count as i32)
    }
}

/// A tie goes away from a stored zero, not from the zero point.
impl<T: Integer> Total<T> for Mean {
    fn of(&self, sum: i32, count: i32) -> T {
        T::wrap((sum + sum.signum() * (count / 2)) / count)
    }
}

/// The sum of the steps, on another scale.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Scaled {
    pub zero_point: i32,
    pub multiplier: Multiplier,
    pub grid: Grid,
}

impl<T: Integer> Total<T> for Scaled {
    fn of(&self, sum: i32, count: i32) -> T {
        self.grid.store(self.multiplier.times(sum.wrapping_sub(self.zero_point.wrapping_mul(count))))
    }
}
