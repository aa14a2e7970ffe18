//! Pools, reductions and softmax.

use tensmith_ir::{DType, Layout, OpResult, Value, ensure, op_error};
use tensmith_lean::{
    self as lean, ByteShares, FloatShares, Fold, Maximum, Mean, Minimum, Plain, Pool, Position, Running, Scaled,
    Shares, ShortShares, Summed,
};
use tensmith_ops::{ArgKind, ArgReduce, Multiplier, Pool2D, PoolKind, Reduce, ReduceKind, Softmax, axis};

use super::scales::{UNBOUNDED, finite, multiplier, of_parts, range};
use super::{Lowering, nest, typed};
use crate::tables;

pub(super) fn pool(lowering: &mut Lowering, op: Pool2D) -> OpResult<()> {
    lowering.require_one_scale(&[op.input])?;
    let mut bounds = range(op.activation)?;
    if lowering.is_quantized(op.input) {
        bounds = tensmith_ops::stored_range(bounds, lowering.quant(op.input)?);
    }
    let bounds = [bounds.0, bounds.1].map(|bound| bound.is_finite().then_some(bound));
    macro_rules! pool {
        ($T:ty, $fold:expr) => {
            lowering.pool(&op, $fold, bounds.map(|bound| Some(bound? as $T)))
        };
    }
    match (op.kind, lowering.dtype(op.input)) {
        (PoolKind::Max, dtype) => typed!(dtype, T in f32, i8, i16 => pool!(T, Running(Maximum))),
        (PoolKind::Average, DType::F32) => pool!(f32, Mean),
        (PoolKind::Average, dtype) => typed!(dtype, T in i8, i16 => pool!(T, Summed(Mean))),
        (PoolKind::RootMeanSquare, _) => Err(op_error!("compiled code lacks this op")),
    }
}

pub(super) fn reduce(lowering: &mut Lowering, op: Reduce) -> OpResult<()> {
    let (input, dtype) = (op.input, lowering.dtype(op.input));
    let axes = &op.reduced(&lowering.cx)?.ok_or_else(|| op_error!("its axes are not constants"))?;
    lowering.require_one_type(&[input])?;
    match (op.kind, dtype) {
        (ReduceKind::Max | ReduceKind::Any, _) => {
            lowering.require_one_scale(&[input])?;
            typed!(dtype, T in i8, u8, i16, i32, f32 => lowering.fold::<T, T>(input, axes, Running(Maximum)))
        }
        (ReduceKind::Min | ReduceKind::All, _) => {
            lowering.require_one_scale(&[input])?;
            typed!(dtype, T in i8, u8, i16, i32, f32 => lowering.fold::<T, T>(input, axes, Running(Minimum)))
        }
        (ReduceKind::Sum, DType::F32) => lowering.fold::<f32, f32>(input, axes, Running(lean::Add)),
        (ReduceKind::Mean, DType::F32) => lowering.fold(input, axes, Mean),
        (ReduceKind::Sum | ReduceKind::Mean, _) => {
            let scaled = scaled_sum(lowering, &op)?;
            typed!(dtype, T in i8, i16 => lowering.fold::<T, T>(input, axes, Summed(scaled)))
        }
        (ReduceKind::Product, _) => Err(op_error!("compiled code lacks this op")),
    }
}

fn scaled_sum(lowering: &Lowering, op: &Reduce) -> OpResult<Scaled> {
    let (from, to) = (lowering.steps(op.input)?, lowering.steps(lowering.result())?);
    let terms = (lowering.count(op.input) / lowering.count(lowering.result())) as i64;
    let most_terms = 1 << if lowering.dtype(op.input) == DType::I16 { 16 } else { 23 };
    ensure!(
        terms <= most_terms,
        "it sums more than {most_terms} elements, which could overflow; take one axis at a time"
    );
    let (mut mantissa, mut exponent) = Multiplier::new(from.scale / to.scale).parts();
    if op.kind == ReduceKind::Mean {
        // The count divides the mantissa, which is first raised by as much as that takes off again.
        let shift = (terms.ilog2() as i32).min(31 + exponent);
        (mantissa, exponent) = (((i64::from(mantissa) << shift) / terms) as i32, exponent - shift);
    }
    let grid = lowering.grid(lowering.result(), UNBOUNDED)?;
    Ok(Scaled { zero_point: from.zero_point, multiplier: of_parts((mantissa, exponent)), grid })
}

