//! Convolutions of each kind, and fully-connected layers.

use tensmith_ir::{OpResult, Tensor, Value, ensure};
use tensmith_lean::{Axis, Convolution, Depthwise, QUAD, Sliding, Span};
use tensmith_ops::{Conv2D, DepthwiseConv2D, FullyConnected, Pad, TransposeConv, Window};

use super::product::{Multiplied, Product};
use super::{Lowering, typed};

/// One call of [`Convolution`].
struct Pass {
    /// `[filters, ..., depth]`
    filters: Tensor,
    sliding: Sliding,
    /// How many channels the input has.
    channels: usize,
    /// Which group of those it reads, and of the result's it gives.
    group: usize,
    /// Where the first pixel that it gives begins, and how far apart its images, rows and pixels are.
    start: usize,
    strides: [usize; 3],
}

impl Pass {
    /// One that gives each pixel of a result that has `width` channels.
    fn dense(filters: Tensor, sliding: Sliding, channels: usize, width: usize) -> Self {
        let strides = [sliding.y.output * sliding.x.output * width, sliding.x.output * width, width];
        Self { filters, sliding, channels, group: 0, start: 0, strides }
    }
}

pub(super) fn conv(lowering: &mut Lowering, op: Conv2D) -> OpResult<()> {
    let (input, sliding) = lowering.sliding(op.input, op.windows(&lowering.cx)?)?;
    let (filters, channels) = (lowering.weights(op.filter, 0)?, lowering.shape(input)[3]);
    let (count, groups) = (filters.shape()[0], channels / filters.shape()[3]);
    let group = |group| {
        let own = filters.sliced(0, group * count / groups, count / groups, 1);
        Pass { group, ..Pass::dense(own, sliding, channels, count) }
    };
    let product = Product { input, weights: op.filter, bias: op.bias, activation: op.activation };
    lowering.convolve(product, &Vec::from_iter((0..groups).map(group)))
}

pub(super) fn fully_connected(lowering: &mut Lowering, op: FullyConnected) -> OpResult<()> {
    let FullyConnected { input, weights, bias, activation, .. } = op;
    let filters = lowering.weights(weights, 0)?;
    let (units, depth) = (filters.shape()[0], filters.shape()[1]);
    let sliding = Sliding { batch: lowering.count(input) / depth, y: Axis::pointwise(1), x: Axis::pointwise(1) };
    lowering.convolve(Product { input, weights, bias, activation }, &[Pass::dense(filters, sliding, depth, units)])
}

/// The pixels that have one remainder by the strides are a plain convolution with some of the taps, reversed.
pub(super) fn transpose_conv(lowering: &mut Lowering, op: TransposeConv) -> OpResult<()> {
    let (windows, filters) = (op.windows(&lowering.cx)?, lowering.weights(op.filter, 0)?);
    let (from, to) = (lowering.shape(op.input), lowering.shape(lowering.result()));
    let [down, across] = windows.map(|window| window.stride as usize);
    let phase = |filters: &Tensor, axis: usize, remainder: usize| {
        let (window, stride) = (windows[axis - 1], windows[axis - 1].stride as usize);
        let reach = remainder + window.overhang(to[axis] as i64).0 as usize;
        let taps = (window.size as usize).saturating_sub(reach % stride).div_ceil(stride);
        let (output, padding) =
            ((to[axis] - remainder).div_ceil(stride), taps as isize - 1 - (reach / stride) as isize);
        let last = reach % stride + taps.saturating_sub(1) * stride;
        let own = Axis { input: from[axis], output, taps, stride: 1, dilation: 1, padding };
        (filters.sliced(axis, last, taps, -(stride as isize)), own)
    };
    let pass = |(row, column)| {
        let (filters, y) = phase(&filters, 1, row);
        let (filters, x) = phase(&filters, 2, column);
        let (start, strides) =
            ((row * to[2] + column) * to[3], [to[1] * to[2], down * to[2], across].map(|pixels| pixels * to[3]));
        Pass { filters, sliding: Sliding { batch: from[0], y, x }, channels: from[3], group: 0, start, strides }
    };
    let remainders = (0..down.min(to[1])).flat_map(|row| (0..across.min(to[2])).map(move |column| (row, column)));
    let product = Product { input: op.input, weights: op.filter, bias: op.bias, activation: op.activation };
    lowering.convolve(product, &Vec::from_iter(remainders.map(pass)))
}

