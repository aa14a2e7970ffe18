//! How much work an op is.

use tensmith_ir::{Dim, Infer, Module, OpId, Shape};

use crate::{BatchMatMul, Conv2D, DepthwiseConv2D, FullyConnected, TransposeConv};

/// The multiply-adds of a convolution or a matrix product, and 0 for any other op. An open size counts as 1.
pub fn multiply_adds(module: &Module, op: OpId) -> u64 {
    let shape = |value| Infer::new(module).shape(value).unwrap_or_default();
    let count =
        |sizes: &[Dim]| sizes.iter().filter_map(|size| size.fixed()).fold(1u64, |a, b| a.saturating_mul(b as u64));
    let past_first = |shape: Shape| count(shape.get(1..).unwrap_or_default());
    let result = module[op].results().first().map_or(0, |&result| count(&shape(result)));
    let (elements, each) = if let Some(Conv2D { filter, .. }) = module.view(op) {
        (result, past_first(shape(filter)))
    } else if let Some(DepthwiseConv2D { filter, .. }) = module.view(op) {
        (result, count(shape(filter).get(..3).unwrap_or_default()))
    } else if let Some(TransposeConv { input, filter, .. }) = module.view(op) {
        (count(&shape(input)), count(shape(filter).get(..3).unwrap_or_default()))
    } else if let Some(FullyConnected { weights, .. }) = module.view(op) {
        (result, past_first(shape(weights)))
    } else if let Some(BatchMatMul { lhs, transpose_lhs, .. }) = module.view(op) {
        (result, count(shape(lhs).iter().rev().nth(transpose_lhs.into()).copied().as_slice()))
    } else {
        (0, 0)
    };
    elements.saturating_mul(each)
}
