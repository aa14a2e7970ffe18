//! How numbers are stored, and the kernel that takes them from one format to another.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::vector::{Kernel, MAX_LANES, Vector, inlined};
use crate::{Clamp, Context};

/// Adding this rounds a float to an integer, and leaves that in the lowest bits.
pub(crate) const ROUNDER: f32 = (3 << 22) as f32;

/// The type of a stored number. A kernel takes such numbers as bytes, which must be aligned for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
// As a byte it would leave padding in a `Format`, whose copies then stall on their odd pieces.
#[repr(u32)]
pub enum Storage {
    I8,
    U8,
    I16,
    F32,
}

/// Evaluates `$body` with `$T` as the [`Element`] of a [`Storage`].
macro_rules! with_element {
    ($storage:expr, $T:ident => $body:expr) => {
        with_element!($storage, $T => $body, I8 i8, U8 u8, I16 i16, F32 f32)
    };
    ($storage:expr, $T:ident => $body:expr, $($variant:ident $element:ty),*) => {
        match $storage {
            $($crate::Storage::$variant => {
                type $T = $element;
                $body
            })*
        }
    };
}

pub(crate) use with_element;

impl Storage {
    /// The bytes that a number takes.
    pub fn width(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    /// The least and the greatest number.
    pub fn range(self) -> Clamp {
        match self {
            Storage::I8 => Clamp { min: i8::MIN.into(), max: i8::MAX.into() },
            Storage::U8 => Clamp { min: u8::MIN.into(), max: u8::MAX.into() },
            Storage::I16 => Clamp { min: i16::MIN.into(), max: i16::MAX.into() },
            Storage::F32 => Clamp::NONE,
        }
    }
}

/// Numbers that stand for `scale * (stored - zero_point)`. That difference is a count of steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    /// Their type.
    pub storage: Storage,
    /// The size of a step.
    pub scale: f32,
    /// What is stored for zero.
    pub zero_point: i32,
    /// The bounds on what a kernel stores, which must be whole and within the type's range if that is an integer.
    pub range: Clamp,
}

impl Format {
    /// Floats that stand for themselves.
    pub const FLOATS: Format = Format::plain(Storage::F32, Clamp::NONE);

    /// Numbers that stand for themselves.
    pub const fn plain(storage: Storage, range: Clamp) -> Format {
        Format { storage, scale: 1.0, zero_point: 0, range }
    }

    /// Stores the numbers of `input` in the format `to`: it quantizes, dequantizes or requantizes.
    ///
    /// Steps are multiplied by the `f32` ratio of the scales. A tie rounds to even, and NaN becomes the least integer.
    pub fn convert(self, cx: Context, input: &[u8], to: Format, output: &mut [u8]) {
        with_element!(self.storage, From => with_element!(to.storage, To => {
            let (input, output) = (cast_slice::<u8, From>(input), cast_slice_mut::<u8, To>(output));
            assert_eq!(input.len(), output.len(), "input length");
            cx.for_each_rows(output, 1, 2 * input.len(), &|first, output| {
                cx.isa.run(Convert { formats: [self, to], input: &input[first..][..output.len()], output });
            });
        }));
    }

    /// The steps that loaded lanes stand for, as floats.
    #[inline(always)]
    pub(crate) fn steps<T: Element, V: Vector>(&self, lanes: V) -> V {
        T::to_floats(lanes) - V::splat(self.zero_point as f32)
    }

    /// The lanes to store for a number of steps.
    #[inline(always)]
    pub(crate) fn lanes<T: Element, V: Vector>(&self, steps: V) -> V {
        if !T::IS_INTEGER {
            return steps.clamp(self.range.min, self.range.max);
        }
        let (min, max) = (self.range.min - self.zero_point as f32, self.range.max - self.zero_point as f32);
        let rounded = steps.greater_or(V::splat(min)).lesser_or(V::splat(max)) + V::splat(ROUNDER);
        rounded.add_i32(V::splat_i32(self.zero_point.wrapping_sub(ROUNDER.to_bits() as i32)))
    }
}

/// A type that vectors load and store. In a lane, an integer is an `i32`.
pub(crate) trait Element: Pod + Into<f32> + Send + Sync {
    const IS_INTEGER: bool;

    /// # Safety
    /// An element for each lane must be readable.
    unsafe fn load<V: Vector>(from: *const Self) -> V;

    /// # Safety
    /// An element for each lane must be writable.
    unsafe fn store<V: Vector>(lanes: V, to: *mut Self);

    /// The element as an integer. A float loses its fraction.
    fn to_i32(self) -> i32;

    /// Loads `count` lanes or all of them, whichever is fewer. Floats have their own way, here and in storing.
    ///
    /// # Safety
    /// That many elements must be readable.
    #[inline(always)]
    unsafe fn load_up_to<V: Vector>(from: *const Self, count: usize) -> V {
        // SAFETY: No more than the caller allows is read, and the padded copy fills any vector.
        unsafe {
            if count >= V::LANES {
                return Self::load(from);
            }
            let mut padded = [Self::zeroed(); MAX_LANES];
            match size_of::<Self>() {
                1 => V::read_short::<16>(from.cast(), padded.as_mut_ptr().cast(), count),
                _ => V::read_short::<32>(from.cast(), padded.as_mut_ptr().cast(), 2 * count),
            }
            Self::load(padded.as_ptr())
        }
    }