pub(super) fn depthwise(lowering: &mut Lowering, op: DepthwiseConv2D) -> OpResult<()> {
    let (input, sliding) = lowering.sliding(op.input, op.windows(&lowering.cx)?)?;
    let (filters, channels) = (lowering.weights(op.filter, 3)?, lowering.shape(input)[3]);
    let (count, product) =
        (filters.shape()[3], Product { input, weights: op.filter, bias: op.bias, activation: op.activation });
    if channels == 1 {
        return lowering.convolve(product, &[Pass::dense(filters.permuted(&[3, 1, 2, 0]), sliding, 1, count)]);
    }
    lowering.require_one_type(&[input])?;
    lowering.allow_sliding_overlap(input, sliding, false);
    typed!(lowering.dtype(input), T in f32, i8, i16 => {
        let (zero, finish) = (T::zero(lowering, input)?, T::finish(lowering, product, 0..count)?);
        let (input, output, weights) = (lowering.span(input), lowering.output(), lowering.constants_of(&filters.bytes()));
        lowering.call(Depthwise { input, output, weights, sliding, channels, multiplier: count / channels, zero, finish })
    })
}

impl Lowering<'_> {
    fn convolve(&mut self, product: Product, passes: &[Pass]) -> OpResult<()> {
        self.require_one_type(&[product.input])?;
        if let [only] = passes
            && only.sliding.places() * only.filters.shape()[0] == self.count(self.result())
        {
            self.allow_sliding_overlap(product.input, only.sliding, true);
        }
        let patch = |pass: &Pass| pass.filters.shape()[1..].iter().product::<usize>().next_multiple_of(QUAD);
        let staged = passes.iter().map(|pass| pass.sliding.places().min(2) * patch(pass)).max().unwrap_or(0);
        typed!(self.dtype(product.input), T in f32, i8, i16 => {
            let scratch = self.scratch(staged);
            passes.iter().try_for_each(|pass| self.pass::<T>(product, pass, scratch))
        })
    }

    fn pass<T: Multiplied>(&mut self, product: Product, pass: &Pass, scratch: Span<T::Factor>) -> OpResult<()> {
        let Pass { sliding, channels, group, start, strides, .. } = *pass;
        let &[filters, .., depth] = pass.filters.shape() else { unreachable!("filters have several axes") };
        let kernel = Convolution::<T> {
            input: self.span(product.input).skip(group * depth),
            output: self.output().skip(start + group * filters),
            weights: self.packed(&pass.filters),
            scratch,
            sliding,
            channels,
            depth,
            filters,
            output_strides: strides,
            zero: T::zero(self, product.input)?,
            finish: T::finish(self, product, group * filters..(group + 1) * filters)?,
        };
        self.call(kernel)
    }

    /// The images that `windows` read to give the result, and how they slide over those.
    pub(super) fn sliding(&self, input: Value, windows: [Window; 2]) -> OpResult<(Value, Sliding)> {
        let (images, margins) = self.unpadded(input).unwrap_or((input, [0; 2]));
        let [padded, from, to] = [input, images, self.result()].map(|value| self.shape(value));
        let [y, x] = [1, 2].map(|axis| {
            let window = windows[axis - 1];
            let [taps, stride, dilation] = [window.size, window.stride, window.dilation].map(|size| size as usize);
            let padding = (window.overhang(padded[axis] as i64).0 + margins[axis - 1]) as isize;
            Axis { input: from[axis], output: to[axis], taps, stride, dilation, padding }
        });
        let fits = |axis: Axis| axis.output * axis.stride + axis.taps * axis.dilation < 1 << 29;
        ensure!(fits(y) && fits(x), "its window is too large");
        Ok((images, Sliding { batch: from[0], y, x }))
    }

    /// For images with a margin of zeros that only convolutions read: those without it, and its top and left widths.
    pub(super) fn unpadded(&self, padded: Value) -> Option<(Value, [i64; 2])> {
        let module = self.module;
        let Pad { input, amounts, value: None, .. } = module.view(module.producer(padded)?)? else { return None };
        let [0, 0, top, _, left, _, 0, 0] = self.cx.ints(amounts)?[..] else { return None };
        let convolves = |op| module.is::<Conv2D>(op) || module.is::<DepthwiseConv2D>(op);
        let is_absorbed = module.uses(padded).iter().all(|at| at.operand == 0 && convolves(at.op));
        let is_alike = module.ty(input).element() == module.ty(padded).element() && self.check(input).is_ok();
        (is_absorbed && is_alike).then_some((input, [top, left]))
    }

    /// Lets the result trail the window. If a patch `is_staged`, its own results may overwrite it.
    pub(super) fn allow_sliding_overlap(&mut self, input: Value, sliding: Sliding, is_staged: bool) {
        let width = self.dtype(input).width();
        let from = self.count(input) / (sliding.batch * sliding.y.input * sliding.x.input) * width;
        let (to, ahead) = (self.count(self.result()) / sliding.places() * width, usize::from(is_staged));
        let (mut below, mut above) = (0, 0);
        for place in 0..sliding.places() {
            let read = sliding.patch(sliding.position(place)).pixels;
            if !read.is_empty() {
                below = below.max(((place + 1 - ahead) * to).saturating_sub(read.start * from));
                above = above.max((read.end * from).saturating_sub((place + ahead) * to));
            }
        }
        self.allow_overlap(input, below, above);
    }
}
