//! The fused LSTM, in the forms that TFLite Micro has.

use tensmith_ir::{DType, OpResult, Tensor, Value, ensure, op_error};
use tensmith_lean::{self as lean, ByteCell, Cell, FloatCell, QUAD, Span};
use tensmith_ops::{Activation, Lstm, LstmKind, LstmOperands, STATE_TENSOR};

use super::Lowering;
use super::product::Multiplied;
use super::scales::{UNBOUNDED, finite, multiplier, single};

/// The scales of a gate, ahead of its activation and after it.
const GATE_SCALES: [f64; 2] = [1.0 / 4096.0, 1.0 / 32768.0];

/// For the input and for the last output, the weights of each gate.
type Weights = [[Value; 4]; 2];

pub(super) fn lstm(lowering: &mut Lowering, op: Lstm) -> OpResult<()> {
    let parts = op.named(lowering.module)?;
    let extras = [&parts.peepholes[..], &parts.projection, &parts.norms].concat();
    let is_plain = extras.iter().all(Option::is_none) && op.activation == Activation::Tanh;
    let ([Some(a), Some(b), Some(c), Some(d)], [Some(e), Some(f), Some(g), Some(h)], true) =
        (parts.weights, parts.recurrent, is_plain)
    else {
        return Err(op_error!(
            "compiled code has an LSTM only with four gates and tanh, and no peepholes, projection or norm"
        ));
    };
    let (weights, clip) = ([[a, b, c, d], [e, f, g, h]], Some(finite(op.cell_clip)?).filter(|&clip| clip > 0.0));
    lowering.require_one_type(&[parts.input])?;
    lowering.require_one_scale(&[parts.state[0]])?;
    match [parts.input, parts.state[1]].map(|value| lowering.dtype(value)) {
        [DType::F32, DType::F32] => {
            let cell = FloatCell { bias: lowering.gate_biases(&parts, DType::F32)?, limit: clip.unwrap_or(f32::MAX) };
            lowering.lstm(&op, &parts, weights, cell)
        }
        [DType::I8, DType::I16] => {
            let cell = lowering.byte_cell(&parts, weights, clip)?;
            lowering.lstm(&op, &parts, weights, cell)
        }
        _ => Err(op_error!("compiled code has an LSTM only in floats, or in int8 with an int16 cell")),
    }
}

impl Lowering<'_> {
    fn lstm<T, C>(&mut self, op: &Lstm, parts: &LstmOperands, weights: Weights, cell: C) -> OpResult<()>
    where
        T: Multiplied,
        C: Cell<T> + 'static,
    {
        let sizes = weights.map(|gates| self.shape(gates[0])[1]);
        let mut packed = |gates: [Value; 4], depth| {
            let gates = gates.into_iter().map(|gate| Ok(self.weights(gate, 0)?.reshaped(&[sizes[1], 1, depth])));
            let gates = Tensor::concat(&gates.collect::<OpResult<Vec<_>>>()?, 1);
            OpResult::Ok(self.packed(&gates.reshaped(&[4 * sizes[1], depth])))
        };
        let kernel = lean::Lstm::<T, C> {
            weights: [packed(weights[0], sizes[0])?, packed(weights[1], sizes[1])?],
            input: self.span(parts.input),
            output: self.output(),
            hidden: self.overwritable(parts.state[0]),
            state: self.overwritable(parts.state[1]),
            scratch: self.scratch(sizes.iter().map(|size| size.next_multiple_of(QUAD)).sum()),
            zeros: [T::zero(self, parts.input)?, T::zero(self, parts.state[0])?],
            sizes,
            is_time_major: op.time_major == Some(true) && op.kind == LstmKind::Sequence,
            cell,
        };
        self.call(kernel)
    }

    /// The state itself, if it is meant to last, and otherwise a copy.
    fn overwritable<T: lean::Plain>(&mut self, state: Value) -> Span<T> {
        let lasts = self.module.producer(state).is_some_and(|op| self.module[op].is(&STATE_TENSOR));
        let home = self.home(state);
        let home = if lasts { home } else { self.duplicate(home) };
        self.storage.span(home)
    }

    fn gate_biases<T: lean::Plain>(&mut self, parts: &LstmOperands, dtype: DType) -> OpResult<Span<T>> {
        let units = self.shape(self.result()).last().copied().unwrap_or(1);
        let biases = parts.biases.into_iter().map(|bias| Ok(self.bias(bias, 0..units, dtype)?.reshaped(&[units, 1])));
        Ok(self.constants_of(&Tensor::concat(&biases.collect::<OpResult<Vec<_>>>()?, 1).bytes()))
    }

    fn byte_cell(&mut self, parts: &LstmOperands, weights: Weights, clip: Option<f32>) -> OpResult<ByteCell> {
        let ([before, after], cell) = (GATE_SCALES, self.steps(parts.state[1])?.scale);
        let sides = [self.steps(parts.input)?.scale, self.steps(parts.state[0])?.scale];
        ensure!((cell.log2() - cell.log2().round()).abs() < 1e-3, "its cell's scale is no power of two");
        let mut gates = [[lean::Multiplier::default(); 2]; 4];
        for (gate, side) in (0..4).flat_map(|gate| [(gate, 0), (gate, 1)]) {
            gates[gate][side] = multiplier(single(sides[side] * self.steps(weights[side][gate])?.scale) / before);
        }
        let limit = clip.map(|clip| (f64::from(clip) / cell) as i16);
        Ok(ByteCell {
            bias: self.gate_biases(parts, DType::I32)?,
            gates,
            logistic: self.sigmoid(false, before)?,
            tanh: self.sigmoid(true, cell.log2().round().exp2())?,
            products: [after, after * after / cell, after * after / sides[1]].map(multiplier),
            limits: limit.map_or([i16::MIN, i16::MAX], |limit| [-limit, limit]),
            grid: self.grid(self.result(), UNBOUNDED)?,
        })
    }
}
