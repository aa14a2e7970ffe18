//! The innermost loops of products, for each instruction set.
//!
//! Two filters have their weights interleaved. A word then holds two steps of both, and parts into a pair of halves for
//! each, which Arm's `smlad` and x86's `pmaddwd` multiply by a pair of inputs. Flash is read once, in order.

#![allow(unsafe_code)]

use core::ops::{AddAssign, Mul};

/// The depth of a product is padded to a multiple of this.
pub const QUAD: usize = 4;

/// The steps of a product that go together.
pub type Quad<T> = [T; QUAD];

/// For each of two filters, its sum with each of some rows.
#[inline(always)]
pub(super) fn portable<F, W, S, const ROWS: usize>(rows: [&[Quad<F>]; ROWS], weights: &[Quad<[W; 2]>]) -> [[S; ROWS]; 2]
where
    F: Copy,
    W: Copy,
    S: Copy + Default + From<F> + From<W> + AddAssign + Mul<Output = S>,
{
    // A sum for each step of a quad lets the compiler vectorize even floats.
    let (rows, mut lanes) = (cut(rows, weights.len()), [[[S::default(); 2]; QUAD]; ROWS]);
    for (at, weights) in weights.iter().enumerate() {
        for (row, lanes) in rows.iter().zip(&mut lanes) {
            for step in 0..QUAD {
                lanes[step][0] += S::from(row[at][step]) * S::from(weights[step][0]);
                lanes[step][1] += S::from(row[at][step]) * S::from(weights[step][1]);
            }
        }
    }
    let mut sums = [[S::default(); ROWS]; 2];
    for (row, lanes) in lanes.iter().enumerate() {
        for lane in lanes {
            sums[0][row] += lane[0];
            sums[1][row] += lane[1];
        }
    }
    sums
}

/// Shows the compiler that the rows are long enough.
#[inline(always)]
pub(super) fn cut<T, const ROWS: usize>(mut rows: [&[T]; ROWS], len: usize) -> [&[T]; ROWS] {
    rows.iter_mut().for_each(|row| *row = &row[..len]);
    rows
}

#[cfg(not(any(arm_dsp, all(target_arch = "x86_64", target_feature = "sse2"))))]
pub(super) use self::portable as integers;

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[inline(always)]
pub(super) fn integers<const ROWS: usize>(rows: [&[Quad<i16>]; ROWS], weights: &[Quad<[i8; 2]>]) -> [[i32; ROWS]; 2] {
    use core::arch::x86_64::*;

    let (rows, (doubles, rest)) = (cut(rows, weights.len()), weights.as_chunks::<2>());
    // SAFETY: The target has SSE2. Each load is of two quads, or of the last one, and the rows have as many as `weights`.
    unsafe {
        let mut lanes = [[_mm_setzero_si128(); 2]; ROWS];
        let mut add = |weights: __m128i, inputs: &dyn Fn(&[Quad<i16>]) -> __m128i| {
            let filters = [_mm_srai_epi16(_mm_slli_epi16(weights, 8), 8), _mm_srai_epi16(weights, 8)];
            for (row, lanes) in rows.iter().zip(&mut lanes) {
                for (lanes, filter) in lanes.iter_mut().zip(filters) {
                    *lanes = _mm_add_epi32(*lanes, _mm_madd_epi16(inputs(row), filter));
                }
            }
        };
        for (at, weights) in doubles.iter().enumerate() {
            add(_mm_loadu_si128(weights.as_ptr().cast()), &|row| _mm_loadu_si128(row.as_ptr().add(2 * at).cast()));
        }
        if let [last] = rest {
            add(_mm_loadu_si64(last.as_ptr().cast()), &|row| _mm_loadu_si64(row[row.len() - 1].as_ptr().cast()));
        }
        let mut sums = [[0; ROWS]; 2];
        for (row, [a, b]) in lanes.into_iter().enumerate() {
            let halves = _mm_add_epi32(_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b));
            let both = _mm_cvtsi128_si64(_mm_add_epi32(halves, _mm_srli_si128(halves, 8)));
            (sums[0][row], sums[1][row]) = (both as i32, (both >> 32) as i32);
        }
        sums
    }
}

