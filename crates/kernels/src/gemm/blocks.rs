//! Cuts a product into pieces for threads, and a piece into blocks for the caches.

use core::ops::Range;

use tensmith_lean::divide;

use super::pack::pack;
use super::product::{Product, Tap};
use super::rows::{Cursor, MAX_RUN};
use super::tile::{Ahead, End, Floats, MAX_PANEL, Panels, Repeats, Run, Start, Strip, TILE_ROWS};
use super::{Epilogue, Weights};
use crate::context::{Shared, nth_range, nth_share, split};
use crate::scratch::Scratch;
use crate::{Clamp, Context, Isa};

/// The weights in a block. They stay in the second-level cache while the rows pass by.
const BLOCK_LEN: usize = 48 << 10;
/// The depth of a block: a tile's rows then stay in the first-level cache while the panels pass by.
const BLOCK_DEPTH: usize = 576;
/// The depth of a block whose source has contiguous rows: being shallow, it is wide, and is read in long stretches.
const SHALLOW_BLOCK_DEPTH: usize = 192;
/// The most runs that go to the micro-kernel at once.
const MAX_RUNS: usize = 16;

const _: () = assert!(BLOCK_DEPTH <= MAX_RUN && SHALLOW_BLOCK_DEPTH <= MAX_RUN);

/// With fewer rows than this, a piece waits for its weights.
const MIN_ROWS: usize = 4 * TILE_ROWS;

/// A grid of pieces over a product's output.
pub(super) struct Partition {
    /// Along the rows and the columns.
    counts: [usize; 2],
    panel_width: usize,
}

impl Partition {
    /// A grid for each of `products` products, of which none has more rows or columns than `largest`.
    #[inline]
    pub fn new(cx: Context, largest: &Product, products: usize, is_packed: bool) -> Partition {
        let ([rows, columns], panel_width) = ([largest.rows(), largest.columns], cx.isa.widths().panel);
        // Eight products take as long as touching one element, and few rows do not make the weights cheaper to read.
        let cost = (products * rows.max(8) * columns).saturating_mul(largest.depth()) / 8;
        let wanted = match cx.task_count(cost) {
            1 => return Partition { counts: [1, 1], panel_width },
            tasks => tasks.div_ceil(products),
        };
        // Each piece reads its own rows and packs its own columns, so the squarest pieces repeat the least. With no
        // packing to repeat, it matters more that a thread keeps to the rows that its cache has from the kernel before.
        let panels = columns.div_ceil(panel_width);
        let waste = |down: usize| {
            let (height, width) = (rows / down, columns / (wanted / down));
            let fits = wanted / down <= panels && down <= rows.div_ceil(TILE_ROWS);
            let is_short = is_packed && down > 1 && height < MIN_ROWS;
            (!fits, is_short, if is_packed { height } else { height + 2 * width })
        };
        let down = (1..=wanted).filter(|down| wanted % down == 0).min_by_key(|&down| waste(down)).unwrap_or(1);
        Partition { counts: [down, panels.min(wanted / down)], panel_width }
    }

    pub fn len(&self) -> usize {
        self.counts[0] * self.counts[1]
    }

    /// The rows and columns of a piece. It may have none.
    #[inline]
    pub fn piece(&self, index: usize, product: &Product) -> (Range<usize>, Range<usize>) {
        let (down, across) = divide(index, self.counts[1]);
        let rows = nth_share(down, self.counts[0], product.rows(), TILE_ROWS);
        (rows, nth_share(across, self.counts[1], product.columns, self.panel_width))
    }
}

/// A product, and the memory that it works on.
pub(super) struct Operands<'a> {
    pub isa: Isa,
    pub product: Product,
    pub input: &'a [f32],
    pub weights: Weights<'a>,
    pub epilogue: Epilogue<'a>,
    pub output: Shared<f32>,
}

