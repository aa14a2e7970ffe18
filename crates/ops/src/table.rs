//! Every core op, by name.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tensmith_ir::{OpDef, OpView};

use crate::*;

const VIEWS: &[fn() -> &'static [OpDef]] = &[
    AddN::defs,
    ArgReduce::defs,
    AssignVariable::defs,
    BatchMatMul::defs,
    BatchToSpace::defs,
    Binary::defs,
    Bitcast::defs,
    BroadcastShapes::defs,
    BroadcastTo::defs,
    Bucketize::defs,
    CallOnce::defs,
    Cast::defs,
    Complex::defs,
    ComplexPart::defs,
    Composite::defs,
    Concat::defs,
    Conv2D::defs,
    Conv3D::defs,
    Cumsum::defs,
    DepthShuffle::defs,
    DepthwiseConv2D::defs,
    Dequantize::defs,
    EmbeddingLookup::defs,
    Detect::defs,
    ExpandDims::defs,
    FakeQuant::defs,
    Fill::defs,
    FixedFakeQuant::defs,
    Fourier::defs,
    FullyConnected::defs,
    Gather::defs,
    GatherNd::defs,
    Gelu::defs,
    Hashtable::defs,
    HashtableFind::defs,
    HashtableImport::defs,
    HashtableSize::defs,
    If::defs,
    L2Normalize::defs,
    LeakyRelu::defs,
    LocalResponseNorm::defs,
    LogSoftmax::defs,
    MatrixDiag::defs,
    MatrixSetDiag::defs,
    Lstm::defs,
    MirrorPad::defs,
    OneHot::defs,
    Pack::defs,
    Pad::defs,
    Pool2D::defs,
    Pool3D::defs,
    Quantize::defs,
    Random::defs,
    Range::defs,
    Rank::defs,
    ReadVariable::defs,
    RealFourier2D::defs,
    Reduce::defs,
    Reshape::defs,
    Resize::defs,
    Reverse::defs,
    ReverseSequence::defs,
    Scatter::defs,
    ScatterNd::defs,
    Segment::defs,
    Select::defs,
    SelectRows::defs,
    ShapeOf::defs,
    Slice::defs,
    Softmax::defs,
    SortedSegmentSum::defs,
    SpaceToBatch::defs,
    SparseToDense::defs,
    Split::defs,
    SplitV::defs,
    Squeeze::defs,
    StridedSlice::defs,
    Suppress::defs,
    Tile::defs,
    TopK::defs,
    Transpose::defs,
    TransposeConv::defs,
    TransposeConv3D::defs,
    Unary::defs,
    Unique::defs,
    Unpack::defs,
    UpdateSlice::defs,
    VarHandle::defs,
    Where::defs,
    While::defs,
    Yield::defs,
];

/// The definition of every core op.
pub fn all_ops() -> impl Iterator<Item = &'static OpDef> {
    VIEWS.iter().flat_map(|defs| defs()).chain([&CUSTOM, &NO_VALUE, &STATE_TENSOR])
}

/// The core op of that name: a [`Dialect`](tensmith_ir::Dialect).
pub fn dialect(name: &str) -> Option<&'static OpDef> {
    static BY_NAME: LazyLock<FxHashMap<&str, &OpDef>> =
        LazyLock::new(|| all_ops().map(|def| (def.name, def)).collect());
    BY_NAME.get(name).copied()
}
