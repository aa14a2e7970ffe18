//! Ops that small runtimes and delegates lack, in those that nearly all have.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Dim, Module, Tensor, Value, rule};
use tensmith_ops::*;

use super::compound::{l2_normalize, log_softmax, select_rows};
use crate::repair::replace_by;

pub const RULES: &[Rule] = &[
    rule!(squeeze, Exact),
    rule!(expand_dims, Exact),
    rule!(pack, Exact),
    rule!(unpack, Exact),
    rule!(split_unevenly, Exact),
    rule!(strided_slice, Exact),
    rule!(tile, Exact),
    rule!(enlarge, Exact),
    rule!(select_rows, Exact),
    rule!(one_hot, Exact),
    rule!(any, Exact),
    rule!(prelu, Rounding),
    rule!(small_power, Rounding),
    rule!(l2_normalize, Rounding),
    rule!(log_softmax, Rounding),
];

/// The most copies of a tensor that are joined along one axis.
const MOST_COPIES: i64 = 16;

/// Gives `input` the root's shape, by a constant.
fn reshape_to_root(rw: &mut Rewriter, input: Value) -> Rewrite {
    let shape = rw.facts().shape(rw.result())?;
    rw.require(shape.iter().filter(|size| size.fixed().is_none()).count() < 2, "more than one of its sizes is open")?;
    let result = rw.reshape(input, &shape)?;
    rw.replace_root(result)
}

fn squeeze(rw: &mut Rewriter, op: Squeeze) -> Rewrite {
    reshape_to_root(rw, op.input)
}

fn expand_dims(rw: &mut Rewriter, op: ExpandDims) -> Rewrite {
    reshape_to_root(rw, op.input)
}

fn pack(rw: &mut Rewriter, op: Pack) -> Rewrite {
    let parts = op.inputs.iter().map(|&input| rw.expand_dims(input, op.axis)).collect::<Result<_, _>>()?;
    let result = rw.concat(parts, op.axis)?;
    rw.replace_root(result)
}

fn unpack(rw: &mut Rewriter, Unpack { input, axis, count }: Unpack) -> Rewrite {
    Ok(formula(rw.builder(), |graph| {
        Ok(graph.term(input).split(axis, count as usize)?.into_iter().map(|part| part.squeeze(axis)).collect())
    })?)
}

fn split_unevenly(rw: &mut Rewriter, op: SplitV) -> Rewrite {
    let along = axis(rw.facts().int(op.axis).ok_or(Decline::NoMatch)?, rw.facts().shape(op.input)?.rank())?;
    let lengths = rw[rw.root()].results().iter().map(|&part| rw.tensor_type(part)?.shape[along].fixed());
    let lengths: Vec<i64> = lengths.collect::<Option<_>>().ok_or(Decline::Because("its sizes are open"))?;
    let mut start = 0;
    let part = |len: i64| {
        let part = rw.compute([op.input], |[whole]| Ok(whole.slice(along, start as f64, len as f64)))?;
        start += len;
        Ok(part)
    };
    lengths.into_iter().map(part).collect()
}

/// One with steps of 1 is a slice and a reshape.
pub fn strided_slice(rw: &mut Rewriter, op: StridedSlice) -> Rewrite {
    let (shape, cuts) = (rw.facts().shape(op.input)?, op.cuts(&rw.facts())?);
    let bounds = |(cut, size): (&Cut, &Dim)| {
        let place =
            |at: Dim| Some((at.fixed()? + if at.fixed()? < 0 { size.fixed()? } else { 0 }).clamp(0, size.fixed()?));
        match *cut {
            Cut::Range { begin: None, end: None, step: Dim::Fixed(1) } => Some((0, size.fixed().unwrap_or(-1))),
            Cut::Range { begin, end, step: Dim::Fixed(1) } if !op.offset => {
                let begin = begin.map_or(Some(0), place)?;
                Some((begin, (place(end.unwrap_or(*size))? - begin).max(0)))
            }
            Cut::Index(at) => Some((place(at)?, 1)),
            _ => None,
        }
    };
    let bounds: Option<(Vec<_>, Vec<_>)> =
        cuts.iter().filter(|cut| !matches!(cut, Cut::NewAxis)).zip(shape.iter()).map(bounds).collect();
    let (begin, size) = bounds.ok_or(Decline::Because("it has steps, or bounds that are not fixed"))?;
    let (begin, size) = (rw.ints(begin), rw.ints(size));
    let sliced = rw.emit(Slice { input: op.input, begin, size })?;
    reshape_to_root(rw, sliced)
}