impl Operands<'_> {
    /// Computes a piece of the output, whose columns start at a panel.
    ///
    /// # Safety
    /// The operands must hold the product's views, and nothing else may be using this piece of the output.
    pub unsafe fn multiply(&self, rows: Range<usize>, columns: Range<usize>) {
        // SAFETY: The blocks are parts of the piece, and packed weights have a panel for each of their columns.
        unsafe {
            match self.weights {
                _ if rows.is_empty() || columns.is_empty() => {}
                Weights::Strided(bytes) => self.pack_and_multiply(bytes, rows, columns),
                Weights::Packed(_, panels) => {
                    let width = self.isa.widths().panel;
                    for (depth, columns) in self.blocks(columns, BLOCK_DEPTH) {
                        let start = panels.as_ptr().add(columns.start * self.product.depth());
                        let panels = Panels { start, depth: self.product.depth(), first_row: depth.start };
                        // The next block is further down the same panels, or else at the top of the next ones.
                        let distance = match depth.end < panels.depth {
                            true => depth.len() * width.min(columns.len()),
                            false => (columns.len() * panels.depth).saturating_sub(depth.start * width),
                        };
                        let ahead = Ahead::new(width, rows.len(), depth.len(), distance);
                        self.multiply_block(rows.clone(), depth, columns, panels, ahead);
                    }
                }
            }
        }
    }

    /// Not inlined, so that a caller with packed weights needs no large stack.
    #[inline(never)]
    unsafe fn pack_and_multiply(&self, weights: &[u8], rows: Range<usize>, columns: Range<usize>) {
        let mut scratch = Scratch::<BLOCK_LEN>::new();
        let start = scratch.start();
        let is_wide = self.product.weights.strides[0] == 1 && columns.len() * BLOCK_DEPTH > BLOCK_LEN;
        for (depth, columns) in self.blocks(columns, if is_wide { SHALLOW_BLOCK_DEPTH } else { BLOCK_DEPTH }) {
            // SAFETY: A block fits the scratch, and is a part of the piece that the caller vouches for.
            unsafe {
                pack(self.isa, &self.product, weights, depth.clone(), columns.clone(), start);
                let panels = Panels { start, depth: depth.len(), first_row: 0 };
                self.multiply_block(rows.clone(), depth, columns, panels, Ahead::NONE);
            }
        }
    }

    /// The depth and columns of blocks of even size. A product of no depth still has blocks, for its epilogue.
    fn blocks(&self, columns: Range<usize>, max_depth: usize) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let even_step = |len: usize, max: usize, unit| match len <= max {
            true => len,
            false => len.div_ceil(len.div_ceil(max)).next_multiple_of(unit),
        };
        let (depth, panel) = (self.product.depth(), self.isa.widths().panel);
        let depth_step = even_step(depth.max(1), max_depth, 8);
        let column_step = match columns.len().next_multiple_of(MAX_PANEL) * depth_step <= BLOCK_LEN {
            true => columns.len(),
            false => even_step(columns.len(), BLOCK_LEN / depth_step / panel * panel, panel),
        };
        split(columns, column_step).flat_map(move |columns| {
            (0..depth.div_ceil(depth_step).max(1))
                .map(move |index| (nth_range(index, depth_step, depth), columns.clone()))
        })
    }

    unsafe fn multiply_block(
        &self,
        rows: Range<usize>,
        depth: Range<usize>,
        columns: Range<usize>,
        panels: Panels,
        mut ahead: Ahead,
    ) {
        let Operands { product, epilogue, .. } = self;
        let bias = epilogue.bias.map(|bias| bias[product.first_column + columns.start..].as_ptr());
        let residual = epilogue.residual.map(|residual| residual[columns.start..].as_ptr());
        let is_plain = residual.is_none() && epilogue.clamp == Clamp::NONE;
        let end = if is_plain { End::Sums } else { End::Floats { residual, clamp: epilogue.clamp } };
        let first_tap = Tap::at(depth.start, &product.window);
        let mut cursor = Cursor::new(product, self.input, rows.start);
        let mut runs = [Run { rows: [core::ptr::null(); TILE_ROWS], len: 0 }; MAX_RUNS];
        let mut left = rows.len();
        while left > 0 {
            let (repeats, rows) = (cursor.advance(left), left.min(TILE_ROWS));
            left -= repeats.count * rows;
            let (mut tap, mut reached) = (first_tap, depth.start);
            loop {
                let (from, mut count) = (reached, 0);
                while count < MAX_RUNS && reached < depth.end {
                    runs[count] = cursor.run(&mut tap, depth.end - reached);
                    (reached, count) = (reached + runs[count].len, count + 1);
                }
                let strip = Strip {
                    runs: &runs[..count],
                    step: product.input.strides[3],
                    panels: Panels { first_row: panels.first_row + from - depth.start, ..panels },
                    ahead,
                    columns: columns.len(),
                    start: if from > 0 { Start::Output } else { bias.map_or(Start::Zero, Start::Bias) },
                    end: if reached == product.depth() { end } else { End::Sums },
                    output: self.output.get().wrapping_add(columns.start),
                    row_offsets: &cursor.outputs,
                    repeats: [Repeats::ONCE, repeats],
                };
                // SAFETY: The strip is a part of the block. A run is inside the input or else reads padding, which
                // only convolutions have: their step is one, and a block is no deeper than the zeros are long.
                unsafe { strip.multiply::<Floats>(self.isa, rows) };
                if reached == depth.end {
                    break;
                }
            }
            ahead = ahead.after(repeats.count);
        }
    }
}
