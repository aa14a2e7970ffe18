//! Eight lanes with AVX2 and FMA.

use core::arch::x86_64::*;

use super::{Kernel, Vector, intrinsics, operators};

#[target_feature(enable = "avx2,fma")]
pub(crate) fn run(kernel: impl Kernel) {
    kernel.run::<Avx2>();
}

#[derive(Clone, Copy)]
struct Avx2(__m256);

operators! {
    Avx2: Add::add = _mm256_add_ps, Sub::sub = _mm256_sub_ps,
    Mul::mul = _mm256_mul_ps, Div::div = _mm256_div_ps
}

#[inline]
#[target_feature(enable = "avx2")]
fn first_lanes(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

impl Vector for Avx2 {
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 2;

    intrinsics! {
        fn splat(value: f32) = _mm256_set1_ps(value);
        fn mul_add(self, factor: Self, addend: Self) = _mm256_fmadd_ps(self.0, factor.0, addend.0);
        fn sqrt(self) = _mm256_sqrt_ps(self.0);
        fn greater_or(self, other: Self) = _mm256_max_ps(self.0, other.0);
        fn lesser_or(self, other: Self) = _mm256_min_ps(self.0, other.0);
        fn if_less(self, than: Self, then: Self, otherwise: Self) =
            _mm256_blendv_ps(otherwise.0, then.0, _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, than.0));
        fn if_nan(self, then: Self, otherwise: Self) =
            _mm256_blendv_ps(otherwise.0, then.0, _mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, self.0));
        fn and(self, other: Self) = _mm256_and_ps(self.0, other.0);
        fn xor(self, other: Self) = _mm256_xor_ps(self.0, other.0);
        fn shift_into_exponent(self) = _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0)));
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: The caller vouches for the memory.
        Self(unsafe { _mm256_loadu_ps(from) })
    }

    #[inline(always)]
    unsafe fn load_partial(from: *const f32, count: usize) -> Self {
        // SAFETY: The caller vouches for the lanes in the mask, and the others are not accessed.
        Self(unsafe { _mm256_maskload_ps(from, first_lanes(count)) })
    }

    #[inline(always)]
    unsafe fn load_columns(from: *const f32, row_stride: isize) -> [Self; 4] {
        // SAFETY: The caller vouches for the memory.
        unsafe {
            // Each half of these registers is a 4x4 matrix, transposed on its own.
            let mut rows = [_mm256_setzero_ps(); 4];
            for (row, pair) in (0..).zip(&mut rows) {
                *pair = _mm256_loadu2_m128(from.offset((row + 4) * row_stride), from.offset(row * row_stride));
            }
            let low = [_mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpacklo_ps(rows[2], rows[3])];
            let high = [_mm256_unpackhi_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[2], rows[3])];
            [
                Self(_mm256_shuffle_ps::<0x44>(low[0], low[1])),
                Self(_mm256_shuffle_ps::<0xEE>(low[0], low[1])),
                Self(_mm256_shuffle_ps::<0x44>(high[0], high[1])),
                Self(_mm256_shuffle_ps::<0xEE>(high[0], high[1])),
            ]
        }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: The caller vouches for the memory.
        unsafe { _mm256_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn store_partial(self, to: *mut f32, count: usize) {
        // A masked store is microcoded on AMD's cores, and slower than these three.
        // SAFETY: The pieces add up to the `count` floats that the caller vouches for.
        unsafe {
            let (mut rest, mut to) = (_mm256_castps256_ps128(self.0), to);
            if count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (rest, to) = (_mm256_extractf128_ps::<1>(self.0), to.add(4));
            }
            if count & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
                (rest, to) = (_mm_movehl_ps(rest, rest), to.add(2));
            }
            if count & 1 != 0 {
                to.write_unaligned(_mm_cvtss_f32(rest));
            }
        }
    }
}
