//! Convolutions. Keras keeps a kernel as `[spatial axes..., inputs, outputs]`.

use tensmith_ir::{OpResult, ensure};
use tensmith_ops::{Activation, Conv2D, Conv3D, DepthwiseConv2D, Padding, Term, TransposeConv, TransposeConv3D};

use super::activation::activate;
use super::dense::LOW_RANK_ADAPTATION;
use super::spatial::{Space, as_images, padding, widened};
use crate::lower::call::Call;
use crate::lower::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Conv1D" | "Conv2D" | "Conv3D" => |c| layer(c, plain),
    "Conv1DTranspose" | "Conv2DTranspose" | "Conv3DTranspose" => |c| layer(c, transposed),
    "DepthwiseConv1D" | "DepthwiseConv2D" => |c| layer(c, depthwise),
    "SeparableConv1D" | "SeparableConv2D" => |c| layer(c, separable),
    "LocallyConnected1D" | "LocallyConnected2D" => |c| layer(c, locally_connected),
};

/// How a kernel moves over an input that has its channels last.
pub struct Sweep {
    stride: Vec<i32>,
    dilation: Vec<i32>,
    padding: Padding,
    /// Whether each output sees only the present and the past.
    is_causal: bool,
}

impl Sweep {
    /// As a layer's options say.
    pub fn of(c: &Call, rank: usize) -> OpResult<Self> {
        let is_causal = rank == 1 && c.item("padding").as_text() == Some("causal");
        let sweep = Self {
            stride: c.per_axis("strides", rank)?.unwrap_or(vec![1; rank]),
            dilation: c.per_axis("dilation_rate", rank)?.unwrap_or(vec![1; rank]),
            padding: if is_causal { Padding::Valid } else { padding(c)? },
            is_causal,
        };
        ensure!(sweep.stride.iter().chain(&sweep.dilation).all(|&step| step > 0), "its steps are not positive");
        Ok(sweep)
    }

    /// One that keeps the input's sizes.
    pub fn dense(rank: usize) -> Self {
        Self { stride: vec![1; rank], dilation: vec![1; rank], padding: Padding::Same, is_causal: false }
    }

    pub fn convolve<'f>(&self, x: Term<'f>, kernel: Term<'f>, bias: Option<Term<'f>>) -> Term<'f> {
        let (bias, padding, activation) = (bias.map(|bias| bias.value), self.padding, Activation::None);
        if self.rank() == 3 {
            let (stride, dilation) = (widened(&self.stride), widened(&self.dilation));
            return x.graph.emit(Conv3D {
                input: x.value,
                filter: kernel.value,
                bias,
                stride,
                dilation,
                padding,
                activation,
            });
        }
        let (stride, dilation) = (widened(&self.stride), widened(&self.dilation));
        let filter = self.planar(kernel).move_axis(-1, 0).value;
        as_images(self.padded(x, kernel), self.rank(), |x| {
            x.graph.emit(Conv2D { input: x.value, filter, bias, stride, dilation, padding, activation })
        })
    }

    fn convolve_each_channel<'f>(
        &self,
        c: &Call,
        x: Term<'f>,
        kernel: Term<'f>,
        bias: Option<Term<'f>>,
    ) -> OpResult<Term<'f>> {
        c.confirm("kernel_size", kernel, 0)?;
        c.confirm("depth_multiplier", kernel, -1)?;
        c.require("groups", 1)?;
        let (stride, dilation) = (widened(&self.stride), widened(&self.dilation));
        let (bias, padding, activation) = (bias.map(|bias| bias.value), self.padding, Activation::None);
        let multiplier = c.get_or("depth_multiplier", 1)?;
        let filter = self.planar(kernel).merge(2..4).expand(0).value;
        Ok(as_images(self.padded(x, kernel), self.rank(), |x| {
            x.graph.emit(DepthwiseConv2D {
                input: x.value,
                filter,
                bias,
                stride,
                dilation,
                padding,
                multiplier,
                activation,
            })
        }))
    }

    fn rank(&self) -> usize {
        self.stride.len()
    }

    /// A kernel with two spatial axes.
    fn planar<'f>(&self, kernel: Term<'f>) -> Term<'f> {
        if self.rank() == 1 { kernel.expand(0) } else { kernel }
    }

    fn padded<'f>(&self, x: Term<'f>, kernel: Term<'f>) -> Term<'f> {
        if self.is_causal { x.pad(1, (kernel.size(0) - 1.0) * f64::from(self.dilation[0]), 0.0, 0.0) } else { x }
    }
}

/// What sets one kind of convolution apart: from an input with its channels last, and a bias, to the sums.
type Kind = for<'f> fn(&Call<'f>, &Sweep, Term<'f>, Option<Term<'f>>) -> OpResult<Term<'f>>;

fn layer<'f>(c: &Call<'f>, kind: Kind) -> OpResult<Term<'f>> {
    let x = c.real_input()?;
    let space = Space::of(c, x.rank()?)?;
    let sums = kind(c, &Sweep::of(c, space.rank)?, space.enter(x), c.weight_if("use_bias", "bias")?)?;
    activate(c, "activation", space.leave(sums))
}

