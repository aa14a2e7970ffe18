//! Gathers and scatters. Both see the operand as rows: the axes that indices pick from become one.

use tensmith_ir::{DType, OpResult, ensure, op_error};
use tensmith_ops::{ScatterKind, Term};

use super::body::Body;
use super::call::{Call, untransposed};
use super::table::{Row, rows};
use crate::attributes::{IndexAxes, distinct_axes, other_axes};

pub const ROWS: &[Row] = rows! {
    "gather" => One(|call| {
        let [x, indices] = call.inputs()?;
        gather(x, indices, &call.get("dimension_numbers")?, &call.graph.ints(call.ints("slice_sizes")?).entries()?)
    }),
    "dynamic_gather" => One(|call| {
        let [x, indices, lens] = call.inputs()?;
        gather(x, indices, &call.get("dimension_numbers")?, &lens.entries()?)
    }),
    "scatter" => Many(scatter),
};

/// An index of any integer type as an `int32` from 0 to `last`.
pub fn clamped<'f>(index: Term<'f>, last: Term<'f>) -> OpResult<Term<'f>> {
    let index = if index.dtype()?.width() < 4 { index.to_index() } else { index };
    Ok(index.clamp(0.0, last.cast_like(index)).to_index())
}

/// Whether a length is that of one of a tensor's axes in every run.
pub fn spans(len: Term, x: Term, axis: usize) -> bool {
    x.graph.ask(|cx| Ok(cx.sizes(len.value)?[0].same(cx.shape(x.value)?[axis]))).unwrap_or(false)
}

/// Where the slices that some indices name lie in an operand.
struct Places<'f> {
    /// The operand's axes that a slice has only a part of, and the others.
    picked: Vec<usize>,
    whole: Vec<usize>,
    /// The row-major index among the picked axes: for each slice, and then along each picked axis that the slices have.
    rows: Term<'f>,
    /// Whether each slice was within the operand before it was moved to be, shaped to broadcast against `rows`.
    is_within: Term<'f>,
    /// Which axis of the slices each of `rows` is, and each whole one.
    row_places: Vec<usize>,
    whole_places: Vec<usize>,
}

impl<'f> Places<'f> {
    /// `lens` has a slice's size along each of the operand's axes.
    fn new(x: Term<'f>, indices: Term<'f>, axes: &IndexAxes, lens: &[Term<'f>]) -> OpResult<Self> {
        let (graph, shape, misfit) = (x.graph, x.shape()?, || op_error!("its axes do not fit its operands"));
        let has_vector = axes.index_vector < indices.rank()?;
        let batch_rank = indices.rank()? - usize::from(has_vector);
        let spanned = spanned_axes(axes, shape.rank()).filter(|_| lens.len() == shape.rank()).ok_or_else(misfit)?;
        let window = distinct_axes(axes.window.clone(), batch_rank + spanned.len()).ok_or_else(misfit)?;
        distinct_axes([&axes.started[..], &axes.operand_batch].concat(), shape.rank()).ok_or_else(misfit)?;
        let (whole, picked): (Vec<usize>, Vec<usize>) =
            (0..shape.rank()).partition(|&axis| spanned.contains(&axis) && spans(lens[axis], x, axis));
        let step =
            |axis: usize| picked.iter().filter(|&&later| later > axis).map(|&later| x.size(later)).reduce(|a, b| a * b);
        let scaled = |index: Term<'f>, axis| step(axis).map_or(index, |step| index * step);

        let (mut terms, mut is_within) = (Vec::new(), graph.int(1).cast(DType::Bool));
        for (entry, &axis) in axes.started.iter().enumerate() {
            let asked = match axes.started.len() {
                _ if !has_vector => indices,
                1 => indices.squeeze(axes.index_vector),
                _ => indices.at(axes.index_vector, entry as f64),
            };
            let start = clamped(asked, x.size(axis) - lens[axis])?;
            is_within = is_within & start.cast(DType::I64).eq(asked.cast(DType::I64));
            terms.extend(picked.contains(&axis).then(|| scaled(start, axis)));
        }
        if terms.is_empty() {
            let batch = (0..indices.rank()?).filter(|&axis| axis != axes.index_vector).map(|axis| indices.size(axis));
            terms.push(graph.int(0).fill(graph.vector(&batch.collect::<Vec<_>>())));
        }
        for (&axis, &own) in axes.operand_batch.iter().zip(&axes.index_batch) {
            terms.push(scaled(terms[0].positions(own - usize::from(own > axes.index_vector)), axis));
        }
        let mut rows = terms.into_iter().reduce(|a, b| a + b).expect("there is a term");
        let mut row_places = other_axes(&window, batch_rank + spanned.len());
        for (&axis, &place) in spanned.iter().zip(&window).filter(|(axis, _)| picked.contains(axis)) {
            (rows, is_within) = (rows.expand(-1) + scaled(lens[axis].iota(), axis), is_within.expand(-1));
            row_places.push(place);
        }
        let whole_places =
            spanned.iter().zip(window).filter(|(axis, _)| whole.contains(axis)).map(|(_, place)| place).collect();
        Ok(Self { picked, whole, rows, is_within, row_places, whole_places })
    }
}

/// The operand's axes that the slices have too.
fn spanned_axes(axes: &IndexAxes, rank: usize) -> Option<Vec<usize>> {
    let lacking = distinct_axes([&axes.collapsed[..], &axes.operand_batch].concat(), rank)?;
    Some(other_axes(&lacking, rank)).filter(|spanned| spanned.len() == axes.window.len())
}

/// The slices with sizes `lens` that begin at `indices`, each moved as far as it must be to fit.
pub fn gather<'f>(x: Term<'f>, indices: Term<'f>, axes: &IndexAxes, lens: &[Term<'f>]) -> OpResult<Term<'f>> {
    let Places { picked, whole, rows, row_places, whole_places, .. } = Places::new(x, indices, axes, lens)?;
    // The whole axes ahead of the picked ones stay there, so that picking along one axis takes no transpose.
    let ahead = picked.first().copied().unwrap_or(0);
    let table = x.transpose(&[&whole[..ahead], &picked, &whole[ahead..]].concat()).merge(ahead..ahead + picked.len());
    untransposed(table.take(ahead, rows), &[&whole_places[..ahead], &row_places, &whole_places[ahead..]].concat())
}

