//! Ops that move elements without changing them. Each comes down to copies between strided views.

use bytes::Bytes;
use memmap2::MmapMut;
use tensmith_ir::{Layout, Tensor, Value};
use tensmith_kernels::{Placement, StridedCopy};
use tensmith_ops::{
    BroadcastTo, Concat, ExpandDims, Pack, Pad, Reshape, Reverse, Slice, Split, SplitV, Squeeze, StridedSlice, Tile,
    Transpose, Unpack, axis, stored,
};

use super::Lowering;
use crate::node::{Element, Kernel, Node};

impl Lowering<'_> {
    /// The width of the elements that move from `input`, unless their type or meaning changes on the way.
    pub(super) fn moved_width(&self, input: Value) -> Option<usize> {
        let is_alike = |value| (self.dtype(value), self.quant(value)) == (self.dtype(input), self.quant(input));
        let has_one_scale = self.quant(input).is_none_or(|quant| quant.axis.is_none());
        (has_one_scale && self.results.iter().all(|&(result, _)| is_alike(result))).then(|| self.dtype(input).width())
    }

    /// What is stored for zero.
    fn zero(&self, value: Value) -> Option<Element> {
        let zero = stored(&Tensor::zeros(self.dtype(value), &[]), &self.cx.element(value).ok()?).ok()?;
        Some(zero.bytes()[..].into())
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

pub(super) fn reshape(lowering: &Lowering) -> Option<Vec<Node>> {
    let (module, op) = (lowering.cx.module(), lowering.op);
    if !(module.is::<Reshape>(op) || module.is::<Squeeze>(op) || module.is::<ExpandDims>(op)) {
        return None;
    }
    let input = module[op].operands()[0];
    lowering.moved_width(input).map(|_| lowering.bare_node(Kernel::Identity(input)))
}

/// The ops whose results the reference evaluator gives as views. Running it on memory that is never touched tells
/// where the elements come from, so their rules need not be written again.
pub(super) fn view(lowering: &Lowering) -> Option<Vec<Node>> {
    let (module, op) = (lowering.cx.module(), lowering.op);
    let slices = module.is::<Slice>(op) || module.is::<StridedSlice>(op);
    let splits = module.is::<Split>(op) || module.is::<SplitV>(op) || module.is::<Unpack>(op);
    if !(slices || splits || module.is::<Transpose>(op) || module.is::<Reverse>(op) || module.is::<BroadcastTo>(op)) {
        return None;
    }

    let input = module[op].operands()[usize::from(module.is::<Split>(op))];
    let (dtype, shape) = (lowering.dtype(input), lowering.shape(input)?);
    let untouched = Bytes::from_owner(MmapMut::map_anon(shape.iter().product::<usize>() * dtype.width()).ok()?);
    let probe = Tensor::from_bytes(dtype, &shape, untouched.clone()).ok()?;
    let stand_in =
        |&operand: &Value| if operand == input { Some(&probe) } else { lowering.cx.constant(operand) }.cloned();
    // An operand that also steers the op cannot be stood in for.
    (module[op].operands().iter().filter(|&&operand| operand == input).count() == 1).then_some(())?;
    let operands: Vec<_> = module[op].operands().iter().map(stand_in).collect::<Option<_>>()?;
    let node = |(result, output): (Tensor, _)| {
        let (_, view) = result.strided().filter(|(storage, _)| storage.as_ptr() == untouched.as_ptr())?;
        Some(lowering.node(lowering.read_out(input, view)?, output))
    };
    module.evaluate(op, &operands).ok()?.into_iter().zip(&lowering.results).map(node).collect()
}

pub(super) fn tile(lowering: &Lowering) -> Option<Vec<Node>> {
    let Tile { input, .. } = lowering.view()?;
    let shape = lowering.shape(input)?;
    let once: Vec<_> = shape.iter().flat_map(|&size| [1, size]).collect();
    let repeated: Vec<_> =
        shape.iter().zip(lowering.result_shape()).flat_map(|(&size, all)| [all / size, size]).collect();
    Some(lowering.bare_node(lowering.read_out(input, &Layout::dense(&once).broadcast(&repeated))?))
}

pub(super) fn pad(lowering: &Lowering) -> Option<Vec<Node>> {
    let Pad { input, amounts, value, .. } = lowering.view()?;
    let background = match value {
        Some(value) => lowering.moved_width(value).and(lowering.cx.constant(value))?.bytes()[..].into(),
        None => lowering.zero(input)?,
    };
    let (shape, mut interior) = (lowering.shape(input)?, Layout::dense(lowering.result_shape()));
    for (axis, amounts) in lowering.cx.ints(amounts)?.chunks(2).enumerate() {
        interior = interior.sliced(axis, amounts[0] as usize, shape[axis], 1);
    }
    let parts = vec![lowering.copy(input, &Layout::dense(&shape), &interior)?];
    Some(lowering.bare_node(Kernel::Assemble { background: Some(background), parts }))
}

pub(super) fn concat(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: Concat = lowering.view()?;
    lowering.activated_node(join(lowering, &op.inputs, op.axis)?, op.activation)
}

pub(super) fn pack(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: Pack = lowering.view()?;
    Some(lowering.bare_node(join(lowering, &op.inputs, op.axis)?))
}

/// Whether or not the parts have the axis, each is a matrix whose rows go side by side with those of the others.
fn join(lowering: &Lowering, inputs: &[Value], along: i32) -> Option<Kernel> {
    let (outer, inner) = lowering.result_shape().split_at(axis(along, lowering.result_shape().len()).ok()?);
    let rows = outer.iter().product();
    let (whole, mut start) = (Layout::dense(&[rows, inner.iter().product()]), 0);
    let place = |&input: &Value| {
        let width = lowering.shape(input)?.iter().product::<usize>() / rows;
        start += width;
        lowering.copy(input, &Layout::dense(&[rows, width]), &whole.sliced(1, start - width, width, 1))
    };
    Some(Kernel::Assemble { background: None, parts: inputs.iter().map(place).collect::<Option<_>>()? })
}
