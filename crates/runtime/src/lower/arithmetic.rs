//! Elementwise ops, pooling, resizing and reductions.

use tensmith_kernels::{self as kernels, Broadcast, Clamp, Reduction, Storage};
use tensmith_ops::{
    Activation, Binary, BinaryKind, Gelu, LeakyRelu, Pool2D, PoolKind, Reduce, ReduceKind, Resize, ResizeKind, Softmax,
    Unary, UnaryKind,
};

use super::Lowering;
use crate::node::{Kernel, Node};

/// An image of fewer elements is reduced by one thread.
const MIN_LARGE_IMAGE: usize = 16 << 10;

pub(crate) fn unary_function(kind: UnaryKind) -> Option<kernels::Unary> {
    Some(match kind {
        UnaryKind::Abs => kernels::Unary::Abs,
        UnaryKind::Ceil => kernels::Unary::Ceil,
        UnaryKind::Cos => kernels::Unary::Cos,
        UnaryKind::Elu => kernels::Unary::Elu,
        UnaryKind::Erf => kernels::Unary::Erf,
        UnaryKind::Erfc => kernels::Unary::Erfc,
        UnaryKind::Exp => kernels::Unary::Exp,
        UnaryKind::Floor => kernels::Unary::Floor,
        UnaryKind::HardSwish => kernels::Unary::HardSwish,
        UnaryKind::Log => kernels::Unary::Log,
        UnaryKind::Logistic => kernels::Unary::Logistic,
        UnaryKind::Neg => kernels::Unary::Neg,
        UnaryKind::Round => kernels::Unary::Round,
        UnaryKind::Rsqrt => kernels::Unary::Rsqrt,
        UnaryKind::Sign => kernels::Unary::Sign,
        UnaryKind::Sin => kernels::Unary::Sin,
        UnaryKind::Softplus => kernels::Unary::Softplus,
        UnaryKind::Sqrt => kernels::Unary::Sqrt,
        UnaryKind::Square => kernels::Unary::Square,
        UnaryKind::Tanh => kernels::Unary::Tanh,
        _ => kind.range().map(|(min, max)| kernels::Unary::Clamp(Clamp { min: min as f32, max: max as f32 }))?,
    })
}

pub(super) fn unary(lowering: &Lowering) -> Option<Vec<Node>> {
    let Unary { kind, input } = lowering.view()?;
    lowering.float_node(Kernel::Unary(unary_function(kind)?, input), Activation::None)
}

pub(super) fn gelu(lowering: &Lowering) -> Option<Vec<Node>> {
    let Gelu { input, approximate } = lowering.view()?;
    let function = if approximate { kernels::Unary::GeluTanh } else { kernels::Unary::Gelu };
    lowering.float_node(Kernel::Unary(function, input), Activation::None)
}

pub(super) fn leaky_relu(lowering: &Lowering) -> Option<Vec<Node>> {
    let LeakyRelu { input, alpha } = lowering.view()?;
    lowering.float_node(Kernel::Unary(kernels::Unary::LeakyRelu(alpha), input), Activation::None)
}

pub(super) fn binary_function(kind: BinaryKind) -> Option<kernels::Binary> {
    Some(match kind {
        BinaryKind::Add => kernels::Binary::Add,
        BinaryKind::Div => kernels::Binary::Div,
        BinaryKind::Maximum => kernels::Binary::Maximum,
        BinaryKind::Minimum => kernels::Binary::Minimum,
        BinaryKind::Mul => kernels::Binary::Mul,
        BinaryKind::Prelu => kernels::Binary::Prelu,
        BinaryKind::SquaredDifference => kernels::Binary::SquaredDifference,
        BinaryKind::Sub => kernels::Binary::Sub,
        _ => return None,
    })
}

pub(super) fn binary(lowering: &Lowering) -> Option<Vec<Node>> {
    of_two(lowering, lowering.view()?)
}

fn of_two(lowering: &Lowering, Binary { kind, lhs, rhs, activation }: Binary) -> Option<Vec<Node>> {
    let shapes = Box::new(Broadcast::new(&lowering.shape(lhs)?, &lowering.shape(rhs)?)?);
    lowering.float_node(
        Kernel::Binary { function: binary_function(kind)?, shapes, operands: [lhs, rhs], formats: None },
        activation,
    )
}

