//! Products of quantized numbers, with exact sums.
//!
//! The input is first copied, less its zero point and with its padding written out (`stage`), and the weights are
//! packed likewise (`pack`). Every integer type is then an `i16`, two to a word, and goes through the same tiles as
//! floats do (`blocks`), or through one for separate channels (`depthwise`). Where the CPU has dot products of
//! bytes, those stay as they are, four to a word. A tile rescales its sums to bytes itself. On their way to anything
//! else they pass through the first-level cache (`finish`).
//!
//! Weights of four bits also have a product of their own, in which they stay that narrow (`nibbles`).

mod blocks;
mod depthwise;
mod finish;
mod levels;
mod nibbles;
mod pack;
mod stage;
#[cfg(test)]
mod tests;

use bytemuck::cast_slice;

use tensmith_lean::{divide, volume};

use self::blocks::Operands;
use self::depthwise::Depthwise;
use self::finish::Finisher;
pub use self::finish::{Bias, Finish, Output};
pub use self::levels::Levels;
pub use self::nibbles::NibbleProduct;
pub use self::pack::IntegerPacking;
use self::stage::Stage;
use super::blocks::Partition;
use super::product::Product;
use super::winograd::MAX_EXACT_SUM;
use super::{Conv, Factors, Gemm, Winograd};
use crate::vector::MAX_LANES;
use crate::{Context, Isa, Storage, Window};

/// How many columns of padding a depthwise convolution may step over, beyond the width of its input.
const MAX_OVERHANG: usize = 1 << 16;

/// The shape of an [`IntegerProduct`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Matrix products.
    Gemm(Gemm),
    /// A depthwise convolution, whose filter is `[y.taps, x.taps, channels * multiplier]`.
    #[allow(missing_docs)]
    Depthwise { window: Window, multiplier: usize },
}

impl Form {
    /// For a depthwise convolution, a dense one with the same input and output.
    fn gemm(&self) -> Gemm {
        match *self {
            Form::Gemm(gemm) => gemm,
            Form::Depthwise { window, multiplier } => {
                let filters = volume(&[window.channels, multiplier]);
                Gemm::Conv(Conv { window, filters, groups: 1, filter_strides: [0; 4] })
            }
        }
    }

    /// The most terms in a sum.
    #[inline]
    fn terms(&self) -> usize {
        match self {
            Form::Gemm(gemm) => volume(&gemm.deepest().0),
            Form::Depthwise { window, .. } => volume(&[window.y.taps, window.x.taps]),
        }
    }

    /// The window of a convolution that is not transposed.
    pub fn window(&self) -> Option<Window> {
        match *self {
            Form::Gemm(Gemm::Conv(Conv { window, .. })) | Form::Depthwise { window, .. } => Some(window),
            Form::Gemm(_) => None,
        }
    }

    /// Such a convolution, with another window.
    pub fn with_window(self, window: Window) -> Option<Form> {
        match self {
            Form::Gemm(Gemm::Conv(conv)) => Some(Form::Gemm(Gemm::Conv(Conv { window, ..conv }))),
            Form::Depthwise { multiplier, .. } => Some(Form::Depthwise { window, multiplier }),
            Form::Gemm(_) => None,
        }
    }
}

/// Integers that count steps from a zero point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Integers {
    pub storage: Storage,
    pub zero_point: i32,
}

/// What an [`IntegerProduct`] multiplies its weights by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// Quantized numbers.
    Stored(Integers),
    /// Floats, which it rounds to eight bits on a scale for each image, or for each row of a matrix.
    Rounded(Levels),
}

/// A convolution or a matrix product that is computed in integers.
#[derive(Clone, Copy, Debug)]
pub struct IntegerProduct {
    form: Form,
    input: Input,
    weights: Integers,
    stage: Stage,
    /// Whether it was made for a row or two, which take as long as fetching their weights does.
    has_few_rows: bool,
}

impl Integers {
    /// The most steps that one can be from zero, if every such count fits an `i16`.
    #[inline]
    fn reach(self) -> Option<i64> {
        let range = self.storage.range();
        let [least, greatest] = [range.min, range.max].map(|bound| bound as i32).map(i64::from);
        let [below, above] = [i64::from(self.zero_point) - least, greatest - i64::from(self.zero_point)];
        ((0..=1 << 15).contains(&below) && (0..1 << 15).contains(&above)).then_some(below.max(above))
    }
}

