//! Ops that move elements, by other ops that do.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, OpResult, rule};
use tensmith_ops::*;

use crate::repair::replace_by;

pub const RULES: &[Rule] = &[
    rule!(scatter_by_segments, Rounding),
    rule!(scatter_into_zeros, Exact),
    rule!(scatter_into_defaults, Exact),
    rule!(sum_segments_by_scatter, Exact),
    rule!(combine_segments_in_turn, Exact),
    rule!(narrow_segment_extremes, Exact),
    rule!(look_up_by_gather, Exact),
    rule!(where_of_scalar, Exact),
    rule!(unpack_by_gather, Exact),
    rule!(split_by_sizes, Exact),
    rule!(space_to_batch, Exact),
    rule!(batch_to_space, Exact),
];

/// Sees the input as one row for each slice that an index can name.
fn scatter_by_segments(rw: &mut Rewriter, op: Scatter) -> Rewrite {
    let indices = rw.facts().shape(op.indices)?;
    let (outer, depth) = (indices.rank() - 1, indices.last().and_then(|depth| depth.fixed()).unwrap_or(0) as usize);
    replace_by(rw, [op.input, op.indices, op.updates], |[input, indices, updates]| {
        let graph = input.graph;
        let steps: Vec<Term> = (1..=depth).map(|axis| input.count(axis..depth)).collect();
        let ids = (indices.to_index().merge(0..outer) * graph.vector(&steps)).sum(1);
        let (rows, updates) = (input.merge(0..depth), updates.merge(0..outer));
        let count = rows.size(0);
        let combined = |kind| updates.by_segment(kind, ids, count);
        // Where each row's last update is, or a negative number.
        let last = || ids.size(0).iota().by_segment(SegmentKind::Max, ids, count).max(-1.0);
        let is_updated = || OpResult::Ok(last().ge(0.0).before_ones(rows.rank()? - 1));
        let result = match op.kind {
            ScatterKind::Add => rows + combined(SegmentKind::Sum),
            ScatterKind::Mul => rows * combined(SegmentKind::Product),
            ScatterKind::Max => is_updated()?.select(rows.max(combined(SegmentKind::Max)), rows),
            ScatterKind::Min => is_updated()?.select(rows.min(combined(SegmentKind::Min)), rows),
            ScatterKind::Replace => {
                let last = last();
                graph.concat(&[rows, updates], 0).take(0, last.ge(0.0).select(last + count, count.iota()))
            }
        };
        Ok(result.reshape_to(input.shape_vector()))
    })
}

fn scatter_into_zeros(rw: &mut Rewriter, op: ScatterNd) -> Rewrite {
    let input = rw.compute([op.updates, op.shape], |[updates, shape]| Ok(updates.zero().fill(shape)))?;
    rw.replace_root_with(Scatter { kind: ScatterKind::Add, input, indices: op.indices, updates: op.updates })
}

fn scatter_into_defaults(rw: &mut Rewriter, op: SparseToDense) -> Rewrite {
    replace_by(rw, [op.indices, op.shape, op.values, op.default], |[indices, shape, values, default]| {
        let indices = indices.before_ones(2 - indices.rank()?);
        let updates = values.broadcast_to(indices.size(0).expand(0));
        Ok(default.reshape(&[]).fill(shape).scatter(ScatterKind::Replace, indices, updates))
    })
}

/// Has `combine` make rows of a shape from a list of slices and the id of each. Dropped slices go to one more row,
/// which is cut off.
pub fn combine_segments(
    rw: &mut Rewriter,
    op: &Segment,
    combine: impl for<'f> FnOnce(Term<'f>, Term<'f>, Term<'f>) -> OpResult<Term<'f>>,
) -> Rewrite {
    replace_by(rw, [op.input, op.ids, op.count], |[input, ids, count]| {
        let count = count.to_index().reshape(&[]);
        let (slices, ids) = (input.merge(0..ids.rank()?), ids.to_index().flatten());
        let ids = ids.lt(0.0).select(count, ids);
        let shape = input.graph.vector(&[&[count + 1.0], &slices.sizes()?[1..]].concat());
        Ok(combine(slices, ids, shape)?.slice(0, 0.0, count))
    })
}

fn sum_segments_by_scatter(rw: &mut Rewriter, op: Segment) -> Rewrite {
    rw.matches(op.kind == SegmentKind::Sum && rw.facts().dtype(op.input)? == DType::I64)?;
    combine_segments(rw, &op, |slices, ids, shape| {
        Ok(slices.graph.emit(ScatterNd { indices: ids.expand(1).value, updates: slices.value, shape: shape.value }))
    })
}

