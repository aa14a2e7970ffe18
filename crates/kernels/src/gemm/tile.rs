//! The micro-kernel: multiplies a few rows of the input by panels of weights, with the sums in registers.
//!
//! It moves 32-bit words, which are typed as floats whatever they hold. Only [`Terms`] knows what that is.

use core::marker::PhantomData;

use crate::format::Element;
use crate::vector::{Kernel, MAX_LANES, Vector, inlined, prefetch};
use crate::{Clamp, Format, Isa};

/// The height of a tile. With two vectors to a row it fills 16 registers, and with four, 32.
pub(super) const TILE_ROWS: usize = 6;
/// The most columns in a panel.
pub(super) const MAX_PANEL: usize = 4 * MAX_LANES;

/// What the words of the input and of the weights hold, and how their products join a sum.
pub(super) trait Terms {
    const ARE_INTEGERS: bool = true;
    /// The bytes that a word of weights takes in a panel.
    const PACKED_WIDTH: usize = size_of::<f32>();

    fn accumulate<V: Vector>(input: V, weights: V, sum: V) -> V;

    /// # Safety
    /// A word of weights for each lane must be readable.
    #[inline(always)]
    unsafe fn load<V: Vector>(weights: *const f32) -> V {
        // SAFETY: The contract is the same.
        unsafe { V::load(weights) }
    }

    #[inline(always)]
    fn dispatch(isa: Isa, kernel: impl Kernel) {
        isa.run_with_dots(kernel);
    }
}

/// One `f32` each.
pub(super) struct Floats;

impl Terms for Floats {
    const ARE_INTEGERS: bool = false;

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

/// The same, from weights that are packed as bytes.
pub(super) struct NarrowPairs;

impl Terms for NarrowPairs {
    const PACKED_WIDTH: usize = 2;

    #[inline(always)]
    fn accumulate<V: Vector>(input: V, weights: V, sum: V) -> V {
        Pairs::accumulate(input, weights, sum)
    }

    #[inline(always)]
    unsafe fn load<V: Vector>(weights: *const f32) -> V {
        // SAFETY: The contract is the same.
        unsafe { V::load_i8_pairs(weights.cast()) }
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

/// What becomes of the sums.
#[derive(Clone, Copy)]
pub(super) enum End {
    /// They are stored as they are.
    Sums,
    /// For floats. The residual is laid out as the output is.
    Floats { residual: Option<*const f32>, clamp: Clamp },
    /// For integers. They go here rather than to the output, at the same offsets.
    Bytes(Requantize),
}

/// How `i32` sums become bytes. Each pointer is to the same column.
#[derive(Clone, Copy)]
pub(super) struct Requantize {
    /// An `i32` for each column, which the sums are to start from as well.
    pub bias: *const f32,
    pub scales: *const f32,
    pub format: Format,
    pub output: *mut u8,
}

impl Requantize {
    /// Stores `count` lanes or all of them, whichever is fewer.
    ///
    /// # Safety
    /// That many bytes must be writable, from `at` on.
    #[inline(always)]
    pub unsafe fn store<V: Vector>(&self, sums: V, scales: V, at: usize, count: usize) {
        // SAFETY: The caller vouches for the memory.
        unsafe { u8::store_up_to(self.format.lanes::<u8, V>(sums.i32_to_f32() * scales), self.output.add(at), count) }
    }
}

/// How often a strip is computed, each time further on in the input, in the weights and in the output.
#[derive(Clone, Copy)]
pub(super) struct Repeats {
    pub count: usize,
    pub input_step: isize,
    pub weights_step: usize,
    pub output_step: usize,
}

impl Repeats {
    pub const ONCE: Repeats = Repeats { count: 1, input_step: 0, weights_step: 0, output_step: 0 };
}

/// The weights that a strip fetches for later. Those of a large model come from memory, and would else stall the first
/// strip of each block. So each strip of the block before fetches a share.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    /// The bytes from a panel's first row to the share.
    offset: usize,
    /// The bytes that it goes on by for each row of a panel, and for each strip.
    steps: [usize; 2],
}

impl Ahead {
    pub const NONE: Ahead = Ahead { offset: 0, steps: [0; 2] };

    /// For the first strip of a block of so many `rows` and this `depth`, whose successor lies `distance` words on.
    #[inline(always)]
    pub fn new(panel_width: usize, rows: usize, depth: usize, distance: usize) -> Ahead {
        const LINE: usize = 64;
        let (row_len, strips) = (panel_width * size_of::<f32>(), rows.div_ceil(TILE_ROWS));
        let step = if rows < TILE_ROWS || strips > row_len { 0 } else { row_len.div_ceil(strips).min(LINE) };
        Ahead { offset: distance * size_of::<f32>(), steps: [step, step * depth] }
    }

