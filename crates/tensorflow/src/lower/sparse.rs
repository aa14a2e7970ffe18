//! Ops that find elements, and those on sparse tensors: rows of indices, their values, and a shape.

use tensmith_ir::{DType, OpResult, ensure};
use tensmith_ops::{Bucketize, ReduceKind, ScatterKind, SegmentKind, SparseToDense, Term, Unique, Where};

use super::call::{Call, known_ints};

use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Where" => |n| n.input().and_then(|condition| n.emit(Where { condition })),
    "Unique" | "UniqueV2" | "UniqueWithCounts" | "UniqueWithCountsV2" => |n| n.formulas(unique),
    "ListDiff" => |n| n.formulas(difference),
    "Bucketize" => |n| {
        let (input, boundaries) = (n.input()?, n.attr("boundaries")?);
        n.emit(Bucketize { input, boundaries })
    },
    "UnravelIndex" => |n| n.apply(|[flat, shape]| unravel(flat, shape)),

    "SparseToDense" => |n| n.inputs().and_then(|[indices, shape, values, default]| {
        n.emit(SparseToDense { indices, shape, values, default })
    }),
    "SparseTensorDenseAdd" => |n| {
        n.apply(|[indices, values, _, dense]| Ok(dense.scatter(ScatterKind::Add, indices, values)))
    },
    "SparseTensorDenseMatMul" => |n| n.formula(multiply),
    "SparseReshape" => |n| n.formulas(reshape),
    "SparseReorder" => |n| n.formulas(reorder),
    "SparseFillEmptyRows" => |n| n.formulas(fill_empty_rows),
};

/// With an axis, whole slices are compared, each with each.
fn unique(call: Call) -> OpResult<Vec<Term>> {
    let ([input], index) = (call.leading()?, call.attr_or("out_idx", DType::I32)?);
    let axes = call.operand(1).map_or(Ok(Vec::new()), |axes| known_ints(axes, "axis"))?;
    let (distinct, places, count) = if let (&[axis], 2..) = (&axes[..], input.rank()?) {
        let rows = input.move_axis(axis as i32, 0).merge(1..input.rank()?);
        let firsts = rows.expand(1).eq(rows).reduce(ReduceKind::All, [2], false).to_index().arg_max(1);
        let found = call.graph.emit_all(Unique { input: firsts.value, index })?;
        (input.take(axis as i32, found[0]), found[1], found[0].size(0))
    } else {
        let found = call.graph.emit_all(Unique { input: input.value, index })?;
        (found[0], found[1], found[0].size(0))
    };
    let counts = call.graph.int(1).fill(places.shape_vector()).by_segment(SegmentKind::Sum, places, count);
    Ok(vec![distinct, places, counts.cast(index)])
}

fn difference(call: Call) -> OpResult<Vec<Term>> {
    let [list, unwanted] = call.inputs()?;
    let kept = list.expand(1).eq(unwanted).to_index().sum(1).eq(0.0).true_indices();
    Ok(vec![list.take(0, kept), kept.cast(call.attr_or("out_idx", DType::I32)?)])
}

/// The distance between neighbours along each axis of a tensor whose shape is in a vector.
fn steps(shape: Term) -> OpResult<Term> {
    let mut steps = vec![shape.number(1.0)];
    for axis in (1..shape.entries()?.len()).rev() {
        steps.insert(0, steps[0] * shape.at(0, axis as f64));
    }
    Ok(shape.graph.stack(&steps, 0))
}

/// The index along each axis, in a new first axis.
fn unravel<'f>(flat: Term<'f>, shape: Term<'f>) -> OpResult<Term<'f>> {
    let rank = flat.rank()?;
    Ok(flat.floor_div(steps(shape)?.before_ones(rank)).floor_mod(shape.before_ones(rank)))
}

fn multiply(call: Call) -> OpResult<Term> {
    let [indices, values, shape, dense] = call.inputs()?;
    ensure!(!values.dtype()?.is_complex(), "it is not supported for complex numbers; compute with their parts");
    let (row, column) = if call.flag("adjoint_a")? { (1.0, 0.0) } else { (0.0, 1.0) };
    let dense = if call.flag("adjoint_b")? { dense.transposed() } else { dense };
    let products = dense.take(0, indices.at(1, column)) * values.expand(1);
    Ok(products.by_segment(SegmentKind::Sum, indices.at(1, row), shape.at(0, row)))
}

fn reshape(call: Call) -> OpResult<Vec<Term>> {
    let [indices, shape, asked] = call.inputs()?;
    let [whole, named] = [shape, asked.abs()].map(|sizes| sizes.reduce(ReduceKind::Product, [0], false));
    let new_shape = asked.lt(0.0).select(whole / named.max(1.0), asked);
    Ok(vec![unravel((indices * steps(shape)?).sum(1), new_shape.max(1.0))?.transposed(), new_shape])
}

/// The indices that put integers in rising order, and keep equal ones in theirs.
fn rising_order(keys: Term) -> OpResult<Term> {
    Ok((-keys).top(keys.size(0))?.1)
}

fn reorder(call: Call) -> OpResult<Vec<Term>> {
    let [indices, values, shape] = call.inputs()?;
    let order = rising_order((indices * steps(shape)?).sum(1))?;
    Ok(vec![indices.take(0, order), values.take(0, order)])
}

fn fill_empty_rows(call: Call) -> OpResult<Vec<Term>> {
    let [indices, values, shape, default] = call.inputs()?;
    let (graph, rows) = (call.graph, indices.at(1, 0.0));
    let is_empty = graph.int(1).fill(rows.shape_vector()).by_segment(SegmentKind::Sum, rows, shape.at(0, 0.0)).eq(0.0);
    let empty = is_empty.true_indices().cast_like(indices);
    let all_indices = graph.concat(&[indices, empty.expand(1).pad(1, 0.0, indices.size(1) - 1.0, 0.0)], 0);
    let all_values = graph.concat(&[values, default.fill(empty.shape_vector())], 0);
    let order = rising_order(all_indices.at(1, 0.0))?;
    let new_places = rising_order(order)?.slice(0, 0.0, rows.size(0)).cast_like(indices);
    Ok(vec![all_indices.take(0, order), all_values.take(0, order), is_empty, new_places])
}
