//! Axes of size 1 that are added only to be dropped again, as `vmap` and grouped attention leave them. The reshape
//! that adds them sinks, until it meets the one that takes them away.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Dim, Shape, Value, rule};
use tensmith_ops::{Binary, BinaryKind, Emit, Select, Softmax, Transpose};

use crate::matching::{Matching, Regroup};
use crate::simplify::shapes::reshape_to_result;

pub const RULES: &[Rule] = &[
    rule!(transpose_on_fewer_axes, Exact),
    rule!(scale_on_fewer_axes, Exact),
    rule!(mask_on_fewer_axes, Exact),
    rule!(softmax_on_fewer_axes, Exact),
];

/// Ops take images with any axis of size 1, so only tensors with more axes than those gain by this.
const MAX_RANK: usize = 4;

/// A reshaped value without the axes of size 1 that it has too many, and which axes are left.
fn narrowed(rw: &mut Rewriter, value: Value) -> Result<(Value, Vec<usize>), Decline> {
    let (mut source, wide) = (Regroup::of(rw, value)?.input, rw.shape(value)?);
    let units = (0..wide.rank()).rev().filter(|&axis| wide[axis] == Dim::Fixed(1));
    let dropped: Vec<usize> = units.take(wide.rank().saturating_sub(MAX_RANK)).collect();
    rw.matches(!dropped.is_empty() && wide.iter().filter(|size| size.fixed().is_none()).count() <= 1)?;
    rw.require(rw.has_one_use(value), "the reshaped value is read elsewhere")?;
    while let Ok(earlier) = Regroup::of(rw, source) {
        source = earlier.input;
    }
    let kept: Vec<usize> = (0..wide.rank()).filter(|axis| !dropped.contains(axis)).collect();
    Ok((rw.reshape(source, &kept.iter().map(|&axis| wide[axis]).collect::<Shape>())?, kept))
}

fn transpose_on_fewer_axes(rw: &mut Rewriter, op: Transpose) -> Rewrite {
    let (order, (input, kept)) = (op.permutation(&rw.facts())?.ok_or(Decline::NoMatch)?, narrowed(rw, op.input)?);
    // The axes of size 1 that are left stay where they are.
    let shape = rw.shape(input)?;
    let is_unit = |axis: &usize| shape[*axis] == Dim::Fixed(1);
    let mut moved =
        order.iter().filter_map(|axis| kept.iter().position(|own| own == axis)).filter(|axis| !is_unit(axis));
    let order: Vec<usize> =
        (0..kept.len()).filter_map(|axis| if is_unit(&axis) { Some(axis) } else { moved.next() }).collect();
    let transposed = rw.transpose(input, &order)?;
    reshape_to_result(rw, transposed)
}

fn scale_on_fewer_axes(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(matches!(op.kind, BinaryKind::Add | BinaryKind::Mul | BinaryKind::Div))?;
    on_fewer_axes(rw, 0)
}

fn mask_on_fewer_axes(rw: &mut Rewriter, _: Select) -> Rewrite {
    on_fewer_axes(rw, 1)
}

fn softmax_on_fewer_axes(rw: &mut Rewriter, op: Softmax) -> Rewrite {
    rw.require(rw.shape(op.input)?.last() != Some(&Dim::Fixed(1)), "the last axis is a new one")?;
    on_fewer_axes(rw, 0)
}

/// Runs the root on its `main` operand narrowed. The others broadcast against that, so they have those axes of size 1 too.
fn on_fewer_axes(rw: &mut Rewriter, main: usize) -> Rewrite {
    let (root, operands) = (rw.root(), rw[rw.root()].operands().to_vec());
    let ((input, kept), wide) = (narrowed(rw, operands[main])?, rw.shape(operands[main])?);
    let mut changes = vec![(main, input)];
    for (index, operand) in operands.into_iter().enumerate().filter(|&(index, _)| index != main) {
        let own = rw.shape(operand)?;
        rw.require(own.fits_in(&wide), "another operand widens the result")?;
        let narrow: Shape = kept.iter().map(|&axis| own.padded_to(wide.rank())[axis]).collect();
        changes.push((index, if own.rank() == 0 { operand } else { rw.reshape(operand, &narrow)? }));
    }
    let result = rw.emit_like(root, &changes)?[0];
    reshape_to_result(rw, result)
}
