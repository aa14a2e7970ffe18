//! Copies a product's input into the form that its tiles read: dense images, with every window inside them.

use bytemuck::{cast_slice, cast_slice_mut};

use super::levels::{Ladder, nearest, staged_zero};
use super::{Form, Input, Integers, whole_lines};
use crate::format::{Element, with_element};
use crate::gemm::{Conv, Gemm};
use crate::vector::{InputByte, Kernel, MAX_LANES, Vector, inlined};
use crate::{Axis, Context, Window};

/// The most elements in a stage. A huge dilation can ask for any number.
const MAX_LEN: usize = 1 << 31;

/// Which positions along an axis of the input are staged. Those outside it are padding.
#[derive(Clone, Copy, Debug)]
struct Span {
    input: usize,
    first: isize,
    step: usize,
    len: usize,
}

impl Span {
    const ONE: Span = Span { input: 1, first: 0, step: 1, len: 1 };

    /// What a convolution reads, and its axis over that.
    fn of_windows(axis: Axis) -> (Span, Axis) {
        let (step, stride) = if axis.taps == 1 { (axis.stride, 1) } else { (1, axis.stride) };
        let len = (axis.output - 1) * stride + (axis.taps - 1) * axis.dilation + 1;
        (Span { input: axis.input, first: -axis.padding, step, len }, Axis { input: len, stride, padding: 0, ..axis })
    }

    /// What a transposed convolution reads, and its axis over that.
    fn of_transposed(axis: Axis) -> (Span, Axis) {
        let reaches = [axis.padding + 1 - axis.taps as isize, axis.padding + axis.output as isize - 1];
        let [first, last] = reaches.map(|reach| reach.div_euclid(axis.stride as isize));
        let (len, padding) = ((last + 1 - first) as usize, axis.padding - first * axis.stride as isize);
        (Span { input: axis.input, first, step: 1, len }, Axis { input: len, padding, ..axis })
    }

    /// The first staged position that is at or past `position` of the input.
    fn reaching(&self, position: usize) -> usize {
        ((position as isize - self.first).max(0) as usize).div_ceil(self.step).min(self.len)
    }

    fn source(&self, position: usize) -> usize {
        (position * self.step).wrapping_add_signed(self.first)
    }
}

/// The staged input of a product. A row of a matrix counts as an image of one pixel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stage {
    /// The product, as it reads the stage.
    pub gemm: Gemm,
    images: usize,
    spans: [Span; 2],
    channels: usize,
    /// How many times each channel is staged.
    repeats: usize,
}

impl Stage {
    /// Fails if the rows of a matrix are not dense, or if the stage is too large.
    pub fn new(form: Form) -> Option<Stage> {
        let repeats = if let Form::Depthwise { multiplier, .. } = form { multiplier } else { 1 };
        let of_conv = |conv: Conv, span: fn(Axis) -> (Span, Axis), gemm: fn(Conv) -> Gemm| {
            let Window { batch, y, x, channels } = conv.window;
            let [(rows, y), (columns, x)] = [y, x].map(span);
            let gemm = gemm(Conv { window: Window { batch, y, x, channels: channels * repeats }, ..conv });
            Stage { gemm, images: batch, spans: [rows, columns], channels, repeats }
        };
        let stage = match form.gemm() {
            Gemm::Conv(conv) => of_conv(conv, Span::of_windows, Gemm::Conv),
            Gemm::TransposeConv(conv) => of_conv(conv, Span::of_transposed, Gemm::TransposeConv),
            gemm @ Gemm::MatMul(matmul) => {
                let ([outer @ .., step], channels) = (matmul.input_strides, matmul.depth);
                let is_dense = (step == 1 || channels == 1) && outer.iter().all(|stride| stride % channels == 0);
                let images = is_dense.then(|| gemm.input_len() / channels)?;
                Stage { gemm, images, spans: [Span::ONE; 2], channels, repeats }
            }
        };
        let dims = [stage.images, stage.spans[0].len, stage.spans[1].len, stage.channels, repeats];
        dims.into_iter().try_fold(1, usize::checked_mul).is_some_and(|len| len <= MAX_LEN).then_some(stage)
    }

    /// The elements in an image.
    pub fn image_len(&self) -> usize {
        self.spans[0].len * self.line_len()
    }

    fn line_len(&self) -> usize {
        self.spans[1].len * self.channels * self.repeats
    }

    /// Whether it has just the elements of the input, in their order.
    fn is_plain(&self) -> bool {
        self.repeats == 1 && self.spans.iter().all(|span| (span.first, span.step, span.len) == (0, 1, span.input))
    }

    /// The words of the images, and of a vector after them that a tile may read and ignore.
    fn images_len(&self) -> usize {
        whole_lines((self.images * self.image_len()).div_ceil(2) + MAX_LANES)
    }

    /// The words that [`Stage::run`] needs.
    pub fn workspace_len(&self) -> usize {
        self.images_len() + whole_lines(self.images * size_of::<Ladder>() / size_of::<f32>())
    }

