//! Ops that move elements without changing them. Each comes down to copies between strided views.

use bytes::Bytes;
use memmap2::MmapMut;
use tensmith_ir::{DType, Layout, Tensor, Value};
use tensmith_kernels::{Placement, StridedCopy};
use tensmith_ops::{
    Activation, BroadcastTo, Concat, ExpandDims, Pack, Pad, Reshape, Reverse, Slice, Split, SplitV, Squeeze,
    StridedSlice, Tile, Transpose, Unpack, axis,
};

use super::Lowering;
use crate::node::{Kernel, Node};

fn copy(from: &Layout, to: &Layout) -> Option<StridedCopy> {
    let [source, destination] = [from, to].map(|layout| Placement { offset: layout.offset, strides: &layout.strides });
    StridedCopy::new(&from.shape, size_of::<f32>(), source, destination)
}

/// The kernel that gives the elements of a view of `input`, which has `len` of them.
fn read_out(input: Value, len: usize, view: &Layout) -> Option<Kernel> {
    if view.is_dense() && view.count() == len {
        return Some(Kernel::Identity(input));
    }
    Some(Kernel::Assemble { background: None, parts: vec![(input, copy(view, &Layout::dense(&view.shape))?)] })
}

pub(super) fn reshape(lowering: &Lowering) -> Option<Vec<Node>> {
    let (module, op) = (lowering.cx.module(), lowering.op);
    if !(module.is::<Reshape>(op) || module.is::<Squeeze>(op) || module.is::<ExpandDims>(op)) {
        return None;
    }
    lowering.node(Kernel::Identity(module[op].operands()[0]), Activation::None)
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

    let (input, shape) =
        module[op].operands().iter().find_map(|&operand| Some((operand, lowering.floats(operand)?)))?;
    let len = shape.iter().product();
    let untouched = Bytes::from_owner(MmapMut::map_anon(len * size_of::<f32>()).ok()?);
    let probe = Tensor::from_bytes(DType::F32, &shape, untouched.clone()).ok()?;
    let stand_in =
        |&operand: &Value| if operand == input { Some(&probe) } else { lowering.cx.constant(operand) }.cloned();
    let operands: Vec<_> = module[op].operands().iter().map(stand_in).collect::<Option<_>>()?;
    let node = |(result, (output, shape)): (Tensor, &(Value, Vec<usize>))| {
        let (_, view) = result.strided().filter(|(storage, _)| storage.as_ptr() == untouched.as_ptr())?;
        Some(Node { kernel: read_out(input, len, view)?, activation: None, output: *output, shape: shape.clone() })
    };
    module.evaluate(op, &operands).ok()?.into_iter().zip(&lowering.results).map(node).collect()
}

pub(super) fn tile(lowering: &Lowering) -> Option<Vec<Node>> {
    let Tile { input, .. } = lowering.view()?;
    let shape = lowering.floats(input)?;
    let once: Vec<_> = shape.iter().flat_map(|&size| [1, size]).collect();
    let repeated: Vec<_> =
        shape.iter().zip(lowering.result_shape()).flat_map(|(&size, all)| [all / size, size]).collect();
    lowering
        .node(read_out(input, shape.iter().product(), &Layout::dense(&once).broadcast(&repeated))?, Activation::None)
}

pub(super) fn pad(lowering: &Lowering) -> Option<Vec<Node>> {
    let Pad { input, amounts, value, .. } = lowering.view()?;
    let background = match value {
        Some(value) => lowering.cx.constant(value)?.values::<f32>()[0],
        None => 0.0,
    };
    let (shape, mut interior) = (lowering.floats(input)?, Layout::dense(lowering.result_shape()));
    for (axis, amounts) in lowering.cx.ints(amounts)?.chunks(2).enumerate() {
        interior = interior.sliced(axis, amounts[0] as usize, shape[axis], 1);
    }
    let parts = vec![(input, copy(&Layout::dense(&shape), &interior)?)];
    lowering.node(Kernel::Assemble { background: Some(background), parts }, Activation::None)
}

pub(super) fn concat(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: Concat = lowering.view()?;
    lowering.node(join(lowering, &op.inputs, op.axis)?, op.activation)
}

pub(super) fn pack(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: Pack = lowering.view()?;
    lowering.node(join(lowering, &op.inputs, op.axis)?, Activation::None)
}

/// Whether or not the parts have the axis, each is a matrix whose rows go side by side with those of the others.
fn join(lowering: &Lowering, inputs: &[Value], along: i32) -> Option<Kernel> {
    let (outer, inner) = lowering.result_shape().split_at(axis(along, lowering.result_shape().len()).ok()?);
    let rows = outer.iter().product();
    let (whole, mut start) = (Layout::dense(&[rows, inner.iter().product()]), 0);
    let place = |&input: &Value| {
        let width = lowering.floats(input)?.iter().product::<usize>() / rows;
        start += width;
        Some((input, copy(&Layout::dense(&[rows, width]), &whole.sliced(1, start - width, width, 1))?))
    };
    Some(Kernel::Assemble { background: None, parts: inputs.iter().map(place).collect::<Option<_>>()? })
}