impl IntegerProduct {
    /// Declines an empty product, a matrix whose rows are not dense, steps that do not fit an `i16`, 16 bits on both
    /// sides, and padding that is out of all proportion.
    pub fn new(form: Form, input: Input, weights: Integers) -> Option<IntegerProduct> {
        let gemm = form.gemm();
        gemm.check_shape();
        if gemm.input_len() == 0 || gemm.output_dims().contains(&0) || form.terms() == 0 {
            return None;
        }
        let has_few_rows = match form {
            Form::Gemm(Gemm::MatMul(matmul)) => matmul.rows <= 2,
            Form::Gemm(Gemm::Conv(_)) => volume(&gemm.output_dims()[..3]) <= 2,
            _ => false,
        };
        let product = IntegerProduct { form, input, weights, stage: Stage::new(form)?, has_few_rows };
        let has_types = weights.reach().is_some()
            && match input {
                Input::Stored(input) => input.reach().is_some() && input.storage.width() * weights.storage.width() <= 2,
                Input::Rounded(_) => weights.storage.width() == 1,
            };
        let is_huge_depthwise = || {
            let Form::Depthwise { window: Window { x, .. }, .. } = form else { return false };
            form.terms() > product.safe_terms() || (x.output - 1) * x.stride > 2 * x.input + MAX_OVERHANG
        };
        (has_types && !is_huge_depthwise()).then_some(product)
    }

    /// Its shape.
    pub fn form(&self) -> Form {
        self.form
    }

    /// The product of the same weights in another shape.
    pub fn with_form(&self, form: Form) -> Option<IntegerProduct> {
        Some(IntegerProduct { has_few_rows: self.has_few_rows, ..IntegerProduct::new(form, self.input, self.weights)? })
    }

    /// What it multiplies.
    pub fn factors(&self) -> Factors {
        if self.has_bytes_alone() { Factors::Bytes } else { Factors::Halves }
    }

    /// The columns of its output, each of which has a bias and a scale.
    pub fn columns(&self) -> usize {
        self.form.gemm().output_dims()[3]
    }

    /// The greatest magnitude of a bias that may be [`Bias::Narrow`]. It is negative if none may.
    #[inline]
    pub fn max_narrow_bias(&self) -> i64 {
        i64::from(i32::MAX).saturating_sub(self.max_term().saturating_mul(self.form.terms() as i64))
    }

    /// How many words [`IntegerProduct::run`] needs as working memory.
    pub fn workspace_len(&self, cx: Context) -> usize {
        let stage = &self.stage;
        let rest = match self.form {
            Form::Gemm(_) => self.winograd(cx.isa).map_or(0, |winograd| winograd.workspace_len(cx)),
            Form::Depthwise { .. } => self.depthwise(cx.isa).workspace_len(cx),
        };
        rest + if self.is_staged() { stage.workspace_len() } else { 0 }
    }

    /// Runs the product, on weights that [`IntegerProduct::pack`] wrote for the same instruction set.
    pub fn run(
        &self,
        cx: Context,
        input: &[u8],
        packed: &[f32],
        finish: Finish,
        workspace: &mut [f32],
        output: &mut [u8],
    ) {
        let (stage, layout) = (&self.stage, self.layout(cx.isa));
        assert_eq!(packed.len(), layout.len(), "packed length");
        assert!(matches!(finish.bias, Bias::Wide(_)) || self.max_narrow_bias() >= 0, "narrow bias");
        if !self.is_staged() {
            let finisher = &Finisher::new(cx.isa, finish, stage.gemm.output_dims(), &[], output);
            return self.depthwise(cx.isa).run(cx, input, packed, finisher, workspace);
        }
        let (staging, workspace) = workspace.split_at_mut(stage.workspace_len());
        let (input, ladders) = stage.run(cx, self.input, layout.per_word, input, staging);
        let finisher = &Finisher::new(cx.isa, finish, stage.gemm.output_dims(), ladders, output);
        if let Form::Depthwise { .. } = self.form {
            return self.depthwise(cx.isa).run(cx, cast_slice(input), packed, finisher, workspace);
        }

        let is_exact = |panels| 255 * layout.heaviest_column(panels) <= MAX_EXACT_SUM;
        if let Some(winograd) = self.winograd(cx.isa).filter(|_| !finisher.is_wide() && is_exact(packed)) {
            let (panels, filters) = (layout.panels(packed, 0), self.columns());
            return winograd.run_exact(cx, input, panels, workspace, &|sums, stride, image, pixels, columns| {
                let outputs = pixels.iter().map(|pixel| (pixel * filters, image));
                // SAFETY: There is a row of these columns for each pixel, which no other call is given.
                unsafe { finisher.store(sums, stride, None, outputs, columns) };
            });
        }

        let partition = Partition::new(cx, &stage.gemm.product(0), layout.products, true);
        cx.for_each_task(layout.products * partition.len(), &|task| {
            let (index, piece) = divide(task, partition.len());
            let product = stage.gemm.product(index);
            let (rows, columns) = partition.piece(piece, &product);
            let operands = Operands {
                isa: cx.isa,
                runs: layout.runs(&product),
                product,
                input,
                image_len: stage.image_len(),
                panels: layout.panels(packed, index),
                is_narrow: layout.is_narrow,
                totals: layout.totals(packed, index),
                safe_words: if finisher.is_wide() { self.safe_terms() / layout.per_word } else { usize::MAX },
                finisher,
            };
            // SAFETY: The stage holds every window, and the lengths of the rest were checked. Products have disjoint
            // outputs, and so have their pieces.
            unsafe { operands.multiply(rows, columns) };
        });
    }

