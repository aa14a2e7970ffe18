//! How a window moves over images or volumes. Core has the channels last, so an op that has them first stands between
//! two transposes.

use tensmith_ir::{OpResult, ensure, op_error};
use tensmith_ops::{Emit, Padding, Sweep, Term};

use super::call::Attrs;

/// The attributes that ops with a window share.
pub struct Geometry {
    pub channels_first: bool,
    pub sweep: Sweep,
    /// What to pad each spatial axis by beforehand.
    pub explicit: Option<Vec<[i64; 2]>>,
}

impl Geometry {
    /// From the attribute `strides`.
    pub fn of(attrs: Attrs) -> OpResult<Self> {
        Self::with_strides(attrs, &attrs.attr::<Vec<i64>>("strides")?)
    }

    /// `strides` has an entry for every axis of the input.
    pub fn with_strides(attrs: Attrs, strides: &[i64]) -> OpResult<Self> {
        ensure!((3..=5).contains(&strides.len()), "it has {} strides", strides.len());
        let sweep = Sweep::dense(strides.len() - 2, Padding::Valid);
        let mut geometry = Self { channels_first: attrs.is_channels_first()?, sweep, explicit: None };
        geometry.sweep.stride = geometry.spatial(strides, "strides")?;
        let dilations = attrs.optional::<Vec<i64>>("dilations")?.or(attrs.optional("rates")?);
        if let Some(dilations) = dilations.filter(|dilations| !dilations.is_empty()) {
            geometry.sweep.dilation = geometry.spatial(&dilations, "dilations")?;
        }
        if attrs.text_or("padding", "")? == "EXPLICIT" {
            let amounts: Vec<i64> = attrs.attr("explicit_paddings")?;
            let amounts = geometry.pick(amounts.as_chunks().0, [0, 0], "paddings")?;
            let is_valid = amounts.iter().flatten().all(|amount| (0..=i32::MAX.into()).contains(amount));
            ensure!(is_valid, "it cannot pad by {amounts:?}");
            geometry.explicit = Some(amounts);
        } else {
            geometry.sweep.padding = attrs.attr("padding")?;
        }
        Ok(geometry)
    }

    /// The spatial entries of a list that has one for every axis, and 1 for the batch and the channels.
    pub fn spatial(&self, list: &[i64], what: &str) -> OpResult<Vec<i32>> {
        let positive = |entry: i64| i32::try_from(entry).ok().filter(|&entry| entry > 0);
        let entries: Option<_> = self.pick(list, 1, what)?.into_iter().map(positive).collect();
        entries.ok_or_else(|| op_error!("its {what} must be positive"))
    }

    fn pick<T: Copy + PartialEq>(&self, list: &[T], idle: T, what: &str) -> OpResult<Vec<T>> {
        let list = self.last_channels(list, what)?;
        let last = list.len() - 1;
        ensure!(list[0] == idle && list[last] == idle, "its {what} must leave the batch and the channels alone");
        Ok(list[1..last].to_vec())
    }

    /// A list with an entry for every axis, in core's order.
    pub fn last_channels<T: Copy>(&self, list: &[T], what: &str) -> OpResult<Vec<T>> {
        ensure!(list.len() == self.sweep.rank() + 2, "its {what} do not fit its strides");
        let mut list = list.to_vec();
        list[1..].rotate_left(self.channels_first.into());
        Ok(list)
    }

    /// The input with its channels last.
    pub fn enter<'f>(&self, input: Term<'f>) -> OpResult<Term<'f>> {
        ensure!(input.rank()? == self.sweep.rank() + 2, "its strides do not fit the shape {}", input.shape()?);
        Ok(if self.channels_first { input.move_axis(1, -1) } else { input })
    }

    /// An input that has entered, with any explicit padding of zeros or `fill` around it.
    pub fn pad<'f>(&self, input: Term<'f>, fill: Option<Term<'f>>) -> Term<'f> {
        let Some(amounts) = &self.explicit else { return input };
        let amounts = [&[[0, 0]], &amounts[..], &[[0, 0]]].concat();
        input.graph.build(|builder| builder.pad(input.value, &amounts, fill.map(|fill| fill.value)))
    }

    /// The result in the op's own format.
    pub fn leave<'f>(&self, result: Term<'f>) -> Term<'f> {
        if self.channels_first { result.move_axis(-1, 1) } else { result }
    }
}
