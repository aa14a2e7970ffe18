//! Every core op, by name.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tensmith_ir::{OpDef, OpView};

use crate::*;

const VIEWS: &[fn() -> &'static [OpDef]] = &[
    ArgReduce::defs,
    AssignVariable::defs,
    BatchMatMul::defs,
    BatchToSpace::defs,
    Binary::defs,
    BroadcastTo::defs,
    CallOnce::defs,
    Cast::defs,
    Concat::defs,
    Conv2D::defs,
    Cumsum::defs,
    DepthShuffle::defs,
    DepthwiseConv2D::defs,
    ExpandDims::defs,
    Fill::defs,
    FullyConnected::defs,
    Gather::defs,
    GatherNd::defs,
    Gelu::defs,
    If::defs,
    LeakyRelu::defs,
    LogSoftmax::defs,
    MirrorPad::defs,
    OneHot::defs,
    Pack::defs,
    Pad::defs,
    Pool2D::defs,
    Random::defs,
    Range::defs,
    ReadVariable::defs,
    Reduce::defs,
    Reshape::defs,
    Resize::defs,
    Reverse::defs,
    Select::defs,
    ShapeOf::defs,
    Slice::defs,
    Softmax::defs,
    SpaceToBatch::defs,
    Split::defs,
    SplitV::defs,
    Squeeze::defs,
    StridedSlice::defs,
    Tile::defs,
    TopK::defs,
    Transpose::defs,
    TransposeConv::defs,
    Unary::defs,
    Unpack::defs,
    VarHandle::defs,
    While::defs,
    Yield::defs,
];

/// The definition of every core op.
pub fn all_ops() -> impl Iterator<Item = &'static OpDef> {
    VIEWS.iter().flat_map(|defs| defs())
}

/// The core op of that name: a [`Dialect`](tensmith_ir::Dialect).
pub fn dialect(name: &str) -> Option<&'static OpDef> {
    static BY_NAME: LazyLock<FxHashMap<&str, &OpDef>> =
        LazyLock::new(|| all_ops().map(|def| (def.name, def)).collect());
    BY_NAME.get(name).copied()
}