    /// Gives the staged words, and for rounded floats each image's ladder.
    ///
    /// With four to a word, elements are bytes that keep a zero point. With two, they are `i16` steps from it.
    pub fn run<'a>(
        &self,
        cx: Context,
        kind: Input,
        per_word: usize,
        input: &[u8],
        workspace: &'a mut [f32],
    ) -> (&'a [f32], &'a [Ladder]) {
        let (words, levels) = workspace.split_at_mut(self.images_len());
        let levels = match kind {
            Input::Stored(integers @ Integers { storage, zero_point }) => {
                with_element!(storage, T => if per_word == 4 {
                    let offset = integers.staged_zero() - zero_point;
                    let shifted = |_| (move |x: T| (x.to_i32() + offset) as u8, integers.staged_zero() as u8);
                    self.copy(cx, cast_slice(input), shifted, cast_slice_mut(words));
                } else {
                    let steps = |_| (move |x: T| (x.to_i32() as i16).wrapping_sub(zero_point as i16), 0);
                    self.copy(cx, cast_slice(input), steps, cast_slice_mut(words));
                });
                &[][..]
            }
            Input::Rounded(kind) => {
                let (input, levels) = (cast_slice(input), &mut levels.as_chunks_mut().0[..self.images]);
                kind.find(cx, input, self.spans[0].input * self.spans[1].input * self.channels, levels);
                let steps = |image: usize| {
                    let ladder = levels[image];
                    (move |x: f32| nearest(ladder, x), 0)
                };
                let shifted = |image: usize| {
                    let (ladder, zero) = (levels[image], staged_zero(levels[image]) as u8);
                    (move |x: f32| (nearest(ladder, x) as u8).wrapping_add(zero), zero)
                };
                match per_word {
                    4 => self.copy(cx, input, shifted, cast_slice_mut(words)),
                    _ => self.copy(cx, input, steps, cast_slice_mut(words)),
                }
                levels
            }
        };
        (words, levels)
    }

    /// Stages each image with the function and the padding that `converter` gives for it.
    fn copy<T: Copy + Sync, U: Copy + Send + Sync, F: Fn(T) -> U>(
        &self,
        cx: Context,
        input: &[T],
        converter: impl Fn(usize) -> (F, U) + Sync,
        staged: &mut [U],
    ) {
        let staged = &mut staged[..self.images * self.image_len()];
        // Short lines are slow, and without padding or a scale for each image there need be none.
        if self.is_plain() && (self.images == 1 || size_of::<T>() < size_of::<f32>()) {
            return cx.for_each_rows(staged, 1, staged.len() / 4, &|first, to| {
                cx.isa.run(CopyLine { from: &input[first..][..to.len()], convert: converter(0).0, to });
            });
        }
        cx.for_each_rows(staged, self.line_len(), staged.len(), &|first, lines| {
            cx.isa.run(CopyLines { stage: self, input, converter: &converter, first, lines });
        });
    }
}

impl Integers {
    /// The zero point of bytes, once they are moved into the range of an [`InputByte`].
    pub(super) fn staged_zero(self) -> i32 {
        self.zero_point - self.storage.range().min as i32 + i32::from(InputByte::MIN)
    }
}

/// Stages some elements. Its loop is plain, for the compiler to vectorize.
struct CopyLine<'a, T, U, F> {
    from: &'a [T],
    convert: F,
    to: &'a mut [U],
}

impl<T: Copy, U, F: Fn(T) -> U> Kernel for CopyLine<'_, T, U, F> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        self.to.iter_mut().zip(self.from).for_each(|(to, &from)| *to = (self.convert)(from));
    }
}

/// Stages some lines.
struct CopyLines<'a, T, U, C> {
    stage: &'a Stage,
    input: &'a [T],
    converter: C,
    first: usize,
    lines: &'a mut [U],
}

impl<T: Copy, U: Copy, F: Fn(T) -> U, C: Fn(usize) -> (F, U)> Kernel for CopyLines<'_, T, U, C> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Stage { spans: [y, x], channels, repeats, .. } = *self.stage;
        let (inside, pixel_len) = (x.reaching(0)..x.reaching(x.input), channels * repeats);
        let (mut image, mut row) = (self.first / y.len, self.first % y.len);
        for line in self.lines.chunks_exact_mut(x.len * pixel_len) {
            let (convert, padding) = (self.converter)(image);
            if y.source(row) >= y.input || inside.is_empty() {
                line.fill(padding);
            } else {
                let copy = inlined!(|from: &[T], to: &mut [U]| CopyLine { from, convert: &convert, to }.run::<V>());
                let from =
                    &self.input[((image * y.input + y.source(row)) * x.input + x.source(inside.start)) * channels..];
                let (before, rest) = line.split_at_mut(inside.start * pixel_len);
                let (to, after) = rest.split_at_mut(inside.len() * pixel_len);
                before.fill(padding);
                after.fill(padding);
                if x.step == 1 && repeats == 1 {
                    copy(&from[..to.len()], to);
                } else {
                    for (to, from) in to.chunks_exact_mut(pixel_len).zip(from.chunks(x.step * channels)) {
                        match repeats {
                            1 => copy(from, to),
                            _ => to.chunks_exact_mut(repeats).zip(from).for_each(|(to, &from)| to.fill(convert(from))),
                        }
                    }
                }
            }
            (image, row) = if row + 1 < y.len { (image, row + 1) } else { (image + 1, 0) };
        }
    }
}
