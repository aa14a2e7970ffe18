//! Vectors as plain arrays, for the compiler to map onto whatever the target has.

use core::array::from_fn;
use core::ops::{Add, Div, Mul, Sub};

use super::{Kernel, Vector};

#[inline(never)]
pub(crate) fn run<const LANES: usize, const TILE_VECTORS: usize>(kernel: impl Kernel) {
    kernel.run::<Portable<LANES, TILE_VECTORS>>();
}

#[derive(Clone, Copy)]
struct Portable<const LANES: usize, const TILE_VECTORS: usize>([f32; LANES]);

impl<const N: usize, const T: usize> Portable<N, T> {
    #[inline(always)]
    fn zip(self, other: Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        Self(from_fn(|lane| combine(self.0[lane], other.0[lane])))
    }
}

macro_rules! operators {
    ($($operator:ident::$name:ident),*) => {$(
        impl<const N: usize, const T: usize> $operator for Portable<N, T> {
            type Output = Self;

            #[inline(always)]
            fn $name(self, other: Self) -> Self {
                self.zip(other, f32::$name)
            }
        }
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<const N: usize, const T: usize> Vector for Portable<N, T> {
    const LANES: usize = N;
    const TILE_VECTORS: usize = T;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([value; N])
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: The caller vouches for the memory.
        Self(unsafe { from.cast::<[f32; N]>().read_unaligned() })
    }

    #[inline(always)]
    unsafe fn load_partial(from: *const f32, count: usize) -> Self {
        // SAFETY: The caller vouches for the first `count` floats.
        Self(from_fn(|lane| if lane < count { unsafe { from.add(lane).read_unaligned() } } else { 0.0 }))
    }

    #[inline(always)]
    unsafe fn load_columns(from: *const f32, row_stride: isize) -> [Self; 4] {
        // SAFETY: The caller vouches for the memory.
        let at = |row: usize, column| unsafe { from.offset(row as isize * row_stride).add(column).read_unaligned() };
        from_fn(|column| Self(from_fn(|row| at(row, column))))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: The caller vouches for the memory.
        unsafe { to.cast::<[f32; N]>().write_unaligned(self.0) }
    }

    #[inline(always)]
    unsafe fn store_partial(self, to: *mut f32, count: usize) {
        // SAFETY: The caller vouches for the first `count` floats, and there are that many lanes.
        unsafe { to.cast::<u8>().copy_from_nonoverlapping(self.0.as_ptr().cast(), count * size_of::<f32>()) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(self.0.map(libm::sqrtf))
    }

    #[inline(always)]
    fn greater_or(self, other: Self) -> Self {
        self.zip(other, |a, b| if a > b { a } else { b })
    }

    #[inline(always)]
    fn lesser_or(self, other: Self) -> Self {
        self.zip(other, |a, b| if a < b { a } else { b })
    }

    #[inline(always)]
    fn if_less(self, than: Self, then: Self, otherwise: Self) -> Self {
        Self(from_fn(|lane| if self.0[lane] < than.0[lane] { then.0[lane] } else { otherwise.0[lane] }))
    }

    #[inline(always)]
    fn if_nan(self, then: Self, otherwise: Self) -> Self {
        Self(from_fn(|lane| if self.0[lane].is_nan() { then.0[lane] } else { otherwise.0[lane] }))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        self.zip(other, |a, b| f32::from_bits(a.to_bits() & b.to_bits()))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        self.zip(other, |a, b| f32::from_bits(a.to_bits() ^ b.to_bits()))
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        Self(self.0.map(|lane| f32::from_bits(lane.to_bits() << 23)))
    }
}
