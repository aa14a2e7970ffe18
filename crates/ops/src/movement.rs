//! Ops that move elements without changing them, as copies between strided views.

use bytes::Bytes;
use tensmith_ir::{Infer, Layout, OpId, Tensor, Value};

use crate::*;

/// Where the elements of one result come from.
#[derive(Clone, Debug)]
pub enum Movement {
    /// They are those of a view of a value, in row-major order.
    View(Value, Layout),
    /// Each is the scalar `background`, if there is one, but where a part goes.
    #[allow(missing_docs)]
    Assembly { background: Option<Tensor>, parts: Vec<Part> },
}

/// A view of a value, and where in a result it goes.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Part {
    pub input: Value,
    pub from: Layout,
    pub to: Layout,
}

impl Movement {
    /// That of each result of a valid op, if it is one of these and all that steers it is known. The results have
    /// `shapes`, and none is empty. Scales, and the activation of a [`Concat`], are the caller's concern.
    pub fn of(cx: &Infer, op: OpId, shapes: &[&[usize]]) -> Option<Vec<Self>> {
        let (module, shape) = (cx.module(), *shapes.first()?);
        let single = if module.is::<Reshape>(op) || module.is::<Squeeze>(op) || module.is::<ExpandDims>(op) {
            Self::View(module[op].operands()[0], Layout::dense(shape))
        } else if let Some(Tile { input, .. }) = module.view(op) {
            let own = fixed(cx, input)?;
            let once = Vec::from_iter(own.iter().flat_map(|&size| [1, size]));
            let repeated = Vec::from_iter(own.iter().zip(shape).flat_map(|(&size, all)| [all / size, size]));
            Self::View(input, Layout::dense(&once).broadcast(&repeated))
        } else if let Some(shuffle) = module.view::<DepthShuffle>(op) {
            let blocks = shuffle.blocks(&fixed(cx, shuffle.input)?, shape);
            Self::View(shuffle.input, Layout::dense(&blocks).permuted(&DepthShuffle::ORDER))
        } else if let Some(pad) = module.view(op) {
            Self::pad(cx, &pad, shape)?
        } else if let Some(Concat { inputs, axis, .. }) = module.view(op) {
            Self::join(cx, &inputs, axis, shape)?
        } else if let Some(Pack { inputs, axis, .. }) = module.view(op) {
            Self::join(cx, &inputs, axis, shape)?
        } else {
            return Self::views(cx, op);
        };
        Some(vec![single])
    }

    /// For the ops whose results the reference evaluator gives as views. Running it on memory that is never touched
    /// tells where the elements come from, so their rules need not be written again.
    fn views(cx: &Infer, op: OpId) -> Option<Vec<Self>> {
        let (module, operands) = (cx.module(), cx.module()[op].operands());
        let slices = module.is::<Slice>(op) || module.is::<StridedSlice>(op);
        let splits = module.is::<Split>(op) || module.is::<SplitV>(op) || module.is::<Unpack>(op);
        if !(slices || splits || module.is::<Transpose>(op) || module.is::<Reverse>(op) || module.is::<BroadcastTo>(op))
        {
            return None;
        }
        let input = operands[usize::from(module.is::<Split>(op))];
        // An operand that also steers the op cannot be stood in for.
        (operands.iter().filter(|&&operand| operand == input).count() == 1).then_some(())?;
        let (dtype, shape) = (cx.dtype(input).ok()?, fixed(cx, input)?);
        let untouched = Bytes::from(vec![0; shape.iter().product::<usize>() * dtype.width()]);
        let probe = Tensor::from_bytes(dtype, &shape, untouched.clone()).ok()?;
        let stand_in = |&operand: &Value| if operand == input { Some(&probe) } else { cx.constant(operand) }.cloned();
        let view = |result: Tensor| {
            let (_, view) = result.strided().filter(|(storage, _)| storage.as_ptr() == untouched.as_ptr())?;
            Some(Self::View(input, view.clone()))
        };
        let operands: Vec<_> = operands.iter().map(stand_in).collect::<Option<_>>()?;
        module.evaluate(op, &operands).ok()?.into_iter().map(view).collect()
    }

    fn pad(cx: &Infer, &Pad { input, amounts, value, .. }: &Pad, padded: &[usize]) -> Option<Self> {
        let background = match value {
            Some(value) => cx.constant(value)?.clone(),
            None => stored(&Tensor::zeros(cx.dtype(input).ok()?, &[]), &cx.element(input).ok()?).ok()?,
        };
        let (shape, mut to) = (fixed(cx, input)?, Layout::dense(padded));
        for (axis, amounts) in cx.ints(amounts)?.chunks(2).enumerate() {
            to = to.sliced(axis, amounts[0] as usize, shape[axis], 1);
        }
        Some(Self::Assembly {
            background: Some(background),
            parts: vec![Part { input, from: Layout::dense(&shape), to }],
        })
    }

    /// Whether or not the parts have the axis, each is a matrix whose rows go side by side with those of the others.
    fn join(cx: &Infer, inputs: &[Value], along: i32, joined: &[usize]) -> Option<Self> {
        let (outer, inner) = joined.split_at(axis(along, joined.len()).ok()?);
        let rows = outer.iter().product();
        let (whole, mut start) = (Layout::dense(&[rows, inner.iter().product()]), 0);
        let part = |&input: &Value| {
            let width = fixed(cx, input)?.iter().product::<usize>() / rows;
            start += width;
            Some(Part { input, from: Layout::dense(&[rows, width]), to: whole.sliced(1, start - width, width, 1) })
        };
        Some(Self::Assembly { background: None, parts: inputs.iter().map(part).collect::<Option<_>>()? })
    }
}

fn fixed(cx: &Infer, value: Value) -> Option<Vec<usize>> {
    cx.shape(value).ok()?.fixed()
}
