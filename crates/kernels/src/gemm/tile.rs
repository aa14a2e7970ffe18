//! The micro-kernel: multiplies a few rows of the input by panels of weights, with the sums in registers.
//!
//! It moves 32-bit words, which are typed as floats whatever they hold. Only [`Terms`] knows what that is.

use core::marker::PhantomData;

use crate::vector::{Kernel, Vector, inlined};
use crate::{Clamp, Isa};

/// The height of a tile. With two vectors to a row it fills 16 registers, and with four, 32.
pub(super) const TILE_ROWS: usize = 6;

/// What the words of the input and of the weights hold, and how their products join a sum.
pub(super) trait Terms {
    fn accumulate<V: Vector>(input: V, weights: V, sum: V) -> V;

    #[inline(always)]
    fn dispatch(isa: Isa, kernel: impl Kernel) {
        isa.run_with_dots(kernel);
    }
}

/// One `f32` each.
pub(super) struct Floats;

impl Terms for Floats {
    #[inline(always)]
    fn accumulate<V: Vector>(input: V, weights: V, sum: V) -> V {
        input.mul_add(weights, sum)
    }

    #[inline(always)]
    fn dispatch(isa: Isa, kernel: impl Kernel) {
        isa.run(kernel);
    }
}

/// Two `i16` each, with `i32` sums.
pub(super) struct Pairs;

impl Terms for Pairs {
    #[inline(always)]
    fn accumulate<V: Vector>(input: V, weights: V, sum: V) -> V {
        input.dot_i16(weights, sum)
    }
}

/// Four bytes of input and four `i8` of weights, with `i32` sums.
pub(super) struct Quads;

impl Terms for Quads {
    #[inline(always)]
    fn accumulate<V: Vector>(input: V, weights: V, sum: V) -> V {
        input.dot_bytes(weights, sum)
    }
}

/// A stretch of the depth along which each row is evenly spaced in memory.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub rows: [*const f32; TILE_ROWS],
    pub len: usize,
}

/// Packed weights.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub start: *const f32,
    /// The rows that each panel has.
    pub depth: usize,
    /// The row at which to begin.
    pub first_row: usize,
}

/// What the sums start from.
#[derive(Clone, Copy)]
pub(super) enum Start {
    Zero,
    Bias(*const f32),
    /// The partial sums that an earlier block left in the output.
    Output,
}

/// How often a strip is computed, each time further on in the input and in the output.
#[derive(Clone, Copy)]
pub(super) struct Repeats {
    pub count: usize,
    pub input_step: isize,
    pub output_step: usize,
}

impl Repeats {
    pub const ONCE: Repeats = Repeats { count: 1, input_step: 0, output_step: 0 };
}

/// A row of tiles.
pub(super) struct Strip<'a> {
    pub runs: &'a [Run],
    /// The distance between the elements of a run.
    pub step: isize,
    pub panels: Panels,
    pub columns: usize,
    pub start: Start,
    /// Laid out as `output` is.
    pub residual: Option<*const f32>,
    pub clamp: Option<Clamp>,
    pub output: *mut f32,
    /// The offset of each row in `output`. Rows may repeat.
    pub row_offsets: &'a [usize; TILE_ROWS],
    pub repeats: Repeats,
}

impl Strip<'_> {
    /// Computes at least the first `rows` rows.
    ///
    /// # Safety
    /// Every pointer must be good for all the rows, columns, runs and repeats of the strip, and the output its own.
    #[inline(always)]
    pub unsafe fn multiply<T: Terms>(&self, isa: Isa, rows: usize) {
        match rows {
            1 => T::dispatch(isa, Tiles::<T, 1>(self, PhantomData)),
            2 => T::dispatch(isa, Tiles::<T, 2>(self, PhantomData)),
            3 | 4 => T::dispatch(isa, Tiles::<T, 4>(self, PhantomData)),
            _ => T::dispatch(isa, Tiles::<T, TILE_ROWS>(self, PhantomData)),
        }
    }
}

struct Tiles<'a, T, const ROWS: usize>(&'a Strip<'a>, PhantomData<T>);

impl<T: Terms, const ROWS: usize> Kernel for Tiles<'_, T, ROWS> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Repeats { count, input_step, output_step } = self.0.repeats;
        for repeat in 0..count {
            self.row_of_tiles::<V>(Shift { input: repeat as isize * input_step, output: repeat * output_step });
        }
    }
}

/// How far one repeat of a strip lies from the first.
#[derive(Clone, Copy)]
struct Shift {
    input: isize,
    output: usize,
}

