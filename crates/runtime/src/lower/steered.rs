//! Ops that indices and conditions steer, and the arithmetic on those.

use tensmith_ir::{DType, Layout, Value};
use tensmith_ops::{Activation, Binary, BinaryKind, EmbeddingLookup, Gather, Select, SelectRows, UpdateSlice};

use super::Lowering;
use crate::node::{Kernel, Node};
use crate::steered::{Steered, Whole};

impl Lowering<'_> {
    fn whole(&self, value: Value) -> Option<Whole> {
        Whole::new(self.cx.module(), value)
    }

    /// Whether an operand needs no broadcasting but that of a single element.
    fn is_full_or_single(&self, operand: Value) -> bool {
        let count = self.shape(operand).map(|shape| shape.iter().product());
        count == Some(1) || count == Some(self.result_shape().iter().product::<usize>())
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
    let ((axis, 0), shape) = (op.axes(&lowering.cx).ok()?, lowering.shape(*input)?) else { return None };
    let run = shape[axis + 1..].iter().product::<usize>() * lowering.moved_width(*input)?;
    lowering.steered_node(Steered::Gather { input: *input, indices: lowering.whole(*indices)?, size: shape[axis], run })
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

pub(super) fn select(lowering: &Lowering) -> Option<Vec<Node>> {
    let shape = lowering.result_shape();
    let ones = |condition| Some(vec![1; shape.len().checked_sub(lowering.shape(condition)?.len())?]);
    let (condition, choices, sizes) = match (lowering.view(), lowering.view()) {
        (Some(Select { condition, on_true, on_false }), _) => {
            (condition, [on_true, on_false], [ones(condition)?, lowering.shape(condition)?].concat())
        }
        (_, Some(SelectRows { condition, on_true, on_false })) => {
            (condition, [on_true, on_false], [lowering.shape(condition)?, ones(condition)?].concat())
        }
        _ => return None,
    };
    let width_of = |choice| lowering.moved_width(choice).filter(|_| lowering.is_full_or_single(choice));
    let width = width_of(choices[0]).and(width_of(choices[1]))?;
    let outer = sizes.iter().rposition(|&size| size > 1).map_or(0, |axis| axis + 1);
    let conditions = Layout::dense(&sizes[..outer]).broadcast(&shape[..outer]);
    lowering.steered_node(Steered::Select {
        condition,
        conditions,
        choices,
        run: shape[outer..].iter().product::<usize>() * width,
    })
}

pub(super) fn arithmetic(lowering: &Lowering) -> Option<Vec<Node>> {
    let Binary { kind, lhs, rhs, activation: Activation::None } = lowering.view()? else { return None };
    let [lhs, rhs] = [lhs, rhs].map(|operand| lowering.whole(operand).filter(|_| lowering.is_full_or_single(operand)));
    let operands = [lhs?, rhs?];
    // A sum of booleans would have to be made a boolean again.
    let keeps_type = lowering.dtype(lowering.result()) != DType::Bool
        || matches!(kind, BinaryKind::LogicalAnd | BinaryKind::LogicalOr);
    lowering.steered_node(match kind.comparison() {
        Some(holds) => Steered::Comparison(holds, operands),
        None => Steered::Arithmetic(kind.on_ints().filter(|_| keeps_type)?, operands),
    })
}