fn plain<'f>(c: &Call<'f>, sweep: &Sweep, x: Term<'f>, bias: Option<Term<'f>>) -> OpResult<Term<'f>> {
    c.ignore(LOW_RANK_ADAPTATION);
    c.ignore(&["groups"]);
    let kernel = c.weight("kernel")?;
    c.confirm("kernel_size", kernel, 0)?;
    c.confirm("filters", kernel, -1)?;
    Ok(sweep.convolve(x, kernel, bias))
}

fn depthwise<'f>(c: &Call<'f>, sweep: &Sweep, x: Term<'f>, bias: Option<Term<'f>>) -> OpResult<Term<'f>> {
    sweep.convolve_each_channel(c, x, c.weight("kernel")?, bias)
}

fn separable<'f>(c: &Call<'f>, sweep: &Sweep, x: Term<'f>, bias: Option<Term<'f>>) -> OpResult<Term<'f>> {
    let pointwise = c.weight("pointwise_kernel")?;
    c.confirm("filters", pointwise, -1)?;
    let spread = sweep.convolve_each_channel(c, x, c.weight("depthwise_kernel")?, None)?;
    Ok(Sweep::dense(sweep.rank()).convolve(spread, pointwise, bias))
}

/// Its kernel is `[spatial axes..., outputs, inputs]`.
fn transposed<'f>(c: &Call<'f>, sweep: &Sweep, x: Term<'f>, bias: Option<Term<'f>>) -> OpResult<Term<'f>> {
    ensure!(!sweep.is_causal, "{}", c.unsupported("padding"));
    c.require("groups", 1)?;
    let mut kernel = c.weight("kernel")?;
    c.confirm("kernel_size", kernel, 0)?;
    c.confirm("filters", kernel, -2)?;
    let extra: Option<Vec<f64>> = c.per_axis("output_padding", sweep.rank())?;

    let mut sizes = vec![x.size(0)];
    sizes.extend((sweep.rank() == 1).then(|| c.graph.int(1)));
    for axis in 0..sweep.rank() {
        kernel = kernel.spread(axis, i64::from(sweep.dilation[axis]) - 1, 0.0);
        let (extent, stride) = (kernel.size(axis), f64::from(sweep.stride[axis]));
        let last_step = match (sweep.padding, &extra) {
            (Padding::Valid, None) => extent.max(stride),
            (Padding::Valid, Some(extra)) => extent + extra[axis],
            (Padding::Same, None) => extent.number(stride),
            (Padding::Same, Some(extra)) => extent.floor_mod(2.0) + extra[axis],
        };
        sizes.push(x.size(axis + 1) * stride + (last_step - stride));
    }
    sizes.push(kernel.size(-2));

    let output_shape = c.graph.vector(&sizes).value;
    let (bias, padding, activation) = (bias.map(|bias| bias.value), sweep.padding, Activation::None);
    if sweep.rank() == 3 {
        let (input, filter, stride) = (x.value, kernel.value, widened(&sweep.stride));
        return Ok(c.graph.emit(TransposeConv3D {
            output_shape,
            filter,
            input,
            bias,
            stride,
            dilation: [1; 3],
            padding,
            activation,
        }));
    }
    let (filter, stride) = (sweep.planar(kernel).move_axis(2, 0).value, widened(&sweep.stride));
    Ok(as_images(x, sweep.rank(), |x| {
        c.graph.emit(TransposeConv { output_shape, filter, input: x.value, bias, stride, padding, activation })
    }))
}

/// Each position has a kernel of its own: `[positions, patch, outputs]`.
fn locally_connected<'f>(c: &Call<'f>, sweep: &Sweep, x: Term<'f>, bias: Option<Term<'f>>) -> OpResult<Term<'f>> {
    ensure!(sweep.padding == Padding::Valid && !sweep.is_causal, "{}", c.unsupported("padding"));
    c.require("implementation", 1)?;
    c.choice("data_format", &[("channels_last", ())])?;
    let kernel = c.weight("kernel")?;
    c.confirm("filters", kernel, -1)?;
    let rank = sweep.rank();
    let extents: Vec<i64> = c.per_axis("kernel_size", rank)?.ok_or_else(|| c.unsupported("kernel_size"))?;

    // Each spatial axis becomes a position and an offset, and the offsets then move behind the positions.
    let mut patches = x;
    for axis in (0..rank).rev() {
        let (extent, stride) = (c.graph.int(extents[axis]), f64::from(sweep.stride[axis]));
        let starts = ((x.size(axis + 1) - extent).floor_div(stride) + 1.0).iota() * stride;
        patches = patches.take(axis + 1, starts.expand(1) + extent.iota());
    }
    let patches = if rank == 2 { patches.move_axis(2, 3) } else { patches };
    let positions: Vec<Term> = (1..=rank).map(|axis| patches.size(axis)).collect();
    let rows = patches.merge(rank + 1..2 * rank + 2).merge(1..rank + 1);
    let sums = c.graph.einsum("bpi,pio->bpo", &[rows, kernel]).regroup(1..2, &positions);
    Ok(bias.map_or(sums, |bias| sums + bias))
}
