//! Sixteen lanes with AVX-512.

use core::arch::x86_64::*;
use core::mem::transmute;

use super::{Arithmetic, Kernel, Vector, Words, inlined, integer_intrinsics, intrinsics, operators};

#[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl")]
pub(crate) fn run(kernel: impl Kernel) {
    kernel.run::<Avx512<false>>();
}

#[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,avx512vnni")]
pub(crate) fn run_with_dots(kernel: impl Kernel) {
    kernel.run::<Avx512<true>>();
}

#[derive(Clone, Copy)]
struct Avx512<const VNNI: bool>(__m512);

impl<const VNNI: bool> Avx512<VNNI> {
    #[inline(always)]
    fn ints(self) -> __m512i {
        // SAFETY: Any bits are valid as either type.
        unsafe { transmute(self.0) }
    }

    #[inline(always)]
    fn from_ints(ints: __m512i) -> Self {
        // SAFETY: As above.
        Self(unsafe { transmute::<__m512i, __m512>(ints) })
    }
}

operators! {
    Avx512: Add::add = _mm512_add_ps, Sub::sub = _mm512_sub_ps,
    Mul::mul = _mm512_mul_ps, Div::div = _mm512_div_ps
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    (1 << count) - 1
}

impl<const VNNI: bool> Arithmetic for Avx512<VNNI> {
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
        fn i32_to_f32(self) = _mm512_cvtepi32_ps(self.ints());
    }
}

impl<const VNNI: bool> Vector for Avx512<VNNI> {
    const LANES: usize = 16;
    const TILE_VECTORS: usize = 4;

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

impl<const VNNI: bool> Words for Avx512<VNNI> {
    integer_intrinsics! {
        fn splat_i32(value: i32) = _mm512_set1_epi32(value);
        fn add_i32(self, other: Self) = _mm512_add_epi32(self.ints(), other.ints());
        fn sub_i32(self, other: Self) = _mm512_sub_epi32(self.ints(), other.ints());
        fn mul_i32(self, other: Self) = _mm512_mullo_epi32(self.ints(), other.ints());
        fn clamp_i32(self, min: Self, max: Self) =
            _mm512_min_epi32(_mm512_max_epi32(self.ints(), min.ints()), max.ints());
        fn shift_left_i32(self, bits: i32) = _mm512_sllv_epi32(self.ints(), _mm512_set1_epi32(bits));
        fn shift_right_i32(self, bits: i32) = _mm512_srav_epi32(self.ints(), _mm512_set1_epi32(bits));
        fn add_i16(self, other: Self) = _mm512_add_epi16(self.ints(), other.ints());
        fn sub_i16(self, other: Self) = _mm512_sub_epi16(self.ints(), other.ints());
        fn mul_i16(self, factor: i16) = _mm512_mullo_epi16(self.ints(), _mm512_set1_epi16(factor));
        fn dot_i16(self, other: Self, sum: Self) = match VNNI {
            true => _mm512_dpwssd_epi32(sum.ints(), self.ints(), other.ints()),
            false => _mm512_add_epi32(sum.ints(), _mm512_madd_epi16(self.ints(), other.ints())),
        };
        fn dot_bytes(self, other: Self, sum: Self) = match VNNI {
            true => _mm512_dpbusd_epi32(sum.ints(), self.ints(), other.ints()),
            // Two products together could saturate an `i16`, so the even and the odd bytes go apart.
            false => [0x00ff, !0x00ff].into_iter().fold(sum, inlined!(|sum, bytes: i16| {
                let half = _mm512_and_si512(self.ints(), _mm512_set1_epi16(bytes));
                Self::from_ints(_mm512_maddubs_epi16(half, other.ints())).dot_i16(Self::splat_i32(0x0001_0001), sum)
            })).ints(),
        };
        unsafe fn load_i8(from: *const i8) = _mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast()));
        unsafe fn load_u8(from: *const u8) = _mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast()));
        unsafe fn load_i16(from: *const i16) = _mm512_cvtepi16_epi32(_mm256_loadu_si256(from.cast()));
        unsafe fn load_i8_pairs(from: *const [i8; 2]) = _mm512_cvtepi8_epi16(_mm256_loadu_si256(from.cast()));
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 256]) -> Self {
        // SAFETY: The CPU has these instructions, and each quarter of the table is one load.
        unsafe {
            // A permutation looks in 64 pairs of entries. A byte's top bit picks a half, and its lowest one of a pair.
            let quarter = inlined!(|at: usize| _mm512_loadu_si512(table[64 * at..].as_ptr().cast()));
            let has = inlined!(|bit: u32| _mm512_test_epi16_mask(self.ints(), _mm512_set1_epi16(1 << bit)));
            let pairs = inlined!(|indices, is_high| {
                let half = inlined!(|at: usize| _mm512_permutex2var_epi16(quarter(at), indices, quarter(at + 1)));
                _mm512_mask_blend_epi16(is_high, half(0), half(2))
            });
            let even = pairs(_mm512_srli_epi16::<1>(self.ints()), has(7));
            let odd = pairs(_mm512_srli_epi16::<9>(self.ints()), has(15));
            let even = _mm512_mask_srli_epi16::<8>(even, has(0), even);
            let odd = _mm512_mask_slli_epi16::<8>(odd, !has(8), odd);
            Self::from_ints(_mm512_mask_blend_epi8(0xaaaa_aaaa_aaaa_aaaa, even, odd))
        }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: The CPU has these instructions, or this type would not be in use.
        unsafe {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [Self(_mm512_permutex2var_ps(self.0, low, other.0)), Self(_mm512_permutex2var_ps(self.0, high, other.0))]
        }
    }

    #[inline(always)]
    unsafe fn store_low_bytes(self, to: *mut u8) {
        // SAFETY: The caller vouches for the memory.
        unsafe { _mm_storeu_si128(to.cast(), _mm512_cvtepi32_epi8(self.ints())) }
    }

    #[inline(always)]
    unsafe fn store_low_halves(self, to: *mut i16) {
        // SAFETY: The caller vouches for the memory.
        unsafe { _mm256_storeu_si256(to.cast(), _mm512_cvtepi32_epi16(self.ints())) }
    }

    #[inline(always)]
    unsafe fn read_short<const WITHIN: usize>(from: *const u8, padded: *mut u8, len: usize) {
        // SAFETY: The caller vouches for the bytes in the mask, and for all of `padded`.
        unsafe {
            match WITHIN {
                16 => _mm_storeu_si128(padded.cast(), _mm_maskz_loadu_epi8(first_lanes(len), from.cast())),
                _ => _mm256_storeu_si256(padded.cast(), _mm256_maskz_loadu_epi8((1 << len) - 1, from.cast())),
            }
        }
    }

    #[inline(always)]
    unsafe fn write_short<const WITHIN: usize>(padded: *const u8, to: *mut u8, len: usize) {
        // SAFETY: As above.
        unsafe {
            match WITHIN {
                16 => _mm_mask_storeu_epi8(to.cast(), first_lanes(len), _mm_loadu_si128(padded.cast())),
                _ => _mm256_mask_storeu_epi8(to.cast(), (1 << len) - 1, _mm256_loadu_si256(padded.cast())),
            }
        }
    }
}
