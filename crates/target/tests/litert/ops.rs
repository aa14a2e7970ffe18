//! One use of each op, on two inputs of any one type and shape.

use tensmith_ir::{DType, OpResult};
use tensmith_ops::*;

pub type Case = Box<dyn for<'f> Fn(Term<'f>, Term<'f>) -> OpResult<Vec<Term<'f>>>>;

#[derive(Default)]
struct Cases(Vec<(String, Case)>);

impl Cases {
    fn term(&mut self, name: &str, write: impl for<'f> Fn(Term<'f>, Term<'f>) -> OpResult<Term<'f>> + 'static) {
        self.0.push((name.replace('.', "_"), Box::new(move |x, y| Ok(vec![write(x, y)?]))));
    }

    fn op<V: tensmith_ir::OpView>(&mut self, name: &str, view: impl for<'f> Fn(Term<'f>, Term<'f>) -> V + 'static) {
        self.0.push((name.replace('.', "_"), Box::new(move |x, y| x.graph.emit_all(view(x, y)))));
    }
}

pub fn all() -> Vec<(String, Case)> {
    let mut cases = Cases::default();
    arithmetic(&mut cases);
    neural(&mut cases);
    movement(&mut cases);
    indexing(&mut cases);
    cases.0
}

/// A constant vector with `entry` for each axis of `x`.
fn per_axis(x: Term, entry: i64) -> tensmith_ir::Value {
    x.graph.ints(vec![entry; x.rank().unwrap_or(0)]).value
}

fn pairs(x: Term, count: usize, pair: [i64; 2]) -> tensmith_ir::Value {
    x.graph.ints(pair.repeat(count)).reshape_to(x.graph.ints([count as i64, 2])).value
}

fn first(x: Term) -> Term {
    x.flatten().at(0, 0.0)
}

fn arithmetic(cases: &mut Cases) {
    for &kind in UnaryKind::ALL {
        cases.term(kind.def().name, move |x, _| Ok(x.unary(kind)));
    }
    for &kind in BinaryKind::ALL {
        let is_shift = matches!(kind, BinaryKind::LeftShift | BinaryKind::RightShift | BinaryKind::Pow);
        cases.term(kind.def().name, move |x, y| {
            let y = if y.rank()? > 1 { y.slice(-1, 0.0, y.size(-1).min(1.0)) } else { y };
            Ok(x.binary(kind, if is_shift { y.clamp(0.0, 6.0) } else { y }))
        });
    }
    for activation in [Activation::Relu6, Activation::Tanh] {
        let kind = BinaryKind::Sub;
        cases.op(&format!("sub_{activation:?}"), move |x, y| Binary { kind, lhs: x.value, rhs: y.value, activation });
        cases.op(&format!("concat_{activation:?}"), move |x, y| Concat {
            inputs: vec![x.value, y.value],
            axis: -1,
            activation,
        });
    }
    for &kind in ReduceKind::ALL {
        cases.term(kind.def().name, move |x, _| Ok(x.reduce(kind, [-1], false)));
    }
    for &kind in ArgKind::ALL {
        let index = || DType::I64.into();
        cases.op(kind.def().name, move |x, _| ArgReduce {
            kind,
            input: x.value,
            axis: x.graph.int(-1).value,
            index: index(),
        });
    }
    for &kind in PartKind::ALL {
        cases.op(kind.def().name, move |x, _| ComplexPart { kind, input: x.value });
    }
    for &kind in FourierKind::ALL {
        cases.op(kind.def().name, move |x, _| Fourier { kind, input: x.value, length: 4 });
    }
    for to in [DType::F32, DType::I64, DType::Bool, DType::F16, DType::C64] {
        cases.term(&format!("cast_{to}"), move |x, _| Ok(x.cast(to)));
    }
    cases.term("bitcast", |x, _| Ok(x.bitcast(DType::U8)));
    cases.term("complex", |x, y| Ok(x.with_imaginary(y)));
    cases.term("cumsum", |x, _| Ok(x.sum_before(-1)));
    cases.term("matmul", |x, y| Ok(x.matmul(y.transposed())));
    cases.term("range", |x, _| Ok((first(x).clamp(1.0, 3.0)).iota()));
    cases.op("add_n", |x, y| AddN { inputs: vec![x.value, y.value, x.value] });
    cases.op("top_k", |x, _| TopK { input: x.value, k: x.graph.int(2).value });
    cases.op("rfft2d", |x, _| RealFourier2D { input: x.value, lengths: x.graph.ints([2, 8]).value });
    cases.op("bucketize", |x, _| Bucketize { input: x.value, boundaries: vec![-1.0, 3.0] });
}