/// No kernel takes the extremes or the products of `int64` segments, so a loop takes one slice at a time.
fn combine_segments_in_turn(rw: &mut Rewriter, op: Segment) -> Rewrite {
    rw.matches(op.kind != SegmentKind::Sum && rw.facts().dtype(op.input)? == DType::I64)?;
    let combiner = op.kind.scatter_kind().combiner().ok_or(Decline::NoMatch)?;
    let start = op.kind.start(DType::I64)?;
    combine_segments(rw, &op, |slices, ids, shape| {
        let graph = slices.graph;
        let rows = graph.repeat_times(ids.size(0), &[graph.constant(start).fill(shape)], |index, rows| {
            let id = ids.at(0, index);
            Ok(vec![rows[0].with_row(id, rows[0].at(0, id).binary(combiner, slices.at(0, index)))?])
        })?;
        Ok(rows[0])
    })
}

/// A segment without members has its own type's extreme, not that of the type that stands in.
fn narrow_segment_extremes(rw: &mut Rewriter, op: Segment) -> Rewrite {
    let dtype = rw.facts().dtype(op.input)?;
    rw.matches(matches!(op.kind, SegmentKind::Max | SegmentKind::Min) && dtype.width() < 4)?;
    let (least, greatest) = finite_extremes(dtype)?;
    replace_by(rw, [op.input, op.ids, op.count], |[input, ids, count]| {
        let [least, greatest] = [least, greatest].map(|extreme| input.graph.constant(extreme).to_real());
        Ok(input.to_real().by_segment(op.kind, ids, count).clamp(least, greatest).cast(dtype))
    })
}

fn look_up_by_gather(rw: &mut Rewriter, op: EmbeddingLookup) -> Rewrite {
    replace_by(rw, [op.table, op.indices], |[table, indices]| Ok(table.take(0, indices)))
}

fn where_of_scalar(rw: &mut Rewriter, op: Where) -> Rewrite {
    rw.matches(rw.facts().dims::<0>(op.condition).is_ok())?;
    replace_by(rw, [op.condition], |[condition]| {
        Ok(condition.graph.emit(Where { condition: condition.expand(0).value }).slice(1, 0.0, 0.0))
    })
}

fn unpack_by_gather(rw: &mut Rewriter, op: Unpack) -> Rewrite {
    let slice = |index| Ok(rw.compute([op.input], |[input]| Ok(input.at(op.axis, f64::from(index))))?);
    (0..op.count).map(slice).collect()
}

fn split_by_sizes(rw: &mut Rewriter, Split { axis, input, count }: Split) -> Rewrite {
    let along = rw.facts().int(axis).ok_or(Decline::Because("its axis is not constant"))? as i32;
    let sizes = rw.compute([input], |[input]| {
        Ok((input.size(along) / f64::from(count)).fill(input.graph.ints([count.into()])))
    })?;
    rw.replace_root_with(SplitV { input, sizes, axis, count })
}

fn space_to_batch(rw: &mut Rewriter, op: SpaceToBatch) -> Rewrite {
    replace_by(rw, [op.input, op.block, op.amounts], |[mut blocks, block, amounts]| {
        let (block, amounts) = (block.entries()?, amounts.entries()?);
        for (axis, &size) in block.iter().enumerate().rev() {
            let padded = blocks.pad(axis + 1, amounts[2 * axis], amounts[2 * axis + 1], blocks.zero());
            let split = padded.regroup(axis + 1..axis + 2, &[padded.size(axis + 1) / size, size]);
            blocks = split.move_axis(axis + 2, 0).merge(0..2);
        }
        Ok(blocks)
    })
}

fn batch_to_space(rw: &mut Rewriter, op: BatchToSpace) -> Rewrite {
    replace_by(rw, [op.input, op.block, op.crops], |[mut space, block, crops]| {
        let crops = crops.entries()?;
        for (axis, size) in block.entries()?.into_iter().enumerate() {
            let split = space.regroup(0..1, &[size, space.size(0) / size]);
            let whole = split.move_axis(0, axis + 2).merge(axis + 1..axis + 3);
            let (before, after) = (crops[2 * axis], crops[2 * axis + 1]);
            space = whole.slice(axis + 1, before, whole.size(axis + 1) - before - after);
        }
        Ok(space)
    })
}
