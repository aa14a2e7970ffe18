//! Ops that move elements without changing them. Each comes down to copies between strided views.

use tensmith_ir::{Layout, Value};
use tensmith_kernels::{Placement, StridedCopy};
use tensmith_ops::{Concat, Movement, Pad, Part};

use super::Lowering;
use crate::node::{Kernel, Node};

impl Lowering<'_> {
    /// The width of the elements that move from `input`, unless their type or meaning changes on the way.
    pub(super) fn moved_width(&self, input: Value) -> Option<usize> {
        let is_alike = |value| (self.dtype(value), self.quant(value)) == (self.dtype(input), self.quant(input));
        let has_one_scale = self.quant(input).is_none_or(|quant| quant.axis.is_none());
        (has_one_scale && self.results.iter().all(|&(result, _)| is_alike(result))).then(|| self.dtype(input).width())
    }

    pub(super) fn copy(&self, input: Value, from: &Layout, to: &Layout) -> Option<(Value, StridedCopy)> {
        let [source, destination] =
            [from, to].map(|layout| Placement { offset: layout.offset, strides: &layout.strides });
        Some((input, StridedCopy::new(&from.shape, self.moved_width(input)?, source, destination)?))
    }

    /// The kernel that gives the elements of a view of `input`.
    fn read_out(&self, input: Value, view: &Layout) -> Option<Kernel> {
        if view.is_dense() && view.count() == self.shape(input)?.iter().product() {
            return self.moved_width(input).map(|_| Kernel::Identity(input));
        }
        let (_, copy) = self.copy(input, view, &Layout::dense(&view.shape))?;
        Some(Kernel::View(input, view.clone(), Box::new(copy)))
    }
}

pub(super) fn moves(lowering: &Lowering) -> Option<Vec<Node>> {
    let shapes = Vec::from_iter(lowering.results.iter().map(|(_, shape)| &shape[..]));
    let kernel = |movement| match movement {
        Movement::View(input, view) => lowering.read_out(input, &view),
        Movement::Assembly { background, parts } => {
            let parts = parts.iter().map(|Part { input, from, to }| lowering.copy(*input, from, to));
            let background = background.map(|scalar| scalar.bytes()[..].into());
            Some(Kernel::Assemble { background, parts: parts.collect::<Option<_>>()? })
        }
    };
    if let Some(Pad { value: Some(value), .. }) = lowering.view() {
        lowering.moved_width(value)?;
    }
    let mut kernels = Movement::of(&lowering.cx, lowering.op, &shapes)?.into_iter().map(kernel);
    match lowering.view() {
        Some(Concat { activation, .. }) => lowering.activated_node(kernels.next()??, activation),
        None => kernels.zip(&lowering.results).map(|(kernel, result)| Some(lowering.node(kernel?, result))).collect(),
    }
}

pub(super) fn concat(lowering: &Lowering) -> Option<Vec<Node>> {
    lowering.view::<Concat>().and_then(|_| moves(lowering))
}
