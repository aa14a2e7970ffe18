//! Ops that indices steer.

use tensmith_ir::{Layout, Value};
use tensmith_ops::{EmbeddingLookup, Gather, UpdateSlice};

use super::Lowering;
use crate::node::{Kernel, Node};
use crate::steered::{Steered, Whole};

impl Lowering<'_> {
    fn whole(&self, value: Value) -> Option<Whole> {
        Whole::new(self.cx.module(), value)
    }

    fn steered_node(&self, steered: Steered) -> Option<Vec<Node>> {
        Some(self.bare_node(Kernel::Steered(steered)))
    }
}

pub(super) fn gather(lowering: &Lowering) -> Option<Vec<Node>> {
    let lookup = || {
        lowering.view().map(|EmbeddingLookup { indices, table }| Gather {
            input: table,
            indices,
            axis: 0,
            batch_dims: 0,
        })
    };
    let op @ Gather { input, indices, .. } = &lowering.view().or_else(lookup)?;
    let ((axis, batch_axes), shape) = (op.axes(&lowering.cx).ok()?, lowering.shape(*input)?);
    let run = shape[axis + 1..].iter().product::<usize>() * lowering.moved_width(*input)?;
    let (indices, batches) = (lowering.whole(*indices)?, shape[..batch_axes].iter().product());
    lowering.steered_node(Steered::Gather { input: *input, indices, batches, size: shape[axis], run })
}

pub(super) fn update_slice(lowering: &Lowering) -> Option<Vec<Node>> {
    let UpdateSlice { input, update, begin } = lowering.view()?;
    let (width, whole, part) =
        (lowering.moved_width(input)?, Layout::dense(lowering.result_shape()), lowering.shape(update)?);
    let slack =
        (0..part.len()).map(|axis| (whole.shape[axis] - part[axis], whole.strides[axis] as usize * width)).collect();
    let (_, copy) = lowering.copy(update, &Layout::dense(&part), &Layout { shape: part[..].into(), ..whole })?;
    lowering.steered_node(Steered::UpdateSlice {
        input,
        update,
        begin: lowering.whole(begin)?,
        slack,
        copy: Box::new(copy),
    })
}
