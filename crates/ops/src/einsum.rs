//! Einstein summation, as transposes, reshapes, sums and one matrix product.

use tensmith_ir::{Builder, Dim, OpResult, Tensor, Value, ensure, op_error};

use crate::{BatchMatMul, BinaryKind, Emit, Range, ReduceKind};

/// The name of an axis: a letter, or a place in `...`, counted from its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Ellipsis(std::cmp::Reverse<usize>),
    Letter(char),
}

/// A tensor with a label for each axis.
struct Term {
    value: Value,
    labels: Vec<Label>,
}

/// Emits an equation such as `bij,bjk->bik` of one or two operands.
pub fn einsum(b: &mut Builder, equation: &str, operands: &[Value]) -> OpResult<Value> {
    let invalid = || op_error!("the equation `{equation}` does not fit its operands");
    let spaceless = equation.replace(' ', "");
    let (inputs, output) = spaceless.split_once("->").ok_or_else(invalid)?;
    ensure!(inputs.split(',').count() == operands.len() && operands.len() <= 2, "{}", invalid());
    let (mut terms, mut widest) = (Vec::new(), 0);
    for (spelling, &value) in inputs.split(',').zip(operands) {
        let rank = b.facts().shape(value)?.rank();
        let hidden = rank.checked_sub(labels(spelling, 0).len()).ok_or_else(invalid)?;
        let labels = labels(spelling, hidden);
        ensure!(labels.len() == rank, "{}", invalid());
        widest = widest.max(hidden);
        terms.push(Term { value, labels }.diagonal(b)?);
    }
    let output = labels(output, widest);
    let mut terms = terms.into_iter();
    let result = match (terms.next(), terms.next()) {
        (Some(lhs), Some(rhs)) => contract(b, lhs, rhs, &output)?,
        (only, _) => only.ok_or_else(invalid)?.summed(b, |label| output.contains(label))?,
    };
    ensure!(
        result.labels.len() == output.len() && result.labels.iter().all(|label| output.contains(label)),
        "{}",
        invalid()
    );
    result.arranged(b, &output)
}

fn labels(spelling: &str, hidden: usize) -> Vec<Label> {
    let (before, after) = spelling.split_once("...").map_or((spelling, None), |(before, after)| (before, Some(after)));
    let ellipsis = (0..after.map_or(0, |_| hidden)).rev().map(|place| Label::Ellipsis(std::cmp::Reverse(place)));
    before.chars().map(Label::Letter).chain(ellipsis).chain(after.unwrap_or("").chars().map(Label::Letter)).collect()
}

fn contract(b: &mut Builder, lhs: Term, rhs: Term, output: &[Label]) -> OpResult<Term> {
    let lhs = lhs.summed(b, |label| output.contains(label) || rhs.labels.contains(label))?;
    let rhs = rhs.summed(b, |label| output.contains(label) || lhs.labels.contains(label))?;
    let (shared, rows): (Vec<Label>, Vec<Label>) = lhs.labels.iter().partition(|label| rhs.labels.contains(label));
    let (batch, depth): (Vec<Label>, Vec<Label>) = shared.iter().partition(|label| output.contains(label));
    let columns: Vec<Label> = rhs.labels.iter().filter(|label| !shared.contains(label)).copied().collect();
    let each = |labels: &[Label]| labels.iter().map(|&label| vec![label]).collect::<Vec<_>>();
    // Against one matrix, the rows keep their axes: that needs no reshape, and becomes a fully-connected op.
    let row_groups = if batch.is_empty() && !rows.is_empty() { each(&rows) } else { vec![rows.clone()] };
    let left = lhs.grouped(b, &[each(&batch), row_groups, vec![depth.clone()]].concat())?;
    let right = rhs.grouped(b, &[each(&batch), vec![depth, columns.clone()]].concat())?;
    let product = b.emit(BatchMatMul { lhs: left, rhs: right, transpose_lhs: false, transpose_rhs: false })?;
    let labels = [&batch[..], &rows, &columns].concat();
    if columns.len() == 1 && b.facts().shape(product)?.rank() == labels.len() {
        return Ok(Term { value: product, labels });
    }
    let sources = (0..batch.len()).map(|axis| (product, axis));
    let sources = sources.chain(lhs.axes(&rows).map(|axis| (lhs.value, axis)));
    let sources: Vec<_> = sources.chain(rhs.axes(&columns).map(|axis| (rhs.value, axis))).collect();
    let sizes = sources.into_iter().map(|(value, axis)| b.size_of(value, [axis])).collect::<OpResult<_>>()?;
    Ok(Term { value: b.reshape_to(product, sizes)?, labels })
}

impl Term {
    fn axes(&self, labels: &[Label]) -> impl Iterator<Item = usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label))
    }

    fn arranged(&self, b: &mut Builder, order: &[Label]) -> OpResult<Value> {
        b.transpose(self.value, &self.axes(order).collect::<Vec<_>>())
    }

    /// With one axis for each group of labels.
    fn grouped(&self, b: &mut Builder, groups: &[Vec<Label>]) -> OpResult<Value> {
        let arranged = self.arranged(b, &groups.concat())?;
        if groups.iter().all(|group| group.len() == 1) {
            return Ok(arranged);
        }
        let sizes = groups.iter().map(|group| b.size_of(self.value, self.axes(group))).collect::<OpResult<_>>()?;
        b.reshape_to(arranged, sizes)
    }

    /// Summed over the labels that are not `kept`.
    fn summed(self, b: &mut Builder, kept: impl Fn(&Label) -> bool) -> OpResult<Self> {
        let axes: Vec<usize> = (0..self.labels.len()).filter(|&axis| !kept(&self.labels[axis])).collect();
        let value = if axes.is_empty() { self.value } else { b.reduce(ReduceKind::Sum, self.value, &axes, false)? };
        Ok(Self { value, labels: self.labels.into_iter().filter(kept).collect() })
    }

    /// With each repeated label once, by summing all that is on the diagonal.
    fn diagonal(mut self, b: &mut Builder) -> OpResult<Self> {
        for second in (0..self.labels.len()).rev() {
            let Some(first) = self.labels[..second].iter().position(|&label| label == self.labels[second]) else {
                continue;
            };
            let (start, limit, step) = (b.int(0), b.size_of(self.value, [first])?, b.int(1));
            let indices = b.emit(Range { start, limit, step })?;
            let along = |b: &mut Builder, axis: usize| {
                let ones = std::iter::repeat_n(Dim::Fixed(1), self.labels.len() - 1 - axis);
                b.reshape(indices, &[Dim::Unknown].into_iter().chain(ones).collect::<Vec<_>>())
            };
            let (rows, columns) = (along(b, first)?, along(b, second)?);
            let (is_on, dtype) = (b.binary(BinaryKind::Equal, rows, columns)?, b.facts().dtype(self.value)?);
            let zero = b.constant(Tensor::zeros(dtype, &[]));
            let masked = b.select(is_on, self.value, zero)?;
            self.value = b.reduce(ReduceKind::Sum, masked, &[second], false)?;
            self.labels.remove(second);
        }
        Ok(self)
    }
}
