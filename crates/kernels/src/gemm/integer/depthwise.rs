//! Depthwise convolution of integers, with channels in the lanes.
//!
//! For each line of the output, the lines that it reads are first woven into words: a word holds one channel of one
//! column, from as many lines as it has room for. One dot product then takes a whole column of a 3x3 window of bytes.

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;

use bytemuck::{cast, cast_slice, cast_slice_mut};

use tensmith_lean::volume;

use super::blocks::BLOCK_WIDTH;
use super::finish::{Finisher, WideSums};
use super::{Integers, whole_lines};
use crate::context::{Shared, nth_share, split};
use crate::format::{Element, with_element};
use crate::gemm::tile::{Pairs, Quads, Requantize, Terms};
use crate::scratch::Scratch;
use crate::vector::{InputByte, Kernel, MAX_LANES, Vector, inlined};
use crate::{Axis, Context, Isa, Window};

/// The neighbours that share the loads of their weights.
const PIXELS: usize = 7;

/// A depthwise convolution with no multiplier, which is not empty.
pub(super) struct Depthwise {
    pub window: Window,
    pub input: Integers,
    pub per_word: usize,
}

impl Depthwise {
    /// The lines of words that a line of the output reads.
    fn layers(&self) -> usize {
        (self.window.y.taps + self.per_word - 1) >> self.per_word.ilog2()
    }

    /// The words that each channel has when packed: what its sum starts from, and then each layer's taps.
    pub fn block_len(&self) -> usize {
        1 + volume(&[self.layers(), self.window.x.taps])
    }

    /// What stands for zero in a word.
    fn woven_zero(&self) -> i32 {
        if self.per_word == 4 { self.input.staged_zero() } else { 0 }
    }

    /// Packs a filter of `[y.taps, x.taps, channels]`, a vector of channels after another.
    pub fn pack(&self, isa: Isa, mut filter: impl Iterator<Item = i16>, packed: &mut [f32]) {
        let (Window { y, x, channels, .. }, lanes, bits) = (self.window, isa.widths().vector, 32 / self.per_word);
        let (packed, zero) = (cast_slice_mut::<f32, i32>(packed), self.woven_zero());
        packed.fill(0);
        for (down, across) in (0..y.taps).flat_map(|down| (0..x.taps).map(move |across| (down, across))) {
            let (word, shift) = (1 + down / self.per_word * x.taps + across, down % self.per_word * bits);
            for (block, channels) in packed.chunks_exact_mut(self.block_len() * lanes).zip(split(0..channels, lanes)) {
                for (lane, weight) in filter.by_ref().take(channels.len()).map(i32::from).enumerate() {
                    block[lane] -= zero * weight;
                    block[word * lanes + lane] |= (weight & ((1 << bits) - 1)) << shift;
                }
            }
        }
    }

    /// The columns in a line of words, padding included.
    fn span(&self) -> usize {
        let x = self.window.x;
        (x.output - 1) * x.stride + (x.taps - 1) * x.dilation + 1
    }

    /// The words in a layer, and in a vector after them that may be written, read and ignored.
    fn layer_len(&self) -> usize {
        whole_lines(volume(&[self.span(), self.window.channels]) + MAX_LANES)
    }

    fn task_count(&self, cx: Context) -> usize {
        let Window { batch, y, x, channels } = self.window;
        cx.task_count(volume(&[batch, y.output, x.output, channels]).saturating_mul(self.block_len()) / 4)
    }

    pub fn workspace_len(&self, cx: Context) -> usize {
        volume(&[self.task_count(cx), self.layers(), self.layer_len()])
    }

    /// Runs it on weights that [`Depthwise::pack`] wrote. The finisher must have its output.
    pub fn run(&self, cx: Context, input: &[u8], packed: &[f32], finisher: &Finisher, workspace: &mut [f32]) {
        let (Window { batch, y, x, channels }, tasks) = (self.window, self.task_count(cx));
        assert!(
            input.len() >= volume(&[batch, y.input, x.input, channels, self.input.storage.width()]),
            "input length"
        );
        let (workspace, room) = (&mut workspace[..self.workspace_len(cx)], self.layers() * self.layer_len());
        let workspace = Shared(workspace.as_mut_ptr());
        cx.for_each_task(tasks, &|task| {
            let words = workspace.get().wrapping_add(task * room);
            for line in nth_share(task, tasks, batch * y.output, 1) {
                let (image, top) = (line / y.output, y.origin(line % y.output));
                with_element!(self.input.storage, T => {
                    let image = &cast_slice::<u8, T>(input)[image * y.input * x.input * channels..];
                    cx.isa.run(Weave { depthwise: self, image, top, words });
                });
                // SAFETY: The task has its own words, which have just been woven, and its own lines of the output.
                unsafe { self.finish_line(cx.isa, words, packed, finisher, [image, line]) };
            }
        });
    }

