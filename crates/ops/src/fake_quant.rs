//! Quantization that is simulated in floats, as training with it leaves in a model.

use tensmith_ir::{DType, Eval, Infer, OpResult, Tensor, TensorType, Value, ensure, op};

use crate::check;

op! {
    /// Rounds to the nearest of `2^bits` even levels from about `min` to about `max`, which are moved so that zero is a
    /// level. They are scalars, or have an entry for each index of the last axis. A range of just zero gives zeros.
    FakeQuant = "core.fake_quant" {
        input: Value,
        min: Value,
        max: Value,
        bits as "num_bits": i32 = 8,
        /// Whether there is one level fewer.
        narrow_range: bool = false,
    }
    infer: infer_fake_quant,
    eval: eval_fake_quant,
}

op! {
    /// A [`FakeQuant`] with one range that is fixed, and all levels: the form that LiteRT has.
    FixedFakeQuant = "tfl.fake_quant" { input: Value, min: f32, max: f32, bits as "num_bits": i32 }
    infer: |cx, op| check_input(cx, op.input, op.bits),
    eval: |cx, op| Ok(round_to_levels(cx.tensor(op.input), &[op.min], &[op.max], levels(op.bits, false))),
}

impl FakeQuant {
    /// The numbers of the lowest and the highest level.
    pub fn levels(&self) -> (f32, f32) {
        levels(self.bits, self.narrow_range)
    }
}

fn levels(bits: i32, narrow_range: bool) -> (f32, f32) {
    (u8::from(narrow_range).into(), ((1 << bits) - 1) as f32)
}

fn check_input(cx: &Infer, input: Value, bits: i32) -> OpResult<TensorType> {
    ensure!((2..=16).contains(&bits), "it has {bits} bits; the limit is 2 to 16");
    ensure!(cx.dtype(input)? == DType::F32, "it takes only float32");
    cx.ty(input)
}

fn infer_fake_quant(cx: &Infer, op: &FakeQuant) -> OpResult<TensorType> {
    check::common_element(cx, &[op.input, op.min, op.max])?;
    let (shape, range) = (cx.shape(op.input)?, check::same_shape(&cx.shape(op.min)?, &cx.shape(op.max)?)?);
    if range.rank() > 0 {
        check::same_shape(&range, &[shape[check::axis(-1, shape.rank())?]].into())?;
    }
    check_input(cx, op.input, op.bits)
}

fn eval_fake_quant(cx: &Eval, op: &FakeQuant) -> OpResult<Tensor> {
    let [min, max] = [op.min, op.max].map(|operand| cx.tensor(operand).values::<f32>());
    Ok(round_to_levels(cx.tensor(op.input), &min, &max, op.levels()))
}

/// Each step is TensorFlow's, in `f32`: wider numbers would round some elements to another level.
fn round_to_levels(input: &Tensor, min: &[f32], max: &[f32], (lowest, highest): (f32, f32)) -> Tensor {
    let round = |(&x, (&min, &max)): (&f32, (&f32, &f32))| {
        if min == 0.0 && max == 0.0 {
            return 0.0;
        }
        let (scale, inverse) = ((max - min) / (highest - lowest), (highest - lowest) / (max - min));
        let zero_point = (lowest - min / scale).max(lowest).min(highest).round();
        let (least, greatest) = ((lowest - zero_point) * scale, (highest - zero_point) * scale);
        ((x.min(greatest).max(least) - least) * inverse - (zero_point - lowest) + 0.5).floor() * scale
    };
    Tensor::from_vec(input.shape(), input.values::<f32>().iter().zip(min.iter().zip(max).cycle()).map(round).collect())
}
