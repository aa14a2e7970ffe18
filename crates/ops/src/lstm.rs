//! LiteRT's fused LSTMs, and the tensors that keep their state.

use tensmith_ir::{
    Dim, Effects, Eval, Infer, Module, OpDef, OpResult, Role, Tensor, TensorType, Type, Value, ensure, op, op_error,
};

use crate::matmul::dot;
use crate::{Activation, UnaryKind, check};

/// An operand that is left out, ahead of others that are not. Its result has the type `none`.
pub static NO_VALUE: OpDef = OpDef::new("tfl.no_value", Role::Plain, Effects::Pure);

/// A tensor of its result's type that starts as zeros, and keeps what the op that takes it as state leaves there.
pub static STATE_TENSOR: OpDef = OpDef::new("tfl.pseudo_variable", Role::Plain, Effects::Reads);

/// The attribute that lists the types of the tensors inside a quantized [`Lstm`], for their scales.
pub const INTERMEDIATES: &str = "intermediates";

op! {
    /// An LSTM over a sequence of `[time, batch, depth]`, or one step of it on `[batch, depth]`. It gives each step's
    /// output. [`LstmOperands`] names the operands.
    Lstm, LstmKind { Sequence = "tfl.unidirectional_sequence_lstm", Step = "tfl.lstm" } {
        operands: Vec<Value>,
        /// Of the candidate and of the cell.
        activation: Activation,
        /// 0 is no limit.
        cell_clip: f32 = 0.0,
        projection_clip as "proj_clip": f32 = 0.0,
        /// If not, a sequence is `[batch, time, depth]`.
        time_major: Option<bool>,
    }
    infer: infer_lstm,
    eval: |cx, op| op.eval_floats(cx, &|_| {}),
    // It may leave its last state in a `STATE_TENSOR`, and evaluating it gives that state as two more results.
    facts: { effects: Effects::Writes },
}

/// The operands of an [`Lstm`]. An array has the input, forget, candidate and output gates in that order.
#[derive(Clone, Copy)]
pub struct LstmOperands {
    /// The sequence, or the step.
    pub input: Value,
    /// `[units, depth]`. Without an input gate, that is one minus the forget gate.
    pub weights: [Option<Value>; 4],
    /// `[units, outputs]`
    pub recurrent: [Option<Value>; 4],
    /// `[units]`, by which a gate sees the cell. The candidate has none.
    pub peepholes: [Option<Value>; 4],
    /// `[units]`
    pub biases: [Option<Value>; 4],
    /// `[outputs, units]`, and a bias of `[outputs]`.
    pub projection: [Option<Value>; 2],
    /// The output and the cell ahead of the first step.
    pub state: [Value; 2],
    /// `[units]`, which scale a gate once it is normalized, ahead of its bias.
    pub norms: [Option<Value>; 4],
}

impl LstmOperands {
    /// How many LiteRT has.
    pub const COUNT: usize = 24;
    /// Where the gates' weights of the input stand among the operands.
    pub const WEIGHTS: [usize; 4] = [1, 2, 3, 4];
    /// Where their biases stand.
    pub const BIASES: [usize; 4] = [12, 13, 14, 15];
    /// Where the state stands.
    pub const STATE: [usize; 2] = [18, 19];

    /// The operands in LiteRT's order, with `absent` for those that are left out.
    pub fn list(&self, absent: Value) -> Vec<Value> {
        let [input_peephole, forget_peephole, _, output_peephole] = self.peepholes;
        let peepholes = [input_peephole, forget_peephole, output_peephole];
        let parts: [&[_]; 8] = [
            &[Some(self.input)],
            &self.weights,
            &self.recurrent,
            &peepholes,
            &self.biases,
            &self.projection,
            &self.state.map(Some),
            &self.norms,
        ];
        parts.concat().into_iter().map(|operand| operand.unwrap_or(absent)).collect()
    }
}

