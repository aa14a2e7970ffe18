//! Four lanes with NEON.

use core::arch::aarch64::*;
use core::arch::asm;
use core::mem::transmute_copy;

use super::{Arithmetic, Kernel, Vector, Words, integer_intrinsics, intrinsics, operators};

#[inline(never)]
pub(crate) fn run(kernel: impl Kernel) {
    kernel.run::<Neon<false>>();
}

#[target_feature(enable = "dotprod")]
pub(crate) fn run_with_dots(kernel: impl Kernel) {
    kernel.run::<Neon<true>>();
}

#[derive(Clone, Copy)]
struct Neon<const DOTS: bool>(float32x4_t);

impl<const DOTS: bool> Neon<DOTS> {
    /// The register as a vector of integers.
    #[inline(always)]
    fn ints<T>(self) -> T {
        const { assert!(size_of::<T>() == size_of::<Self>()) };
        // SAFETY: The sizes agree, and any bits are valid in a vector.
        unsafe { transmute_copy(&self.0) }
    }

    #[inline(always)]
    fn from_ints<T>(ints: T) -> Self {
        const { assert!(size_of::<T>() == size_of::<Self>()) };
        // SAFETY: As above.
        Self(unsafe { transmute_copy(&ints) })
    }
}

operators! {
    Neon: Add::add = vaddq_f32, Sub::sub = vsubq_f32, Mul::mul = vmulq_f32, Div::div = vdivq_f32
}

/// Its intrinsic is not stable yet.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sum: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: The instruction touches these registers alone.
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sum, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack),
        );
    }
    sum
}

/// Loads four bytes into the low half of a register.
///
/// # Safety
/// They must be readable.
#[inline(always)]
unsafe fn four_bytes(from: *const u8) -> uint8x8_t {
    // SAFETY: The caller vouches for the memory.
    unsafe { vreinterpret_u8_u32(vdup_n_u32(from.cast::<u32>().read_unaligned())) }
}

impl<const DOTS: bool> Arithmetic for Neon<DOTS> {
    intrinsics! {
        fn splat(value: f32) = vdupq_n_f32(value);
        fn mul_add(self, factor: Self, addend: Self) = vfmaq_f32(addend.0, self.0, factor.0);
        fn sqrt(self) = vsqrtq_f32(self.0);
        fn greater_or(self, other: Self) = vbslq_f32(vcgtq_f32(self.0, other.0), self.0, other.0);
        fn lesser_or(self, other: Self) = vbslq_f32(vcltq_f32(self.0, other.0), self.0, other.0);
        fn maximum(self, other: Self) = vmaxq_f32(self.0, other.0);
        fn minimum(self, other: Self) = vminq_f32(self.0, other.0);
        fn clamp(self, min: f32, max: f32) = vminq_f32(vmaxq_f32(self.0, vdupq_n_f32(min)), vdupq_n_f32(max));
        fn if_less(self, than: Self, then: Self, otherwise: Self) =
            vbslq_f32(vcltq_f32(self.0, than.0), then.0, otherwise.0);
        fn if_nan(self, then: Self, otherwise: Self) = vbslq_f32(vceqq_f32(self.0, self.0), otherwise.0, then.0);
    }

    integer_intrinsics! {
        fn and(self, other: Self) = vandq_u32(self.ints(), other.ints());
        fn xor(self, other: Self) = veorq_u32(self.ints(), other.ints());
        fn shift_into_exponent(self) = vshlq_n_u32::<23>(self.ints());
        fn i32_to_f32(self) = vcvtq_f32_s32(self.ints());
    }
}

impl<const DOTS: bool> Vector for Neon<DOTS> {
    const LANES: usize = 4;
    const TILE_VECTORS: usize = 4;

    integer_intrinsics! {
        unsafe fn load(from: *const f32) = vld1q_u8(from.cast());
        unsafe fn load_partial(from: *const f32, count: usize) = {
            let lane = |at: usize| if at < count { from.add(at).read_unaligned() } else { 0.0 };
            [lane(0), lane(1), lane(2), 0.0]
        };
    }

