//! What the kernels' tests share: seeded inputs, and a check on every instruction set and thread count.

use core::ops::RangeInclusive;
use std::vec::Vec;
use std::{eprintln, vec};

use bytemuck::{cast_slice, cast_slice_mut};

use crate::{Axis, Clamp, Context, Format, Isa, SingleThread, Storage, ThreadPool, Window};

pub struct Rng(fastrand::Rng);

/// Runs `test` with each of the first `count` seeds. The last one printed is the one that failed.
pub fn for_each_seed(count: u64, test: impl Fn(&mut Rng)) {
    for seed in 0..count {
        eprintln!("seed {seed}");
        test(&mut Rng(fastrand::Rng::with_seed(seed)));
    }
}

impl Rng {
    pub fn size(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0.usize(range)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    pub fn floats(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.0.f32() * 2.0 - 1.0).collect()
    }

    pub fn floats_with_nan(&mut self, len: usize) -> Vec<f32> {
        let mut floats = self.floats(len);
        if let Some(spoiled) = floats.get_mut(self.0.usize(..=2 * len)) {
            *spoiled = f32::NAN;
        }
        floats
    }

    /// A format of integers, sometimes with a narrow range. Those of 16 bits have no zero point.
    pub fn format(&mut self, storage: Storage) -> Format {
        let Clamp { min, max } = storage.range();
        let zero_point = self.0.i32(min as i32..=max as i32);
        let zero_point = if storage == Storage::I16 { 0 } else { self.pick(&[zero_point, zero_point, min as i32]) };
        let range = Clamp { min: self.pick(&[min, min, zero_point as f32]), max };
        Format { storage, scale: (0.1 + 9.0 * self.0.f32()) / (max - min), zero_point, range }
    }

    pub fn integers(&mut self, format: Format, len: usize) -> Stored {
        let Clamp { min, max } = format.storage.range();
        Stored::new(format, (0..len).map(|_| self.0.i32(min as i32..=max as i32)).collect())
    }

    /// All the least integer, or all the greatest.
    pub fn extreme_integers(&mut self, format: Format, len: usize) -> Stored {
        let Clamp { min, max } = format.storage.range();
        Stored::new(format, vec![self.pick(&[min, max, max]) as i32; len])
    }

    pub fn clamp(&mut self) -> Clamp {
        self.pick(&[Clamp::NONE, Clamp::NONE, Clamp { min: -0.5, max: 2.0 }])
    }

    /// Any axis at all: its windows may lie partly or wholly outside the input.
    pub fn axis(&mut self) -> Axis {
        let (input, stride) = (self.size(1..=14), self.pick(&[1, 1, 2, 3]));
        let (output, padding) = (self.size(1..=input / stride + 2), self.size(0..=4) as isize - 1);
        Axis { input, output, taps: self.size(1..=5), stride, dilation: self.pick(&[1, 1, 2]), padding }
    }

    /// Strides that store the axes in `order`, sometimes with gaps, and the length that they need.
    pub fn layout<const N: usize>(&mut self, dims: [usize; N], order: [usize; N]) -> ([usize; N], usize) {
        let (mut strides, mut len) = ([0; N], self.pick(&[1, 1, 1, 1, 2]));
        for axis in order.into_iter().rev() {
            strides[axis] = len;
            len = len * dims[axis] + self.pick(&[0, 0, 0, 1]);
        }
        (strides, len)
    }
}

/// Quantized numbers.
pub struct Stored {
    /// How far each is from the zero point.
    pub steps: Vec<i32>,
    aligned: Vec<i16>,
    byte_len: usize,
}

impl Stored {
    fn new(format: Format, ints: Vec<i32>) -> Stored {
        let (width, mut aligned) = (format.storage.width(), vec![0; ints.len()]);
        for (bytes, int) in cast_slice_mut(&mut aligned).chunks_mut(width).zip(&ints) {
            bytes.copy_from_slice(&int.to_le_bytes()[..width]);
        }
        Stored {
            byte_len: ints.len() * width,
            steps: ints.iter().map(|int| int - format.zero_point).collect(),
            aligned,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &cast_slice(&self.aligned)[..self.byte_len]
    }
}

/// The indices into a shape, in row-major order.
pub fn indices<const N: usize>(dims: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..dims.iter().product()).map(move |mut rest: usize| {
        let mut index = [0; N];
        for axis in (0..N).rev() {
            (index[axis], rest) = (rest % dims[axis], rest / dims[axis]);
        }
        index
    })
}

/// The taps of an output that are inside the image, each with the offset of its input pixel.
pub fn taps_of(window: &Window, [image, y, x]: [usize; 3]) -> impl Iterator<Item = ([usize; 2], usize)> {
    let position = |axis: Axis, output: usize, tap: usize| {
        (output * axis.stride + tap * axis.dilation).checked_add_signed(-axis.padding).filter(|&at| at < axis.input)
    };
    indices([window.y.taps, window.x.taps]).filter_map(move |tap| {
        let (y, x) = (position(window.y, y, tap[0])?, position(window.x, x, tap[1])?);
        Some((tap, ((image * window.y.input + y) * window.x.input + x) * window.channels))
    })
}

/// Runs `kernel` on each instruction set, checking that threads change no bit of its output.
pub fn run_everywhere(len: usize, kernel: impl Fn(Context, &mut [f32])) -> Vec<(&'static str, Vec<f32>)> {
    let pool = ThreadPool::new(3);
    let run = |isa: Isa| {
        let (mut alone, mut shared) = (vec![1e9; len], vec![-1e9; len]);
        kernel(Context { isa, workers: &SingleThread }, &mut alone);
        kernel(Context { isa, workers: &pool }, &mut shared);
        assert_same(&alone, &shared);
        (isa.name(), alone)
    };
    Isa::available().map(run).collect()
}

pub fn assert_same(a: &[f32], b: &[f32]) {
    assert!(a.iter().zip(b).all(|(a, b)| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())), "bits differ");
}

pub fn assert_computes(expected: &[f32], tolerance: f32, kernel: impl Fn(Context, &mut [f32])) {
    for (isa, output) in run_everywhere(expected.len(), kernel) {
        for (at, (&expected, actual)) in expected.iter().zip(output).enumerate() {
            let is_close = expected.is_finite() && (expected - actual).abs() <= tolerance * (1.0 + expected.abs());
            let is_right = is_close || expected == actual || (expected.is_nan() && actual.is_nan());
            assert!(is_right, "element {at} on {isa} is {actual}, not {expected}");
        }
    }
}

/// Checks that `kernel` stores exactly the integers that are nearest to some numbers of steps.
pub fn assert_stores(format: Format, steps: &[f32], kernel: impl Fn(Context, &mut [u8])) {
    let nearest =
        |steps: &f32| (steps.round_ties_even() + format.zero_point as f32).max(format.range.min).min(format.range.max);
    let expected = Stored::new(format, steps.iter().map(|steps| nearest(steps) as i32).collect());
    let (expected, pool) = (expected.bytes(), ThreadPool::new(3));
    for isa in Isa::available() {
        for cx in [Context { isa, workers: &SingleThread }, Context { isa, workers: &pool }] {
            let mut aligned = vec![0x5555_i16; steps.len()];
            let actual = &mut cast_slice_mut(&mut aligned)[..expected.len()];
            kernel(cx, actual);
            let wrong =
                expected.iter().zip(actual.iter()).enumerate().find(|(_, (expected, actual))| expected != actual);
            assert_eq!(wrong, None, "on {}, at that byte, the first was expected", isa.name());
        }
    }
}
