//! Finds a tile's rows in the input and the output, in place of an im2col copy.

use tensmith_lean::divide;

use super::product::{Product, Tap};
use super::tile::{Repeats, Run, TILE_ROWS};

/// The longest run that can read padding.
pub(super) const MAX_RUN: usize = 1024;

pub(super) static ZEROS: [f32; MAX_RUN] = [0.0; MAX_RUN];

/// An output pixel, which is a row of the product, and its window.
#[derive(Clone, Copy)]
struct Pixel {
    /// The input position of the first tap.
    top: isize,
    left: isize,
    /// Where that tap would be, were it not padding.
    corner: *const f32,
    output: usize,
}

/// Steps through a product's rows a tile at a time.
pub(super) struct Cursor<'a> {
    product: &'a Product,
    input: &'a [f32],
    /// The pixel that is taken next, and how many of its line are left.
    next: Pixel,
    left_in_line: usize,
    line: usize,
    tops: [isize; TILE_ROWS],
    lefts: [isize; TILE_ROWS],
    corners: [*const f32; TILE_ROWS],
    /// Whether a row of taps is one stretch of memory, so that few channels still make long runs.
    taps_touch: bool,
    /// Whether no window of the tile reaches into the padding, vertically and horizontally.
    is_inside: [bool; 2],
    /// Where the tile's rows are in the output.
    pub outputs: [usize; TILE_ROWS],
}

impl Pixel {
    fn at(product: &Product, input: &[f32], line: usize, x: usize) -> Pixel {
        let window = &product.window;
        let (image, y) = divide(line, window.y.output);
        let (image, top, left) = (image as isize, window.y.origin(y), window.x.origin(x));
        let corner = input.as_ptr().wrapping_add(product.input.at([image, top, left, 0]));
        Pixel { top, left, corner, output: product.output.at([image, y as isize, x as isize]) }
    }
}

impl<'a> Cursor<'a> {
    pub fn new(product: &'a Product, input: &'a [f32], first_row: usize) -> Self {
        let x = &product.window.x;
        let (line, column) = divide(first_row, x.output);
        Cursor {
            product,
            input,
            next: Pixel::at(product, input, line, column),
            left_in_line: x.output - column,
            line,
            tops: [0; TILE_ROWS],
            lefts: [0; TILE_ROWS],
            corners: [input.as_ptr(); TILE_ROWS],
            taps_touch: x.dilation == 1 && product.input.strides[2..] == [product.window.channels as isize, 1],
            is_inside: [false; 2],
            outputs: [0; TILE_ROWS],
        }
    }

    /// Moves to the tile of the next rows, of which `left` are to be done. If they are too few to fill it, the last is
    /// repeated. Tiles that follow in the same line, and like it read no padding, are passed as its repeats.
    #[inline(always)]
    pub fn advance(&mut self, left: usize) -> Repeats {
        let Product { window, input, output, .. } = self.product;
        if self.left_in_line == 0 {
            self.next = self.start_line();
        }
        let (stride, mut pixel, mut next) = (window.x.stride as isize, self.next, self.next);
        let reach = [window.y, window.x].map(|axis| (axis.taps.saturating_sub(1) * axis.dilation) as isize);
        let is_inside = |first: &Pixel, last: &Pixel| {
            let vertically = (first.top >= 0) & (last.top + reach[0] < window.y.input as isize);
            [vertically, (first.left >= 0) & (last.left + reach[1] < window.x.input as isize)]
        };
        let along = |pixel: Pixel, steps: isize| Pixel {
            left: pixel.left + steps * stride,
            corner: pixel.corner.wrapping_offset((steps * stride).wrapping_mul(input.strides[2])),
            output: pixel.output.wrapping_add_signed(steps * output.strides[2]),
            ..pixel
        };
        let (count, mut in_line) = (left.min(TILE_ROWS), left.min(self.left_in_line));
        if in_line >= TILE_ROWS && is_inside(&next, &along(next, TILE_ROWS as isize - 1)) == [true; 2] {
            in_line -= in_line % TILE_ROWS;
            while !is_inside(&next, &along(next, in_line as isize - 1))[1] {
                in_line -= TILE_ROWS;
            }
            for row in 0..TILE_ROWS {
                Pixel { corner: self.corners[row], output: self.outputs[row], .. } = along(next, row as isize);
            }
            (self.next, self.is_inside) = (along(next, in_line as isize), [true; 2]);
            self.left_in_line -= in_line;
            let [input_step, output_step] =
                [stride * input.strides[2], output.strides[2]].map(|step| step * TILE_ROWS as isize);
            return Repeats {
                count: in_line / TILE_ROWS,
                input_step,
                weights_step: 0,
                output_step: output_step as usize,
            };
        }
        self.is_inside = [true; 2];
        for row in 0..TILE_ROWS {
            if row < count {
                if self.left_in_line == 0 {
                    next = self.start_line();
                }
                (pixel, next) = (next, along(next, 1));
                self.left_in_line -= 1;
            }
            (self.tops[row], self.lefts[row]) = (pixel.top, pixel.left);
            (self.corners[row], self.outputs[row]) = (pixel.corner, pixel.output);
            let [vertically, horizontally] = is_inside(&pixel, &pixel);
            self.is_inside = [self.is_inside[0] & vertically, self.is_inside[1] & horizontally];
        }
        self.next = next;
        Repeats::ONCE
    }

    fn start_line(&mut self) -> Pixel {
        (self.line, self.left_in_line) = (self.line + 1, self.product.window.x.output);
        Pixel::at(self.product, self.input, self.line, 0)
    }

    /// The tile's longest run that starts at `tap`, cut to `limit`. Advances `tap` past the uncut run.
    #[inline(always)]
    pub fn run(&self, tap: &mut Tap, limit: usize) -> Run {
        let Product { window, input, .. } = self.product;
        let (down, right) = ((tap.y * window.y.dilation) as isize, (tap.x * window.x.dilation) as isize);
        let offset = input.at([0, down, right, tap.channel as isize]).wrapping_sub(input.offset);
        let mut rows = self.corners.map(|corner| corner.wrapping_add(offset));
        if self.is_inside != [true; 2] {
            for ((row, top), left) in rows.iter_mut().zip(self.tops).zip(self.lefts) {
                let is_padding =
                    ((top + down) as usize >= window.y.input) | ((left + right) as usize >= window.x.input);
                *row = if is_padding { ZEROS.as_ptr() } else { *row };
            }
        }
        let takes_row = self.taps_touch && self.is_inside[1];
        let (taps, next) = if takes_row { (window.x.taps - tap.x, tap.next_row()) } else { (1, tap.next(window)) };
        let len = limit.min(taps * window.channels - tap.channel);
        *tap = next;
        Run { rows, len }
    }
}
