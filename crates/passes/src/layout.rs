//! Transpose removal. A transpose sinks through the ops that do not care about the order of axes, until it meets
//! another and the two merge. So an NCHW network, lowered op by op, keeps only the transposes at its edges.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Dim, OpId, Value, rule};
use tensmith_ops::{BatchMatMul, Binary, Concat, Emit, Gelu, LeakyRelu, Pad, Reduce, Transpose, Unary};

use crate::matching::Matching;
use crate::simplify::shapes::reshape_to_result;

pub const RULES: &[Rule] = &[
    rule!(merge_transposes, Exact),
    rule!(transpose_by_reshape, Exact),
    rule!(absorb_into_matmul, Rounding),
    rule!(sink_past_unary, Exact),
    rule!(sink_past_gelu, Exact),
    rule!(sink_past_leaky_relu, Exact),
    rule!(sink_past_binary, Exact),
    rule!(sink_past_concat, Exact),
    rule!(sink_past_pad, Exact),
    rule!(sink_past_reduction, Rounding),
];

/// The input and the order of the transpose that must define a value.
fn transposed(rw: &Rewriter, value: Value) -> Result<(Value, Vec<usize>), Decline> {
    let op: Transpose = rw.producer(value)?;
    Ok((op.input, op.permutation(&rw.facts())?.ok_or(Decline::Because("the order is not constant"))?))
}

/// Like [`transposed`], for a transpose that stands to vanish if all its readers let it past.
fn sinking(rw: &Rewriter, value: Value) -> Result<(Value, Vec<usize>), Decline> {
    /// Past this many readers it is not worth asking each.
    const MAX_READERS: usize = 16;
    let found = transposed(rw, value)?;
    let is_elementwise = |op| rw.is::<Unary>(op) || rw.is::<Binary>(op) || rw.is::<Gelu>(op) || rw.is::<LeakyRelu>(op);
    let lets_past = |op: OpId| {
        is_elementwise(op) || rw.is::<Concat>(op) || rw.is::<Pad>(op) || rw.is::<Reduce>(op) || rw.is::<Transpose>(op)
    };
    let readers = rw.uses(value);
    rw.require(
        readers.len() <= MAX_READERS && readers.iter().all(|at| lets_past(at.op)),
        "another op needs the transposed value",
    )?;
    Ok(found)
}

fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    inverse
}

fn replace_with_transposed(rw: &mut Rewriter, value: Value, order: &[usize]) -> Rewrite {
    let value = rw.transpose(value, order)?;
    rw.replace_root(value)
}

fn merge_transposes(rw: &mut Rewriter, op: Transpose) -> Rewrite {
    let ((input, first), (_, second)) = (transposed(rw, op.input)?, transposed(rw, rw.result())?);
    replace_with_transposed(rw, input, &second.iter().map(|&axis| first[axis]).collect::<Vec<_>>())
}

/// A transpose that moves only axes of size 1 moves no element.
fn transpose_by_reshape(rw: &mut Rewriter, _: Transpose) -> Rewrite {
    let (input, order) = transposed(rw, rw.result())?;
    if order.is_sorted() {
        return rw.replace_root(input);
    }
    let shape = rw.shape(input)?;
    rw.require(order.iter().filter(|&&axis| shape[axis] != Dim::Fixed(1)).is_sorted(), "it moves elements")?;
    rw.require(sinking(rw, rw.result()).is_err(), "it may yet cancel another")?;
    reshape_to_result(rw, input)
}

/// A matrix product transposes its own operands.
fn absorb_into_matmul(rw: &mut Rewriter, op: BatchMatMul) -> Rewrite {
    let swapped = |operand| {
        let (input, mut order) = transposed(rw, operand)?;
        let rank = order.len();
        order.swap(rank - 2, rank - 1);
        rw.require(order.is_sorted(), "the transpose moves a batch axis").map(|()| input)
    };
    rw.replace_root_with(match (swapped(op.lhs), swapped(op.rhs)) {
        (Ok(lhs), _) => BatchMatMul { lhs, transpose_lhs: !op.transpose_lhs, ..op },
        (_, Ok(rhs)) => BatchMatMul { rhs, transpose_rhs: !op.transpose_rhs, ..op },
        (Err(Decline::NoMatch), Err(decline)) | (Err(decline), _) => return Err(decline),
    })
}