    /// Stores `count` lanes or all of them, whichever is fewer.
    ///
    /// # Safety
    /// That many elements must be writable.
    #[inline(always)]
    unsafe fn store_up_to<V: Vector>(lanes: V, to: *mut Self, count: usize) {
        // SAFETY: No more than the caller allows is written, and the padded copy holds any vector.
        unsafe {
            if count >= V::LANES {
                return Self::store(lanes, to);
            }
            let mut padded = [Self::zeroed(); MAX_LANES];
            Self::store(lanes, padded.as_mut_ptr());
            match size_of::<Self>() {
                1 => V::write_short::<16>(padded.as_ptr().cast(), to.cast(), count),
                _ => V::write_short::<32>(padded.as_ptr().cast(), to.cast(), 2 * count),
            }
        }
    }

    /// Loads as many lanes as `values` has.
    #[inline(always)]
    fn read<V: Vector>(values: &[Self]) -> V {
        // SAFETY: The load stays within the slice.
        unsafe { Self::load_up_to(values.as_ptr(), values.len()) }
    }

    /// Writes as many lanes as fit to the start of `values`.
    #[inline(always)]
    fn write<V: Vector>(lanes: V, values: &mut [Self]) {
        // SAFETY: The store stays within the slice.
        unsafe { Self::store_up_to(lanes, values.as_mut_ptr(), values.len()) }
    }

    /// Loaded lanes as floats.
    #[inline(always)]
    fn to_floats<V: Vector>(lanes: V) -> V {
        if Self::IS_INTEGER { lanes.i32_to_f32() } else { lanes }
    }
}

/// Implements [`Element`], with each `unsafe` method as one expression that has the same contract.
macro_rules! element {
    ($element:ty, $is_integer:literal: $(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? = $body:expr;)*) => {
        impl Element for $element {
            const IS_INTEGER: bool = $is_integer;

            #[inline(always)]
            fn to_i32(self) -> i32 {
                self as i32
            }

            $(#[inline(always)]
            unsafe fn $name<V: Vector>($($parameters)*) $(-> $result)? {
                // SAFETY: The contract is the same.
                unsafe { $body }
            })*
        }
    };
}

element! { i8, true:
    fn load(from: *const i8) -> V = V::load_i8(from);
    fn store(lanes: V, to: *mut i8) = lanes.store_low_bytes(to.cast());
}

element! { u8, true:
    fn load(from: *const u8) -> V = V::load_u8(from);
    fn store(lanes: V, to: *mut u8) = lanes.store_low_bytes(to);
}

element! { i16, true:
    fn load(from: *const i16) -> V = V::load_i16(from);
    fn store(lanes: V, to: *mut i16) = lanes.store_low_halves(to);
}

element! { f32, false:
    fn load(from: *const f32) -> V = V::load(from);
    fn store(lanes: V, to: *mut f32) = lanes.store(to);
    fn load_up_to(from: *const f32, count: usize) -> V = V::load_up_to(from, count);
    fn store_up_to(lanes: V, to: *mut f32, count: usize) = lanes.store_up_to(to, count);
}

struct Convert<'a, From, To> {
    formats: [Format; 2],
    input: &'a [From],
    output: &'a mut [To],
}

impl<From: Element, To: Element> Kernel for Convert<'_, From, To> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let [from, to] = self.formats;
        let ratio = V::splat(from.scale / to.scale);
        let convert = inlined!(|input: &[From], output: &mut [To]| {
            To::write(to.lanes::<To, V>(from.steps::<From, V>(From::read(input)) * ratio), output);
        });
        for (input, output) in self.input.chunks_exact(V::LANES).zip(self.output.chunks_exact_mut(V::LANES)) {
            convert(input, output);
        }
        let whole = self.input.len() - self.input.len() % V::LANES;
        convert(&self.input[whole..], &mut self.output[whole..]);
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::testing::{assert_computes, assert_stores, for_each_seed};

    #[test]
    fn conversions_match_scalar_loops() {
        for_each_seed(100, |rng| {
            let [from, to] = [(); 2].map(|()| {
                let storage = rng.pick(&[Storage::I8, Storage::U8, Storage::I16]);
                rng.format(storage)
            });
            let len = rng.pick(&[0, 5, 16, 20_001]);
            let (integers, floats) = (rng.integers(from, len), rng.floats_with_nan(len));
            let times = |ratio: f32| -> Vec<f32> { integers.steps.iter().map(|&steps| steps as f32 * ratio).collect() };
            assert_stores(to, &times(from.scale / to.scale), |cx, output| {
                from.convert(cx, integers.bytes(), to, output)
            });
            assert_computes(&times(from.scale), 0.0, |cx, output| {
                from.convert(cx, integers.bytes(), Format::FLOATS, cast_slice_mut(output));
            });
            let steps: Vec<f32> = floats.iter().map(|x| x * (1.0 / to.scale)).collect();
            assert_stores(to, &steps, |cx, output| Format::FLOATS.convert(cx, cast_slice(&floats), to, output));
        });
    }
}