    /// # Safety
    /// `words` must have the layers of this line, and nothing else may be using it in the output.
    unsafe fn finish_line(&self, isa: Isa, words: *const f32, packed: &[f32], finisher: &Finisher, at: [usize; 2]) {
        let (Window { x, channels, .. }, [image, line]) = (self.window, at);
        let sum = |pixels, channels, to| {
            let part = Part { depthwise: self, words, packed, pixels, channels, to };
            match self.per_word {
                4 => Quads::dispatch(isa, Sums::<Quads>(part, PhantomData)),
                _ => Pairs::dispatch(isa, Sums::<Pairs>(part, PhantomData)),
            }
        };
        if let Some(bytes) = finisher.requantize(0) {
            return sum(0..x.output, 0..channels, To::Bytes(bytes, line * x.output * channels));
        }
        let (mut scratch, mut wide) = (Scratch::<{ PIXELS * BLOCK_WIDTH }>::new(), MaybeUninit::uninit());
        let (sums, mut wide) = (scratch.start(), finisher.is_wide().then(|| wide.write(WideSums::ZERO)));
        for pixels in split(0..x.output, PIXELS) {
            for block in split(0..channels, BLOCK_WIDTH) {
                sum(pixels.clone(), block.clone(), To::Scratch(sums));
                let outputs = pixels.clone().map(|pixel| ((line * x.output + pixel) * channels, image));
                // SAFETY: The scratch has these sums, and the caller vouches for the output.
                unsafe {
                    match &mut wide {
                        Some(wide) => finisher.store_wide(wide, sums.cast(), outputs, block),
                        None => finisher.store(sums.cast(), BLOCK_WIDTH, None, outputs, block),
                    }
                }
            }
        }
    }
}

/// Weaves the layers of the windows whose first line is `top`. `words` must have room for them.
struct Weave<'a, T> {
    depthwise: &'a Depthwise,
    image: &'a [T],
    top: isize,
    words: *mut f32,
}

impl<T: Element> Kernel for Weave<'_, T> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        match self.depthwise.per_word {
            4 if size_of::<T>() == 1 => self.layers::<V, 8>(),
            _ => self.layers::<V, 16>(),
        }
    }
}

impl<T: Element> Weave<'_, T> {
    /// Gives each line so many `BITS` of a word.
    #[inline(always)]
    fn layers<V: Vector, const BITS: usize>(self) {
        let Depthwise { window: Window { y, x, channels, .. }, input, .. } = *self.depthwise;
        let (span, per_word) = (self.depthwise.span(), 32 / BITS);
        let [first, end] = [0, x.input].map(|edge| (edge as isize + x.padding).clamp(0, span as isize) as usize);
        // The parts of a word are added up as numbers with no sign, so that none borrows from the next.
        let (ones, is_signed) = if BITS == 8 { (0x0101_0101_i32, InputByte::MIN != 0) } else { (0x0001_0001, true) };
        let half = i32::from(is_signed) << (BITS - 1);
        let (zeros, signs) = ((self.depthwise.woven_zero() + half).wrapping_mul(ones), half.wrapping_mul(ones));
        let inside = if first < end { y.taps_inside(self.top) } else { 0..0 };
        for layer in 0..self.depthwise.layers() {
            let taps = inside.start.max(layer * per_word)..inside.end.min((layer + 1) * per_word);
            let words = self.words.wrapping_add(layer * self.depthwise.layer_len());
            let top = self.top.wrapping_add_unsigned(taps.start * y.dilation) as usize;
            let corner = top.wrapping_mul(x.input).wrapping_add(first).wrapping_add_signed(-x.padding);
            let lines = Lines {
                first: self.image.as_ptr().wrapping_add(corner.wrapping_mul(channels)),
                step: y.dilation.wrapping_mul(x.input * channels),
                shift: (taps.start % per_word * BITS) as i32,
                base: taps
                    .clone()
                    .fold(zeros, |base, tap| base.wrapping_sub(input.zero_point << (tap % per_word * BITS))),
                signs,
                to: words.wrapping_add(first * channels),
                len: (end - first) * channels,
            };
            // SAFETY: The lines have the columns inside, and the layer has room for all and for a vector more. What is
            // written past one stretch is overwritten by the next.
            unsafe {
                let pad = inlined!(|columns: Range<usize>| {
                    for at in (columns.start * channels..columns.end * channels).step_by(V::LANES) {
                        V::splat(cast(zeros ^ signs)).store(words.add(at));
                    }
                });
                pad(0..first);
                match taps.len() {
                    0 => pad(first..end),
                    1 => lines.weave::<V, BITS, 1>(),
                    3 if BITS == 8 => lines.weave::<V, BITS, 3>(),
                    4 if BITS == 8 => lines.weave::<V, BITS, 4>(),
                    _ => lines.weave::<V, BITS, 2>(),
                }
                pad(end..span);
            }
        }
    }
}

/// The lines of a layer that are no padding, and where their words go.
struct Lines<T> {
    first: *const T,
    step: usize,
    /// The bit of a word at which the first line starts.
    shift: i32,
    /// What a word is if all lines are zero, and the bits of it that are flipped last.
    base: i32,
    signs: i32,
    to: *mut f32,
    len: usize,
}

