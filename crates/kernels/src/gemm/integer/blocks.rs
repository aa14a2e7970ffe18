//! Computes a piece of an integer product, a few rows at a time and each over its whole depth.

use core::array::from_fn;
use core::mem::MaybeUninit;
use core::ops::Range;

use super::finish::{Finisher, WideSums};
use super::{Runs, depthwise};
use crate::Isa;
use crate::context::split;
use crate::gemm::product::Product;
use crate::gemm::tile::{Pairs, Panels, Quads, Repeats, Run, Start, Strip, TILE_ROWS};
use crate::scratch::Scratch;

/// The words of weights in a block of columns. They stay in the second-level cache while the rows pass by.
const BLOCK_LEN: usize = 48 << 10;
/// The most columns in a block.
pub(super) const BLOCK_WIDTH: usize = 256;
/// The most runs that go to the micro-kernel at once.
const MAX_RUNS: usize = 16;

/// A product of the staged input, and the memory that it works on.
pub(super) struct Operands<'a> {
    pub isa: Isa,
    pub is_depthwise: bool,
    pub product: Product,
    pub runs: Runs,
    pub input: &'a [f32],
    /// The elements of the input that share a scale, if they were floats.
    pub image_len: usize,
    pub panels: &'a [f32],
    /// What the sums of each column start from.
    pub start: Option<&'a [f32]>,
    /// The most words whose terms are sure to fit an `i32`.
    pub safe_words: usize,
    pub finisher: &'a Finisher<'a>,
}

impl Operands<'_> {
    /// Computes a piece of the output, whose columns start at a panel.
    ///
    /// # Safety
    /// The operands must hold the product's views, and nothing else may be using this piece of the output.
    pub unsafe fn multiply(&self, rows: Range<usize>, columns: Range<usize>) {
        let (panel, Operands { isa, is_depthwise, product, runs, finisher, .. }) = (self.isa.widths().panel, self);
        let fitting = if *is_depthwise { BLOCK_WIDTH } else { BLOCK_LEN / runs.depth().max(1) };
        let blocks = columns.len().div_ceil(fitting.clamp(panel, BLOCK_WIDTH) / panel * panel);
        let (mut scratch, mut wide) = (Scratch::<{ TILE_ROWS * BLOCK_WIDTH }>::new(), MaybeUninit::uninit());
        let mut wide = finisher.is_wide().then(|| wide.write(WideSums::ZERO));
        let (sums, steps) = (scratch.start(), runs.steps(product));
        for columns in split(columns.clone(), columns.len().div_ceil(blocks).next_multiple_of(panel)) {
            let all_columns = product.first_column + columns.start..product.first_column + columns.end;
            let mut pixels = Pixels::new(product, rows.start);
            for rows in split(rows.clone(), TILE_ROWS) {
                let [inputs, outputs] = pixels.take(rows.len());
                let start = self.input.as_ptr().cast::<u8>();
                let element_shift = if runs.per_word == 4 { 0 } else { 1 };
                let corners = &inputs.map(|input| start.wrapping_add(input << element_shift));
                let image = |input: usize| if finisher.scales_images() { input / self.image_len } else { 0 };
                let outputs = (0..rows.len()).map(|row| (outputs[row] - product.first_column, image(inputs[row])));
                // SAFETY: The tile is a part of the piece, and the scratch has a row of a block for each of its rows.
                unsafe {
                    if *is_depthwise {
                        let (packed, channels, row_stride) = (self.panels, columns.clone(), BLOCK_WIDTH);
                        isa.run_with_dots(depthwise::Tile {
                            corners,
                            runs: *runs,
                            steps,
                            packed,
                            channels,
                            sums,
                            row_stride,
                        });
                    } else {
                        self.sum_tile(corners, rows.len(), &columns, steps, sums, wide.as_deref_mut());
                    }
                    match &mut wide {
                        Some(wide) => finisher.store_wide(wide, sums.cast(), outputs, all_columns.clone()),
                        None => finisher.store(sums.cast(), BLOCK_WIDTH, outputs, all_columns.clone()),
                    }
                }
            }
        }
    }

    /// Sums a tile into `sums`. Whenever those could overflow, they move into `wide` and start anew.
    ///
    /// # Safety
    /// `corners` must be those of windows in the stage, and `sums` have a row of a block for each.
    #[inline(always)]
    unsafe fn sum_tile(
        &self,
        corners: &[*const u8; TILE_ROWS],
        rows: usize,
        columns: &Range<usize>,
        steps: [usize; 2],
        sums: *mut f32,
        mut wide: Option<&mut WideSums>,
    ) {
        const ROW_OFFSETS: [usize; TILE_ROWS] = {
            let (mut offsets, mut row) = ([0; TILE_ROWS], 0);
            while row < TILE_ROWS {
                (offsets[row], row) = (row * BLOCK_WIDTH, row + 1);
            }
            offsets
        };
        let (Runs { counts, words, per_word, .. }, depth) = (self.runs, self.runs.depth());
        let budget = if wide.is_some() { self.safe_words } else { depth };
        let mut start = self.start.map_or(Start::Zero, |start| Start::Bias(start[columns.start..].as_ptr()));
        let mut batch = [const { MaybeUninit::<Run>::uninit() }; MAX_RUNS];
        let (mut reached, mut room, [mut y, mut x, mut word]) = (0, budget, [0; 3]);
        loop {
            let (first_row, mut count) = (reached, 0);
            while reached < depth && count < MAX_RUNS && room > 0 {
                let (len, offset) = (room.min(words - word), y * steps[0] + x * steps[1] + word * size_of::<f32>());
                batch[count].write(Run { rows: corners.map(|corner| corner.wrapping_add(offset).cast()), len });
                (reached, room, word, count) = (reached + len, room - len, word + len, count + 1);
                if word == words {
                    [y, x, word] = if x + 1 < counts[1] { [y, x + 1, 0] } else { [y + 1, 0, 0] };
                }
            }
            // SAFETY: The first runs have been written. They are within the windows, but for the rest of a last word,
            // which the stage has room for. The caller vouches for all else.
            unsafe {
                let strip = Strip {
                    runs: batch[..count].assume_init_ref(),
                    step: 1,
                    panels: Panels { start: self.panels.as_ptr().add(columns.start * depth), depth, first_row },
                    columns: columns.len(),
                    start,
                    residual: None,
                    clamp: None,
                    output: sums,
                    row_offsets: &ROW_OFFSETS,
                    repeats: Repeats::ONCE,
                };
                match per_word {
                    4 => strip.multiply::<Quads>(self.isa, rows),
                    _ => strip.multiply::<Pairs>(self.isa, rows),
                }
                start = Start::Output;
                match &mut wide {
                    _ if reached == depth => break,
                    Some(wide) if room == 0 => {
                        wide.add(self.isa, sums.cast(), rows, columns.len());
                        (start, room) = (Start::Zero, budget);
                    }
                    _ => {}
                }
            }
        }
    }
}

