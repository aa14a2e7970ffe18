//! Comparisons, selects, casts, and arithmetic on integers.

use std::array::from_fn;

use tensmith_ir::{DType, Layout, Value};
use tensmith_kernels::Nest;
use tensmith_ops::{Activation, Binary, Cast, Select, SelectRows, Unary, UnaryKind};

use super::Lowering;
use crate::node::{Kernel, Node};
use crate::plain::{self, ARITY, Loop, Plain};

impl Lowering<'_> {
    /// The type of a value that is not quantized.
    fn plain(&self, value: Value) -> Option<DType> {
        self.cx.element(value).ok()?.plain()
    }

    /// `shapes` are those with which the first operands broadcast, where that is not their own.
    fn plain_node(&self, function: Loop, operands: &[Value], shapes: &[Vec<usize>]) -> Option<Vec<Node>> {
        let own = operands[shapes.len()..].iter().map(|&operand| self.shape(operand));
        let shapes = [shapes, &own.collect::<Option<Vec<_>>>()?].concat();
        let views: [_; ARITY] =
            from_fn(|at| Layout::dense(shapes.get(at).map_or(&[], |shape| shape)).broadcast(self.result_shape()));
        let nest = Nest::through(self.result_shape(), views.each_ref().map(|view| &view.strides[..]))?;
        let operands = operands.iter().map(|&operand| (operand, self.dtype(operand).width())).collect();
        Some(self.bare_node(Kernel::Plain(Box::new(Plain { function, operands, nest }))))
    }
}

pub(super) fn binary(lowering: &Lowering) -> Option<Vec<Node>> {
    let Binary { kind, lhs, rhs, activation: Activation::None } = lowering.view()? else { return None };
    let dtype = lowering.plain(lhs).filter(|&dtype| lowering.plain(rhs) == Some(dtype))?;
    lowering.plain(lowering.result())?;
    lowering.plain_node(plain::binary(kind, dtype)?, &[lhs, rhs], &[])
}

pub(super) fn not(lowering: &Lowering) -> Option<Vec<Node>> {
    let Unary { kind: UnaryKind::LogicalNot, input } = lowering.view()? else { return None };
    lowering.plain(input).filter(|&dtype| dtype == DType::Bool)?;
    lowering.plain_node(plain::not, &[input], &[])
}

pub(super) fn cast(lowering: &Lowering) -> Option<Vec<Node>> {
    let Cast { input, .. } = lowering.view()?;
    match [lowering.plain(input)?, lowering.plain(lowering.result())?] {
        [from, to] if from == to => Some(lowering.bare_node(Kernel::Identity(input))),
        [from, to] => lowering.plain_node(plain::cast(from, to)?, &[input], &[]),
    }
}

pub(super) fn select(lowering: &Lowering) -> Option<Vec<Node>> {
    let (operands @ [_, on_true, on_false], shapes) = match (lowering.view(), lowering.view()) {
        (Some(Select { condition, on_true, on_false }), _) => ([condition, on_true, on_false], None),
        (_, Some(SelectRows { condition, on_true, on_false })) => {
            let shape = SelectRows::condition_shape(&lowering.shape(condition)?, lowering.result_shape().len());
            ([condition, on_true, on_false], Some(shape))
        }
        _ => return None,
    };
    let width = lowering.moved_width(on_true).and(lowering.moved_width(on_false))?;
    let function = plain::select(width).filter(|_| !lowering.dtype(on_true).is_complex())?;
    lowering.plain_node(function, &operands, shapes.as_slice())
}
