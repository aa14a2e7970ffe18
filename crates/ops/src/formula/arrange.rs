//! How terms are measured and moved. A size is an `int32` scalar term, which folds to a constant where it is fixed, so
//! one formula serves fixed and open shapes alike.

use std::ops::Range as Axes;

use tensmith_ir::{Dim, OpResult, ensure};

use super::{Axis, Term};
use crate::*;

impl Term<'_> {
    /// The size of one axis.
    pub fn size(self, axis: impl Axis) -> Self {
        self.along(axis, |axis, _| self.count(axis..axis + 1))
    }

    /// The size of each axis.
    pub fn sizes(self) -> OpResult<Vec<Self>> {
        Ok((0..self.rank()?).map(|axis| self.size(axis)).collect())
    }

    /// The size of each of the `N` axes that it must have.
    pub fn dims<const N: usize>(self) -> OpResult<[Self; N]> {
        self.graph.ask(|cx| cx.dims::<N>(self.value))?;
        Ok(std::array::from_fn(|axis| self.size(axis)))
    }

    /// The sizes as one vector.
    pub fn shape_vector(self) -> Self {
        self.graph.build(|builder| builder.shape_of(self.value))
    }

    /// The number of elements that some axes span.
    pub fn count(self, axes: Axes<usize>) -> Self {
        self.graph.build(|builder| {
            let shape = builder.facts().shape(self.value)?;
            ensure!(axes.end <= shape.rank(), "an operand of shape {shape} has too few axes");
            builder.size_of(self.value, axes)
        })
    }

    /// The entries of a short vector of integers, as `int32` scalars.
    pub fn entries(self) -> OpResult<Vec<Self>> {
        let count = self.graph.ask(|cx| cx.sizes(self.value))?.rank();
        let flat = self.to_index().flatten();
        Ok((0..count).map(|index| flat.at(0, index as f64)).collect())
    }

    /// The integers from 0 up to but not including this scalar.
    pub fn iota(self) -> Self {
        self.graph.emit(Range { start: self.number(0.0).value, limit: self.value, step: self.number(1.0).value })
    }

    /// Each element's index along one axis, shaped to broadcast against this tensor.
    pub fn positions(self, axis: impl Axis) -> Self {
        self.along(axis, |axis, rank| self.size(axis).iota().before_ones(rank - axis - 1))
    }

    /// In another shape, of which one size may be -1.
    pub fn reshape(self, sizes: &[Self]) -> Self {
        self.reshape_to(self.graph.vector(sizes))
    }

    /// In the shape that a vector holds.
    pub fn reshape_to(self, shape: Self) -> Self {
        self.graph.emit(Reshape { input: self.value, shape: shape.value })
    }

    /// With one axis.
    pub fn flatten(self) -> Self {
        if self.rank() == Ok(1) { self } else { self.reshape_to(self.graph.ints([-1])) }
    }

    /// With `sizes` in place of `axes`, which span as many elements.
    pub fn regroup(self, axes: Axes<usize>, sizes: &[Self]) -> Self {
        let rank = self.rank().unwrap_or(0);
        let before = (0..axes.start).map(|axis| self.size(axis));
        let after = (axes.end..rank).map(|axis| self.size(axis));
        self.reshape(&before.chain(sizes.iter().copied()).chain(after).collect::<Vec<_>>())
    }

    /// With `axes` as one. No axes make one of size 1.
    pub fn merge(self, axes: Axes<usize>) -> Self {
        if axes.len() == 1 { self } else { self.regroup(axes.clone(), &[self.count(axes)]) }
    }

    /// With a new axis of size 1.
    pub fn expand(self, axis: impl Axis) -> Self {
        self.graph.build(|builder| builder.expand_dims(self.value, axis.signed()))
    }

    /// With `count` more axes of size 1 at the end.
    pub fn before_ones(self, count: usize) -> Self {
        (0..count).fold(self, |term, _| term.expand(-1))
    }

    /// Without an axis of size 1.
    pub fn squeeze(self, axis: impl Axis) -> Self {
        self.graph.emit(Squeeze { input: self.value, axes: vec![axis.signed().into()] })
    }

    /// With its axes in `order`.
    pub fn transpose(self, order: &[usize]) -> Self {
        self.graph.build(|builder| builder.transpose(self.value, order))
    }

    /// With one axis moved to another place.
    pub fn move_axis(self, from: impl Axis, to: impl Axis) -> Self {
        self.along(from, |from, rank| {
            let mut order: Vec<usize> = (0..rank).filter(|&axis| axis != from).collect();
            self.along(to, |to, _| {
                order.insert(to, from);
                self.transpose(&order)
            })
        })
    }

    /// Each matrix in the last two axes, transposed.
    pub fn transposed(self) -> Self {
        self.move_axis(-1, -2)
    }

    /// Backwards along one axis.
    pub fn reverse(self, axis: impl Axis) -> Self {
        self.along(axis, |axis, _| {
            self.graph.emit(Reverse { input: self.value, axes: self.graph.ints([axis as i64]).value })
        })
    }

    /// Repeated to the shape that a vector holds.
    pub fn broadcast_to(self, shape: Self) -> Self {
        self.graph.emit(BroadcastTo { input: self.value, shape: shape.value })
    }

    /// The slice at one index of an axis, which goes.
    pub fn at(self, axis: impl Axis, index: impl Into<Operand>) -> Self {
        self.take(axis, self.graph.int(0).beside(index))
    }

    /// The slices at `indices`, whose axes take the place of `axis`.
    pub fn take(self, axis: impl Axis, indices: Self) -> Self {
        self.take_batched(axis, indices, 0)
    }

    /// Like [`take`](Self::take), but the first `batch` axes of this and of the indices go together.
    pub fn take_batched(self, axis: impl Axis, indices: Self, batch: usize) -> Self {
        let (input, indices) = (self.value, indices.value);
        self.along(axis, |axis, _| {
            self.graph.emit(Gather { input, indices, axis: axis.signed(), batch_dims: batch.signed() })
        })
    }

    /// `len` indices of one axis, from `begin` on. A `len` of -1 means the rest.
    pub fn slice(self, axis: impl Axis, begin: impl Into<Operand>, len: impl Into<Operand>) -> Self {
        let zero = self.graph.int(0);
        self.along(axis, |axis, rank| {
            let (mut begins, mut lens) = (vec![zero; rank], vec![zero.number(-1.0); rank]);
            begins[axis] = zero.beside(begin);
            lens[axis] = zero.beside(len);
            self.crop(&begins, &lens)
        })
    }

    /// The box at `begin` of `size`.
    pub fn crop(self, begin: &[Self], size: &[Self]) -> Self {
        let (begin, size) = (self.graph.vector(begin).value, self.graph.vector(size).value);
        self.graph.emit(Slice { input: self.value, begin, size })
    }

    /// With `row` in place of the slice at an index of the first axis.
    pub fn with_row(self, index: Self, row: Self) -> OpResult<Self> {
        let begin = self.graph.concat(&[index.expand(0), self.graph.ints(vec![0; row.rank()?])], 0);
        Ok(self.graph.emit(UpdateSlice { input: self.value, update: row.expand(0).value, begin: begin.value }))
    }

    /// `count` equal parts of one axis.
    pub fn split(self, axis: impl Axis, count: usize) -> OpResult<Vec<Self>> {
        let axis = self.graph.int(self.axis(axis)? as i64).value;
        self.graph.emit_all(Split { axis, input: self.value, count: count.signed() })
    }

    /// With `fill` before and after one axis.
    pub fn pad(
        self,
        axis: impl Axis,
        before: impl Into<Operand>,
        after: impl Into<Operand>,
        fill: impl Into<Operand>,
    ) -> Self {
        let (zero, fill) = (self.graph.int(0), self.beside(fill));
        self.along(axis, |axis, rank| {
            let mut amounts = vec![zero; 2 * rank];
            amounts[2 * axis] = zero.beside(before);
            amounts[2 * axis + 1] = zero.beside(after);
            self.pad_by(self.graph.vector(&amounts).reshape_to(self.graph.ints([rank as i64, 2])), fill)
        })
    }

    /// With `fill` around it. `amounts` has a row for each axis: how much goes before, and how much after.
    pub fn pad_by(self, amounts: Self, fill: Self) -> Self {
        let value = (fill.known() != self.zero().known()).then_some(fill.value);
        let kind = if value.is_some() { PadKind::Value } else { PadKind::Zeros };
        self.graph.emit(Pad { kind, input: self.value, amounts: amounts.value, value })
    }

    /// Cut or filled up with zeros at the end, so that one axis has `len` indices.
    pub fn resized(self, axis: impl Axis, len: usize) -> Self {
        let size = self.shape().and_then(|shape| Ok(shape[self.axis(axis)?]));
        match size {
            Ok(Dim::Fixed(size)) if size == len as i64 => self,
            _ => self.pad(axis, 0.0, (len as f64 - self.size(axis)).max(0.0), self.zero()).slice(axis, 0.0, len as f64),
        }
    }

    /// With `gap` copies of `fill` between each two slices along one axis, which is not empty.
    pub fn spread(self, axis: usize, gap: i64, fill: impl Into<Operand>) -> Self {
        if gap == 0 {
            return self;
        }
        let spaced = self.expand(axis + 1).pad(axis + 1, 0.0, gap as f64, fill).merge(axis..axis + 2);
        spaced.slice(axis, 0.0, spaced.size(axis) - gap as f64)
    }

    /// The `int32` indices at which this boolean vector holds.
    pub fn true_indices(self) -> Self {
        self.graph.emit(Where { condition: self.value }).flatten().to_index()
    }

    /// Calls `make` with an axis that is counted from the start, and the rank.
    fn along(self, axis: impl Axis, make: impl FnOnce(usize, usize) -> Self) -> Self {
        match self.rank().and_then(|rank| Ok((self.axis(axis)?, rank))) {
            Ok((axis, rank)) => make(axis, rank),
            Err(error) => self.graph.build(|_| Err(error)),
        }
    }
}