/// One of Arm's DSP instructions, for which stable Rust has no intrinsics.
#[cfg(arm_dsp)]
macro_rules! dsp {
    ($instruction:literal, $($operand:expr),*) => {{
        let result: i32;
        // SAFETY: The CPU has the instruction, which computes on registers alone.
        unsafe { core::arch::asm!($instruction, lateout(reg) result, $(in(reg) $operand),*, options(pure, nomem, nostack)) };
        result
    }};
}

/// In assembly, since the loop needs nearly every register, and the compiler spills some.
#[cfg(arm_dsp)]
#[inline(always)]
pub(super) fn integers<const ROWS: usize>(rows: [&[Quad<i16>]; ROWS], weights: &[Quad<[i8; 2]>]) -> [[i32; ROWS]; 2] {
    const { assert!(ROWS == 1 || ROWS == 2) };
    let (rows, [mut a, mut b, mut c, mut d]) = (cut(rows, weights.len()), [0; 4]);
    if !weights.is_empty() {
        // SAFETY: The CPU has these instructions. Each turn reads one quad of the weights and of each row.
        unsafe {
            core::arch::asm!(
                "2:",
                ".rept 2",
                "ldr {odd}, [{weights}], #4",
                "ldr {input}, [{first}], #4",
                "sxtb16 {even}, {odd}",
                "sxtb16 {odd}, {odd}, ror #8",
                "smlad {a}, {input}, {even}, {a}",
                "smlad {b}, {input}, {odd}, {b}",
                ".if {rows} == 2",
                "ldr {input}, [{second}], #4",
                "smlad {c}, {input}, {even}, {c}",
                "smlad {d}, {input}, {odd}, {d}",
                ".endif",
                ".endr",
                "subs {turns}, #1",
                "bne 2b",
                rows = const ROWS,
                turns = inout(reg) weights.len() => _,
                weights = inout(reg) weights.as_ptr() => _,
                first = inout(reg) rows[0].as_ptr() => _,
                second = inout(reg) rows[ROWS - 1].as_ptr() => _,
                a = inout(reg) a, b = inout(reg) b, c = inout(reg) c, d = inout(reg) d,
                input = out(reg) _, even = out(reg) _, odd = out(reg) _,
                options(pure, readonly, nostack),
            );
        }
    }
    [[a, c], [b, d]].map(|sums| core::array::from_fn(|row| sums[row]))
}

/// How many channels of a depthwise convolution have their sums in registers.
pub(super) const LANES: usize = if cfg!(target_arch = "arm") { 4 } else { 8 };

/// Adds to each sum its byte's steps from `zero`, times its weight.
#[inline(always)]
pub(super) fn add_lanes(sums: &mut [i32; LANES], bytes: &[i8; LANES], zero: i8, weights: &[i8; LANES]) {
    #[cfg(arm_dsp)]
    {
        let word = |bytes: &[i8; LANES]| i32::from_le_bytes(bytes.map(|byte| byte as u8));
        let (bytes, weights, offset) = (word(bytes), word(weights), i32::from(-i16::from(zero) as u16));
        let offsets = offset | offset << 16;
        let (steps, even) = (dsp!("sxtab16 {}, {}, {}", offsets, bytes), dsp!("sxtb16 {}, {}", weights));
        sums[0] = dsp!("smlabb {}, {}, {}, {}", steps, even, sums[0]);
        sums[2] = dsp!("smlatt {}, {}, {}, {}", steps, even, sums[2]);
        let (steps, odd) = (dsp!("sxtab16 {}, {}, {}, ror #8", offsets, bytes), dsp!("sxtb16 {}, {}, ror #8", weights));
        sums[1] = dsp!("smlabb {}, {}, {}, {}", steps, odd, sums[1]);
        sums[3] = dsp!("smlatt {}, {}, {}, {}", steps, odd, sums[3]);
    }
    #[cfg(not(arm_dsp))]
    for lane in 0..LANES {
        // No product of these leaves 16 bits, so vectors can multiply many at once.
        sums[lane] += i32::from((i16::from(bytes[lane]) - i16::from(zero)) * i16::from(weights[lane]));
    }
}
