//! Convolutions that a more special op does faster.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Dim, rule};
use tensmith_ops::{Conv2D, DepthwiseConv2D, Emit};

use crate::matching::Matching;

pub const RULES: &[Rule] = &[rule!(grouped_to_depthwise, Exact)];

/// A convolution whose groups have one input channel each is a depthwise one.
fn grouped_to_depthwise(rw: &mut Rewriter, op: Conv2D) -> Rewrite {
    let ([.., channels], [outputs, _, _, depth]) = (rw.facts().dims::<4>(op.input)?, rw.facts().dims(op.filter)?);
    let (channels, outputs) = channels.fixed().zip(outputs.fixed()).ok_or(Decline::NoMatch)?;
    rw.matches(depth != Dim::Fixed(channels) && channels > 0 && rw.is_float(op.filter))?;
    rw.require(depth == Dim::Fixed(1), "each group has several input channels")?;
    let Conv2D { input, bias, stride, dilation, padding, activation, .. } = op;
    let (filter, multiplier) = (rw.transpose(op.filter, &[3, 1, 2, 0])?, (outputs / channels) as i32);
    rw.replace_root_with(DepthwiseConv2D { input, filter, bias, stride, dilation, padding, multiplier, activation })
}