/// As in XLA, a slice that is partly outside the operand is dropped whole.
fn scatter(call: Call) -> OpResult<Vec<Term>> {
    let (terms, body, axes) = (call.terms()?, Body::of(call, 0)?, call.get::<IndexAxes>("scatter_dimension_numbers")?);
    ensure!(terms.len() >= 3 && terms.len() % 2 == 1, "it needs an update for each input");
    let count = terms.len() / 2;
    let (inputs, indices, updates) =
        (body.promoted(&terms[..count])?, terms[count], body.promoted(&terms[count + 1..])?);
    let mut lens = vec![call.graph.int(1); inputs[0].rank()?];
    for (axis, &own) in spanned_axes(&axes, lens.len()).into_iter().flatten().zip(&axes.window) {
        lens[axis] = updates[0].size(own);
    }
    let Places { picked, whole, rows, is_within, row_places, whole_places } =
        Places::new(inputs[0], indices, &axes, &lens)?;
    let (order, places) = ([&picked[..], &whole].concat(), [&row_places[..], &whole_places].concat());
    let arranged: Vec<Term> = inputs.iter().map(|x| x.transpose(&order)).collect();
    let tables: Vec<Term> = arranged.iter().map(|x| x.merge(0..picked.len())).collect();
    let updates: Vec<Term> =
        updates.iter().map(|update| update.transpose(&places).merge(0..row_places.len())).collect();
    let is_within = is_within.broadcast_to(rows.shape_vector()).flatten();
    let results = scatter_rows(body, &tables, rows.flatten(), is_within, &updates)?;
    results.into_iter().zip(arranged).map(|(table, like)| untransposed(table.reshape(&like.sizes()?), &order)).collect()
}

/// Combines each row of the `updates` that `is_kept` with the row of its table that `ids` names.
pub fn scatter_rows<'f>(
    body: Body<'f>,
    tables: &[Term<'f>],
    ids: Term<'f>,
    is_kept: Term<'f>,
    updates: &[Term<'f>],
) -> OpResult<Vec<Term<'f>>> {
    let count = tables[0].size(0);
    if is_kept.known().is_some_and(|kept| !kept.to_bools().contains(&false)) {
        return scatter_all_rows(body, tables, ids, updates);
    }
    // The others go to one more row, which is cut off.
    let longer: Vec<Term> = tables.iter().map(|table| table.pad(0, 0.0, 1.0, table.zero())).collect();
    let results = scatter_all_rows(body, &longer, is_kept.select(ids, count), updates)?;
    Ok(results.into_iter().map(|table| table.slice(0, 0.0, count)).collect())
}

fn scatter_all_rows<'f>(
    body: Body<'f>,
    tables: &[Term<'f>],
    ids: Term<'f>,
    updates: &[Term<'f>],
) -> OpResult<Vec<Term<'f>>> {
    let (graph, dtype) = (ids.graph, tables[0].dtype()?);
    let kind = match (body.sole_op().as_deref(), dtype == DType::Bool) {
        (Some("second"), _) => Some(ScatterKind::Replace),
        _ if dtype.is_complex() => None,
        (Some("add"), false) => Some(ScatterKind::Add),
        (Some("multiply"), false) => Some(ScatterKind::Mul),
        (Some("maximum"), false) => Some(ScatterKind::Max),
        (Some("minimum"), false) => Some(ScatterKind::Min),
        _ => None,
    };
    if let Some(kind) = kind {
        return Ok(vec![tables[0].scatter(kind, ids.expand(1), updates[0])]);
    }
    graph.repeat_times(ids.size(0), tables, |index, tables| {
        let id = ids.at(0, index);
        let (old, new): (Vec<Term>, Vec<Term>) =
            tables.iter().zip(updates).map(|(table, rows)| (table.at(0, id), rows.at(0, index))).unzip();
        tables.iter().zip(body.combine(&old, &new)?).map(|(table, row)| table.with_row(id, row)).collect()
    })
}