fn neural(cases: &mut Cases) {
    fn weights<'f>(x: Term<'f>, shape: &[i64]) -> tensmith_ir::Value {
        let count = x.graph.int(shape.iter().product());
        count.iota().to_real().sin().cast_like(x).reshape_to(x.graph.ints(shape.to_vec())).value
    }
    let (bias, padding, activation) = (None, Padding::Same, Activation::Relu6);
    cases.op("gelu", |x, _| Gelu { input: x.value, approximate: true });
    cases.op("leaky_relu", |x, _| LeakyRelu { input: x.value, alpha: -1.5 });
    cases.op("fixed_fake_quant", |x, _| FixedFakeQuant { input: x.value, min: -2.0, max: 3.1, bits: 4 });
    cases.op("softmax", |x, _| Softmax { input: x.value, beta: 0.5 });
    cases.op("log_softmax", |x, _| LogSoftmax { input: x.value });
    cases.op("l2_normalize", |x, _| L2Normalize { input: x.value });
    cases.op("lrn", |x, _| LocalResponseNorm { input: x.value, radius: 1, bias: 1.0, alpha: 0.3, beta: 0.6 });
    cases.op("dense", move |x, _| FullyConnected {
        input: x.value,
        weights: weights(x, &[3, 4]),
        bias,
        keep_dims: true,
        activation,
    });
    let (stride, dilation) = ([1, 2], [2, 1]);
    cases.op("conv", move |x, _| Conv2D {
        input: x.value,
        filter: weights(x, &[4, 2, 3, 2]),
        bias,
        stride,
        dilation,
        padding,
        activation,
    });
    cases.op("depthwise", move |x, _| {
        let filter = weights(x, &[1, 2, 3, 8]);
        DepthwiseConv2D { input: x.value, filter, bias, stride, dilation, padding, multiplier: 2, activation }
    });
    cases.op("transpose_conv", move |x, _| {
        let (output_shape, filter) = (x.shape_vector() * x.graph.ints([1, 1, 2, 1]), weights(x, &[4, 2, 3, 4]));
        TransposeConv { output_shape: output_shape.value, filter, input: x.value, bias, stride, padding, activation }
    });
    for &kind in PoolKind::ALL {
        cases.op(kind.def().name, move |x, _| Pool2D {
            kind,
            input: x.value,
            size: [2, 3],
            stride,
            padding,
            activation,
        });
    }
    let (stride, dilation) = ([2, 1, 2], [1, 2, 1]);
    cases.op("conv_3d", move |x, _| Conv3D {
        input: x.value,
        filter: weights(x, &[3, 2, 2, 2, 4]),
        bias,
        stride,
        dilation,
        padding,
        activation,
    });
    cases.op("transpose_conv_3d", move |x, _| {
        let (output_shape, filter) = (x.shape_vector() * x.graph.ints([1, 2, 1, 2, 1]), weights(x, &[3, 2, 4, 4, 4]));
        TransposeConv3D {
            output_shape: output_shape.value,
            filter,
            input: x.value,
            bias,
            stride,
            dilation,
            padding,
            activation,
        }
    });
    for &kind in Pool3DKind::ALL {
        cases.op(kind.def().name, move |x, _| Pool3D { kind, input: x.value, size: [3, 2, 2], stride, padding });
    }
    for &kind in ResizeKind::ALL {
        let (align_corners, half_pixel_centers) = (false, true);
        cases.op(kind.def().name, move |x, _| Resize {
            kind,
            input: x.value,
            size: x.graph.ints([3, 7]).value,
            align_corners,
            half_pixel_centers,
        });
    }
    for &kind in SuppressKind::ALL {
        cases.op(kind.def().name, move |x, y| {
            let [overlap, least_score, sigma] = [0.3, -1.0, 0.0].map(|setting| x.graph.real(setting).value);
            let (scores, limit) = (y.at(1, 0.0).value, x.graph.int(3).value);
            Suppress {
                kind,
                boxes: x.value,
                scores,
                limit,
                overlap,
                least_score,
                sigma: (kind == SuppressKind::Soft).then_some(sigma),
            }
        });
    }
}

