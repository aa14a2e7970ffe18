//! The LSTM that is quantized throughout: `int8` inputs, outputs and weights, with `int16` gates and cell.

use tensmith_ir::{Attribute, DType, ElementType, Eval, OpId, OpResult, Tensor, Value, ensure, op_error};

use super::fixed_point::{MAX_WHOLE, logistic, saturate, shift_rounding, tanh};
use super::multiplier::Multiplier;
use crate::{INTERMEDIATES, Lstm};

/// The whole bits of a gate, ahead of its activation.
const GATE_BITS: i32 = 3;
/// What normalizing multiplies by, to keep precision.
const FINER: i64 = 1024;

/// The outputs of all steps, and then the last output and the last cell.
pub(super) fn evaluate(cx: &Eval, id: OpId, op: &Lstm) -> OpResult<Vec<Tensor>> {
    let parts = op.named(cx.module())?;
    let Some(Attribute::List(inner)) = cx.module()[id].attributes().get(INTERMEDIATES) else {
        return Err(op_error!("it has no scales for its intermediate tensors"));
    };
    let inner = |at: usize| match inner.get(at).filter(|_| inner.len() == 5) {
        Some(Attribute::Type(ty)) => Steps::of(ty.element()),
        _ => Err(op_error!("tensmith runs a quantized LSTM only with five intermediate tensors")),
    };
    let steps = |value: Value| Steps::of(cx.module().ty(value).element());
    let (input, output, memory, hidden) =
        (steps(parts.input)?, steps(parts.state[0])?, steps(parts.state[1])?, inner(4)?);
    let memory_bits = 15.0 + memory.scale.log2().round();
    let stored = [parts.input, parts.state[0], parts.state[1]].map(|operand| cx.tensor(operand).dtype());
    ensure!(
        stored == [DType::I8, DType::I8, DType::I16] && (0.0..=MAX_WHOLE.into()).contains(&memory_bits),
        "tensmith runs a quantized LSTM only in int8, with an int16 cell whose range is from 1 to 64"
    );
    let is_misread = parts.projection[0].is_some() && hidden.zero_point != 0;
    ensure!(!is_misread, "what it projects has a zero point, which LiteRT misreads");
    let ints = |operand: Option<Value>| operand.map_or(Vec::new(), |operand| cx.tensor(operand).to_i64s());
    let weights = |operand: Option<Value>, bias: Option<Value>, scale: f64| {
        let multiplier = Multiplier::new(operand.map_or(Ok(0.0), |w| steps(w).map(|w| w.scale * scale))?);
        ensure!(
            operand.is_none_or(|w| matches!(cx.tensor(w).dtype(), DType::I4 | DType::I8 | DType::U8 | DType::I16)),
            "its weights do not fit an int16"
        );
        let values = ints(operand).into_iter().map(|weight| weight as i16).collect();
        OpResult::Ok(Weights { values, bias: ints(bias), multiplier })
    };
    let gate = |at: usize| {
        let (norm, bias) = (parts.norms[at], parts.biases[at]);
        let scale = if norm.is_some() { inner(at)?.scale } else { libm::ldexp(1.0, GATE_BITS - 15) };
        Ok(Gate {
            input: weights(parts.weights[at], bias.filter(|_| norm.is_none()), input.scale / scale)?,
            recurrent: weights(parts.recurrent[at], None, output.scale / scale)?,
            peephole: weights(parts.peepholes[at], None, memory.scale / scale)?,
            norm: weights(norm, bias, libm::ldexp(1.0, 15 - GATE_BITS))?,
            least_variance: norm.map_or(Ok(1), |norm| steps(norm).map(|norm| ((1e4 * norm.scale) as i64).max(1)))?,
        })
    };
    let limit = |clip: f32, steps: Steps| Some((f64::from(clip) / steps.scale) as i64).filter(|&limit| limit > 0);
    let cell = Cell {
        gates: (0..4).map(gate).collect::<OpResult<_>>()?,
        projection: weights(parts.projection[0], parts.projection[1], hidden.scale / output.scale)?,
        to_hidden: Multiplier::new(libm::ldexp(1.0, -30) / hidden.scale),
        zero_points: [input, hidden, output].map(|steps| steps.zero_point),
        memory_bits: memory_bits as i32,
        limits: [limit(op.cell_clip, memory), limit(op.projection_clip, output)],
    };
    op.scan(cx, |input, output, memory| cell.step(input, output, memory))
}

/// The one scale and zero point of a tensor.
#[derive(Clone, Copy)]
struct Steps {
    scale: f64,
    zero_point: i64,
}

impl Steps {
    fn of(element: Option<&ElementType>) -> OpResult<Self> {
        let quant = element.and_then(ElementType::quantized).filter(|quant| quant.axis.is_none());
        let quant = quant.ok_or_else(|| op_error!("each of its tensors needs one scale"))?;
        Ok(Self { scale: quant.scales[0], zero_point: quant.zero_points[0].clamp(quant.range.0, quant.range.1) })
    }
}

/// A matrix or a vector, which is empty if it is left out, and what rescales its products.
struct Weights {
    values: Vec<i16>,
    bias: Vec<i64>,
    multiplier: Multiplier,
}

