//! Ops that LiteRT has today, in those that it has always had.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, Dim, Layout, Shape, rule};
use tensmith_ops::{Activation, BatchMatMul, Emit, FullyConnected, Gelu, TransposeConv, Unary, UnaryKind};

use crate::repair::replace_by;

pub const RULES: &[Rule] = &[
    rule!(gelu, Rounding),
    rule!(gate_or_sign, Rounding),
    rule!(unfuse_transpose_conv, Rounding),
    rule!(unfold_batch_matmul, Rounding),
];

/// The most matrix products that one op is unfolded into.
const MAX_UNFOLDED: usize = 4096;

fn gelu(rw: &mut Rewriter, op: Gelu) -> Rewrite {
    replace_by(rw, [op.input], |[x]| {
        let gate = match op.approximate {
            true => ((x * x * 0.044715 + 1.0) * x * FRAC_2_PI.sqrt()).unary(UnaryKind::Tanh),
            false => (x * FRAC_1_SQRT_2).unary(UnaryKind::Erf),
        };
        Ok(x * (gate * 0.5 + 0.5))
    })
}

fn gate_or_sign(rw: &mut Rewriter, Unary { kind, input }: Unary) -> Rewrite {
    let dtype = rw.facts().dtype(input)?;
    rw.matches(dtype == DType::F32)?;
    match kind {
        UnaryKind::HardSwish => replace_by(rw, [input], |[x]| Ok(x * (x + 3.0).unary(UnaryKind::Relu6) / 6.0)),
        UnaryKind::Sign => replace_by(rw, [input], |[x]| Ok(x.gt(0.0).cast(dtype) - x.lt(0.0).cast(dtype))),
        _ => Err(Decline::NoMatch),
    }
}

/// The activation came last to this op, and the bias before it.
fn unfuse_transpose_conv(rw: &mut Rewriter, op: TransposeConv) -> Rewrite {
    let result = match (op.activation.unary(), op.bias) {
        (Some(kind), _) => {
            rw.emit(TransposeConv { activation: Activation::None, ..op }).and_then(|bare| rw.unary(kind, bare))
        }
        (None, Some(bias)) => rw.emit(TransposeConv { bias: None, ..op }).and_then(|bare| rw.add(bare, bias)),
        (None, None) => return Err(Decline::NoMatch),
    };
    rw.replace_root(result?)
}

/// One fully-connected op for each matrix of the batch.
fn unfold_batch_matmul(rw: &mut Rewriter, op: BatchMatMul) -> Rewrite {
    rw.matches(rw.facts().dtype(op.lhs)? == DType::F32)?;
    let shape = rw.facts().shape(rw.result())?;
    let fixed = |value| rw.facts().shape(value).ok()?.fixed().filter(|sizes| !sizes.contains(&0));
    let (lhs, rhs) =
        fixed(op.lhs).zip(fixed(op.rhs)).ok_or(Decline::Because("it can be unfolded only at fixed sizes"))?;
    let batch = Shape::from(&shape[..shape.rank() - 2]).fixed().unwrap_or_default();
    rw.require(batch.iter().product::<usize>() <= MAX_UNFOLDED, "its batch is too large to unfold")?;
    // Each operand's matrices with the depth last, in the order in which the batch takes them.
    let mut matrices = |operand, sizes: &[usize], flip: bool| {
        let (own, matrix) = sizes.split_at(sizes.len() - 2);
        let stacked = rw.reshape(operand, &[own.iter().product::<usize>(), matrix[0], matrix[1]].map(Dim::from))?;
        let stacked = rw.transpose(stacked, if flip { &[0, 2, 1] } else { &[0, 1, 2] })?;
        let mut picks = Vec::new();
        Layout::dense(own).broadcast(&batch).for_each_position(|at| picks.push(at));
        picks.into_iter().map(|at| rw.index(stacked, at as i64)).collect::<Result<Vec<_>, _>>()
    };
    let pairs = matrices(op.lhs, &lhs, op.transpose_lhs)?.into_iter().zip(matrices(op.rhs, &rhs, !op.transpose_rhs)?);
    let product = |(input, weights)| {
        rw.emit(FullyConnected { input, weights, bias: None, keep_dims: false, activation: Activation::None })
    };
    let products = pairs.map(product).collect::<Result<_, _>>()?;
    let result = rw.concat(products, 0).and_then(|rows| rw.reshape(rows, &shape))?;
    rw.replace_root(result)
}