impl Lstm {
    /// The operands by name.
    pub fn named(&self, module: &Module) -> OpResult<LstmOperands> {
        let at = |index: usize| self.operands.get(index).copied().filter(|&operand| *module.ty(operand) != Type::None);
        let gates = |first: usize| [first, first + 1, first + 2, first + 3].map(at);
        let required = |index| at(index).ok_or_else(|| op_error!("its operand {index} is missing"));
        Ok(LstmOperands {
            input: required(0)?,
            weights: gates(1),
            recurrent: gates(5),
            peepholes: [at(9), at(10), None, at(11)],
            biases: gates(12),
            projection: [at(16), at(17)],
            state: [required(LstmOperands::STATE[0])?, required(LstmOperands::STATE[1])?],
            norms: gates(20),
        })
    }

    /// Evaluates it in floats. `coarsen` may round each vector that a matrix multiplies.
    pub(crate) fn eval_floats(&self, cx: &Eval, coarsen: &dyn Fn(&mut [f64])) -> OpResult<Vec<Tensor>> {
        let parts = self.named(cx.module())?;
        let load = |operand: Option<Value>| operand.map_or(Vec::new(), |operand| cx.tensor(operand).to_reals());
        let cell = Cell {
            op: self,
            coarsen,
            weights: parts.weights.map(load),
            recurrent: parts.recurrent.map(load),
            peepholes: parts.peepholes.map(load),
            biases: parts.biases.map(load),
            norms: parts.norms.map(load),
            projection: parts.projection.map(load),
        };
        self.scan(cx, |input, hidden, memory| cell.step(input, hidden, memory))
    }

    /// Has `step` take each input, and update the output and the cell. It gives the outputs of all steps, and then the
    /// last output and the last cell.
    pub(crate) fn scan(&self, cx: &Eval, step: impl Fn(&[f64], &mut [f64], &mut [f64])) -> OpResult<Vec<Tensor>> {
        let (parts, shape) = (self.named(cx.module())?, cx.result_shape());
        let (input, state) = (cx.tensor(parts.input), parts.state.map(|state| cx.tensor(state)));
        let [mut hidden, mut memory] = state.map(Tensor::to_reals);
        let is_time_major = self.time_major == Some(true) && self.kind == LstmKind::Sequence;
        let (batch, last) = (shape[usize::from(is_time_major)], shape.len() - 1);
        let (depth, width, rows) = (input.shape()[last], shape[last], shape[..last].iter().product::<usize>());
        let (values, units, mut outputs) = (input.to_reals(), memory.len() / batch.max(1), Vec::new());
        // In either order, each member of the batch meets its steps in turn.
        for row in 0..rows {
            let member = if is_time_major { row % batch } else { row / (rows / batch) };
            let hidden = &mut hidden[member * width..][..width];
            step(&values[row * depth..][..depth], hidden, &mut memory[member * units..][..units]);
            outputs.extend_from_slice(hidden);
        }
        let like = |state: &Tensor, values| Tensor::from_reals(state.dtype(), state.shape(), values);
        Ok(vec![Tensor::from_reals(input.dtype(), &shape, outputs), like(state[0], hidden), like(state[1], memory)])
    }
}

fn infer_lstm(cx: &Infer, op: &Lstm) -> OpResult<TensorType> {
    let parts = op.named(cx.module())?;
    let input = check::reals(cx, parts.input)?;
    let (batch, depth) = match (op.kind, &input.shape[..]) {
        (LstmKind::Sequence, &[_, batch, depth]) if op.time_major == Some(true) => (batch, depth),
        (LstmKind::Sequence, &[batch, _, depth]) | (LstmKind::Step, &[batch, depth]) => (batch, depth),
        _ => return Err(op_error!("it cannot take an input of shape {}", input.shape)),
    };
    let has_gate = |gate: usize| parts.weights[gate].is_some() && parts.recurrent[gate].is_some();
    ensure!((1..4).all(has_gate) && has_gate(0) == parts.weights[0].is_some(), "one of its gates has no weights");
    let [units, outputs] = cx.dims(parts.recurrent[3].expect("it was checked"))?;
    ensure!(parts.projection[0].is_some() || units == outputs, "it needs a projection from {units} to {outputs}");
    let shapes: [(&[Option<Value>], &[Dim]); 7] = [
        (&parts.weights, &[units, depth]),
        (&parts.recurrent, &[units, outputs]),
        (&parts.peepholes, &[units]),
        (&parts.biases, &[units]),
        (&parts.norms, &[units]),
        (&parts.projection[..1], &[outputs, units]),
        (&parts.projection[1..], &[outputs]),
    ];
    for (operands, shape) in shapes {
        operands
            .iter()
            .flatten()
            .try_for_each(|&operand| check::same_shape(&check::numbers(cx, operand)?.shape, &shape.into()).map(drop))?;
    }
    for (state, width) in parts.state.into_iter().zip([outputs, units]) {
        check::unify("the size of the state", check::numbers(cx, state)?.shape.count(), batch * width)?;
    }
    Ok(input.with_shape(input.shape.with(input.shape.rank() - 1, outputs)))
}

