//! Ops that move blocks of pixels into the batch or the channels, and back.

use tensmith_ir::{Dim, Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op};

use crate::pad::{pad, padded};

op! {
    /// Trades square blocks of an NHWC image's pixels for channels.
    DepthShuffle, DepthShuffleKind { ToDepth = "tfl.space_to_depth", ToSpace = "tfl.depth_to_space" } {
        input: Value,
        block as "block_size": i32,
    }
    infer: infer_depth_shuffle,
    eval: eval_depth_shuffle,
}

fn infer_depth_shuffle(cx: &Infer, op: &DepthShuffle) -> OpResult<TensorType> {
    let ([batch, height, width, channels], block) = (cx.dims(op.input)?, Dim::Fixed(op.block.into()));
    Ok(cx.ty(op.input)?.with_shape(match op.kind {
        DepthShuffleKind::ToDepth => [batch, divide(height, block)?, divide(width, block)?, channels * block * block],
        DepthShuffleKind::ToSpace => [batch, height * block, width * block, divide(divide(channels, block)?, block)?],
    }))
}

impl DepthShuffle {
    /// How it transposes its [`blocks`](Self::blocks).
    pub(crate) const ORDER: [usize; 6] = [0, 1, 3, 2, 4, 5];

    /// The shape in which it sees its input.
    pub(crate) fn blocks(&self, input: &[usize], result: &[usize]) -> [usize; 6] {
        let block = self.block as usize;
        match self.kind {
            DepthShuffleKind::ToDepth => [result[0], result[1], block, result[2], block, input[3]],
            DepthShuffleKind::ToSpace => [result[0], input[1], input[2], block, block, result[3]],
        }
    }
}

fn eval_depth_shuffle(cx: &Eval, op: &DepthShuffle) -> OpResult<Tensor> {
    let (input, shape) = (cx.tensor(op.input), cx.result_shape());
    Ok(input.reshaped(&op.blocks(input.shape(), &shape)).permuted(&DepthShuffle::ORDER).reshaped(&shape))
}

op! {
    /// Pads the axes after the first by `amounts`, and moves each place within a `block` into a batch of its own.
    SpaceToBatch = "tfl.space_to_batch_nd" { input: Value, block: Value, amounts: Value }
    infer: infer_space_to_batch,
    eval: eval_space_to_batch,
}

fn infer_space_to_batch(cx: &Infer, op: &SpaceToBatch) -> OpResult<TensorType> {
    let (input, block) = blocked(cx, op.input, op.block)?;
    let space = padded(cx, &input.shape[1..=block.rank()], op.amounts)?;
    let space: Vec<Dim> =
        space.iter().zip(block.iter()).map(|(&size, &by)| divide(size, by)).collect::<OpResult<_>>()?;
    Ok(input.with_shape(input.shape.spliced(1..block.rank() + 1, space).with(0, input.shape[0] * block.count())))
}

fn eval_space_to_batch(cx: &Eval, op: &SpaceToBatch) -> OpResult<Tensor> {
    let (input, shape, block) = (cx.tensor(op.input), cx.result_shape(), cx.tensor(op.block).to_i64s());
    let amounts = [&[0, 0], &cx.tensor(op.amounts).to_i64s()[..]].concat();
    let (axes, rest) = (block.len(), shape[block.len() + 1..].iter().product());
    let space = (0..axes).flat_map(|axis| [shape[axis + 1], block[axis] as usize]);
    let split: Vec<usize> = [input.shape()[0]].into_iter().chain(space).chain([rest]).collect();
    let order: Vec<usize> =
        (1..=axes).map(|axis| 2 * axis).chain([0]).chain((0..=axes).map(|axis| 2 * axis + 1)).collect();
    Ok(pad(input, &amounts, &Tensor::zeros(input.dtype(), &[])).reshaped(&split).permuted(&order).reshaped(&shape))
}

op! {
    /// Undoes a [`SpaceToBatch`], and takes `crops` off the ends.
    BatchToSpace = "tfl.batch_to_space_nd" { input: Value, block: Value, crops: Value }
    infer: infer_batch_to_space,
    eval: eval_batch_to_space,
}

fn infer_batch_to_space(cx: &Infer, op: &BatchToSpace) -> OpResult<TensorType> {
    let (input, block) = blocked(cx, op.input, op.block)?;
    let lost = padded(cx, &vec![Dim::Fixed(0); block.rank()], op.crops)?;
    let space = (0..block.rank()).map(|axis| input.shape[axis + 1] * block[axis] + lost[axis].map(i64::checked_neg));
    Ok(input
        .with_shape(input.shape.spliced(1..block.rank() + 1, space).with(0, divide(input.shape[0], block.count())?)))
}

fn eval_batch_to_space(cx: &Eval, op: &BatchToSpace) -> OpResult<Tensor> {
    let (input, shape, crops) = (cx.tensor(op.input), cx.result_shape(), cx.tensor(op.crops).to_i64s());
    let block: Vec<usize> = cx.tensor(op.block).to_i64s().into_iter().map(|size| size as usize).collect();
    let (axes, space) = (block.len(), &input.shape()[1..=block.len()]);
    let split = [&block[..], &[shape[0]], space, &[shape[axes + 1..].iter().product()]].concat();
    let interleaved = (0..axes).flat_map(|axis| [axes + 1 + axis, axis]);
    let order: Vec<usize> = [axes].into_iter().chain(interleaved).chain([2 * axes + 1]).collect();
    let mut whole = shape.clone();
    (0..axes).for_each(|axis| whole[axis + 1] = space[axis] * block[axis]);
    let whole = input.reshaped(&split).permuted(&order).reshaped(&whole);
    Ok((0..axes).fold(whole, |whole, axis| whole.sliced(axis + 1, crops[2 * axis] as usize, shape[axis + 1], 1)))
}

fn blocked(cx: &Infer, input: Value, block: Value) -> OpResult<(TensorType, Shape)> {
    let (input, block) = (cx.ty(input)?, cx.sizes(block)?);
    let is_valid = block.iter().all(|size| size.fixed().is_none_or(|size| (1..=i16::MAX.into()).contains(&size)));
    ensure!(is_valid && block.rank() < input.shape.rank(), "blocks of {block} do not fit the shape {}", input.shape);
    Ok((input, block))
}

fn divide(size: Dim, block: Dim) -> OpResult<Dim> {
    let Dim::Fixed(by) = block else { return Ok(Dim::Unknown) };
    ensure!(by > 0 && size.fixed().is_none_or(|size| size % by == 0), "blocks of {by} do not divide a size of {size}");
    Ok(size.map(|size| Some(size / by)))
}
