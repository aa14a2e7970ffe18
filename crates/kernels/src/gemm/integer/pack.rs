//! Packs integer weights into the panels that floats have, with a word of several weights in place of each float.

use core::marker::PhantomData;
use core::ops::Range;

use bytemuck::{Pod, cast, cast_slice, cast_slice_mut, pod_read_unaligned};

use tensmith_lean::volume;

use super::{Form, Input, IntegerProduct, Integers, Runs, whole_lines};
use crate::context::{Shared, split};
use crate::format::Element;
use crate::gemm::Gemm;
use crate::gemm::pack::Rows;
use crate::gemm::product::Product;
use crate::gemm::tile::MAX_PANEL;
use crate::scratch::Scratch;
use crate::vector::{Kernel, Vector};
use crate::{Context, Isa, Storage};

/// How many words of each column are gathered before they are transposed.
const LINE_WORDS: usize = 128;

/// Where things lie among the packed words. Each product has a total for each column, and then its panels.
///
/// With four weights to a word, the total is what cancels the input's zero point, or one of 1 if each image has its own.
/// With two, it is the greater of the sums of the positive and of the negative weights, if Winograd's algorithm may
/// want to know.
pub(super) struct Layout {
    pub products: usize,
    pub per_word: usize,
    /// Whether two words of weights take the room of one.
    pub is_narrow: bool,
    taps_touch: bool,
    totals_len: usize,
    panels_len: usize,
}

impl Layout {
    pub fn len(&self) -> usize {
        volume(&[self.products, self.stride()])
    }

    fn stride(&self) -> usize {
        self.totals_len + self.panels_len
    }

    pub fn runs(&self, Product { window, .. }: &Product) -> Runs {
        Runs::new([window.y.taps, window.x.taps, window.channels], self.taps_touch, self.per_word)
    }

    pub fn panels<'a>(&self, packed: &'a [f32], product: usize) -> &'a [f32] {
        &packed[product * self.stride() + self.totals_len..][..self.panels_len]
    }

    /// The totals of a product with four weights to a word.
    pub fn totals<'a>(&self, packed: &'a [f32], product: usize) -> Option<&'a [f32]> {
        (self.per_word == 4).then(|| &packed[product * self.stride()..][..self.totals_len])
    }

    /// The greatest total of a 3x3 convolution with two weights to a word.
    pub fn heaviest_column(&self, packed: &[f32]) -> i64 {
        cast_slice::<f32, i32>(&packed[..self.totals_len]).iter().copied().max().unwrap_or(0).into()
    }
}

/// All that the packing of an [`IntegerProduct`] depends on. Two that agree in this can share packed weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IntegerPacking {
    /// Without the sizes that packing ignores.
    form: Form,
    input: Input,
    weights: Integers,
    per_word: usize,
    is_narrow: bool,
}

impl IntegerProduct {
    /// How its weights are packed for an instruction set.
    pub fn packing(&self, isa: Isa) -> IntegerPacking {
        let form = match self.form {
            Form::Gemm(gemm) => Form::Gemm(gemm.packing()),
            Form::Depthwise { window, multiplier } => Form::Depthwise { window: window.without_image(), multiplier },
        };
        let Self { input, weights, .. } = *self;
        IntegerPacking { form, input, weights, per_word: self.per_word(isa), is_narrow: self.is_narrow(isa) }
    }

    /// How many words the weights take when packed.
    pub fn packed_len(&self, isa: Isa) -> usize {
        self.layout(isa).len()
    }

    /// Packs the weights, which need not be aligned. It is best if `packed` starts on a cache line.
    pub fn pack(&self, cx: Context, weights: &[u8], packed: &mut [f32]) {
        let layout = self.layout(cx.isa);
        assert_eq!(packed.len(), layout.len(), "packed length");
        match self.weights.storage {
            Storage::I8 => self.pack_as::<i8>(cx, &layout, weights, packed),
            Storage::U8 => self.pack_as::<u8>(cx, &layout, weights, packed),
            _ => self.pack_as::<i16>(cx, &layout, weights, packed),
        }
    }

