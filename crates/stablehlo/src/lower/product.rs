//! Matrix products.

use tensmith_ir::{DType, OpResult, ensure};
use tensmith_ops::{Term, imaginary};

use super::call::Call;
use super::table::{Row, rows};
use crate::attributes::{DotAxes, distinct_axes};

pub const ROWS: &[Row] = rows! {
    "dot_general" => One(|call| in_result_type(call, |lhs, rhs| dot(lhs, rhs, &call.get("dot_dimension_numbers")?))),
    "dot" => One(|call| in_result_type(call, |lhs, rhs| {
        dot(lhs, rhs, &DotAxes { contracted: [vec![lhs.axis(-1)?], vec![0]], ..Default::default() })
    })),
};

/// A product of the first two operands, which are converted to the result's type ahead of it. Booleans are counted.
pub fn in_result_type<'f>(
    call: Call<'f>,
    product: impl Fn(Term<'f>, Term<'f>) -> OpResult<Term<'f>>,
) -> OpResult<Term<'f>> {
    let dtype = call.result_dtype()?;
    let wide = if dtype == DType::Bool || (dtype.is_integer() && dtype.width() < 4) { DType::I32 } else { dtype };
    let [lhs, rhs] = [0, 1].map(|index| OpResult::Ok(call.array(index)?.term(call.graph)?.cast(wide)));
    let real = |lhs, rhs| product(lhs, rhs).unwrap_or_else(|cause| call.graph.build(|_| Err(cause)));
    Ok(imaginary::product(lhs?, rhs?, real)?.cast(dtype))
}

/// The product whose axes are the batch, then the left operand's own, and then the right one's.
pub fn dot<'f>(lhs: Term<'f>, rhs: Term<'f>, axes: &DotAxes) -> OpResult<Term<'f>> {
    let paired = |side: usize, term: Term| {
        OpResult::Ok(distinct_axes([&axes.batch[side][..], &axes.contracted[side]].concat(), term.rank()?))
    };
    let (left_paired, right_paired) = (paired(0, lhs)?.unwrap_or_default(), paired(1, rhs)?.unwrap_or_default());
    let count = axes.batch[0].len() + axes.contracted[0].len();
    let fits = [left_paired.len(), right_paired.len()] == [count; 2] && axes.batch[0].len() == axes.batch[1].len();
    ensure!(fits && lhs.rank()?.max(rhs.rank()?) <= 26, "its axes do not fit its operands");
    // As an Einstein summation, in which the right operand's paired axes take the left one's letters.
    let (left, mut right): (Vec<char>, Vec<char>) =
        (('a'..='z').take(lhs.rank()?).collect(), ('A'..='Z').take(rhs.rank()?).collect());
    right_paired.iter().zip(&left_paired).for_each(|(&own, &other)| right[own] = left[other]);
    let free = left
        .iter()
        .filter(|letter| !right.contains(letter))
        .chain(right.iter().filter(|letter| !left.contains(letter)));
    let result = String::from_iter(axes.batch[0].iter().map(|&axis| &left[axis]).chain(free));
    let (left, right) = (String::from_iter(left), String::from_iter(right));
    // Weights go on the right, where they make a fully-connected op.
    Ok(match (lhs.known(), rhs.known()) {
        (Some(_), None) => lhs.graph.einsum(&format!("{right},{left}->{result}"), &[rhs, lhs]),
        _ => lhs.graph.einsum(&format!("{left},{right}->{result}"), &[lhs, rhs]),
    })
}
