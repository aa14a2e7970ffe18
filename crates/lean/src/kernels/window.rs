//! Windows that slide over images, in an order that lets the result overwrite the input as it goes.

use core::ops::Range;

use super::{Axis, Plain, Span};

/// How a window slides over a batch of images.
#[derive(Clone, Copy, Debug)]
pub struct Sliding {
    /// How many images there are.
    pub batch: usize,
    /// Down an image.
    pub y: Axis,
    /// Across it.
    pub x: Axis,
}

/// The taps of one window that fall on the image.
#[derive(Clone, Debug)]
pub struct Patch {
    /// The rows of the window that do.
    pub rows: Range<usize>,
    /// Its columns that do.
    pub columns: Range<usize>,
    /// From the pixel of the input that the first of them reads, to just past that of the last.
    pub pixels: Range<usize>,
}

impl Sliding {
    /// How many places the window takes.
    #[inline]
    pub fn places(&self) -> usize {
        self.batch * self.y.output * self.x.output
    }

    /// The image, the row and the column of one of them.
    #[inline]
    pub fn position(&self, place: usize) -> [usize; 3] {
        let line = place / self.x.output;
        [line / self.y.output, line % self.y.output, place % self.x.output]
    }

    /// What the window reads at a position.
    #[inline]
    pub fn patch(&self, [image, row, column]: [usize; 3]) -> Patch {
        let (top, left) = (self.y.origin(row), self.x.origin(column));
        let (rows, columns) = (self.y.taps_inside(top), self.x.taps_inside(left));
        if rows.is_empty() || columns.is_empty() {
            return Patch { rows: 0..0, columns: 0..0, pixels: 0..0 };
        }
        let pixel = |row: usize, column: usize| {
            let line = image * self.y.input + (row * self.y.dilation).wrapping_add_signed(top);
            line * self.x.input + (column * self.x.dilation).wrapping_add_signed(left)
        };
        Patch { pixels: pixel(rows.start, columns.start)..pixel(rows.end - 1, columns.end - 1) + 1, rows, columns }
    }

    /// How many pixels of the input lie from one row of taps to the next, and from one column to the next.
    #[inline]
    pub(super) fn tap_distances(&self) -> [usize; 2] {
        [self.y.dilation * self.x.input, self.x.dilation]
    }

    /// Every place: forward if the result begins below the input, and otherwise backward.
    #[inline]
    pub(super) fn order<T: Plain>(&self, input: Span<T>, output: Span<T>) -> impl Iterator<Item = usize> + use<T> {
        let (count, is_backward) = (self.places(), output.bytes().start > input.bytes().start);
        (0..count).map(move |turn| if is_backward { count - 1 - turn } else { turn })
    }
}