    #[inline(always)]
    pub fn after(self, strips: usize) -> Ahead {
        Ahead { offset: self.offset + strips * self.steps[1], ..self }
    }
}

/// A row of tiles.
pub(super) struct Strip<'a> {
    pub runs: &'a [Run],
    /// The distance between the elements of a run.
    pub step: isize,
    pub panels: Panels,
    pub ahead: Ahead,
    pub columns: usize,
    pub start: Start,
    pub end: End,
    pub output: *mut f32,
    /// The offset of each row in the output. Rows may repeat.
    pub row_offsets: &'a [usize; TILE_ROWS],
    /// The outer, and the inner, which keeps to the same weights.
    pub repeats: [Repeats; 2],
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
        let ([outer, inner], columns) = (self.0.repeats, self.0.columns);
        for layer in 0..outer.count {
            let shift = inlined!(|repeat: usize| Shift {
                input: layer as isize * outer.input_step + repeat as isize * inner.input_step,
                weights: layer * outer.weights_step,
                output: layer * outer.output_step + repeat * inner.output_step,
                ahead: self.0.ahead.after(repeat).offset,
            });
            let mut repeat = 0;
            // A narrow tile has too few sums to hide the latency of adding, so it takes two repeats at once.
            while const { ROWS == TILE_ROWS } && 2 * columns <= V::TILE_VECTORS * V::LANES && repeat + 2 <= inner.count
            {
                match columns.div_ceil(V::LANES) {
                    2 if const { V::TILE_VECTORS == 4 } => self.tile::<V, 2, 2, true>(shift(repeat), 0, columns),
                    _ => self.tile::<V, 1, 2, true>(shift(repeat), 0, columns),
                }
                repeat += 2;
            }
            for repeat in repeat..inner.count {
                self.row_of_tiles::<V>(shift(repeat));
            }
        }
    }
}

/// How far one repeat of a strip lies from the first.
#[derive(Clone, Copy)]
struct Shift {
    input: isize,
    weights: usize,
    output: usize,
    ahead: usize,
}

