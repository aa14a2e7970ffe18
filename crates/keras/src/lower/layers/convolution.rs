//! Convolutions. Keras keeps a kernel as `[spatial axes..., inputs, outputs]`.

use tensmith_ir::{OpResult, ensure};
use tensmith_ops::{Padding, Sweep, Term};

use super::activation::activate;
use super::dense::LOW_RANK_ADAPTATION;
use super::spatial::{Space, padding};
use crate::lower::call::Call;
use crate::lower::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Conv1D" | "Conv2D" | "Conv3D" => |c| layer(c, plain),
    "Conv1DTranspose" | "Conv2DTranspose" | "Conv3DTranspose" => |c| layer(c, transposed),
    "DepthwiseConv1D" | "DepthwiseConv2D" => |c| layer(c, depthwise),
    "SeparableConv1D" | "SeparableConv2D" => |c| layer(c, separable),
    "LocallyConnected1D" | "LocallyConnected2D" => |c| layer(c, locally_connected),
};

/// How a layer's kernel moves along `rank` axes.
pub fn sweep(c: &Call, rank: usize) -> OpResult<Sweep> {
    let sweep = Sweep {
        stride: c.per_axis("strides", rank)?.unwrap_or(vec![1; rank]),
        dilation: c.per_axis("dilation_rate", rank)?.unwrap_or(vec![1; rank]),
        padding: if rank == 1 && is_causal(c) { Padding::Valid } else { padding(c)? },
    };
    ensure!(sweep.stride.iter().chain(&sweep.dilation).all(|&step| step > 0), "its steps are not positive");
    Ok(sweep)
}

/// Whether each output sees only the present and the past.
fn is_causal(c: &Call) -> bool {
    c.item("padding").as_text() == Some("causal")
}

/// The input, behind the zeros that stand for the past if the layer is causal.
fn padded<'f>(c: &Call, sweep: &Sweep, x: Term<'f>, kernel: Term<'f>) -> Term<'f> {
    if is_causal(c) { x.pad(1, (kernel.size(0) - 1.0) * f64::from(sweep.dilation[0]), 0.0, 0.0) } else { x }
}

/// Convolves an input that has its channels last, as a layer does whose kernel moves by `sweep`.
pub fn convolve<'f>(c: &Call, sweep: &Sweep, x: Term<'f>, kernel: Term<'f>, bias: Option<Term<'f>>) -> Term<'f> {
    sweep.convolve(padded(c, sweep, x, kernel), kernel, bias)
}

fn convolve_each_channel<'f>(
    c: &Call,
    sweep: &Sweep,
    x: Term<'f>,
    kernel: Term<'f>,
    bias: Option<Term<'f>>,
) -> OpResult<Term<'f>> {
    c.confirm("kernel_size", kernel, 0)?;
    c.confirm("depth_multiplier", kernel, -1)?;
    c.require("groups", 1)?;
    sweep.convolve_each_channel(padded(c, sweep, x, kernel), kernel, bias)
}

/// What sets one kind of convolution apart: from an input with its channels last, and a bias, to the sums.
type Kind = for<'f> fn(&Call<'f>, &Sweep, Term<'f>, Option<Term<'f>>) -> OpResult<Term<'f>>;

fn layer<'f>(c: &Call<'f>, kind: Kind) -> OpResult<Term<'f>> {
    let x = c.real_input()?;
    let space = Space::of(c, x.rank()?)?;
    let sums = kind(c, &sweep(c, space.rank)?, space.enter(x), c.weight_if("use_bias", "bias")?)?;
    activate(c, "activation", space.leave(sums))
}

fn plain<'f>(c: &Call<'f>, sweep: &Sweep, x: Term<'f>, bias: Option<Term<'f>>) -> OpResult<Term<'f>> {
    c.ignore(LOW_RANK_ADAPTATION);
    c.ignore(&["groups"]);
    let kernel = c.weight("kernel")?;
    c.confirm("kernel_size", kernel, 0)?;
    c.confirm("filters", kernel, -1)?;
    Ok(convolve(c, sweep, x, kernel, bias))
}

fn depthwise<'f>(c: &Call<'f>, sweep: &Sweep, x: Term<'f>, bias: Option<Term<'f>>) -> OpResult<Term<'f>> {
    convolve_each_channel(c, sweep, x, c.weight("kernel")?, bias)
}

fn separable<'f>(c: &Call<'f>, sweep: &Sweep, x: Term<'f>, bias: Option<Term<'f>>) -> OpResult<Term<'f>> {
    let pointwise = c.weight("pointwise_kernel")?;
    c.confirm("filters", pointwise, -1)?;
    let spread = convolve_each_channel(c, sweep, x, c.weight("depthwise_kernel")?, None)?;
    Ok(Sweep::dense(sweep.rank(), Padding::Same).convolve(spread, pointwise, bias))
}

/// Its kernel is `[spatial axes..., outputs, inputs]`.
fn transposed<'f>(c: &Call<'f>, sweep: &Sweep, x: Term<'f>, bias: Option<Term<'f>>) -> OpResult<Term<'f>> {
    ensure!(!is_causal(c), "{}", c.unsupported("padding"));
    c.require("groups", 1)?;
    let kernel = c.weight("kernel")?;
    c.confirm("kernel_size", kernel, 0)?;
    c.confirm("filters", kernel, -2)?;
    let extra: Option<Vec<f64>> = c.per_axis("output_padding", sweep.rank())?;

    let mut sizes = vec![x.size(0)];

    for axis in 0..sweep.rank() {
        let extent = (kernel.size(axis) - 1.0) * f64::from(sweep.dilation[axis]) + 1.0;
        let stride = f64::from(sweep.stride[axis]);
        let last_step = match (sweep.padding, &extra) {
            (Padding::Valid, None) => extent.max(stride),
            (Padding::Valid, Some(extra)) => extent + extra[axis],
            (Padding::Same, None) => extent.number(stride),
            (Padding::Same, Some(extra)) => extent.floor_mod(2.0) + extra[axis],
        };
        sizes.push(x.size(axis + 1) * stride + (last_step - stride));
    }
    sizes.push(kernel.size(-2));

    Ok(sweep.convolve_transposed(x, kernel, bias, &sizes))
}

/// Each position has a kernel of its own: `[positions, patch, outputs]`.
fn locally_connected<'f>(c: &Call<'f>, sweep: &Sweep, x: Term<'f>, bias: Option<Term<'f>>) -> OpResult<Term<'f>> {
    ensure!(sweep.padding == Padding::Valid && !is_causal(c), "{}", c.unsupported("padding"));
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
