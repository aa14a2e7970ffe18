//! The `LSTMCellSimple` composites. Their state is no argument: it lives in the fused op, from call to call.

use tensmith_ir::{Builder, DType, Dim, NewOp, OpResult, TensorType, Type, Value, ensure, op_error};
use tensmith_ops::{Activation, Emit, Lstm, LstmKind, LstmOperands, NO_VALUE, STATE_TENSOR, Slice};

/// The limit that the composite puts on its cell.
const CELL_CLIP: f32 = 10.0;

/// What a composite's name says of its cell.
pub struct Cell {
    is_normalized: bool,
    /// Whether the input gate is one minus the forget gate.
    is_coupled: bool,
}

impl Cell {
    /// The cell that a function `implements`, if it is one.
    pub fn named(implements: &str) -> Option<Self> {
        let names = |name| implements.split(',').any(|own| own == name);
        let is_normalized = names("LayerNormalizedLstmCellSimple");
        (is_normalized || names("LSTMCellSimple"))
            .then(|| Self { is_normalized, is_coupled: names("CoupleInputForgetGates") })
    }

    /// One step, from the input, the weights, the bias, the projection and, if it is normalized, the scales.
    pub fn emit(&self, b: &mut Builder, operands: &[Value]) -> OpResult<Value> {
        let &[input, weights, bias, projection, ref rest @ ..] = operands else {
            return Err(op_error!("it has too few operands"));
        };
        let ([batch, depth], [rows, columns]) = (b.facts().dims(input)?, b.facts().dims(weights)?);
        let ([Some(depth), Some(rows), Some(columns)], Dim::Fixed(_)) = ([depth, rows, columns].map(Dim::fixed), batch)
        else {
            return Err(op_error!("the sizes of its input and its weights must be fixed"));
        };
        ensure!(!self.is_normalized || !rest.is_empty(), "it has no scales for its normalization");
        // The gates are packed as candidate, input, forget and output.
        let (places, gates) =
            if self.is_coupled { ([None, Some(1), Some(0), Some(2)], 3) } else { ([1, 2, 0, 3].map(Some), 4) };
        let (units, outputs, by_unit) = (columns / gates, rows - depth, b.transpose(weights, &[1, 0])?);
        let mut by_gate = |input: Value, first: &[i64], len: &[i64]| {
            let mut parts = [None; 4];
            for (part, place) in parts.iter_mut().zip(places) {
                let Some(place) = place else { continue };
                let (begin, size) = (b.ints([&[place * units], first].concat()), b.ints([&[units], len].concat()));
                *part = Some(b.emit(Slice { input, begin, size })?);
            }
            OpResult::Ok(parts)
        };
        let (weights, recurrent) = (by_gate(by_unit, &[0], &[depth])?, by_gate(by_unit, &[depth], &[outputs])?);
        let (biases, norms) =
            (by_gate(bias, &[], &[])?, if self.is_normalized { by_gate(rest[0], &[], &[])? } else { [None; 4] });
        let projection =
            [(b.facts().shape(projection)?.rank() == 2).then(|| b.transpose(projection, &[1, 0])).transpose()?, None];
        let mut source = |def, ty: Type| {
            let op = b.insert(NewOp::new(def).results([ty]));
            b[op].results()[0]
        };
        let state = [outputs, units]
            .map(|width| source(&STATE_TENSOR, TensorType::new(DType::F32, [batch, Dim::Fixed(width)]).into()));
        let named = LstmOperands { input, weights, recurrent, peepholes: [None; 4], biases, projection, state, norms };
        let operands = named.list(source(&NO_VALUE, Type::None));
        b.emit(Lstm {
            kind: LstmKind::Step,
            operands,
            activation: Activation::Tanh,
            cell_clip: CELL_CLIP,
            projection_clip: 0.0,
            time_major: None,
        })
    }
}