impl<T: Element> Lines<T> {
    /// # Safety
    /// So many lines must have `len` elements, and `to` room for as many words in whole vectors.
    #[inline(always)]
    unsafe fn weave<V: Vector, const BITS: usize, const COUNT: usize>(&self) {
        // SAFETY: The caller vouches for the memory.
        let weave = inlined!(|at: usize, count: usize| unsafe {
            let mut word = V::splat_i32(0);
            for line in 0..COUNT {
                let elements = T::load_up_to::<V>(self.first.add(line * self.step + at), count);
                word = word.add_i32(elements.shift_left_i32((line * BITS) as i32));
            }
            let word = word.shift_left_i32(self.shift & 31).add_i32(V::splat_i32(self.base));
            word.xor(V::splat_i32(self.signs)).store(self.to.add(at));
        });
        let rest = self.len % V::LANES;
        for at in (0..self.len - rest).step_by(V::LANES) {
            weave(at, V::LANES);
        }
        if rest > 0 {
            weave(self.len - rest, rest);
        }
    }
}

/// Where sums go.
#[derive(Clone, Copy)]
enum To {
    /// To the line that starts at this offset.
    Bytes(Requantize, usize),
    /// To a row of a block for each of at most [`PIXELS`] pixels.
    Scratch(*mut f32),
}

/// Some pixels of a line, and some of their channels from the start of a vector on. `words` must have its layers.
struct Part<'a> {
    depthwise: &'a Depthwise,
    words: *const f32,
    packed: &'a [f32],
    pixels: Range<usize>,
    channels: Range<usize>,
    to: To,
}

struct Sums<'a, T>(Part<'a>, PhantomData<T>);

impl<T: Terms> Kernel for Sums<'_, T> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        // With its steps as constants, the usual windows are unrolled, and neighbours share their loads.
        match self.0.depthwise.window.x {
            Axis { taps: 3, stride: 1, dilation: 1, .. } if (3..PIXELS).contains(&self.0.pixels.len()) => {
                self.in_groups::<V, 3>([3, 1, 1]);
            }
            x if self.0.pixels.len() < PIXELS => self.in_groups::<V, 1>([x.taps, x.stride, x.dilation]),
            Axis { taps: 3, stride: 1, dilation: 1, .. } => self.in_groups::<V, PIXELS>([3, 1, 1]),
            Axis { taps: 3, stride: 2, dilation: 1, .. } => self.in_groups::<V, PIXELS>([3, 2, 1]),
            Axis { taps: 5, stride: 1, dilation: 1, .. } => self.in_groups::<V, PIXELS>([5, 1, 1]),
            x => self.in_groups::<V, PIXELS>([x.taps, x.stride, x.dilation]),
        }
    }
}

impl<T: Terms> Sums<'_, T> {
    /// There must be a whole group of pixels. The last overlaps the one before, if need be.
    #[inline(always)]
    fn in_groups<V: Vector, const GROUP: usize>(&self, [taps, stride, dilation]: [usize; 3]) {
        let Part { depthwise, words, packed, ref pixels, channels: ref block, to } = self.0;
        let (channels, layers, layer_len) = (depthwise.window.channels, depthwise.layers(), depthwise.layer_len());
        for lanes in split(block.clone(), V::LANES) {
            let (channel, count) = (lanes.start, lanes.len());
            // SAFETY: The layers have a whole vector for each tap, as the weights do, and these outputs exist.
            unsafe {
                let weights = packed.as_ptr().add(channel * depthwise.block_len());
                let (mut start, mut scales) = (V::load(weights), V::splat(0.0));
                if let To::Bytes(bytes, _) = to {
                    start = start.add_i32(V::load_up_to(bytes.bias.add(channel), count));
                    scales = V::load_up_to(bytes.scales.add(channel), count);
                }
                for group in 0..pixels.len().div_ceil(GROUP) {
                    let first = (pixels.start + group * GROUP).min(pixels.end - GROUP);
                    let (mut sums, mut weights) = ([start; GROUP], weights.add(V::LANES));
                    let mut corner = words.add(first * stride * channels + channel);
                    for _ in 0..layers {
                        for tap in 0..taps {
                            for (pixel, sum) in sums.iter_mut().enumerate() {
                                let input = V::load(corner.add((pixel * stride + tap * dilation) * channels));
                                *sum = T::accumulate(input, V::load(weights.add(tap * V::LANES)), *sum);
                            }
                        }
                        (corner, weights) = (corner.wrapping_add(layer_len), weights.add(taps * V::LANES));
                    }
                    let sums = (first..).zip(sums);
                    match to {
                        To::Bytes(bytes, line) if count == V::LANES => {
                            for (pixel, sum) in sums {
                                bytes.store(sum, scales, line + pixel * channels + channel, V::LANES);
                            }
                        }
                        To::Bytes(bytes, line) => {
                            for (pixel, sum) in sums {
                                bytes.store(sum, scales, line + pixel * channels + channel, count);
                            }
                        }
                        To::Scratch(rows) => {
                            for (pixel, sum) in sums {
                                sum.store(rows.add((pixel - pixels.start) * BLOCK_WIDTH + channel - block.start));
                            }
                        }
                    }
                }
            }
        }
    }
}
