//! LiteRT's layers and its rarer ops, by arithmetic and gathers. Where a target has such an op in another type or on
//! fewer axes, that is the better repair, so these are only for one that lacks it.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, Dim, OpResult, Tensor, op_error, rule};
use tensmith_ops::*;

use super::indexing::combine_segments;
use crate::repair::replace_by;

pub const RULES: &[Rule] = &[
    rule!(softmax, Rounding),
    rule!(log_softmax, Rounding),
    rule!(l2_normalize, Rounding),
    rule!(local_response_norm, Rounding),
    rule!(leaky_relu, Exact),
    rule!(elu, Rounding),
    rule!(sloped_or_floored, Exact),
    rule!(mean, Rounding),
    rule!(root_mean_square_pool, Rounding),
    rule!(select_rows, Exact),
    rule!(fixed_fake_quant, Exact),
    rule!(bucketize, Exact),
    rule!(one_hot, Exact),
    rule!(matrix_diag, Exact),
    rule!(matrix_set_diag, Exact),
    rule!(tile, Exact),
    rule!(mirror_pad, Exact),
    rule!(depth_shuffle, Exact),
    rule!(reverse_sequence, Exact),
    rule!(resize, Rounding),
    rule!(segments, Rounding),
    rule!(sorted_segments, Rounding),
    rule!(fourier_of_matrices, Rounding),
];

fn fixed_size(x: Term, axis: impl Axis) -> OpResult<usize> {
    let size = x.shape()?[x.axis(axis)?].fixed();
    size.map(|size| size as usize).ok_or_else(|| op_error!("its sizes are open"))
}

fn below_greatest(x: Term) -> Term {
    x - x.reduce(ReduceKind::Max, [-1], true)
}

fn row_sums(x: Term) -> Term {
    x.reduce(ReduceKind::Sum, [-1], true)
}

fn softmax(rw: &mut Rewriter, op: Softmax) -> Rewrite {
    replace_by(rw, [op.input], |[x]| {
        let powers = below_greatest(if op.beta == 1.0 { x } else { x * f64::from(op.beta) }).exp();
        Ok(powers / row_sums(powers))
    })
}

pub fn log_softmax(rw: &mut Rewriter, op: LogSoftmax) -> Rewrite {
    replace_by(rw, [op.input], |[x]| Ok(below_greatest(x) - row_sums(below_greatest(x).exp()).log()))
}

pub fn l2_normalize(rw: &mut Rewriter, op: L2Normalize) -> Rewrite {
    replace_by(rw, [op.input], |[x]| Ok(x / row_sums(x * x).sqrt().max(1e-6)))
}

/// The sums of the squares within the radius are a product with a band of ones.
fn local_response_norm(rw: &mut Rewriter, op: LocalResponseNorm) -> Rewrite {
    replace_by(rw, [op.input], |[x]| {
        let places = x.size(-1).iota();
        let band = (places.expand(1) - places).abs().le(f64::from(op.radius)).cast_like(x);
        let sums = (x * x).expand(0).matmul(band).squeeze(0);
        Ok(x / (sums * f64::from(op.alpha) + f64::from(op.bias)).pow(f64::from(op.beta)))
    })
}

fn leaky_relu(rw: &mut Rewriter, op: LeakyRelu) -> Rewrite {
    replace_by(rw, [op.input], |[x]| Ok(x.binary(BinaryKind::Prelu, f64::from(op.alpha))))
}

fn elu(rw: &mut Rewriter, op: Unary) -> Rewrite {
    rw.matches(op.kind == UnaryKind::Elu)?;
    replace_by(rw, [op.input], |[x]| Ok(x.gt(0.0).select(x, x.min(0.0).expm1())))
}

fn sloped_or_floored(rw: &mut Rewriter, op: Binary) -> Rewrite {
    /// Whether rounding toward zero has rounded up, and the remainder that it leaves.
    fn truncated<'f>(a: Term<'f>, b: Term<'f>) -> (Term<'f>, Term<'f>) {
        let remainder = a.binary(BinaryKind::TruncateMod, b);
        (remainder.ne(0.0) & remainder.lt(0.0).ne(b.lt(0.0)), remainder)
    }
    let operands = [op.lhs, op.rhs];
    match op.kind {
        BinaryKind::Prelu => replace_by(rw, operands, |[x, slope]| Ok(x.ge(0.0).select(x, x * slope))),
        BinaryKind::FloorDiv if rw.facts().dtype(op.lhs)?.is_float() => {
            replace_by(rw, operands, |[a, b]| Ok((a / b).floor()))
        }
        BinaryKind::FloorDiv => replace_by(rw, operands, |[a, b]| Ok(a / b - truncated(a, b).0.cast_like(a))),
        BinaryKind::FloorMod => replace_by(rw, operands, |[a, b]| {
            let (is_up, remainder) = truncated(a, b);
            Ok(is_up.select(remainder + b, remainder))
        }),
        _ => Err(Decline::NoMatch),
    }
}

