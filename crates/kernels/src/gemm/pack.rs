//! Packs weights into panels: strips as wide as a tile, stored a row after another.
//!
//! Panels follow each other. The last may be narrower; it is padded with zeros to whole vectors.

use core::ops::Range;

use super::product::{Product, Tap};
use crate::Isa;
use crate::context::split;
use crate::vector::{Kernel, MAX_LANES, Vector};

/// Packs a block of a product's weights.
///
/// # Safety
/// `weights` must hold the product's view, and `to` must have room for the block, padded to whole vectors.
pub(super) unsafe fn pack(
    isa: Isa,
    product: &Product,
    weights: &[u8],
    depth: Range<usize>,
    columns: Range<usize>,
    to: *mut f32,
) {
    let (window, view) = (&product.window, &product.weights);
    let [column_stride, _, _, row_stride] = view.strides;
    let mut tap = Tap::at(depth.start, window);
    let mut first_row = 0;
    while first_row < depth.len() {
        let rows = first_row..depth.len().min(first_row + window.channels - tap.channel);
        let start = view.at([columns.start, tap.y, tap.x, tap.channel].map(|index| index as isize));
        let from = weights.as_ptr().cast::<f32>().wrapping_add(start);
        (first_row, tap) = (rows.end, tap.next(window));
        isa.run(Rows { from, row_stride, column_stride, rows, columns: columns.len(), depth: depth.len(), to });
    }
}

/// Rows of a block that are evenly spaced in the source: the channels of one tap.
pub(super) struct Rows {
    /// The first of the weights, which may not be aligned.
    pub from: *const f32,
    pub row_stride: isize,
    pub column_stride: isize,
    /// Which rows of the block they are.
    pub rows: Range<usize>,
    pub columns: usize,
    /// The rows of the whole block.
    pub depth: usize,
    pub to: *mut f32,
}

/// How many rows are read side by side, when rows are contiguous.
const ROWS_AT_ONCE: usize = 8;

impl Kernel for Rows {
    #[inline(always)]
    fn run<V: Vector>(self) {
        // Go through the source in the order in which it is stored.
        let rows_at_once = if self.column_stride == 1 { ROWS_AT_ONCE } else { self.rows.len() };
        for rows in split(self.rows.clone(), rows_at_once) {
            for panel in split(0..self.columns, V::TILE_VECTORS * V::LANES) {
                let width = panel.len().next_multiple_of(V::LANES);
                for columns in split(panel.clone(), V::LANES) {
                    let skipped_rows = (rows.start - self.rows.start) as isize;
                    // SAFETY: These rows and columns are in the block, which the caller of `pack` vouches for.
                    unsafe {
                        let from = self
                            .from
                            .offset(skipped_rows * self.row_stride + columns.start as isize * self.column_stride);
                        let to =
                            self.to.add(panel.start * self.depth + rows.start * width + columns.start - panel.start);
                        self.copy::<V>(from, rows.len(), columns.len(), to, width);
                    }
                }
            }
        }
    }
}

impl Rows {
    /// Copies `rows` rows of at most a vector each.
    ///
    /// # Safety
    /// The source must have them, and `to` room for a vector in each of its rows, which are `width` apart.
    #[inline(always)]
    unsafe fn copy<V: Vector>(&self, from: *const f32, rows: usize, columns: usize, to: *mut f32, width: usize) {
        // SAFETY: Every access is to those rows and columns.
        unsafe {
            if self.column_stride == 1 {
                for row in 0..rows {
                    V::load_up_to(from.offset(row as isize * self.row_stride), columns).store(to.add(row * width));
                }
                return;
            }
            let transposed = if self.row_stride == 1 && columns == V::LANES { rows - rows % 4 } else { 0 };
            for row in (0..transposed).step_by(4) {
                for (row, vector) in (row..).zip(V::load_columns(from.add(row), self.column_stride)) {
                    vector.store(to.add(row * width));
                }
            }
            for row in transposed..rows {
                let mut gathered = [0.0; MAX_LANES];
                for (column, weight) in (0..).zip(&mut gathered[..columns]) {
                    *weight =
                        from.offset(row as isize * self.row_stride + column * self.column_stride).read_unaligned();
                }
                V::read(&gathered, 0.0).store(to.add(row * width));
            }
        }
    }
}