    #[inline(always)]
    pub(super) fn layout(&self, isa: Isa) -> Layout {
        let (per_word, is_narrow, lanes) = (self.per_word(isa), self.is_narrow(isa), isa.widths().vector);
        let Form::Gemm(gemm) = self.form else {
            let panels_len = volume(&[self.depthwise(isa).block_len(), self.columns().next_multiple_of(lanes)]);
            return Layout { products: 1, per_word, is_narrow, taps_touch: false, totals_len: 0, panels_len };
        };
        let taps_touch = !matches!(gemm, Gemm::Conv(conv) if conv.groups > 1 || conv.window.x.dilation > 1);
        let (dims, columns) = gemm.deepest();
        let panels_len = volume(&[Runs::new(dims, taps_touch, per_word).depth(), columns.next_multiple_of(lanes)]);
        let (totals_len, panels_len) = (whole_lines(columns), panels_len >> u32::from(is_narrow));
        Layout { products: gemm.product_count(), per_word, is_narrow, taps_touch, totals_len, panels_len }
    }

    fn pack_as<T: Element>(&self, cx: Context, layout: &Layout, weights: &[u8], packed: &mut [f32]) {
        let zero_point = self.weights.zero_point as i16;
        let steps = move |weight: &[u8]| (pod_read_unaligned::<T>(weight).to_i32() as i16).wrapping_sub(zero_point);
        let Form::Gemm(gemm) = self.form else {
            let filter =
                weights[..volume(&[self.form.terms(), self.columns(), size_of::<T>()])].chunks_exact(size_of::<T>());
            return self.depthwise(cx.isa).pack(cx.isa, filter.map(steps), packed);
        };
        let (panel_width, cost) = (cx.isa.widths().panel, 4 * packed.len());
        let panels = gemm.deepest().1.div_ceil(panel_width);
        let is_3x3 = matches!(gemm, Gemm::Conv(conv) if [conv.window.y.taps, conv.window.x.taps] == [3, 3]);
        let packed = Shared(packed.as_mut_ptr());
        cx.for_each_range(layout.products * panels, cost, &|tasks| {
            let mut lines = [[0.0; LINE_WORDS]; MAX_PANEL];
            for (index, panel) in tasks.map(|task| (task / panels, task % panels)) {
                let (product, first) = (&gemm.product(index), panel * panel_width);
                let (runs, columns) = (layout.runs(product), panel_width.min(product.columns - first));
                let start = packed.get().wrapping_add(index * layout.stride());
                let to =
                    start.wrapping_add(layout.totals_len + ((first * runs.depth()) >> u32::from(layout.is_narrow)));
                let (mut sums, lines) = ([[0; 2]; MAX_PANEL], &mut lines[..columns]);
                let wanted = (is_3x3 || layout.per_word == 4).then_some(&mut sums);
                let panel =
                    Panel { product, runs, first, weights, lines, sums: wanted, to, is_narrow: layout.is_narrow };
                match layout.per_word {
                    4 => cx.isa.run(Gather::<T, _>(panel, |weight: &[u8]| steps(weight) as i8, PhantomData)),
                    _ => cx.isa.run(Gather::<T, _>(panel, steps, PhantomData)),
                }
                let padded = if first + columns == product.columns { layout.totals_len - first } else { columns };
                for (column, &[positive, negative]) in sums[..padded].iter().enumerate() {
                    let total = match self.input {
                        Input::Stored(input) if layout.per_word == 4 => input.staged_zero() * (negative - positive),
                        Input::Rounded(_) if layout.per_word == 4 => negative - positive,
                        _ => positive.max(negative),
                    };
                    // SAFETY: The length was checked, and each panel has its own totals.
                    unsafe { start.add(first + column).write(cast(total)) };
                }
            }
        });
    }
}

/// A panel to be packed. `to` must have room for it, and be this task's alone.
struct Panel<'a> {
    product: &'a Product,
    runs: Runs,
    /// The first of its columns.
    first: usize,
    weights: &'a [u8],
    /// One for each column.
    lines: &'a mut [[f32; LINE_WORDS]],
    /// For each column, the sum of its positive weights and that of its negative ones, if they are wanted.
    sums: Option<&'a mut [[i32; 2]; MAX_PANEL]>,
    to: *mut f32,
    is_narrow: bool,
}

