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

impl FakeQuant {
    /// The numbers of the lowest and the highest level.
    pub fn levels(&self) -> (f32, f32) {
        (u8::from(self.narrow_range).into(), ((1 << self.bits) - 1) as f32)
    }
}

fn infer_fake_quant(cx: &Infer, op: &FakeQuant) -> OpResult<TensorType> {
    ensure!((2..=16).contains(&op.bits), "it has {} bits; the limit is 2 to 16", op.bits);
    let element = check::common_element(cx, &[op.input, op.min, op.max])?;
    ensure!(element.plain() == Some(DType::F32), "it takes only float32");
    let (shape, range) = (cx.shape(op.input)?, check::same_shape(&cx.shape(op.min)?, &cx.shape(op.max)?)?);
    if range.rank() > 0 {
        check::same_shape(&range, &[shape[check::axis(-1, shape.rank())?]].into())?;
    }
    cx.ty(op.input)
}

/// Each step is TensorFlow's, in `f32`: wider numbers would round some elements to another level.
fn eval_fake_quant(cx: &Eval, op: &FakeQuant) -> OpResult<Tensor> {
    let (lowest, highest) = op.levels();
    let round = |(&x, (&min, &max)): (&f32, (&f32, &f32))| {
        if min == 0.0 && max == 0.0 {
            return 0.0;
        }
        let (scale, inverse) = ((max - min) / (highest - lowest), (highest - lowest) / (max - min));
        let zero_point = (lowest - min / scale).max(lowest).min(highest).round();
        let (least, greatest) = ((lowest - zero_point) * scale, (highest - zero_point) * scale);
        ((x.min(greatest).max(least) - least) * inverse - (zero_point - lowest) + 0.5).floor() * scale
    };
    let [input, min, max] = [op.input, op.min, op.max].map(|operand| cx.tensor(operand).values::<f32>());
    Ok(Tensor::from_vec(&cx.result_shape(), input.iter().zip(min.iter().zip(max.iter()).cycle()).map(round).collect()))
}