impl<T: Terms, const ROWS: usize> Tiles<'_, T, ROWS> {
    #[inline(always)]
    fn row_of_tiles<V: Vector>(&self, shift: Shift) {
        const { assert!(V::TILE_VECTORS == 2 || V::TILE_VECTORS == 4) };
        let (mut column, columns, width) = (0, self.0.columns, V::TILE_VECTORS * V::LANES);
        // One or two rows have too few sums to hide the latency of adding, so they take several panels at once.
        while const { ROWS <= 2 } && column + 4 / ROWS * width <= columns {
            match const { (V::TILE_VECTORS, ROWS) } {
                (2, 1) => self.tile::<V, 2, 4>(shift, column, width),
                (2, _) => self.tile::<V, 2, 2>(shift, column, width),
                (_, 1) => self.tile::<V, 4, 4>(shift, column, width),
                _ => self.tile::<V, 4, 2>(shift, column, width),
            }
            column += 4 / ROWS * width;
        }
        while column + width <= columns {
            self.tile_of_width::<V>(shift, column, width);
            column += width;
        }
        if column < columns {
            self.tile_of_width::<V>(shift, column, columns - column);
        }
    }

    #[inline(always)]
    fn tile_of_width<V: Vector>(&self, shift: Shift, column: usize, width: usize) {
        match width.div_ceil(V::LANES) {
            1 => self.tile::<V, 1, 1>(shift, column, width),
            2 => self.tile::<V, 2, 1>(shift, column, width),
            _ if const { V::TILE_VECTORS == 2 } => unreachable!("a panel is no wider than a tile"),
            3 => self.tile::<V, 3, 1>(shift, column, width),
            _ => self.tile::<V, 4, 1>(shift, column, width),
        }
    }

    /// Computes `width` columns of each of `PANELS` panels, from `column` on. They take `VECTORS` vectors, and only the
    /// last may be partial.
    #[inline(always)]
    fn tile<V: Vector, const VECTORS: usize, const PANELS: usize>(&self, shift: Shift, column: usize, width: usize) {
        let strip = self.0;
        let lanes = inlined!(|vector: usize| if vector + 1 < VECTORS { V::LANES } else { width - vector * V::LANES });
        let mut sums = [[[V::splat(0.0); VECTORS]; ROWS]; PANELS];
        /// Goes over the sums, with the first column of each.
        macro_rules! for_each_sum {
            (|$sum:pat_param, $row:pat_param, $panel:pat_param, $vector:ident, $at:pat_param| $body:expr) => {
                for panel in 0..PANELS {
                    for row in 0..ROWS {
                        for $vector in 0..VECTORS {
                            let ($sum, $row, $panel) = (&mut sums[panel][row][$vector], row, panel);
                            let $at = column + (panel * VECTORS + $vector) * V::LANES;
                            $body;
                        }
                    }
                }
            };
        }
        let (output, offsets) = (strip.output.wrapping_add(shift.output), strip.row_offsets);
        // SAFETY: The caller of `multiply` vouches for the strip, of which this tile is a part.
        unsafe {
            match strip.start {
                Start::Zero => {}
                Start::Bias(bias) => for_each_sum!(|sum, _, _, v, at| *sum = V::load_up_to(bias.add(at), lanes(v))),
                Start::Output => {
                    for_each_sum!(|sum, row, _, v, at| *sum = V::load_up_to(output.add(offsets[row] + at), lanes(v)))
                }
            }

            let Panels { start, depth, first_row } = strip.panels;
            let mut weights = start.add(column * depth + first_row * VECTORS * V::LANES);
            for run in strip.runs {
                let (rows, end, mut at) = (run.rows, weights.add(run.len * VECTORS * V::LANES), shift.input);
                while weights != end {
                    for_each_sum!(|sum, row, panel, v, _| {
                        let input = V::splat(rows[row].offset(at).read_unaligned());
                        *sum =
                            T::accumulate(input, V::load(weights.add((panel * VECTORS * depth + v) * V::LANES)), *sum)
                    });
                    (weights, at) = (weights.add(VECTORS * V::LANES), at + strip.step);
                }
            }

            if let Some(added) = strip.residual {
                let added = added.add(shift.output);
                for_each_sum!(|sum, row, _, v, at| *sum = *sum + V::load_up_to(added.add(offsets[row] + at), lanes(v)));
            }
            if let Some(Clamp { min, max }) = strip.clamp {
                for_each_sum!(|sum, _, _, v, _| *sum = sum.clamp(min, max));
            }
            for_each_sum!(|sum, row, _, v, at| sum.store_up_to(output.add(offsets[row] + at), lanes(v)));
        }
    }
}
