//! Eight lanes with AVX2 and FMA.

use core::arch::x86_64::*;
use core::mem::transmute;

use super::{Arithmetic, Kernel, Vector, Words, inlined, integer_intrinsics, intrinsics, operators};

#[target_feature(enable = "avx2,fma")]
pub(crate) fn run(kernel: impl Kernel) {
    kernel.run::<Avx2<false>>();
}

#[target_feature(enable = "avx2,fma,avxvnni")]
pub(crate) fn run_with_dots(kernel: impl Kernel) {
    kernel.run::<Avx2<true>>();
}

#[derive(Clone, Copy)]
struct Avx2<const VNNI: bool>(__m256);

impl<const VNNI: bool> Avx2<VNNI> {
    #[inline(always)]
    fn ints(self) -> __m256i {
        // SAFETY: Any bits are valid as either type.
        unsafe { transmute(self.0) }
    }

    #[inline(always)]
    fn from_ints(ints: __m256i) -> Self {
        // SAFETY: As above.
        Self(unsafe { transmute::<__m256i, __m256>(ints) })
    }
}

operators! {
    Avx2: Add::add = _mm256_add_ps, Sub::sub = _mm256_sub_ps,
    Mul::mul = _mm256_mul_ps, Div::div = _mm256_div_ps
}

#[inline]
#[target_feature(enable = "avx2")]
fn first_lanes(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

impl<const VNNI: bool> Arithmetic for Avx2<VNNI> {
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
        fn i32_to_f32(self) = _mm256_cvtepi32_ps(self.ints());
    }
}

impl<const VNNI: bool> Vector for Avx2<VNNI> {
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 2;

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

impl<const VNNI: bool> Words for Avx2<VNNI> {
    integer_intrinsics! {
        fn splat_i32(value: i32) = _mm256_set1_epi32(value);
        fn add_i32(self, other: Self) = _mm256_add_epi32(self.ints(), other.ints());
        fn sub_i32(self, other: Self) = _mm256_sub_epi32(self.ints(), other.ints());
        fn mul_i32(self, other: Self) = _mm256_mullo_epi32(self.ints(), other.ints());
        fn clamp_i32(self, min: Self, max: Self) =
            _mm256_min_epi32(_mm256_max_epi32(self.ints(), min.ints()), max.ints());
        fn shift_left_i32(self, bits: i32) = _mm256_sllv_epi32(self.ints(), _mm256_set1_epi32(bits));
        fn shift_right_i32(self, bits: i32) = _mm256_srav_epi32(self.ints(), _mm256_set1_epi32(bits));
        fn add_i16(self, other: Self) = _mm256_add_epi16(self.ints(), other.ints());
        fn sub_i16(self, other: Self) = _mm256_sub_epi16(self.ints(), other.ints());
        fn mul_i16(self, factor: i16) = _mm256_mullo_epi16(self.ints(), _mm256_set1_epi16(factor));
        fn dot_i16(self, other: Self, sum: Self) = match VNNI {
            true => _mm256_dpwssd_avx_epi32(sum.ints(), self.ints(), other.ints()),
            false => _mm256_add_epi32(sum.ints(), _mm256_madd_epi16(self.ints(), other.ints())),
        };
        fn dot_bytes(self, other: Self, sum: Self) = match VNNI {
            true => _mm256_dpbusd_avx_epi32(sum.ints(), self.ints(), other.ints()),
            // Two products together could saturate an `i16`, so the even and the odd bytes go apart.
            false => [0x00ff, !0x00ff].into_iter().fold(sum, inlined!(|sum, bytes: i16| {
                let half = _mm256_and_si256(self.ints(), _mm256_set1_epi16(bytes));
                Self::from_ints(_mm256_maddubs_epi16(half, other.ints())).dot_i16(Self::splat_i32(0x0001_0001), sum)
            })).ints(),
        };
        unsafe fn load_i8(from: *const i8) = _mm256_cvtepi8_epi32(_mm_loadl_epi64(from.cast()));
        unsafe fn load_u8(from: *const u8) = _mm256_cvtepu8_epi32(_mm_loadl_epi64(from.cast()));
        unsafe fn load_i16(from: *const i16) = _mm256_cvtepi16_epi32(_mm_loadu_si128(from.cast()));
        unsafe fn load_i8_pairs(from: *const [i8; 2]) = _mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast()));
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 256]) -> Self {
        // SAFETY: The CPU has these instructions, and each row of the table is one load.
        unsafe {
            // A shuffle looks in 16 entries by an index's lowest bits, and gives zero if its top bit is set.
            let (indices, rows) = (self.ints(), table.as_chunks::<16>().0);
            let shuffled = inlined!(|row: usize, indices| {
                _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(rows[row].as_ptr().cast())), indices)
            });
            let flipped = _mm256_xor_si256(indices, _mm256_set1_epi8(i8::MIN));
            let either = inlined!(|row: usize| _mm256_or_si256(shuffled(row, indices), shuffled(row + 8, flipped)));
            // The three bits between choose among the rows.
            let bits =
                [_mm256_slli_epi16::<3>(indices), _mm256_slli_epi16::<2>(indices), _mm256_slli_epi16::<1>(indices)];
            let of_two = inlined!(|row: usize| _mm256_blendv_epi8(either(row), either(row + 1), bits[0]));
            let of_four = inlined!(|row: usize| _mm256_blendv_epi8(of_two(row), of_two(row + 2), bits[1]));
            Self::from_ints(_mm256_blendv_epi8(of_four(0), of_four(4), bits[2]))
        }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: The CPU has these instructions, or this type would not be in use.
        unsafe {
            let (low, high) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            [Self(_mm256_permute2f128_ps::<0x20>(low, high)), Self(_mm256_permute2f128_ps::<0x31>(low, high))]
        }
    }

    #[inline(always)]
    unsafe fn store_low_bytes(self, to: *mut u8) {
        // SAFETY: The caller vouches for the memory.
        unsafe {
            let halves = _mm256_shuffle_epi8(self.ints(), _mm256_set1_epi32(0x0c08_0400));
            let both = _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256::<1>(halves));
            _mm_storel_epi64(to.cast(), both);
        }
    }

    #[inline(always)]
    unsafe fn store_low_halves(self, to: *mut i16) {
        // SAFETY: The caller vouches for the memory.
        unsafe {
            let halves = _mm256_shuffle_epi8(self.ints(), _mm256_set1_epi64x(0x0d0c_0908_0504_0100));
            _mm_storeu_si128(to.cast(), _mm256_castsi256_si128(_mm256_permute4x64_epi64::<0b1000>(halves)));
        }
    }
}
