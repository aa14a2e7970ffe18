//! Sixteen lanes with AVX-512.

use core::arch::x86_64::*;

use super::{Kernel, Vector, intrinsics, operators};

#[target_feature(enable = "avx512f,avx512dq")]
pub(crate) fn run(kernel: impl Kernel) {
    kernel.run::<Avx512>();
}

#[derive(Clone, Copy)]
struct Avx512(__m512);

operators! {
    Avx512: Add::add = _mm512_add_ps, Sub::sub = _mm512_sub_ps,
    Mul::mul = _mm512_mul_ps, Div::div = _mm512_div_ps
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    (1 << count) - 1
}

impl Vector for Avx512 {
    const LANES: usize = 16;
    const TILE_VECTORS: usize = 4;

    intrinsics! {
        fn splat(value: f32) = _mm512_set1_ps(value);
        fn mul_add(self, factor: Self, addend: Self) = _mm512_fmadd_ps(self.0, factor.0, addend.0);
        fn sqrt(self) = _mm512_sqrt_ps(self.0);
        fn greater_or(self, other: Self) = _mm512_max_ps(self.0, other.0);
        fn lesser_or(self, other: Self) = _mm512_min_ps(self.0, other.0);
        fn if_less(self, than: Self, then: Self, otherwise: Self) =
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, than.0), otherwise.0, then.0);
        fn if_nan(self, then: Self, otherwise: Self) =
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_UNORD_Q>(self.0, self.0), otherwise.0, then.0);
        fn and(self, other: Self) = _mm512_and_ps(self.0, other.0);
        fn xor(self, other: Self) = _mm512_xor_ps(self.0, other.0);
        fn shift_into_exponent(self) = _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0)));
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: The caller vouches for the memory.
        Self(unsafe { _mm512_loadu_ps(from) })
    }

    #[inline(always)]
    unsafe fn load_partial(from: *const f32, count: usize) -> Self {
        // SAFETY: The caller vouches for the lanes in the mask, and the others are not accessed.
        Self(unsafe { _mm512_maskz_loadu_ps(first_lanes(count), from) })
    }

    #[inline(always)]
    unsafe fn load_columns(from: *const f32, row_stride: isize) -> [Self; 4] {
        // SAFETY: The caller vouches for the memory.
        unsafe {
            // Each quarter of these registers is a 4x4 matrix, transposed on its own.
            let mut rows = [_mm512_setzero_ps(); 4];
            for (row, quad) in (0..).zip(&mut rows) {
                let low = _mm256_loadu2_m128(from.offset((row + 4) * row_stride), from.offset(row * row_stride));
                let high =
                    _mm256_loadu2_m128(from.offset((row + 12) * row_stride), from.offset((row + 8) * row_stride));
                *quad = _mm512_insertf32x8::<1>(_mm512_castps256_ps512(low), high);
            }
            let low = [_mm512_unpacklo_ps(rows[0], rows[1]), _mm512_unpacklo_ps(rows[2], rows[3])];
            let high = [_mm512_unpackhi_ps(rows[0], rows[1]), _mm512_unpackhi_ps(rows[2], rows[3])];
            [
                Self(_mm512_shuffle_ps::<0x44>(low[0], low[1])),
                Self(_mm512_shuffle_ps::<0xEE>(low[0], low[1])),
                Self(_mm512_shuffle_ps::<0x44>(high[0], high[1])),
                Self(_mm512_shuffle_ps::<0xEE>(high[0], high[1])),
            ]
        }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: The caller vouches for the memory.
        unsafe { _mm512_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn store_partial(self, to: *mut f32, count: usize) {
        // SAFETY: The caller vouches for the lanes in the mask, and the others are not accessed.
        unsafe { _mm512_mask_storeu_ps(to, first_lanes(count), self.0) }
    }
}