pub(super) fn position(lowering: &mut Lowering, op: ArgReduce) -> OpResult<()> {
    let rank = lowering.shape(op.input).len();
    let along = axis(lowering.cx.int(op.axis).ok_or_else(|| op_error!("its axis is not a constant"))?, rank)?;
    let (axes, fold) =
        (Vec::from_iter((0..rank).map(|axis| axis == along)), Position { of_greatest: op.kind == ArgKind::Max });
    typed!(lowering.dtype(op.input), I in i8, u8, i16, i32, f32 => {
        typed!(lowering.dtype(lowering.result()), O in i32, i64 => lowering.fold::<I, O>(op.input, &axes, fold))
    })
}

pub(super) fn softmax(lowering: &mut Lowering, Softmax { input, beta }: Softmax) -> OpResult<()> {
    let (result, depth) = (lowering.result(), lowering.shape(input).last().copied().unwrap_or(1));
    ensure!(finite(beta)? > 0.0, "its beta is not positive");
    if [input, result].iter().all(|&value| lowering.dtype(value) == DType::F32) {
        return lowering.softmax(input, depth, FloatShares { beta });
    }
    let (scale, to) = (lowering.steps(input)?.scale * f64::from(beta), lowering.steps(result)?);
    let has_levels = |levels: f64| (to.scale * levels - 1.0).abs() < 1e-3;
    match (lowering.dtype(input), lowering.dtype(result)) {
        (DType::I8, DType::I8) if has_levels(256.0) && to.zero_point == -128 => {
            ensure!(depth < 2 << ByteShares::SUM_BITS, "its rows are so long that their sums could overflow");
            let exponentials = lowering.constants(&tables::exponentials(scale));
            lowering.softmax(input, depth, ByteShares { exponentials })
        }
        (DType::I16, DType::I16) if has_levels(32768.0) => {
            let multiplier = multiplier(scale / (10.0 / 65535.0));
            ensure!(depth <= 1 << 16 && multiplier.left < 16, "its rows are too long, or its input's scale too large");
            let exponentials = lowering.constants(&tables::knots(libm::expf, [-10.0, 0.0]));
            let inverses = lowering.constants(&tables::knots(|x| 1.0 / (1.0 + x), [0.0, 1.0]));
            lowering.softmax(input, depth, ShortShares { multiplier, exponentials, inverses })
        }
        _ => {
            Err(op_error!("its result is neither int8 in steps of 1/256 nor int16 in steps of 1/32768, like its input"))
        }
    }
}

impl Lowering<'_> {
    fn pool<T>(&mut self, op: &Pool2D, fold: impl Fold<T, T> + 'static, bounds: [Option<T>; 2]) -> OpResult<()>
    where
        T: Plain + PartialOrd,
    {
        let ((_, sliding), channels) = (self.sliding(op.input, op.windows()?)?, self.shape(op.input)[3]);
        self.allow_sliding_overlap(op.input, sliding, false);
        let (input, output) = (self.span(op.input), self.output());
        self.call(Pool { input, output, sliding, channels, fold, bounds })
    }

    fn fold<I: Plain, O: Plain>(
        &mut self,
        input: Value,
        axes: &[bool],
        fold: impl Fold<I, O> + 'static,
    ) -> OpResult<()> {
        let whole = Layout::dense(&self.shape(input));
        let part = |is_folded| {
            nest([whole.permuted(&Vec::from_iter((0..axes.len()).filter(|&axis| axes[axis] == is_folded)))])
        };
        let (input, output) = (self.span(input), self.output());
        self.call(lean::Reduce { input, output, kept: part(false)?, folded: part(true)?, fold })
    }

    fn softmax<T: Plain>(&mut self, input: Value, depth: usize, shares: impl Shares<T> + 'static) -> OpResult<()> {
        let (input, output) = (self.span(input), self.output());
        self.call(lean::Softmax { input, output, depth, shares })
    }
}