fn sink_past_unary(rw: &mut Rewriter, op: Unary) -> Rewrite {
    sink_past_elementwise(rw, op.input)
}

fn sink_past_gelu(rw: &mut Rewriter, op: Gelu) -> Rewrite {
    sink_past_elementwise(rw, op.input)
}

fn sink_past_leaky_relu(rw: &mut Rewriter, op: LeakyRelu) -> Rewrite {
    sink_past_elementwise(rw, op.input)
}

fn sink_past_elementwise(rw: &mut Rewriter, input: Value) -> Rewrite {
    let ((input, order), root) = (sinking(rw, input)?, rw.root());
    let result = rw.emit_like(root, &[(0, input)])?[0];
    replace_with_transposed(rw, result, &order)
}

/// The operands as they were before one and the same transpose. A constant is transposed back for free.
fn before_transpose(rw: &mut Rewriter, operands: &[Value]) -> Result<(Vec<Value>, Vec<usize>), Decline> {
    let computed = operands.iter().find(|&&operand| rw.tensor(operand).is_err()).ok_or(Decline::NoMatch)?;
    let (_, order) = sinking(rw, *computed)?;
    let mut earlier = Vec::new();
    for &operand in operands {
        let shape = rw.shape(operand)?;
        rw.require(shape.rank() <= order.len(), "another operand has more axes")?;
        earlier.push(if shape.rank() == 0 {
            operand
        } else if rw.tensor(operand).is_ok() {
            let full_rank = rw.reshape(operand, &shape.padded_to(order.len()))?;
            rw.transpose(full_rank, &inverse(&order))?
        } else {
            let alike = sinking(rw, operand).ok().filter(|(_, own)| *own == order);
            alike.ok_or(Decline::Because("the operands are not transposed alike"))?.0
        });
    }
    Ok((earlier, order))
}

fn sink_past_binary(rw: &mut Rewriter, op: Binary) -> Rewrite {
    let (operands, order) = before_transpose(rw, &[op.lhs, op.rhs])?;
    let result = rw.emit(Binary { lhs: operands[0], rhs: operands[1], ..op })?;
    replace_with_transposed(rw, result, &order)
}

fn sink_past_concat(rw: &mut Rewriter, op: Concat) -> Rewrite {
    let (inputs, order) = before_transpose(rw, &op.inputs)?;
    let axis = order[tensmith_ops::axis(op.axis, order.len())?] as i32;
    let result = rw.emit(Concat { inputs, axis, ..op })?;
    replace_with_transposed(rw, result, &order)
}

fn sink_past_pad(rw: &mut Rewriter, op: Pad) -> Rewrite {
    let ((input, order), amounts) = (sinking(rw, op.input)?, rw.tensor(op.amounts)?.to_i64s());
    let amounts: Vec<_> = inverse(&order).into_iter().map(|axis| [amounts[2 * axis], amounts[2 * axis + 1]]).collect();
    let result = rw.pad(input, &amounts, op.value)?;
    replace_with_transposed(rw, result, &order)
}

fn sink_past_reduction(rw: &mut Rewriter, op: Reduce) -> Rewrite {
    let ((input, order), reduced) = (sinking(rw, op.input)?, op.reduced(&rw.facts())?.ok_or(Decline::NoMatch)?);
    let mut axes: Vec<usize> =
        order.iter().zip(reduced).filter(|(_, reduced)| *reduced).map(|(&axis, _)| axis).collect();
    axes.sort_unstable();
    let result = rw.reduce(op.kind, input, &axes, op.keep_dims)?;
    let gone = if op.keep_dims { &[] } else { &axes[..] };
    let kept = order.iter().filter(|axis| !gone.contains(axis));
    replace_with_transposed(
        rw,
        result,
        &kept.map(|&axis| axis - gone.partition_point(|&at| at < axis)).collect::<Vec<_>>(),
    )
}