/// Steps through a product's rows, which are the pixels of its output.
struct Pixels<'a> {
    product: &'a Product,
    line: usize,
    left_in_line: usize,
    /// Where the next one's window starts in the input, and where it lies in the output.
    next: [usize; 2],
}

impl<'a> Pixels<'a> {
    fn new(product: &'a Product, row: usize) -> Self {
        let Product { window, input, output, .. } = product;
        let (line, x) = (row / window.x.output, row % window.x.output);
        let (image, y) = ((line / window.y.output) as isize, line % window.y.output);
        let next =
            [input.at([image, window.y.origin(y), window.x.origin(x), 0]), output.at([image, y as isize, x as isize])];
        Pixels { product, line, left_in_line: window.x.output - x, next }
    }

    /// The inputs and the outputs of the next `count` rows. If they are too few to fill a tile, the last is repeated.
    #[inline(always)]
    fn take(&mut self, count: usize) -> [[usize; TILE_ROWS]; 2] {
        let Product { window, input, output, .. } = self.product;
        let steps = [window.x.stride * input.strides[2] as usize, output.strides[2] as usize];
        let (mut inputs, mut outputs, mut pixel) = ([0; TILE_ROWS], [0; TILE_ROWS], self.next);
        if count == TILE_ROWS && self.left_in_line >= count {
            self.next = [pixel[0] + count * steps[0], pixel[1] + count * steps[1]];
            self.left_in_line -= count;
            return [from_fn(|row| pixel[0] + row * steps[0]), from_fn(|row| pixel[1] + row * steps[1])];
        }
        for row in 0..TILE_ROWS {
            if row < count {
                if self.left_in_line == 0 {
                    *self = Pixels::new(self.product, (self.line + 1) * window.x.output);
                }
                pixel = self.next;
                self.next = [pixel[0] + steps[0], pixel[1] + steps[1]];
                self.left_in_line -= 1;
            }
            [inputs[row], outputs[row]] = pixel;
        }
        [inputs, outputs]
    }
}