/// Squares and cubes, as in a variance or a GELU that is spelled out.
pub(super) fn power(lowering: &Lowering) -> Option<Vec<Node>> {
    let Binary { kind: BinaryKind::Pow, lhs, rhs, activation } = lowering.view()? else { return None };
    let exponent = lowering.cx.constant(rhs).filter(|exponent| exponent.count() == 1 && lowering.is_float(rhs))?;
    let function = match exponent.to_reals()[0] {
        2.0 => kernels::Unary::Square,
        3.0 => kernels::Unary::Cube,
        _ => return None,
    };
    lowering.float_node(Kernel::Unary(function, lhs), activation)
}

pub(super) fn floor_div(lowering: &Lowering) -> Option<Vec<Node>> {
    let Binary { kind: BinaryKind::FloorDiv, lhs, rhs, .. } = lowering.view()? else { return None };
    let mut nodes = of_two(lowering, Binary::new(BinaryKind::Div, lhs, rhs))?;
    nodes[0].activation = Some(kernels::Unary::Floor);
    Some(nodes)
}

pub(super) fn pool(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: Pool2D = lowering.view()?;
    lowering.float_node(pooling(lowering, &op, Storage::F32)?, op.activation)
}

pub(super) fn pooling(lowering: &Lowering, op: &Pool2D, storage: Storage) -> Option<Kernel> {
    let window = Lowering::window(op.windows().ok()?, lowering.dims(op.input)?, lowering.result_shape())?;
    match op.kind {
        PoolKind::Max => Some(Kernel::MaxPool(window, storage, op.input)),
        PoolKind::Average => Some(Kernel::AveragePool(window, storage, op.input)),
        PoolKind::RootMeanSquare => None,
    }
}

pub(super) fn resize(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: Resize = lowering.view()?;
    let dims = lowering.dims(op.input)?;
    let sources = Box::new([1, 2].map(|axis| op.sources(dims[axis], lowering.result_shape()[axis])));
    let is_bilinear = op.kind == ResizeKind::Bilinear;
    lowering.float_node(Kernel::Resize { input: op.input, dims, sources, is_bilinear }, Activation::None)
}

pub(super) fn softmax(lowering: &Lowering) -> Option<Vec<Node>> {
    let Softmax { input, beta } = lowering.view()?;
    lowering.float_node(Kernel::Softmax { input, beta }, Activation::None)
}

pub(super) fn reduce(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: Reduce = lowering.view()?;
    let kernel = match reduction(lowering, &op)? {
        (_, stages) if stages.is_empty() => Kernel::Identity(op.input),
        (reduction, stages) => {
            Kernel::Reduce { reduction, input: op.input, storage: Storage::F32, stages, formats: None }
        }
    };
    lowering.float_node(kernel, Activation::None)
}

/// Takes a stage for each run of neighbouring axes that are reduced, if there are no more than two.
pub(super) fn reduction(lowering: &Lowering, op: &Reduce) -> Option<(Reduction, Vec<[usize; 3]>)> {
    let reduction = match op.kind {
        ReduceKind::Max => Reduction::Max,
        ReduceKind::Mean => Reduction::Mean,
        ReduceKind::Min => Reduction::Min,
        ReduceKind::Sum => Reduction::Sum,
        _ => return None,
    };
    let shape = lowering.shape(op.input)?;
    let axes: Vec<_> = shape.iter().zip(op.reduced(&lowering.cx).ok()??).filter(|&(&size, _)| size > 1).collect();
    let (mut outer, mut inner, mut stages) = (1, shape.iter().product::<usize>(), Vec::new());
    for run in axes.chunk_by(|(_, a), (_, b)| a == b) {
        let len: usize = run.iter().map(|&(size, _)| size).product();
        inner /= len;
        if run[0].1 { stages.push([outer, len, inner]) } else { outer *= len }
    }
    // A large image is reduced line by line first, so that each thread keeps to the lines that it has computed.
    if let (&[[1, len, inner @ (2..)]], &[(&lines, true), (_, true), ..]) = (&stages[..], &axes[..])
        && len * inner >= MIN_LARGE_IMAGE
    {
        stages = vec![[lines, len / lines, inner], [1, lines, inner]];
    }
    (stages.len() <= 2).then_some((reduction, stages))
}
