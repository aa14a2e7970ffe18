//! Ops of two operands that broadcast.

use std::cmp::Ordering;

use tensmith_ir::{DType, Layout, OpResult, Value, ensure, op_error};
use tensmith_lean::{self as lean, Aligned, Bounded, Compare, MatMul, OnSteps, Operator, Plain, Sloped, Zip};
use tensmith_ops::{Activation, BatchMatMul, Binary, BinaryKind};

use super::product::{Multiplied, Product};
use super::scales::{bounds, multiplier, range};
use super::{Lowering, nest, typed};

pub(super) fn binary(lowering: &mut Lowering, op: Binary) -> OpResult<()> {
    let (operands, dtype) = ([op.lhs, op.rhs], lowering.dtype(op.lhs));
    if let Some(holds) = op.kind.comparison() {
        let is_plain =
            operands.iter().all(|&operand| !lowering.is_quantized(operand) && lowering.dtype(operand) == dtype);
        ensure!(is_plain, "compiled code compares only plain numbers of one type");
        let orders = [Some(Ordering::Less), Some(Ordering::Equal), Some(Ordering::Greater), None];
        let compare = Compare(orders.map(|order| holds(order).into()));
        return typed!(dtype, T in u8, i32, i64, f32 => lowering.zip::<T, u8>(operands, compare));
    }
    lowering.require_one_type(&operands)?;
    let (is_maximum, is_minimum) = (op.kind == BinaryKind::Maximum, op.kind == BinaryKind::Minimum);
    if is_maximum || op.kind == BinaryKind::LogicalOr {
        lowering.require_one_scale(&operands)?;
        typed!(dtype, T in i8, u8, i16, i32, f32 => lowering.zip::<T, T>(operands, lean::Maximum))
    } else if is_minimum || op.kind == BinaryKind::LogicalAnd {
        lowering.require_one_scale(&operands)?;
        typed!(dtype, T in i8, u8, i16, i32, f32 => lowering.zip::<T, T>(operands, lean::Minimum))
    } else if lowering.is_quantized(op.lhs) {
        quantized(lowering, &op)
    } else {
        plain(lowering, &op)
    }
}

fn plain(lowering: &mut Lowering, &Binary { kind, lhs, rhs, activation }: &Binary) -> OpResult<()> {
    let bounds = bounds(range(activation)?);
    macro_rules! same_names {
        (floats: $($float:ident),*; integers: $($integer:ident),*) => {
            match (kind, lowering.dtype(lhs), activation) {
                $((BinaryKind::$float, DType::F32, _) => lowering.zip([lhs, rhs], Bounded(lean::$float, bounds)),)*
                $((BinaryKind::$integer, DType::I32, Activation::None) => lowering.zip::<i32, i32>([lhs, rhs], lean::$integer),)*
                (_, dtype, _) => Err(op_error!("compiled code does not run it on {dtype}")),
            }
        };
    }
    same_names!(floats: Add, Div, Mul, Prelu, SquaredDifference, Sub; integers: Add, Mul, Sub)
}

fn quantized(lowering: &mut Lowering, op: &Binary) -> OpResult<()> {
    let (lhs, rhs) = (lowering.steps(op.lhs)?.scale, lowering.steps(op.rhs)?.scale);
    let (to, is_short) = (lowering.steps(lowering.result())?.scale, lowering.dtype(op.lhs) == DType::I16);
    // The common scale is as fine as an `int32` allows.
    let aligned = |sign, headroom: u32, is_squared| {
        let common = 2.0 * lhs.max(rhs);
        let result = multiplier((common / f64::from(1 << headroom)).powi(1 + i32::from(is_squared)) / to);
        Aligned { operands: [lhs, rhs].map(|scale| multiplier(scale / common)), headroom, sign, is_squared, result }
    };
    match op.kind {
        BinaryKind::Add => lowering.on_steps(op, aligned(1, if is_short { 15 } else { 20 }, false)),
        BinaryKind::Sub => lowering.on_steps(op, aligned(-1, if is_short { 15 } else { 20 }, false)),
        BinaryKind::SquaredDifference => lowering.on_steps(op, aligned(-1, if is_short { 0 } else { 7 }, true)),
        BinaryKind::Mul => lowering.on_steps(op, multiplier(lhs * rhs / to)),
        BinaryKind::Prelu => {
            lowering.on_steps(op, Sloped { below: multiplier(lhs * rhs / to), above: multiplier(lhs / to) })
        }
        _ => Err(op_error!("compiled code runs it only in floats")),
    }
}

pub(super) fn batch_matmul(lowering: &mut Lowering, op: BatchMatMul) -> OpResult<()> {
    lowering.require_one_type(&[op.lhs, op.rhs])?;
    let shape = lowering.shape(lowering.result());
    let (rank, outer) = (shape.len(), &shape[..shape.len() - 2]);
    // Each operand has the depth in place of the axis that the other gives, and stands still along that.
    let side = |operand: Value, is_transposed: bool, summed: usize| {
        let own = lowering.shape(operand);
        let mut view = Layout::dense(&own).broadcast(&[outer, &own[own.len() - 2..]].concat());
        if is_transposed {
            view = view.permuted(&Vec::from_iter((0..rank - 2).chain([rank - 1, rank - 2])));
        }
        let (depth, stride) = (view.shape[summed], view.strides[summed] as usize);
        (view.sliced(summed, 0, 1, 1).broadcast(&shape), depth, stride)
    };
    let ((lhs, depth, left), (rhs, _, right)) =
        (side(op.lhs, op.transpose_lhs, rank - 1), side(op.rhs, op.transpose_rhs, rank - 2));
    let (nest, product) =
        (nest([lhs, rhs])?, Product { input: op.lhs, weights: op.rhs, bias: None, activation: Activation::None });
    typed!(lowering.dtype(op.lhs), T in f32, i8, i16 => {
        let (zeros, finish) = ([T::zero(lowering, op.lhs)?, T::zero(lowering, op.rhs)?], T::finish(lowering, product, 0..1)?);
        let (inputs, output) = ([op.lhs, op.rhs].map(|operand| lowering.span(operand)), lowering.output());
        lowering.call(MatMul { inputs, output, nest, depth, strides: [left, right], zeros, finish })
    })
}

impl Lowering<'_> {
    fn zip<I: Plain, O: Plain>(
        &mut self,
        operands: [Value; 2],
        operator: impl Operator<I, O> + 'static,
    ) -> OpResult<()> {
        operands.into_iter().for_each(|operand| self.allow_in_place(operand));
        let (nest, inputs) = (self.broadcast(operands)?, operands.map(|operand| self.span(operand)));
        let output = self.output();
        self.call(Zip { inputs, output, nest, operator })
    }

    fn on_steps(&mut self, op: &Binary, operator: impl Operator<i32, i32> + 'static) -> OpResult<()> {
        let zero_points = [self.steps(op.lhs)?.zero_point, self.steps(op.rhs)?.zero_point];
        let operator = OnSteps { zero_points, operator, grid: self.grid(self.result(), range(op.activation)?)? };
        typed!(self.dtype(op.lhs), T in i8, i16 => self.zip::<T, T>([op.lhs, op.rhs], operator))
    }
}
