//! Strided slices in the plain forms that every kernel takes.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter};
use tensmith_ir::{Dim, Infer, OpResult, Value};
use tensmith_ops::{Cut, Emit, Gather, StridedSlice};

/// Slices with an entry for each axis, and then adds the new axes.
pub fn spell_out(rw: &mut Rewriter, op: StridedSlice) -> Rewrite {
    let cuts = op.cuts(&rw.facts())?;
    let mut result = slice_each_axis(rw, &op, &cuts)?;
    let kept = cuts.iter().filter(|cut| !matches!(cut, Cut::Index(_)));
    for (axis, _) in (0..).zip(kept).filter(|(_, cut)| matches!(cut, Cut::NewAxis)) {
        result = rw.expand_dims(result, axis)?;
    }
    rw.replace_root(result)
}

/// What a slice with these `cuts` gives, but for its new axes.
fn slice_each_axis(rw: &mut Rewriter, op: &StridedSlice, cuts: &[Cut]) -> OpResult<Value> {
    let entry_count = rw.facts().sizes(op.begin)?.rank();
    let entries = entries(op, entry_count, cuts.len());
    let (entries, cuts): (Vec<_>, Vec<&Cut>) =
        entries.zip(cuts).filter(|(_, cut)| !matches!(cut, Cut::NewAxis)).unzip();
    if cuts.is_empty() {
        return Ok(op.input);
    }
    // The bounds need not be constant, so they are gathered, with a default behind them for the axes that have none.
    let indices = rw.ints(entries.into_iter().map(|entry| entry.unwrap_or(entry_count) as i64));
    let mut for_each_axis = |bounds, default| {
        let default = rw.ints([default]);
        let input = rw.concat(vec![bounds, default], 0)?;
        rw.emit(Gather { input, indices, axis: 0, batch_dims: 0 })
    };
    let (begin, end, strides) = (for_each_axis(op.begin, 0)?, for_each_axis(op.end, 0)?, for_each_axis(op.strides, 1)?);
    let mask = |holds: fn(&Cut) -> bool| cuts.iter().rev().fold(0, |mask, cut| mask << 1 | i32::from(holds(cut)));
    rw.emit(StridedSlice {
        begin_mask: mask(|cut| matches!(cut, Cut::Range { begin: None, .. })),
        end_mask: mask(|cut| matches!(cut, Cut::Range { end: None, .. })),
        shrink_axis_mask: mask(|cut| matches!(cut, Cut::Index(_))),
        offset: op.offset,
        ..StridedSlice::new(op.input, begin, end, strides)
    })
}

/// For each cut of a slice, the entry that names it. Those that none does stand at the ellipsis, or else at the end.
fn entries(op: &StridedSlice, entry_count: usize, cut_count: usize) -> impl Iterator<Item = Option<usize>> + use<> {
    let ellipsis = (0..entry_count.min(32)).find(|entry| op.ellipsis_mask >> entry & 1 == 1).unwrap_or(entry_count);
    let (before, after) = (0..ellipsis, (ellipsis + 1).min(entry_count)..entry_count);
    let unnamed = std::iter::repeat_n(None, cut_count - before.len() - after.len());
    before.map(Some).chain(unnamed).chain(after.map(Some))
}

/// The axis of a slice with plain cuts along which it goes forward and ends at 0.
pub fn axis_cut_at_zero(facts: &Infer, op: &StridedSlice) -> Option<usize> {
    let ends_at_zero = |cut: &Cut| matches!(cut, Cut::Range { end: Some(Dim::Fixed(0)), step: Dim::Fixed(1..), .. });
    op.cuts(facts).ok()?.iter().position(ends_at_zero)
}

/// Empties that axis with a gather, after which the slice may as well run to its end.
pub fn gather_nothing(rw: &mut Rewriter, op: StridedSlice) -> Rewrite {
    let axis = axis_cut_at_zero(&rw.facts(), &op).ok_or(Decline::NoMatch)? as i32;
    let indices = rw.ints([]);
    let input = rw.emit(Gather { input: op.input, indices, axis, batch_dims: 0 })?;
    let (begin_mask, end_mask) = (op.begin_mask | 1 << axis, op.end_mask | 1 << axis);
    rw.replace_root_with(StridedSlice { input, begin_mask, end_mask, ..op })
}