impl Panel<'_> {
    /// Transposes the lines into some of its rows.
    #[inline(always)]
    fn store_lines<V: Vector>(&self, rows: Range<usize>) {
        let (from, column_stride, columns) = (self.lines.as_ptr().cast(), LINE_WORDS as isize, self.lines.len());
        let mut wide = Scratch::<{ LINE_WORDS * MAX_PANEL }>::new();
        let (to, places) = if self.is_narrow { (wide.start(), 0..rows.len()) } else { (self.to, rows.clone()) };
        Rows { from, row_stride: 1, column_stride, rows: places, columns, depth: self.runs.depth(), to }.run::<V>();
        if self.is_narrow {
            let row_len = 2 * columns.next_multiple_of(V::LANES);
            for at in 0..rows.len() * row_len {
                // SAFETY: The scratch has just been given these rows, and the panel has room for them as bytes.
                unsafe {
                    self.to.cast::<i8>().add(rows.start * row_len + at).write(to.cast::<i16>().add(at).read() as i8)
                }
            }
        }
    }
}

/// Packs a panel of weights of type `T`, with a function from the bytes of one to what is packed.
struct Gather<'a, T, F>(Panel<'a>, F, PhantomData<T>);

impl<T, U: Pod + Into<i16>, F: Fn(&[u8]) -> U> Kernel for Gather<'_, T, F> {
    #[inline(always)]
    fn run<V: Vector>(mut self) {
        let Panel { product, runs, .. } = self.0;
        for run in 0..runs.counts[0] * runs.counts[1] {
            for elements in split(0..runs.taps * product.window.channels, LINE_WORDS * runs.per_word) {
                let first_row = run * runs.words + elements.start / runs.per_word;
                let words = elements.len().div_ceil(runs.per_word);
                self.0.lines.iter_mut().for_each(|line| line[words - 1] = 0.0);
                self.fill_lines([run / runs.counts[1], run % runs.counts[1]], elements);
                self.add_up_lines(words);
                self.0.store_lines::<V>(first_row..first_row + words);
            }
        }
    }
}

impl<T, U: Pod + Into<i16>, F: Fn(&[u8]) -> U> Gather<'_, T, F> {
    /// Reads some elements of the run that starts at a tap into each column's line.
    #[inline(always)]
    fn fill_lines(&mut self, [y, x]: [usize; 2], elements: Range<usize>) {
        let Gather(Panel { product, runs, first, weights, lines, .. }, convert, _) = self;
        let (channels, view, width) = (product.window.channels, &product.weights, size_of::<T>());
        // Taps that follow each other in the source are read as one.
        let stretch = if view.strides[2..] == [channels as isize, 1] { runs.taps * channels } else { channels };
        let mut at = elements.start;
        while at < elements.end {
            let len = (stretch - at % stretch).min(elements.end - at);
            let mut from = view.at([*first, y, x + at / channels, at % channels].map(|index| index as isize));
            for line in lines.iter_mut() {
                let line = &mut cast_slice_mut::<f32, U>(line)[at - elements.start..][..len];
                match view.strides[3] as usize {
                    1 => {
                        let weights = weights[from * width..][..len * width].chunks_exact(width);
                        line.iter_mut().zip(weights).for_each(|(to, weight)| *to = convert(weight));
                    }
                    step => {
                        let weight = |at: usize| &weights[(from + at * step) * width..][..width];
                        line.iter_mut().enumerate().for_each(|(at, to)| *to = convert(weight(at)));
                    }
                }
                from = from.wrapping_add_signed(view.strides[0]);
            }
            at += len;
        }
    }

    #[inline(always)]
    fn add_up_lines(&mut self, words: usize) {
        let Panel { lines, sums: Some(sums), .. } = &mut self.0 else { return };
        for (line, [positive, negative]) in lines.iter().zip(sums.iter_mut()) {
            let (mut sum, mut magnitude) = (0, 0);
            for &weight in cast_slice::<f32, U>(&line[..words]) {
                sum += i32::from(weight.into());
                magnitude += i32::from(weight.into().unsigned_abs());
            }
            *positive = positive.saturating_add((magnitude + sum) / 2);
            *negative = negative.saturating_add((magnitude - sum) / 2);
        }
    }
}
