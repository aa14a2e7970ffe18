//! Linear algebra on small real matrices, with the elimination of each column spelt out.

use tensmith_ir::{OpResult, ensure};
use tensmith_ops::{ReduceKind, Term};

use super::call::{Call, unrolled_size};
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "MatrixInverse" | "BatchMatrixInverse" => |n| n.formula(|call| {
        let [matrix] = call.inputs()?;
        let identity = is_diagonal(matrix).cast_like(matrix).broadcast_to(matrix.shape_vector());
        Ok(eliminate(oriented(call, matrix)?, identity)?.solution)
    }),
    "MatrixSolve" | "BatchMatrixSolve" => |n| n.formula(|call| {
        let [matrix, rhs] = call.inputs()?;
        Ok(eliminate(oriented(call, matrix)?, rhs)?.solution)
    }),
    "MatrixDeterminant" | "BatchMatrixDeterminant" => |n| n.apply(|[matrix]| Ok(product(pivots(matrix)?))),
    "LogMatrixDeterminant" => |n| n.formulas(|call| {
        let pivots = call.inputs().and_then(|[matrix]| pivots(matrix))?;
        Ok(vec![product(pivots.sign()), pivots.abs().log().sum(-1)])
    }),
    "MatrixTriangularSolve" | "BatchMatrixTriangularSolve" => |n| n.formula(substitute),
    "Cholesky" | "BatchCholesky" => |n| n.apply(|[matrix]| cholesky(matrix)),
};

/// The most rows that a matrix may have.
const MAX_ORDER: usize = 256;

fn order_of(matrix: Term) -> OpResult<usize> {
    ensure!(matrix.dtype()?.is_float() && matrix.rank()? >= 2, "it is supported only for real matrices");
    unrolled_size(matrix, -1, "number of columns", MAX_ORDER)
}

fn oriented<'f>(call: Call, matrix: Term<'f>) -> OpResult<Term<'f>> {
    Ok(if call.flag("adjoint")? { matrix.transposed() } else { matrix })
}

fn is_diagonal(matrix: Term) -> Term {
    matrix.positions(-2).eq(matrix.positions(-1))
}

fn product(rows: Term) -> Term {
    rows.reduce(ReduceKind::Product, [-1], false)
}

struct Elimination<'f> {
    solution: Term<'f>,
    /// Each column's pivot, negated where rows were swapped, so that their product is the determinant.
    pivots: Term<'f>,
}

fn pivots(matrix: Term) -> OpResult<Term> {
    Ok(eliminate(matrix, matrix.slice(-1, 0.0, 1.0))?.pivots)
}

/// Gauss and Jordan's elimination, with the greatest pivot of each column.
fn eliminate<'f>(matrix: Term<'f>, rhs: Term<'f>) -> OpResult<Elimination<'f>> {
    let (graph, order, row) = (matrix.graph, order_of(matrix)?, matrix.positions(-2));
    let (mut system, mut pivots) = (graph.concat(&[matrix, rhs], -1), Vec::new());
    for step in (0..order).map(|step| step as f64) {
        // Each step drops the column that it clears, so the next one is the first.
        let best = row.ge(step).select(system.slice(-1, 0.0, 1.0).abs(), -1.0).arg_max(-2);
        let (chosen, is_current) = (system.take_batched(-2, best, matrix.axis(-2)?), row.eq(step));
        let swapped = row.eq(best.expand(-1)).select(system.slice(-2, step, 1.0), system);
        let pivot = chosen.slice(-1, 0.0, 1.0);
        let unit = chosen.slice(-1, 1.0, -1.0) / pivot.eq(0.0).select(1.0, pivot);
        system = is_current.select(unit, swapped.slice(-1, 1.0, -1.0) - swapped.slice(-1, 0.0, 1.0) * unit);
        pivots.push(best.eq(step).select(1.0, -1.0).cast_like(matrix) * pivot.squeeze(-1));
    }
    let pivots = graph.concat(&pivots, -1);
    // TensorFlow fails on a singular matrix, which a model cannot.
    let is_singular = pivots.eq(0.0).reduce(ReduceKind::Any, [-1], true).expand(-1);
    Ok(Elimination { solution: is_singular.select(f64::NAN, system), pivots })
}

/// Solves with one triangle of the matrix, unknown by unknown.
fn substitute(call: Call) -> OpResult<Term> {
    let [matrix, mut rest] = call.inputs()?;
    let (mut steps, row): (Vec<usize>, _) = ((0..order_of(matrix)?).collect(), matrix.positions(-2));
    let (matrix, is_lower) = (oriented(call, matrix)?, call.attr_or("lower", true)? != call.flag("adjoint")?);
    if !is_lower {
        steps.reverse();
    }
    for step in steps.into_iter().map(|step| step as f64) {
        let column = matrix.slice(-1, step, 1.0);
        let solved = rest.slice(-2, step, 1.0) / column.slice(-2, step, 1.0);
        let is_pending = if is_lower { row.gt(step) } else { row.lt(step) };
        rest = row.eq(step).select(solved, rest - is_pending.select(column, 0.0) * solved);
    }
    Ok(rest)
}

fn cholesky(matrix: Term) -> OpResult<Term> {
    let (mut rest, mut columns, row) = (matrix, Vec::new(), matrix.positions(-2));
    for step in (0..order_of(matrix)?).map(|step| step as f64) {
        let column = rest.slice(-1, step, 1.0);
        let column = row.ge(step).select(column / column.slice(-2, step, 1.0).sqrt(), 0.0);
        rest = rest - column * column.transposed();
        columns.push(column);
    }
    Ok(matrix.graph.concat(&columns, -1))
}
