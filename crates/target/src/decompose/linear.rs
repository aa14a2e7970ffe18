//! Pooling and normalization as if of images, and products and searches in the types that only arithmetic takes.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, rule};
use tensmith_ops::{Activation, ArgKind, ArgReduce, BatchMatMul, LocalResponseNorm, Pool2D, Pool3D, ReduceKind};

use crate::repair::replace_by;

pub const RULES: &[Rule] = &[
    rule!(pool_planes_then_depth, Rounding),
    rule!(multiply_and_sum, Exact),
    rule!(find_extreme, Exact),
    rule!(normalize_as_images, Exact),
];

/// A window's share that lies on the volume is a box, so an average of averages is the average.
fn pool_planes_then_depth(rw: &mut Rewriter, op: Pool3D) -> Rewrite {
    replace_by(rw, [op.input], |[volumes]| {
        let pool = |input, size, stride| {
            let (kind, padding, activation) = (op.kind.planar(), op.padding, Activation::None);
            volumes.graph.emit(Pool2D { kind, input, size, stride, padding, activation })
        };
        let [batch, depth, _, _, channels] = volumes.dims()?;
        let planes = pool(volumes.merge(0..2).value, [op.size[1], op.size[2]], [op.stride[1], op.stride[2]]);
        let columns = planes.reshape(&[batch, depth, planes.count(1..3), channels]);
        Ok(pool(columns.value, [op.size[0], 1], [op.stride[0], 1]).regroup(2..3, &[planes.size(1), planes.size(2)]))
    })
}

fn multiply_and_sum(rw: &mut Rewriter, op: BatchMatMul) -> Rewrite {
    let dtype = rw.facts().dtype(rw.result())?;
    rw.matches(dtype.is_integer())?;
    replace_by(rw, [op.lhs, op.rhs], |[lhs, rhs]| {
        let lhs = if op.transpose_lhs { lhs.transposed() } else { lhs };
        let rhs = if op.transpose_rhs { rhs } else { rhs.transposed() };
        Ok((lhs.cast(dtype).expand(-2) * rhs.cast(dtype).expand(-3)).sum(-1))
    })
}

fn find_extreme(rw: &mut Rewriter, op: ArgReduce) -> Rewrite {
    rw.matches(rw.facts().dtype(op.input)?.is_integer())?;
    let axis = rw.facts().int(op.axis).ok_or(Decline::Because("its axis is not constant"))? as i32;
    let kind = if op.kind == ArgKind::Max { ReduceKind::Max } else { ReduceKind::Min };
    replace_by(rw, [op.input], |[input]| {
        let is_extreme = input.eq(input.reduce(kind, [axis], true)).cast(DType::I32);
        Ok(input.graph.emit(ArgReduce { kind: ArgKind::Max, input: is_extreme.value, ..op }))
    })
}

fn normalize_as_images(rw: &mut Rewriter, op: LocalResponseNorm) -> Rewrite {
    rw.matches(rw.facts().dims::<4>(op.input).is_err())?;
    replace_by(rw, [op.input], |[rows]| {
        let input = rows.merge(0..rows.axis(-1)?).expand(0).expand(0).value;
        Ok(rows.graph.emit(LocalResponseNorm { input, ..op }).reshape_to(rows.shape_vector()))
    })
}
