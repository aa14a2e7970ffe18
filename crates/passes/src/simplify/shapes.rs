//! Drops and merges ops that only move elements.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Dim, Shape, Value, rule};
use tensmith_ops::{
    Activation, BroadcastTo, Concat, Cut, Emit, ExpandDims, Pad, Reduce, Reshape, Slice, Split, Squeeze, StridedSlice,
    Tile,
};

use crate::matching::{Matching, Regroup};

pub const RULES: &[Rule] = &[
    rule!(drop_idle_reshape, Exact),
    rule!(merge_reshapes, Exact),
    rule!(fix_reshape_target, Exact),
    rule!(keep_reduced_axes, Exact),
    rule!(drop_reduced_axes, Exact),
    rule!(squeeze_to_reshape, Exact),
    rule!(expand_dims_to_reshape, Exact),
    rule!(strided_slice_to_reshape, Exact),
    rule!(drop_idle_slice, Exact),
    rule!(slices_to_split, Exact),
    rule!(drop_idle_pad, Exact),
    rule!(drop_idle_tile, Exact),
    rule!(drop_idle_broadcast, Exact),
    rule!(drop_idle_reduction, Exact),
    rule!(drop_empty_parts, Exact),
];

/// A reshape to the shape that its input has goes. Where all sizes but one agree, that one does too.
fn drop_idle_reshape(rw: &mut Rewriter, op: Reshape) -> Rewrite {
    let (from, to) = (rw.shape(op.input)?, rw.shape(rw.result())?);
    rw.matches(from.unify(&to).is_some())?;
    let differing = from.iter().zip(to.iter()).filter(|(a, b)| !a.same(**b)).count();
    rw.require(differing == 0 || (differing == 1 && !from.contains(&Dim::Fixed(0))), "the shapes may differ")?;
    rw.replace_root(op.input)
}

/// Of two reshapes in a row, the second is enough.
fn merge_reshapes(rw: &mut Rewriter, op: Reshape) -> Rewrite {
    let first = Regroup::of(rw, op.input)?;
    rw.replace_root_with(Reshape { input: first.input, ..op })
}

/// A target that is computed from shapes becomes a constant, where -1 can stand for all that is open.
fn fix_reshape_target(rw: &mut Rewriter, op: Reshape) -> Rewrite {
    rw.matches(rw.tensor(op.shape).is_err())?;
    reshape_to_result(rw, op.input)
}

fn squeeze_to_reshape(rw: &mut Rewriter, op: Squeeze) -> Rewrite {
    reshape_to_result(rw, op.input)
}

fn expand_dims_to_reshape(rw: &mut Rewriter, op: ExpandDims) -> Rewrite {
    reshape_to_result(rw, op.input)
}

/// A slice that keeps every element only adds and drops axes of size 1.
fn strided_slice_to_reshape(rw: &mut Rewriter, op: StridedSlice) -> Rewrite {
    let (cuts, shape) = (op.cuts(&rw.facts())?, rw.shape(op.input)?);
    let along_input = cuts.iter().filter(|cut| !matches!(cut, Cut::NewAxis));
    rw.require(along_input.zip(shape.iter()).all(|(cut, &size)| cut.keeps_all(size)), "it may drop elements")?;
    if cuts.iter().all(|cut| matches!(cut, Cut::Range { .. })) {
        return rw.replace_root(op.input);
    }
    reshape_to_result(rw, op.input)
}

/// Replaces the root by a reshape of `input` to a constant target.
pub(crate) fn reshape_to_result(rw: &mut Rewriter, input: Value) -> Rewrite {
    let shape = rw.shape(rw.result())?;
    let open = shape.iter().filter(|size| size.fixed().is_none()).count();
    rw.require(open == 0 || (open == 1 && !shape.contains(&Dim::Fixed(0))), "more than one size is open")?;
    let reshaped = rw.reshape(input, &shape)?;
    rw.replace_root(reshaped)
}

/// A reshape that puts reduced axes back, with size 1, becomes `keep_dims`.
fn keep_reduced_axes(rw: &mut Rewriter, op: Reshape) -> Rewrite {
    let reduce: Reduce = rw.producer(op.input)?;
    let (reduced, input) = (reduce.reduced(&rw.facts())?.ok_or(Decline::NoMatch)?, rw.shape(reduce.input)?);
    let kept: Shape =
        input.iter().zip(reduced).map(|(&size, reduced)| if reduced { Dim::Fixed(1) } else { size }).collect();
    rw.matches(!reduce.keep_dims && kept.same(&rw.shape(rw.result())?))?;
    rw.require(rw.has_one_use(op.input), "the reduction is read elsewhere")?;
    rw.replace_root_with(Reduce { keep_dims: true, ..reduce })
}

