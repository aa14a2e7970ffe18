//! Computes a piece of an integer product, a few rows at a time and each over its whole depth.

use core::array::from_fn;
use core::mem::MaybeUninit;
use core::ops::Range;

use tensmith_lean::divide;

use super::Runs;
use super::finish::{Finisher, WideSums};
use crate::context::split;
use crate::gemm::product::Product;
use crate::gemm::tile::{Ahead, End, NarrowPairs, Pairs, Panels, Quads, Repeats, Run, Start, Strip, TILE_ROWS};
use crate::scratch::Scratch;
use crate::{Isa, Window};

/// The words of weights in a block of columns. They stay in the second-level cache while the rows pass by.
const BLOCK_LEN: usize = 48 << 10;
/// A block of no more words than this makes for brief tiles.
const BRIEF_LEN: usize = 4 << 10;
/// The most columns in a block whose sums pass through the stack.
pub(super) const BLOCK_WIDTH: usize = 256;
/// The most runs that go to the micro-kernel at once.
const MAX_RUNS: usize = 16;
/// Where a tile's rows lie in a scratch for sums.
const SCRATCH_ROWS: [usize; TILE_ROWS] = {
    let (mut offsets, mut row) = ([0; TILE_ROWS], 0);
    while row < TILE_ROWS {
        (offsets[row], row) = (row * BLOCK_WIDTH, row + 1);
    }
    offsets
};

/// A product of the staged input, and the memory that it works on.
pub(super) struct Operands<'a> {
    pub isa: Isa,
    pub product: Product,
    pub runs: Runs,
    pub input: &'a [f32],
    /// The elements of the input that share a scale, if they were floats.
    pub image_len: usize,
    pub panels: &'a [f32],
    /// Whether they hold [`NarrowPairs`].
    pub is_narrow: bool,
    /// With four to a word, what cancels the input's zero point in each column: see [`Layout`](super::pack::Layout).
    pub totals: Option<&'a [f32]>,
    /// The most words whose terms are sure to fit an `i32`.
    pub safe_words: usize,
    pub finisher: &'a Finisher<'a>,
}