/// Narrow types are summed in a wide one.
fn mean(rw: &mut Rewriter, op: Reduce) -> Rewrite {
    let reduced = op.reduced(&rw.facts())?.filter(|_| op.kind == ReduceKind::Mean).ok_or(Decline::NoMatch)?;
    replace_by(rw, [op.input], |[x]| {
        let wide = match x.dtype()? {
            DType::F16 | DType::BF16 => DType::F32,
            own if own.is_float() => own,
            _ => DType::I64,
        };
        let count =
            (0..reduced.len()).filter(|&axis| reduced[axis]).fold(x.graph.int(1), |count, axis| count * x.size(axis));
        let sum = x.graph.emit(Reduce { kind: ReduceKind::Sum, input: x.cast(wide).value, ..op });
        Ok((sum / count.cast(wide)).cast_like(x))
    })
}

fn root_mean_square_pool(rw: &mut Rewriter, op: Pool2D) -> Rewrite {
    rw.matches(op.kind == PoolKind::RootMeanSquare)?;
    replace_by(rw, [op.input], |[x]| {
        let (kind, activation) = (PoolKind::Average, Activation::None);
        let root = x.graph.emit(Pool2D { kind, input: (x * x).value, activation, ..op }).sqrt();
        Ok(op.activation.unary().map_or(root, |kind| root.unary(kind)))
    })
}

pub fn select_rows(rw: &mut Rewriter, op: SelectRows) -> Rewrite {
    replace_by(rw, [op.condition, op.on_true, op.on_false], |[rows, a, b]| {
        Ok(rows.before_ones(a.rank()? - rows.rank()?).select(a, b))
    })
}

fn fixed_fake_quant(rw: &mut Rewriter, op: FixedFakeQuant) -> Rewrite {
    let [min, max] = [op.min, op.max].map(|end| rw.builder().constant(Tensor::scalar(end)));
    rw.replace_root_with(FakeQuant { input: op.input, min, max, bits: op.bits, narrow_range: false })
}

fn bucketize(rw: &mut Rewriter, op: Bucketize) -> Rewrite {
    replace_by(rw, [op.input], |[x]| {
        let x = if x.dtype()? == DType::F64 { x } else { x.to_real() };
        let boundaries = x.graph.reals(op.boundaries.iter().copied().map(f64::from)).cast_like(x);
        Ok((!x.expand(-1).lt(boundaries)).to_index().sum(-1))
    })
}

fn one_hot(rw: &mut Rewriter, op: OneHot) -> Rewrite {
    replace_by(rw, [op.indices, op.depth, op.on, op.off], |[indices, depth, on, off]| {
        let is_on = indices.cast(DType::I64).expand(-1).eq(depth.reshape(&[]).iota().cast(DType::I64));
        Ok(is_on.select(on.reshape(&[]), off.reshape(&[])).move_axis(-1, op.axis))
    })
}

fn matrix_diag(rw: &mut Rewriter, op: MatrixDiag) -> Rewrite {
    replace_by(rw, [op.diagonal], |[x]| {
        Ok(x.positions(-1).expand(1).eq(x.positions(-1)).select(x.expand(-1), x.zero()))
    })
}

fn matrix_set_diag(rw: &mut Rewriter, op: MatrixSetDiag) -> Rewrite {
    replace_by(rw, [op.input, op.diagonal], |[x, diagonal]| {
        Ok(x.positions(-2).eq(x.positions(-1)).select(diagonal.resized(-1, fixed_size(x, -2)?).expand(-1), x))
    })
}

fn tile(rw: &mut Rewriter, op: Tile) -> Rewrite {
    replace_by(rw, [op.input, op.multiples], |[x, multiples]| {
        let pairs: Vec<[Term; 2]> = multiples.entries()?.into_iter().zip(x.sizes()?).map(Into::into).collect();
        let once: Vec<Term> = pairs.iter().flat_map(|&[_, size]| [x.graph.int(1), size]).collect();
        let repeated = x.reshape(&once).broadcast_to(x.graph.vector(pairs.as_flattened()));
        Ok(repeated.reshape(&pairs.iter().map(|&[times, size]| times * size).collect::<Vec<_>>()))
    })
}