    /// Whether the input is copied first. A plain depthwise convolution does that line by line on its own.
    fn is_staged(&self) -> bool {
        !matches!((self.form, self.input), (Form::Depthwise { multiplier: 1, .. }, Input::Stored(_)))
    }

    /// A depthwise convolution, as it reads the stage or else the input.
    fn depthwise(&self, isa: Isa) -> Depthwise {
        let (gemm, input) = match self.input {
            Input::Stored(input) if !self.is_staged() => (self.form.gemm(), input),
            _ => (self.stage.gemm, Integers { storage: Storage::I16, zero_point: 0 }),
        };
        let Gemm::Conv(Conv { window, .. }) = gemm else { unreachable!("it is a convolution") };
        Depthwise { window, input, per_word: self.per_word(isa) }
    }

    #[inline]
    fn max_term(&self) -> i64 {
        let input = match self.input {
            Input::Stored(input) => input.reach(),
            Input::Rounded(_) => Some(u8::MAX.into()),
        };
        input.zip(self.weights.reach()).map(|(a, b)| a * b).expect("they were checked when the product was made")
    }

    /// The most terms whose sum is sure to fit an `i32`.
    fn safe_terms(&self) -> usize {
        (i64::from(i32::MAX) / self.max_term()) as usize
    }

    fn has_bytes_alone(&self) -> bool {
        self.weights.storage.width() == 1 && !matches!(self.input, Input::Stored(input) if input.storage.width() > 1)
    }

    /// How many elements a word holds.
    fn per_word(&self, isa: Isa) -> usize {
        if self.takes_bytes(isa) && self.winograd(isa).is_none() { 4 } else { 2 }
    }

    /// Whether pairs of weights are packed as the bytes that they are.
    fn is_narrow(&self, isa: Isa) -> bool {
        self.has_few_rows && self.has_signed_bytes() && !self.takes_bytes(isa)
    }

    fn has_signed_bytes(&self) -> bool {
        self.weights == Integers { storage: Storage::I8, zero_point: 0 }
    }

    /// Whether dot products of bytes could compute it.
    #[inline]
    fn takes_bytes(&self, isa: Isa) -> bool {
        let has_bytes = (matches!(self.form, Form::Gemm(_)) || !self.is_staged())
            && self.has_bytes_alone()
            && self.has_signed_bytes();
        // The sums start off by the input's zero point, which only cancels over the whole depth.
        let fits_at_once = self.max_term().saturating_mul(4 * self.form.terms() as i64) <= i32::MAX.into();
        isa.has_dots && has_bytes && fits_at_once
    }

    /// The convolution of pairs, if Winograd's algorithm suits its shape and types.
    #[inline]
    fn winograd(&self, isa: Isa) -> Option<Winograd> {
        let (Form::Gemm(_), Gemm::Conv(conv), false) = (self.form, self.stage.gemm, self.has_few_rows) else {
            return None;
        };
        let window = Window { channels: conv.window.channels / 2, ..conv.window };
        // Dot products of bytes take half as long as those of pairs, which leaves a gain only in a large convolution.
        let is_large = conv.window.channels.min(conv.filters) >= 64 && window.y.output * window.x.output >= 24 * 24;
        let is_paired = self.has_bytes_alone() && conv.window.channels % 2 == 0 && (is_large || !self.takes_bytes(isa));
        Winograd::new(Conv { window, ..conv }).filter(|winograd| is_paired && winograd.is_faster(isa))
    }
}

/// The stretches of a window that are contiguous once staged. Each is padded to whole words with weights of zero.
#[derive(Clone, Copy)]
struct Runs {
    /// Down and across the window.
    counts: [usize; 2],
    /// The taps in each.
    taps: usize,
    words: usize,
    per_word: usize,
}

impl Runs {
    /// With `taps_touch`, a row of taps is one run.
    fn new([y_taps, x_taps, channels]: [usize; 3], taps_touch: bool, per_word: usize) -> Runs {
        let (across, taps) = if taps_touch { (x_taps.min(1), x_taps) } else { (x_taps, 1) };
        Runs {
            counts: [y_taps, across],
            taps,
            words: (volume(&[taps, channels]) + per_word - 1) >> per_word.ilog2(),
            per_word,
        }
    }

    /// The words in all.
    fn depth(&self) -> usize {
        volume(&[self.counts[0], self.counts[1], self.words])
    }

    /// The distances between runs in a product's input, down and across, in bytes.
    fn steps(&self, Product { window, input, .. }: &Product) -> [usize; 2] {
        let steps = [window.y.dilation * input.strides[1] as usize, window.x.dilation * input.strides[2] as usize];
        steps.map(|step| (step * size_of::<f32>()) >> self.per_word.ilog2())
    }
}

/// Rounds a number of words up to whole cache lines, and so to whole vectors.
fn whole_lines(words: usize) -> usize {
    words.next_multiple_of(MAX_LANES)
}