impl Operands<'_> {
    /// Computes a piece of the output, whose columns start at a panel.
    ///
    /// # Safety
    /// The operands must hold the product's views, and nothing else may be using this piece of the output.
    #[inline(always)]
    pub unsafe fn multiply(&self, rows: Range<usize>, columns: Range<usize>) {
        let (panel, Operands { product, runs, finisher, .. }) = (self.isa.widths().panel, self);
        if rows.is_empty() {
            return;
        }
        // Tiles store bytes themselves, if they take the whole depth at once.
        let is_direct = finisher.requantize(0).is_some() && runs.counts[0] * runs.counts[1] <= MAX_RUNS;
        let (depth, widest) = (runs.depth(), if is_direct { usize::MAX } else { BLOCK_WIDTH });
        let width = match columns.len() <= widest && columns.len() * depth <= BLOCK_LEN {
            true => columns.len(),
            false => {
                let blocks = columns.len().div_ceil((BLOCK_LEN / depth.max(1)).clamp(panel, widest) / panel * panel);
                columns.len().div_ceil(blocks).next_multiple_of(panel)
            }
        };
        let (mut scratch, mut wide) = (Scratch::<{ TILE_ROWS * BLOCK_WIDTH }>::new(), MaybeUninit::uninit());
        let (sums, mut wide) = (scratch.start(), finisher.is_wide().then(|| wide.write(WideSums::ZERO)));
        for columns in split(columns, width) {
            let all_columns = product.first_column + columns.start..product.first_column + columns.end;
            let totals = self.totals.map(|totals| totals[columns.start..].as_ptr());
            let start = self.panels[(columns.start * depth) >> u32::from(self.is_narrow)..].as_ptr();
            let mut strip = Strip {
                runs: &[],
                step: 1,
                panels: Panels { start, depth, first_row: 0 },
                ahead: Ahead::new(panel, rows.len(), depth, columns.len() * depth),
                columns: columns.len(),
                start: totals.filter(|_| !finisher.scales_images()).map_or(Start::Zero, Start::Bias),
                end: finisher.requantize(all_columns.start).filter(|_| is_direct).map_or(End::Sums, End::Bytes),
                output: sums,
                row_offsets: &SCRATCH_ROWS,
                repeats: [Repeats::ONCE; 2],
            };
            let mut first = rows.start;
            while first < rows.end {
                // Where tiles are brief, finding their rows takes as long, so that is done once for many lines.
                let is_brief = is_direct && columns.len() * depth <= BRIEF_LEN;
                let (len, periods) =
                    self.periods(first..rows.end).filter(|_| is_brief).unwrap_or((rows.end - first, Repeats::ONCE));
                let (mut pixels, mut left) = (Pixels::new(product, first), len);
                while left > 0 {
                    let rows = left.min(TILE_ROWS);
                    let ([inputs, outputs], repeats) = pixels.take(if is_direct { left } else { rows }, runs.per_word);
                    let (shift, start) = (if runs.per_word == 4 { 0 } else { 1 }, self.input.as_ptr().cast::<u8>());
                    let corners = &inputs.map(|input| start.wrapping_add(input << shift));
                    let outputs = &outputs.map(|output| output - product.first_column);
                    let image = |row: usize| if finisher.scales_images() { inputs[row] / self.image_len } else { 0 };
                    // SAFETY: The tiles are a part of the piece, and the scratch has a block's row for each row of one.
                    unsafe {
                        if is_direct {
                            let strip = Strip { row_offsets: outputs, repeats: [periods, repeats], ..strip };
                            self.sum_tile(&strip, corners, rows, None);
                        } else {
                            self.sum_tile(&strip, corners, rows, wide.as_deref_mut());
                            let outputs = (0..rows).map(|row| (outputs[row], image(row)));
                            match &mut wide {
                                Some(wide) => finisher.store_wide(wide, sums.cast(), outputs, all_columns.clone()),
                                None => finisher.store(sums.cast(), BLOCK_WIDTH, totals, outputs, all_columns.clone()),
                            }
                        }
                    }
                    (left, strip.ahead) = (left - repeats.count * rows, strip.ahead.after(repeats.count));
                }
                first += len * periods.count;
            }
        }
    }

    /// Tiles fall alike on the lines of an image after every few. Gives the rows of such a period, and how it repeats
    /// over the first of `rows`, if it does.
    #[inline(always)]
    fn periods(&self, rows: Range<usize>) -> Option<(usize, Repeats)> {
        let Product { window: Window { y, x, .. }, input, output, .. } = self.product;
        if rows.len() < 2 * x.output {
            return None;
        }
        let lines = (1..=TILE_ROWS).find(|lines| (lines * x.output).is_multiple_of(TILE_ROWS))?;
        let (len, image_len) = (lines * x.output, y.output * x.output);
        let count = rows.len().min(image_len - rows.start % image_len) / len;
        let (input_step, output_step) =
            (lines * y.stride * input.strides[1] as usize, lines * output.strides[1] as usize);
        let words = (input_step / self.runs.per_word) as isize;
        (count > 1 && input_step.is_multiple_of(self.runs.per_word))
            .then_some((len, Repeats { count, input_step: words, weights_step: 0, output_step }))
    }

    /// Takes a strip through all runs. Whenever its sums could overflow, they move into `wide` and start anew.
    ///
    /// # Safety
    /// `corners` must be those of windows in the stage, and the strip be good for their rows.
    #[inline(always)]
    unsafe fn sum_tile(
        &self,
        strip: &Strip,
        corners: &[*const u8; TILE_ROWS],
        rows: usize,
        mut wide: Option<&mut WideSums>,
    ) {
        let (Runs { counts, words, per_word, .. }, depth) = (self.runs, strip.panels.depth);
        let (budget, steps) = (self.safe_words, self.runs.steps(&self.product));
        let (mut start, mut batch) = (strip.start, [const { MaybeUninit::<Run>::uninit() }; MAX_RUNS]);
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
                let (runs, panels) = (batch[..count].assume_init_ref(), Panels { first_row, ..strip.panels });
                let strip = Strip { runs, panels, start, ..*strip };
                match per_word {
                    4 => strip.multiply::<Quads>(self.isa, rows),
                    _ if self.is_narrow => strip.multiply::<NarrowPairs>(self.isa, rows),
                    _ => strip.multiply::<Pairs>(self.isa, rows),
                }
                start = Start::Output;
                match &mut wide {
                    _ if reached == depth => break,
                    Some(wide) if room == 0 => {
                        wide.add(self.isa, strip.output.cast(), rows, strip.columns);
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
        let (line, x) = divide(row, window.x.output);
        let (image, y) = divide(line, window.y.output);
        let image = image as isize;
        let next =
            [input.at([image, window.y.origin(y), window.x.origin(x), 0]), output.at([image, y as isize, x as isize])];
        Pixels { product, line, left_in_line: window.x.output - x, next }
    }

    /// The inputs and the outputs of the next tile of rows, of which `left` are to be done. If they are too few to fill
    /// it, the last is repeated. Tiles that follow in the same line, whole words further on, are passed as its repeats.
    #[inline(always)]
    fn take(&mut self, left: usize, per_word: usize) -> ([[usize; TILE_ROWS]; 2], Repeats) {
        let Product { window, input, output, .. } = self.product;
        let steps = [window.x.stride * input.strides[2] as usize, output.strides[2] as usize];
        let (mut inputs, mut outputs, mut pixel) = ([0; TILE_ROWS], [0; TILE_ROWS], self.next);
        if let tiles @ 1.. = left.min(self.left_in_line) / TILE_ROWS {
            let [input_step, output_step] = steps.map(|step| TILE_ROWS * step);
            let count = if input_step & (per_word - 1) == 0 { tiles } else { 1 };
            self.next = [pixel[0] + count * input_step, pixel[1] + count * output_step];
            self.left_in_line -= count * TILE_ROWS;
            let input_step = (input_step >> per_word.ilog2()) as isize;
            let rows = [from_fn(|row| pixel[0] + row * steps[0]), from_fn(|row| pixel[1] + row * steps[1])];
            return (rows, Repeats { count, input_step, weights_step: 0, output_step });
        }
        for row in 0..TILE_ROWS {
            if row < left {
                if self.left_in_line == 0 {
                    *self = Pixels::new(self.product, (self.line + 1) * window.x.output);
                }
                pixel = self.next;
                self.next = [pixel[0] + steps[0], pixel[1] + steps[1]];
                self.left_in_line -= 1;
            }
            [inputs[row], outputs[row]] = pixel;
        }
        ([inputs, outputs], Repeats::ONCE)
    }
}