impl Weights {
    /// For a `vector` of steps that come from bytes.
    fn row_times(&self, row: usize, vector: &[i16]) -> i64 {
        // So many products cannot overflow an `i32`, whose sums the compiler vectorizes.
        const BLOCK: usize = 256;
        let dot = |(weights, vector): (&[i16], &[i16])| {
            i64::from(weights.iter().zip(vector).map(|(&w, &x)| i32::from(w) * i32::from(x)).sum::<i32>())
        };
        let blocks = self.values[row * vector.len()..].chunks(BLOCK).zip(vector.chunks(BLOCK));
        rescale(self.multiplier, blocks.map(dot).sum::<i64>().saturating_add(self.bias_at(row)))
    }

    fn bias_at(&self, row: usize) -> i64 {
        self.bias.get(row).map_or(0, |&bias| bias.clamp(i32::MIN.into(), i32::MAX.into()))
    }
}

struct Gate {
    input: Weights,
    recurrent: Weights,
    peephole: Weights,
    norm: Weights,
    /// What stands in for a variance that rounds to zero.
    least_variance: i64,
}

struct Cell {
    gates: Vec<Gate>,
    projection: Weights,
    to_hidden: Multiplier,
    /// Of the input, of the gated cell, and of the output.
    zero_points: [i64; 3],
    /// The whole bits of the cell.
    memory_bits: i32,
    /// Of the cell and of the projection.
    limits: [Option<i64>; 2],
}

impl Cell {
    fn step(&self, input: &[f64], output: &mut [f64], memory: &mut [f64]) {
        let clip = |int: i64, limit: Option<i64>| limit.map_or(int, |limit| int.clamp(-limit, limit));
        let byte = |int: i64| int.clamp(i8::MIN.into(), i8::MAX.into());
        let [input_zero, hidden_zero, output_zero] = self.zero_points;
        let steps =
            |bytes: &[f64], zero_point: i64| Vec::from_iter(bytes.iter().map(|&x| (x as i64 - zero_point) as i16));
        let (input, last) = (&steps(input, input_zero), &steps(output, output_zero));
        let (forget, candidate) = (self.gate(1, input, last, memory), self.gate(2, input, last, memory));
        let admit = (!self.gates[0].input.values.is_empty()).then(|| self.gate(0, input, last, memory));
        for (unit, memory) in memory.iter_mut().enumerate() {
            let kept = logistic(forget[unit], GATE_BITS);
            let admitted = admit.as_ref().map_or(i64::from(i16::MAX) - kept, |admit| logistic(admit[unit], GATE_BITS));
            let new = shift_rounding(admitted * tanh(candidate[unit], GATE_BITS), 15 + self.memory_bits);
            *memory = clip(saturate(shift_rounding(kept * *memory as i64, 15) + new), self.limits[0]) as f64;
        }
        let show = |(gate, &memory): (i64, &f64)| {
            let product = logistic(gate, GATE_BITS) * tanh(memory as i64, self.memory_bits);
            byte(rescale(self.to_hidden, product) + hidden_zero) as i16
        };
        let hidden: Vec<i16> = self.gate(3, input, last, memory).into_iter().zip(&*memory).map(show).collect();
        if self.projection.values.is_empty() {
            return output.iter_mut().zip(hidden).for_each(|(output, hidden)| *output = hidden.into());
        }
        for (row, output) in output.iter_mut().enumerate() {
            let projected = self.projection.row_times(row, &hidden) + output_zero;
            *output = clip(byte(projected), self.limits[1]) as f64;
        }
    }

    /// One gate, ahead of its activation.
    fn gate(&self, gate: usize, input: &[i16], output: &[i16], memory: &[f64]) -> Vec<i64> {
        let gate = &self.gates[gate];
        let sum = |(unit, &memory): (usize, &f64)| {
            let seen = gate.peephole.values.get(unit).map_or(0, |&weight| i64::from(weight) * memory as i64);
            let terms = [
                gate.input.row_times(unit, input),
                gate.recurrent.row_times(unit, output),
                rescale(gate.peephole.multiplier, seen),
            ];
            terms.into_iter().fold(0, |sum, term| saturate(sum + term))
        };
        let sums: Vec<i64> = memory.iter().enumerate().map(sum).collect();
        if gate.norm.values.is_empty() { sums } else { self.normalized(gate, &sums) }
    }

    fn normalized(&self, Gate { norm, least_variance, .. }: &Gate, sums: &[i64]) -> Vec<i64> {
        let count = sums.len() as i64;
        let (mean, squares) = (sums.iter().sum::<i64>() * FINER / count, sums.iter().map(|x| x * x).sum::<i64>());
        let variance = (squares * (FINER * FINER / count) - mean * mean) / (FINER * FINER);
        let variance = if variance < 1 { *least_variance } else { variance };
        let over_deviation = Multiplier::new(1.0 / (variance as f64).sqrt());
        let normalize = |(unit, sum): (usize, &i64)| {
            let scaled =
                rescale(over_deviation, FINER * sum - mean) * i64::from(norm.values[unit]) + norm.bias_at(unit);
            saturate(rescale(norm.multiplier, shift_rounding(scaled, FINER.ilog2() as i32)))
        };
        sums.iter().enumerate().map(normalize).collect()
    }
}

/// The product, which saturates as an `int32`.
fn rescale(multiplier: Multiplier, int: i64) -> i64 {
    multiplier.times_int(int).clamp(i32::MIN.into(), i32::MAX.into())
}
