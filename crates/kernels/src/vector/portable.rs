//! Vectors as plain arrays, for the compiler to map onto whatever the target has.

use core::array::from_fn;
use core::ops::{Add, Div, Mul, Sub};

use bytemuck::{Pod, cast};

use super::{Arithmetic, InputByte, Kernel, Vector, Words};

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

    /// Combines the bits of the lanes, as the types that `combine` takes and gives.
    #[inline(always)]
    fn zip_as<A: Pod, B: Pod, C: Pod>(self, other: Self, combine: impl Fn(A, B) -> C) -> Self {
        self.zip(other, |a, b| cast(combine(cast(a), cast(b))))
    }

    #[inline(always)]
    fn zip_halves(self, other: Self, combine: impl Fn(i16, i16) -> i16) -> Self {
        self.zip_as(other, |a: [i16; 2], b: [i16; 2]| [combine(a[0], b[0]), combine(a[1], b[1])])
    }

    /// # Safety
    /// An element for each lane must be readable.
    #[inline(always)]
    unsafe fn widen<E: Into<i32>>(from: *const E) -> Self {
        // SAFETY: The caller vouches for the memory.
        Self(unsafe { from.cast::<[E; N]>().read_unaligned() }.map(|element| cast(element.into())))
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

impl<const N: usize, const T: usize> Arithmetic for Portable<N, T> {
    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([value; N])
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
        self.zip(other, f32::greater_or)
    }

    #[inline(always)]
    fn lesser_or(self, other: Self) -> Self {
        self.zip(other, f32::lesser_or)
    }

    #[inline(always)]
    fn if_less(self, than: Self, then: Self, otherwise: Self) -> Self {
        Self(from_fn(|lane| self.0[lane].if_less(than.0[lane], then.0[lane], otherwise.0[lane])))
    }

    #[inline(always)]
    fn if_nan(self, then: Self, otherwise: Self) -> Self {
        Self(from_fn(|lane| self.0[lane].if_nan(then.0[lane], otherwise.0[lane])))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        self.zip(other, f32::and)
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        self.zip(other, f32::xor)
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        Self(self.0.map(f32::shift_into_exponent))
    }

    #[inline(always)]
    fn i32_to_f32(self) -> Self {
        Self(self.0.map(f32::i32_to_f32))
    }
}

impl<const N: usize, const T: usize> Vector for Portable<N, T> {
    const LANES: usize = N;
    const TILE_VECTORS: usize = T;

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
}

impl<const N: usize, const T: usize> Words for Portable<N, T> {
    #[inline(always)]
    fn splat_i32(value: i32) -> Self {
        Self([cast(value); N])
    }

    #[inline(always)]
    fn add_i32(self, other: Self) -> Self {
        self.zip_as(other, i32::wrapping_add)
    }

    #[inline(always)]
    fn sub_i32(self, other: Self) -> Self {
        self.zip_as(other, i32::wrapping_sub)
    }

    #[inline(always)]
    fn mul_i32(self, other: Self) -> Self {
        self.zip_as(other, i32::wrapping_mul)
    }

    #[inline(always)]
    fn clamp_i32(self, min: Self, max: Self) -> Self {
        self.zip_as(min, i32::max).zip_as(max, i32::min)
    }

    #[inline(always)]
    fn shift_left_i32(self, bits: i32) -> Self {
        Self(self.0.map(|lane| cast(cast::<f32, i32>(lane) << bits)))
    }

    #[inline(always)]
    fn shift_right_i32(self, bits: i32) -> Self {
        Self(self.0.map(|lane| cast(cast::<f32, i32>(lane) >> bits)))
    }

    #[inline(always)]
    fn add_i16(self, other: Self) -> Self {
        self.zip_halves(other, i16::wrapping_add)
    }

    #[inline(always)]
    fn sub_i16(self, other: Self) -> Self {
        self.zip_halves(other, i16::wrapping_sub)
    }

    #[inline(always)]
    fn mul_i16(self, factor: i16) -> Self {
        self.zip_halves(Self([cast([factor; 2]); N]), i16::wrapping_mul)
    }

    #[inline(always)]
    fn dot_i16(self, other: Self, sum: Self) -> Self {
        let product = |a: i16, b: i16| i32::from(a) * i32::from(b);
        self.zip_as(other, |a: [i16; 2], b: [i16; 2]| product(a[0], b[0]).wrapping_add(product(a[1], b[1])))
            .add_i32(sum)
    }

    #[inline(always)]
    fn dot_bytes(self, other: Self, sum: Self) -> Self {
        let dot = |a: [InputByte; 4], b: [i8; 4]| (0..4).map(|at| i32::from(a[at]) * i32::from(b[at])).sum::<i32>();
        self.zip_as(other, dot).add_i32(sum)
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 256]) -> Self {
        Self(self.0.map(|lane| f32::from_ne_bytes(lane.to_ne_bytes().map(|byte| table[usize::from(byte)]))))
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        [0, N / 2].map(|first| Self(from_fn(|lane| [self, other][lane % 2].0[first + lane / 2])))
    }

    #[inline(always)]
    unsafe fn load_i8(from: *const i8) -> Self {
        // SAFETY: The caller vouches for the memory.
        unsafe { Self::widen(from) }
    }

    #[inline(always)]
    unsafe fn load_i8_pairs(from: *const [i8; 2]) -> Self {
        // SAFETY: The caller vouches for the memory.
        Self(unsafe { from.cast::<[[i8; 2]; N]>().read() }.map(|pair| cast(pair.map(i16::from))))
    }

    #[inline(always)]
    unsafe fn load_u8(from: *const u8) -> Self {
        // SAFETY: The caller vouches for the memory.
        unsafe { Self::widen(from) }
    }

    #[inline(always)]
    unsafe fn load_i16(from: *const i16) -> Self {
        // SAFETY: The caller vouches for the memory.
        unsafe { Self::widen(from) }
    }

    #[inline(always)]
    unsafe fn store_low_bytes(self, to: *mut u8) {
        // SAFETY: The caller vouches for the memory.
        unsafe { to.cast::<[u8; N]>().write_unaligned(self.0.map(|lane| lane.to_bits() as u8)) }
    }

    #[inline(always)]
    unsafe fn store_low_halves(self, to: *mut i16) {
        // SAFETY: The caller vouches for the memory.
        unsafe { to.cast::<[i16; N]>().write_unaligned(self.0.map(|lane| lane.to_bits() as i16)) }
    }
}