fn movement(cases: &mut Cases) {
    cases.term("shape", |x, _| Ok(x.shape_vector()));
    cases.term("reshape", |x, _| Ok(x.flatten()));
    cases.term("squeeze", |x, _| Ok(x.expand(-1).squeeze(-1)));
    cases.term("transpose", |x, _| Ok(x.transpose(&(0..x.rank()?).rev().collect::<Vec<_>>())));
    cases.term("broadcast", |x, _| Ok(x.broadcast_to(x.shape_vector().pad(0, 1.0, 0.0, 2.0))));
    cases.term("fill", |x, _| Ok(first(x).fill(x.shape_vector())));
    cases.term("concat", |x, y| Ok(x.graph.concat(&[x, y], -1)));
    cases.term("pack", |x, y| Ok(x.graph.stack(&[x, y], -1)));
    cases.term("pad", |x, _| Ok(x.pad(-1, 1.0, 2.0, x.zero())));
    cases.term("pad_with", |x, y| Ok(x.pad(0, 1.0, 2.0, first(y))));
    cases.term("slice", |x, _| Ok(x.slice(-1, 1.0, -1.0)));
    cases.op("broadcast_shapes", |x, y| BroadcastShapes {
        lhs: x.shape_vector().value,
        rhs: y.flatten().size(0).min(1.0).max(1.0).expand(0).value,
    });
    cases.op("reverse", |x, _| Reverse { input: x.value, axes: x.graph.ints([-1]).value });
    cases.op("tile", |x, _| Tile { input: x.value, multiples: per_axis(x, 2) });
    cases.op("unpack", |x, _| Unpack { input: x.value, axis: -1, count: 4 });
    cases.op("split", |x, _| Split { axis: x.graph.int(-1).value, input: x.value, count: 2 });
    cases.op("split_v", |x, _| SplitV {
        input: x.value,
        sizes: x.graph.ints([1, -1]).value,
        axis: x.graph.int(-1).value,
        count: 2,
    });
    cases.op("mirror_pad", |x, _| MirrorPad {
        input: x.value,
        amounts: pairs(x, x.rank().unwrap_or(0), [1, 0]),
        mode: Mirror::Symmetric,
    });
    cases.op("strided_slice", |x, _| {
        let [begin, end, strides] = [[-1, 0, -1], [0, 0, -9], [1, 1, -2]].map(|bounds| x.graph.ints(bounds).value);
        StridedSlice { shrink_axis_mask: 1, ellipsis_mask: 2, ..StridedSlice::new(x.value, begin, end, strides) }
    });
    for &kind in DepthShuffleKind::ALL {
        cases.op(kind.def().name, move |x, _| DepthShuffle { kind, input: x.value, block: 2 });
    }
    for axes in [1, 2, 3] {
        let block = move |x: Term| x.graph.ints([2, 1, 2].into_iter().take(axes)).value;
        cases.op(&format!("to_batch_{axes}"), move |x, _| SpaceToBatch {
            input: x.value,
            block: block(x),
            amounts: pairs(x, axes, [1, 1]),
        });
        cases.op(&format!("to_space_{axes}"), move |x, _| BatchToSpace {
            input: x.value,
            block: block(x),
            crops: pairs(x, axes, [1, 0]),
        });
    }
}

fn indexing(cases: &mut Cases) {
    fn rows(x: Term) -> Term {
        x.graph.ints([1, 0, 1, 1]).slice(0, 0.0, x.size(0))
    }
    cases.term("gather", |x, _| Ok(x.take(-1, x.graph.ints([1, 0, 1]))));
    cases.term("select", |x, y| Ok(x.positions(-1).eq(1.0).select(x, y)));
    cases.op("select_rows", |x, y| SelectRows {
        condition: rows(x).eq(1.0).value,
        on_true: x.value,
        on_false: y.value,
    });
    cases.op("gather_nd", |x, _| GatherNd { input: x.value, indices: rows(x).expand(1).value });
    cases.op("embedding", |x, _| EmbeddingLookup { indices: rows(x).value, table: x.value });
    cases.op("where", |x, _| Where { condition: x.value });
    cases.op("unique", |x, _| Unique { input: x.flatten().value, index: DType::I64 });
    cases.op("diag", |x, _| MatrixDiag { diagonal: x.value });
    cases.op("set_diag", |x, y| MatrixSetDiag { input: x.value, diagonal: y.at(-1, 0.0).value });
    cases.op("reverse_sequence", |x, _| ReverseSequence {
        input: x.value,
        lengths: (rows(x) + 1.0).value,
        axis: -1,
        batch_axis: 0,
    });
    cases.op("one_hot", |x, y| OneHot {
        indices: rows(x).value,
        depth: x.graph.int(3).value,
        on: first(x).value,
        off: first(y).value,
        axis: -1,
    });
    cases.op("update_slice", |x, y| UpdateSlice {
        input: x.value,
        update: y.slice(-1, 0.0, 1.0).value,
        begin: per_axis(x, 1),
    });
    cases.op("scatter_nd", |x, _| ScatterNd {
        indices: rows(x).expand(1).value,
        updates: x.value,
        shape: x.shape_vector().value,
    });
    cases.op("segment_sum", |x, _| SortedSegmentSum { input: x.value, ids: (x.size(0).iota() / 2.0).value });
    cases.op("sparse_to_dense", |x, y| {
        let indices = x.graph.term(per_axis(x, 0)).expand(0).value;
        SparseToDense { indices, shape: x.shape_vector().value, values: first(x).value, default: first(y).value }
    });
    for &kind in ScatterKind::ALL {
        cases.op(kind.def().name, move |x, y| Scatter {
            kind,
            input: x.value,
            indices: rows(x).expand(1).value,
            updates: y.value,
        });
    }
    for &kind in SegmentKind::ALL {
        cases.term(kind.def().name, move |x, _| Ok(x.by_segment(kind, rows(x) * 2.0 - 1.0, x.graph.int(3))));
    }
}