/// The parameters of an LSTM, each empty if it is left out.
struct Cell<'a> {
    op: &'a Lstm,
    coarsen: &'a dyn Fn(&mut [f64]),
    weights: [Vec<f64>; 4],
    recurrent: [Vec<f64>; 4],
    peepholes: [Vec<f64>; 4],
    biases: [Vec<f64>; 4],
    norms: [Vec<f64>; 4],
    projection: [Vec<f64>; 2],
}

impl Cell<'_> {
    fn step(&self, input: &[f64], hidden: &mut [f64], memory: &mut [f64]) {
        let function = |kind: Option<UnaryKind>| kind.and_then(UnaryKind::on_reals).unwrap_or(|x| x);
        let (logistic, squash) = (function(Some(UnaryKind::Logistic)), function(self.op.activation.unary()));
        let clip = |x: f64, limit: f32| if limit > 0.0 { x.clamp((-limit).into(), limit.into()) } else { x };
        let (input, last) = (&self.coarsened(input), &self.coarsened(hidden));
        let (forget, candidate) = (self.gate(1, input, last, memory), self.gate(2, input, last, memory));
        let admit = (!self.weights[0].is_empty()).then(|| self.gate(0, input, last, memory));
        for (unit, memory) in memory.iter_mut().enumerate() {
            let kept = logistic(forget[unit]);
            let admitted = admit.as_ref().map_or(1.0 - kept, |admit| logistic(admit[unit]));
            *memory = clip(kept * *memory + admitted * squash(candidate[unit]), self.op.cell_clip);
        }
        let shown = self.gate(3, input, last, memory).into_iter().zip(&*memory);
        let shown: Vec<f64> = shown.map(|(gate, &memory)| logistic(gate) * squash(memory)).collect();
        let ([projection, bias], projected) = (&self.projection, self.coarsened(&shown));
        for (index, output) in hidden.iter_mut().enumerate() {
            *output = match projection.get(index * shown.len()..).filter(|_| !projection.is_empty()) {
                Some(row) => clip(dot(&projected, row) + bias.get(index).unwrap_or(&0.0), self.op.projection_clip),
                None => shown[index],
            };
        }
    }

    fn coarsened(&self, vector: &[f64]) -> Vec<f64> {
        let mut vector = vector.to_vec();
        (self.coarsen)(&mut vector);
        vector
    }

    /// One gate, ahead of its activation.
    fn gate(&self, gate: usize, input: &[f64], hidden: &[f64], memory: &[f64]) -> Vec<f64> {
        let sum = |unit: usize| {
            let peephole = self.peepholes[gate].get(unit).map_or(0.0, |weight| weight * memory[unit]);
            dot(input, &self.weights[gate][unit * input.len()..])
                + dot(hidden, &self.recurrent[gate][unit * hidden.len()..])
                + peephole
        };
        let mut sums: Vec<f64> = (0..memory.len()).map(sum).collect();
        let mean = sums.iter().sum::<f64>() / sums.len() as f64;
        let variance = sums.iter().map(|sum| (sum - mean).powi(2)).sum::<f64>() / sums.len() as f64;
        sums.iter_mut()
            .zip(&self.norms[gate])
            .for_each(|(sum, scale)| *sum = (*sum - mean) / (variance + 1e-8).sqrt() * scale);
        sums.iter_mut().zip(&self.biases[gate]).for_each(|(sum, bias)| *sum += bias);
        sums
    }
}