fn mirror_pad(rw: &mut Rewriter, op: MirrorPad) -> Rewrite {
    let amounts = rw.facts().ints(op.amounts).ok_or(Decline::Because("its padding is not constant"))?;
    let skipped = f64::from(u8::from(op.mode == Mirror::Reflect));
    replace_by(rw, [op.input], |[x]| {
        let padded = amounts.as_chunks().0.iter().enumerate().filter(|(_, ends)| **ends != [0, 0]);
        Ok(padded.fold(x, |x, (axis, &[before, after])| {
            let (head, tail) = (
                x.slice(axis, skipped, before as f64),
                x.slice(axis, x.size(axis) - (after as f64 + skipped), after as f64),
            );
            x.graph.concat(&[head.reverse(axis), x, tail.reverse(axis)], axis)
        }))
    })
}

fn depth_shuffle(rw: &mut Rewriter, op: DepthShuffle) -> Rewrite {
    replace_by(rw, [op.input], |[x]| {
        let ([batch, height, width, channels], block) = (x.dims()?, x.graph.int(op.block.into()));
        Ok(match op.kind {
            DepthShuffleKind::ToDepth => {
                x.reshape(&[batch, height / block, block, width / block, block, channels]).move_axis(2, 3).merge(3..6)
            }
            DepthShuffleKind::ToSpace => {
                let blocks = x.reshape(&[batch, height, width, block, block, channels / (block * block)]);
                blocks.move_axis(3, 2).merge(3..5).merge(1..3)
            }
        })
    })
}

fn reverse_sequence(rw: &mut Rewriter, op: ReverseSequence) -> Rewrite {
    replace_by(rw, [op.input, op.lengths], |[x, lengths]| {
        let (batch, axis) = (x.axis(op.batch_axis)?, x.axis(op.axis)?);
        let (places, lengths, behind) =
            (x.size(axis).iota(), lengths.to_index().expand(1), axis + usize::from(axis < batch));
        let sources = places.lt(lengths).select(lengths - 1.0 - places, places);
        Ok(x.move_axis(batch, 0).take_batched(behind, sources, 1).move_axis(0, batch))
    })
}

fn resize(rw: &mut Rewriter, op: Resize) -> Rewrite {
    let [_, Dim::Fixed(height), Dim::Fixed(width), _] = rw.facts().dims(rw.result())? else {
        return Err(Decline::Because("its sizes are open"));
    };
    replace_by(rw, [op.input], |[given]| {
        let x = if op.kind == ResizeKind::Bilinear && given.dtype()? != DType::F64 { given.to_real() } else { given };
        let resized = [(2, width), (1, height)].into_iter().try_fold(x, |x, (axis, len): (usize, i64)| {
            let sources = op.sources(fixed_size(x, axis)?, len as usize);
            let first = x.take(axis, x.graph.ints(sources.iter().map(|source| source.0 as i64)));
            if op.kind == ResizeKind::Nearest {
                return Ok(first);
            }
            let second = x.take(axis, x.graph.ints(sources.iter().map(|source| source.1 as i64)));
            let shares = x.graph.reals(sources.iter().map(|source| source.2.into())).before_ones(3 - axis);
            OpResult::Ok(first + (second - first) * shares.cast_like(x))
        });
        Ok(resized?.cast_like(given))
    })
}

fn segments(rw: &mut Rewriter, op: Segment) -> Rewrite {
    let start = op.kind.start(rw.facts().dtype(op.input)?)?;
    combine_segments(rw, &op, |slices, ids, shape| {
        Ok(slices.graph.constant(start).fill(shape).scatter(op.kind.scatter_kind(), ids.expand(1), slices))
    })
}

fn sorted_segments(rw: &mut Rewriter, op: SortedSegmentSum) -> Rewrite {
    let count = rw.facts().shape(rw.result())?[0].fixed().ok_or(Decline::Because("its sizes are open"))?;
    replace_by(rw, [op.input, op.ids], |[x, ids]| Ok(x.by_segment(SegmentKind::Sum, ids, x.graph.int(count))))
}

fn fourier_of_matrices(rw: &mut Rewriter, op: RealFourier2D) -> Rewrite {
    let Some(&[height, width]) = rw.facts().ints(op.lengths).as_deref() else { return Err(Decline::NoMatch) };
    replace_by(rw, [op.input], |[x]| {
        let rows = imaginary::fourier(x, -1, FourierKind::FromReal, width as i32);
        Ok(imaginary::fourier(rows, -2, FourierKind::Forward, height as i32))
    })
}