    #[inline(always)]
    unsafe fn load_columns(from: *const f32, row_stride: isize) -> [Self; 4] {
        // SAFETY: The caller vouches for the memory.
        let row = |row: isize| unsafe { Self::load(from.offset(row * row_stride)) };
        let (even, odd) = (row(0).interleave(row(2)), row(1).interleave(row(3)));
        let ([a, b], [c, d]) = (even[0].interleave(odd[0]), even[1].interleave(odd[1]));
        [a, b, c, d]
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: The caller vouches for the memory.
        unsafe { vst1q_u8(to.cast(), self.ints()) }
    }

    #[inline(always)]
    unsafe fn store_partial(self, to: *mut f32, count: usize) {
        for (at, lane) in self.ints::<[f32; 4]>().into_iter().enumerate().filter(|&(at, _)| at < count) {
            // SAFETY: The caller vouches for the first `count` floats.
            unsafe { to.add(at).write_unaligned(lane) };
        }
    }
}

impl<const DOTS: bool> Words for Neon<DOTS> {
    integer_intrinsics! {
        fn splat_i32(value: i32) = vdupq_n_s32(value);
        fn add_i32(self, other: Self) = vaddq_s32(self.ints(), other.ints());
        fn sub_i32(self, other: Self) = vsubq_s32(self.ints(), other.ints());
        fn mul_i32(self, other: Self) = vmulq_s32(self.ints(), other.ints());
        fn clamp_i32(self, min: Self, max: Self) = vminq_s32(vmaxq_s32(self.ints(), min.ints()), max.ints());
        fn shift_left_i32(self, bits: i32) = vshlq_s32(self.ints(), vdupq_n_s32(bits));
        fn shift_right_i32(self, bits: i32) = vshlq_s32(self.ints(), vdupq_n_s32(-bits));
        fn add_i16(self, other: Self) = vaddq_s16(self.ints(), other.ints());
        fn sub_i16(self, other: Self) = vsubq_s16(self.ints(), other.ints());
        fn mul_i16(self, factor: i16) = vmulq_n_s16(self.ints(), factor);
        fn dot_i16(self, other: Self, sum: Self) = {
            let (a, b) = (self.ints(), other.ints());
            vaddq_s32(sum.ints(), vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)))
        };
        fn dot_bytes(self, other: Self, sum: Self) = match (DOTS, self.ints(), other.ints()) {
            (true, a, b) => sdot(sum.ints(), a, b),
            (false, a, b) => {
                let (low, high) = (vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
                vaddq_s32(sum.ints(), vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)))
            }
        };
        fn look_up(self, table: &[u8; 256]) = {
            // A lookup takes 64 entries, and leaves the lanes whose index is past them as they are.
            let (mut indices, mut found) = (self.ints(), vdupq_n_u8(0));
            for quarter in table.as_chunks::<64>().0 {
                found = vqtbx4q_u8(found, vld1q_u8_x4(quarter.as_ptr()), indices);
                indices = vsubq_u8(indices, vdupq_n_u8(64));
            }
            found
        };
        unsafe fn load_i8(from: *const i8) =
            vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(four_bytes(from.cast())))));
        unsafe fn load_u8(from: *const u8) = vmovl_u16(vget_low_u16(vmovl_u8(four_bytes(from))));
        unsafe fn load_i16(from: *const i16) = vmovl_s16(vreinterpret_s16_u8(vld1_u8(from.cast())));
        unsafe fn load_i8_pairs(from: *const [i8; 2]) = vmovl_s8(vld1_s8(from.cast()));
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: The CPU has these instructions, or this type would not be in use.
        unsafe { [Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0))] }
    }

    #[inline(always)]
    unsafe fn store_low_bytes(self, to: *mut u8) {
        // SAFETY: The caller vouches for the memory.
        unsafe {
            let bytes = vqtbl1_u8(self.ints(), vcreate_u8(0x0c08_0400));
            to.cast::<u32>().write_unaligned(vget_lane_u32::<0>(vreinterpret_u32_u8(bytes)));
        }
    }

    #[inline(always)]
    unsafe fn store_low_halves(self, to: *mut i16) {
        // SAFETY: The caller vouches for the memory.
        unsafe { vst1_u8(to.cast(), vreinterpret_u8_s16(vmovn_s32(self.ints()))) }
    }
}
