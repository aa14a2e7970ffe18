//! Folds padding and dilation into a convolution's window.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Value, rule};
use tensmith_ops::{BatchToSpace, Conv2D, DepthwiseConv2D, Emit, Pad, Padding, SpaceToBatch, Window};

use crate::matching::Matching;

pub const RULES: &[Rule] =
    &[rule!(fuse_pad_into_conv, Exact), rule!(fuse_pad_into_depthwise, Exact), rule!(fuse_dilation, Rounding)];

fn fuse_pad_into_conv(rw: &mut Rewriter, op: Conv2D) -> Rewrite {
    let input = unpadded(rw, op.input, op.windows(&rw.facts())?)?;
    rw.replace_root_with(Conv2D { input, padding: Padding::Same, ..op })
}

fn fuse_pad_into_depthwise(rw: &mut Rewriter, op: DepthwiseConv2D) -> Rewrite {
    let input = unpadded(rw, op.input, op.windows(&rw.facts())?)?;
    rw.replace_root_with(DepthwiseConv2D { input, padding: Padding::Same, ..op })
}

/// What `padded` was before a pad that `SAME` padding does just as well.
fn unpadded(rw: &Rewriter, padded: Value, windows: [Window; 2]) -> Result<Value, Decline> {
    let pad: Pad = rw.producer(padded)?;
    let (amounts, shape) = (rw.tensor(pad.amounts)?.to_i64s(), rw.shape(pad.input)?);
    rw.matches(windows[0].padding == Padding::Valid && rw.is_float(padded))?;
    rw.require(pad.value.is_none_or(|value| rw.number(value) == Some(0.0)), "it pads with another value than zero")?;
    rw.require([0, 1, 6, 7].iter().all(|&at| amounts[at] == 0), "it pads the batch or the channels")?;
    for (axis, window) in (1..).zip(windows) {
        let is_same = window.pads_the_same(shape[axis], [amounts[2 * axis], amounts[2 * axis + 1]]);
        rw.require(is_same.ok_or(Decline::Because("what SAME pads depends on an open size"))?, "SAME pads otherwise")?;
    }
    Ok(pad.input)
}

/// A convolution between a space-to-batch and its inverse, which is how TensorFlow dilates, becomes a dilated one.
fn fuse_dilation(rw: &mut Rewriter, op: BatchToSpace) -> Rewrite {
    let (conv, depthwise) = (rw.producer::<Conv2D>(op.input), rw.producer::<DepthwiseConv2D>(op.input));
    let (blocks, windows) = match (&conv, &depthwise) {
        (Ok(conv), _) => (conv.input, conv.windows(&rw.facts())?),
        (_, Ok(depthwise)) => (depthwise.input, depthwise.windows(&rw.facts())?),
        _ => return Err(Decline::NoMatch),
    };
    let split: SpaceToBatch = rw.producer(blocks)?;
    let [block, own_block, amounts, crops] =
        [split.block, op.block, split.amounts, op.crops].map(|operand| rw.tensor(operand));
    let (block, amounts, crops) = (block?.to_i64s(), amounts?.to_i64s(), crops?.to_i64s());
    rw.matches(block.len() == 2 && block == own_block?.to_i64s() && rw.is_float(blocks))?;
    let is_plain = |window: &Window| (window.stride, window.dilation, window.padding) == (1, 1, Padding::Valid);
    rw.require(windows.iter().all(is_plain), "the convolution strides, dilates or pads")?;
    rw.require(rw.has_one_use(op.input), "the convolution is read elsewhere")?;
    rw.require(amounts.iter().zip(&crops).all(|(amount, crop)| amount >= crop), "it crops more than was padded")?;
    let net = |axis: usize| [0, 1].map(|end| amounts[2 * axis + end] - crops[2 * axis + end]);
    let (input, dilation) =
        (rw.pad(split.input, &[[0, 0], net(0), net(1), [0, 0]], None)?, [block[0] as i32, block[1] as i32]);
    match conv {
        Ok(conv) => rw.replace_root_with(Conv2D { input, dilation, ..conv }),
        Err(_) => rw.replace_root_with(DepthwiseConv2D { input, dilation, ..depthwise? }),
    }
}