fn copies(rw: &mut Rewriter, input: Value, axis: usize, count: i64) -> Result<Value, Decline> {
    rw.require((1..=MOST_COPIES).contains(&count), "it would take too many copies")?;
    Ok(rw.concat(vec![input; count as usize], axis as i32)?)
}

fn tile(rw: &mut Rewriter, op: Tile) -> Rewrite {
    let multiples = rw.facts().ints(op.multiples).ok_or(Decline::Because("its multiples are not constant"))?;
    let result = multiples
        .into_iter()
        .enumerate()
        .try_fold(op.input, |so_far, (axis, count)| copies(rw, so_far, axis, count))?;
    rw.replace_root(result)
}

/// Nearest neighbours at a whole multiple of the size are copies of each pixel, and then of each row.
fn enlarge(rw: &mut Rewriter, op: Resize) -> Rewrite {
    let ([batch, height, width, depth], [_, tall, wide, _]) =
        (rw.facts().dims(op.input)?, rw.facts().dims(rw.result())?);
    let factor =
        |from: Dim, to: Dim| from.fixed().zip(to.fixed()).filter(|&(a, b)| a > 0 && b % a == 0).map(|(a, b)| b / a);
    let factors = factor(height, tall).zip(factor(width, wide)).filter(|_| depth.fixed().is_some());
    let (down, across) =
        factors.filter(|_| op.kind == ResizeKind::Nearest && !op.align_corners).ok_or(Decline::NoMatch)?;
    let pixels = copies(rw, op.input, 3, across)?;
    let rows = rw.reshape(pixels, &[batch, height, wide, depth])?;
    let rows = copies(rw, rows, 2, down)?;
    reshape_to_root(rw, rows)
}

fn one_hot(rw: &mut Rewriter, op: OneHot) -> Rewrite {
    let rank = rw.facts().shape(rw.result())?.rank();
    let along = axis(op.axis, rank)?;
    replace_by(rw, [op.indices, op.depth, op.on, op.off], |[indices, depth, on, off]| {
        let classes = depth.iota().cast_like(indices).before_ones(rank - 1 - along);
        Ok(indices.expand(along).eq(classes).select(on, off))
    })
}

fn any(rw: &mut Rewriter, op: Reduce) -> Rewrite {
    rw.matches(op.kind == ReduceKind::Any)?;
    let input = rw.unary(UnaryKind::LogicalNot, op.input)?;
    let input = rw.emit(Reduce { kind: ReduceKind::All, input, ..op })?;
    rw.replace_root_with(Unary { kind: UnaryKind::LogicalNot, input })
}

fn prelu(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(op.kind == BinaryKind::Prelu)?;
    replace_by(rw, [op.lhs, op.rhs], |[x, slope]| Ok(x.max(0.0) + x.min(0.0) * slope))
}

fn small_power(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(op.kind == BinaryKind::Pow)?;
    rw.matches(rw.facts().shape(op.lhs)?.same(&rw.facts().shape(rw.result())?))?;
    let exponent = Module::constant(rw, op.rhs).and_then(Tensor::splat).ok_or(Decline::NoMatch)?;
    match exponent.to_reals()[0] {
        0.5 => replace_by(rw, [op.lhs], |[x]| Ok(x.sqrt())),
        power @ (2.0 | 3.0 | 4.0) => {
            replace_by(rw, [op.lhs], |[x]| Ok((1..power as usize).fold(x, |product, _| product * x)))
        }
        _ => Err(Decline::NoMatch),
    }
}