impl<T: Terms, const ROWS: usize> Tiles<'_, T, ROWS> {
    #[inline(always)]
    fn row_of_tiles<V: Vector>(&self, shift: Shift) {
        const { assert!(V::TILE_VECTORS == 2 || V::TILE_VECTORS == 4) };
        let (mut column, columns, width) = (0, self.0.columns, V::TILE_VECTORS * V::LANES);
        // One or two rows have too few sums to hide the latency of adding, so they take several panels at once.
        while const { ROWS <= 2 } && column + 4 / ROWS * width <= columns {
            match const { (V::TILE_VECTORS, ROWS) } {
                (2, 1) => self.tile::<V, 2, 4, false>(shift, column, width),
                (2, _) => self.tile::<V, 2, 2, false>(shift, column, width),
                (_, 1) => self.tile::<V, 4, 4, false>(shift, column, width),
                _ => self.tile::<V, 4, 2, false>(shift, column, width),
            }
            column += 4 / ROWS * width;
        }
        if const { ROWS == 1 && V::TILE_VECTORS == 4 } && column + 2 * width <= columns {
            self.tile::<V, 4, 2, false>(shift, column, width);
            column += 2 * width;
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
            1 => self.tile::<V, 1, 1, false>(shift, column, width),
            2 => self.tile::<V, 2, 1, false>(shift, column, width),
            _ if const { V::TILE_VECTORS == 2 } => unreachable!("a panel is no wider than a tile"),
            3 => self.tile::<V, 3, 1, false>(shift, column, width),
            _ => self.tile::<V, 4, 1, false>(shift, column, width),
        }
    }

    /// Computes `width` columns from `column` on, which take `VECTORS` vectors of which only the last may be partial.
    /// It does so for several `COPIES` at once: repeats if it goes `DOWN`, and else whole panels.
    #[inline(always)]
    fn tile<V: Vector, const VECTORS: usize, const COPIES: usize, const DOWN: bool>(
        &self,
        shift: Shift,
        column: usize,
        width: usize,
    ) {
        let (strip, Repeats { input_step, output_step, .. }) = (self.0, self.0.repeats[1]);
        let lanes = inlined!(|vector: usize| if vector + 1 < VECTORS { V::LANES } else { width - vector * V::LANES });
        let [down, across] = if DOWN { [1, 0] } else { [0, VECTORS * V::LANES] };
        let mut sums = [[[V::splat(0.0); VECTORS]; ROWS]; COPIES];
        /// Goes over the sums, with the first column of each.
        macro_rules! for_each_sum {
            (|$sum:pat_param, $copy:pat_param, $row:pat_param, $vector:ident, $at:pat_param| $body:expr) => {
                for copy in 0..COPIES {
                    for row in 0..ROWS {
                        for $vector in 0..VECTORS {
                            let ($sum, $copy, $row) = (&mut sums[copy][row][$vector], copy, row);
                            let $at = column + copy * across + $vector * V::LANES;
                            $body;
                        }
                    }
                }
            };
        }
        let place = inlined!(|offsets: &[usize; TILE_ROWS], copy: usize, row: usize, at: usize| {
            shift.output + copy * down * output_step + offsets[row] + at
        });
        // SAFETY: The caller of `multiply` vouches for the strip, of which this tile is a part.
        unsafe {
            match strip.start {
                Start::Zero => {}
                Start::Bias(bias) => for_each_sum!(|sum, _, _, v, at| *sum = V::load_up_to(bias.add(at), lanes(v))),
                Start::Output => for_each_sum!(|sum, copy, row, v, at| {
                    *sum = V::load_up_to(strip.output.add(place(strip.row_offsets, copy, row, at)), lanes(v));
                }),
            }
            if let (true, End::Bytes(Requantize { bias, .. })) = (T::ARE_INTEGERS, strip.end) {
                // All rows start alike.
                for_each_sum!(|sum, _, row, v, at| if row == 0 {
                    *sum = sum.add_i32(V::load_up_to(bias.add(at), lanes(v)));
                });
                for rows in &mut sums {
                    *rows = [rows[0]; ROWS];
                }
            }

            let Panels { start, depth, first_row } = strip.panels;
            let after = inlined!(|weights: *const f32, words: usize| weights.byte_add(words * T::PACKED_WIDTH));
            let mut weights = after(start, shift.weights + column * depth + first_row * VECTORS * V::LANES);
            let (mut ahead, ahead_step) = (weights.wrapping_byte_add(shift.ahead), strip.ahead.steps[0]);
            // A tile's start or end may be too long to unroll. Its sums then lie in memory, but this copy does not.
            let mut running = sums;
            for run in strip.runs {
                let (rows, end, mut at) = (run.rows, after(weights, run.len * VECTORS * V::LANES), shift.input);
                while weights != end {
                    for_each_sum!(|_, copy, row, v, _| {
                        let sum = &mut running[copy][row][v];
                        let input = rows[row].offset(at + (copy * down) as isize * input_step).read_unaligned();
                        let weights = T::load(after(weights, copy * across * depth + v * V::LANES));
                        *sum = T::accumulate(V::splat(input), weights, *sum);
                    });
                    // A smaller tile has no load to spare.
                    if const { ROWS == TILE_ROWS && VECTORS > 1 && !DOWN } {
                        prefetch(ahead);
                        ahead = ahead.wrapping_byte_add(ahead_step);
                    }
                    (weights, at) = (after(weights, VECTORS * V::LANES), at + strip.step);
                }
            }
            sums = running;

            let (output, offsets) = (strip.output, &{ *strip.row_offsets });
            match strip.end {
                End::Bytes(bytes) if T::ARE_INTEGERS => {
                    let mut scales = [V::splat(0.0); VECTORS];
                    return for_each_sum!(|sum, copy, row, v, at| {
                        if row == 0 {
                            scales[v] = V::load_up_to(bytes.scales.add(at), lanes(v));
                        }
                        bytes.store(*sum, scales[v], place(offsets, copy, row, at), lanes(v));
                    });
                }
                End::Floats { residual, clamp } if !T::ARE_INTEGERS => {
                    if let Some(added) = residual {
                        for_each_sum!(|sum, copy, row, v, at| {
                            *sum = *sum + V::load_up_to(added.add(place(offsets, copy, row, at)), lanes(v));
                        });
                    }
                    for_each_sum!(|sum, _, _, v, _| *sum = sum.clamp(clamp.min, clamp.max));
                }
                _ => {}
            }
            for_each_sum!(|sum, copy, row, v, at| sum.store_up_to(output.add(place(offsets, copy, row, at)), lanes(v)));
        }
    }
}