/// A reshape that takes away the axes that a reduction has kept becomes part of that.
fn drop_reduced_axes(rw: &mut Rewriter, op: Reshape) -> Rewrite {
    let reduce: Reduce = rw.producer(op.input)?;
    let (reduced, input) = (reduce.reduced(&rw.facts())?.ok_or(Decline::NoMatch)?, rw.shape(reduce.input)?);
    let rest: Shape = input.iter().zip(reduced).filter(|(_, reduced)| !reduced).map(|(&size, _)| size).collect();
    rw.matches(reduce.keep_dims && rest.same(&rw.shape(rw.result())?))?;
    rw.require(rw.has_one_use(op.input), "the reduction is read elsewhere")?;
    rw.replace_root_with(Reduce { keep_dims: false, ..reduce })
}

/// Slices that take equal parts of one axis, as the gates of a cell do, each become a result of the same split.
fn slices_to_split(rw: &mut Rewriter, op: Slice) -> Rewrite {
    /// XNNPACK splits into no more.
    const MAX_PARTS: usize = 4;
    let (whole, part, begin) = (rw.shape(op.input)?, rw.shape(rw.result())?, rw.tensor(op.begin)?.to_i64s());
    let cut: Vec<usize> = (0..whole.rank()).filter(|&axis| !whole[axis].same(part[axis])).collect();
    let (&[axis], readers) = (&cut[..], rw.uses(op.input)) else { return Err(Decline::NoMatch) };
    let (size, len) = whole[axis].fixed().zip(part[axis].fixed().filter(|&len| len > 0)).ok_or(Decline::NoMatch)?;
    rw.matches(readers.len() <= MAX_PARTS && size == len * readers.len() as i64 && begin[axis] % len == 0)?;
    let takes_part = |reader| {
        (rw.is::<Slice>(reader) || rw.is::<Split>(reader))
            && rw.shape(rw[reader].results()[0]).is_ok_and(|own| own.same(&part))
    };
    rw.require(readers.iter().all(|at| takes_part(at.op)), "the whole is read elsewhere")?;
    let (count, along) = (readers.len() as i32, rw.int(axis as i32));
    let parts = rw.emit_all(Split { axis: along, input: op.input, count })?;
    rw.replace_root(parts[(begin[axis] / len) as usize])
}

fn drop_idle_slice(rw: &mut Rewriter, op: Slice) -> Rewrite {
    drop_if_shape_is_kept(rw, op.input)
}

fn drop_idle_pad(rw: &mut Rewriter, op: Pad) -> Rewrite {
    drop_if_shape_is_kept(rw, op.input)
}

fn drop_idle_tile(rw: &mut Rewriter, op: Tile) -> Rewrite {
    drop_if_shape_is_kept(rw, op.input)
}

fn drop_idle_broadcast(rw: &mut Rewriter, op: BroadcastTo) -> Rewrite {
    drop_if_shape_is_kept(rw, op.input)
}

fn drop_idle_reduction(rw: &mut Rewriter, op: Reduce) -> Rewrite {
    drop_if_shape_is_kept(rw, op.input)
}

/// For a root that does nothing unless it changes the shape.
fn drop_if_shape_is_kept(rw: &mut Rewriter, input: Value) -> Rewrite {
    rw.require(rw.shape(input)?.same(&rw.shape(rw.result())?), "it may change the shape")?;
    rw.replace_root(input)
}

/// Parts of a concatenation that add nothing along its axis go.
fn drop_empty_parts(rw: &mut Rewriter, op: Concat) -> Rewrite {
    rw.matches(op.activation == Activation::None)?;
    let axis = tensmith_ops::axis(op.axis, rw.shape(rw.result())?.rank())?;
    let adds = |&part: &Value| rw.shape(part).is_ok_and(|shape| shape[axis] != Dim::Fixed(0));
    let parts: Vec<Value> = op.inputs.iter().copied().filter(adds).collect();
    rw.matches(parts.len() < op.inputs.len() || parts.len() == 1)?;
    rw.require(!parts.is_empty(), "every part is empty")?;
    let joined = rw.concat(parts, op.axis)?;
    rw.replace_root(joined)
}
