//! The fused LSTM on floats, whose matrices may be quantized.
//!
//! The inputs of all steps are multiplied at once. Each step then takes one product for all gates and the whole batch.

mod matrix;

use tensmith_ir::{DType, Module, OpId, Tensor, Value};
use tensmith_kernels::{Clamp, Context, Epilogue, LstmCell, Source, Unary};
use tensmith_ops::{Lstm, LstmKind, LstmOperands, expressed};

use self::matrix::Matrix;
use crate::lower::{input_levels, unary_function};

/// The gates, in the order in which their sums lie. The input gate is last, since a cell may lack it.
const GATES: [usize; 4] = [FORGET, CANDIDATE, OUTPUT, INPUT];
const INPUT: usize = 0;
const FORGET: usize = 1;
const CANDIDATE: usize = 2;
const OUTPUT: usize = 3;

/// The parameters of an LSTM, ready for sequences of any length and batch.
pub(crate) struct Cell {
    units: usize,
    input: Matrix,
    recurrent: Matrix,
    /// Of the gates that are not normalized, side by side, with zeros for the others.
    bias: Vec<f32>,
    /// In the order of their sums.
    gates: Vec<Gate>,
    projection: Option<(Matrix, Option<Vec<f32>>)>,
    squash: Option<Unary>,
    /// Of the cell and of the projection.
    clips: [Clamp; 2],
    /// The kernel for a whole step, unless the cell has some variation.
    plain: Option<LstmCell>,
    /// Whether the input is `[batch, time, depth]`.
    is_batch_major: bool,
}

/// What a gate does to its sums ahead of their activation. A vector that is left out is empty.
struct Gate {
    peephole: Vec<f32>,
    norm: Vec<f32>,
    /// Added after normalizing.
    bias: Vec<f32>,
}

impl Cell {
    /// Takes a valid op whose parameters are constant.
    pub fn new(cx: Context, module: &Module, id: OpId) -> Option<Cell> {
        let op: Lstm = module.view(id).filter(|_| module.infer(id, &[]).is_ok())?;
        let parts = op.named(module).ok()?;
        let is_float = |&value: &Value| module.element_type(value).plain() == Some(DType::F32);
        [parts.input].iter().chain(&parts.state).chain(module[id].results()).all(is_float).then_some(())?;

        let order = &GATES[..if parts.weights[INPUT].is_some() { 4 } else { 3 }];
        let levels = module.is_quantized(id).then(|| input_levels(module, id));
        let stack = |matrices: [Option<Value>; 4]| {
            Matrix::new(cx, module, &order.iter().map(|&gate| matrices[gate]).collect::<Option<Vec<_>>>()?, levels)
        };
        let vector = |operand: Option<Value>| {
            let Some(value) = operand else { return Some(Vec::new()) };
            let reals = expressed(module.constant(value)?, module.element_type(value)).ok()?;
            Some(reals.cast(DType::F32).values().to_vec())
        };
        let (input, recurrent) = (stack(parts.weights)?, stack(parts.recurrent)?);
        let (units, mut bias, mut gates) = (input.columns / order.len(), vec![0.0; input.columns], Vec::new());
        for (&gate, summed) in order.iter().zip(bias.chunks_mut(units)) {
            let (norm, mut bias) = (vector(parts.norms[gate])?, vector(parts.biases[gate])?);
            if norm.is_empty() {
                summed.iter_mut().zip(bias.drain(..)).for_each(|(summed, bias)| *summed = bias);
            }
            gates.push(Gate { peephole: vector(parts.peepholes[gate])?, norm, bias });
        }
        let projection = match parts.projection {
            [Some(matrix), bias] => Some((Matrix::new(cx, module, &[matrix], levels)?, bias.and(Some(vector(bias)?)))),
            [None, _] => None,
        };
        let squash = op.activation.unary().map(|kind| unary_function(kind).expect("each activation has a kernel"));
        let clips = [op.cell_clip, op.projection_clip]
            .map(|max| if max > 0.0 { Clamp { min: -max, max } } else { Clamp::NONE });
        let is_batch_major = op.kind == LstmKind::Sequence && op.time_major != Some(true);
        let is_plain = gates.len() == 4 && gates.iter().all(|gate| gate.peephole.is_empty() && gate.norm.is_empty());
        let quarters = std::array::from_fn(|gate| GATES.iter().take_while(|&&other| other != gate).count());
        let plain = (is_plain && squash == Some(Unary::Tanh)).then_some(LstmCell { quarters, clip: clips[0] });
        Some(Cell { units, input, recurrent, bias, gates, projection, squash, clips, plain, is_batch_major })
    }

    /// Gives the outputs of all steps, and then the last output and the last cell. The `operands` must fit the op, and
    /// its input not be empty. `watch` is shown the batch's cells after each step.
    pub fn run(&self, cx: Context, operands: &[Tensor], mut watch: impl FnMut(&[usize], &[f32])) -> [Tensor; 3] {
        let (input, state) = (&operands[0], LstmOperands::STATE.map(|at| &operands[at]));
        let [mut hidden, mut memory] = state.map(|state| state.values::<f32>().to_vec());
        let (units, columns, width) = (self.units, self.input.columns, self.recurrent.depth);
        let (batch, rows) = (memory.len() / units, input.count() / self.input.depth);
        let swap_time = |tensor: Tensor| if self.is_batch_major { tensor.permuted(&[1, 0, 2]) } else { tensor };
        let by_time = swap_time(input.clone());

        let (mut workspace, mut inputs) = (Vec::new(), vec![0.0; rows * columns]);
        let biased = Epilogue { bias: Some(&self.bias), ..Epilogue::NONE };
        self.input.multiply(cx, &by_time.values(), biased, &mut workspace, &mut inputs);

        let (mut sums, mut shown) = (vec![0.0; batch * columns], vec![0.0; batch * units]);
        let mut outputs = Vec::with_capacity(rows * width);
        for inputs in inputs.chunks(batch * columns) {
            let added = Epilogue { residual: Some(inputs), ..Epilogue::NONE };
            self.recurrent.multiply(cx, &hidden, added, &mut workspace, &mut sums);
            for ((sums, memory), shown) in
                sums.chunks_mut(columns).zip(memory.chunks_mut(units)).zip(shown.chunks_mut(units))
            {
                self.update(cx, sums, memory, shown);
            }
            match &self.projection {
                Some((matrix, bias)) => {
                    let epilogue = Epilogue { bias: bias.as_deref(), residual: None, clamp: self.clips[1] };
                    matrix.multiply(cx, &shown, epilogue, &mut workspace, &mut hidden);
                }
                None => std::mem::swap(&mut hidden, &mut shown),
            }
            outputs.extend_from_slice(&hidden);
            watch(&[batch, units], &memory);
        }

        let outputs = Tensor::from_vec(&[&by_time.shape()[..input.shape().len() - 1], &[width]].concat(), outputs);
        [swap_time(outputs), Tensor::from_vec(state[0].shape(), hidden), Tensor::from_vec(state[1].shape(), memory)]
    }

    /// Takes one member's cell a step on, and gives what it shows of itself.
    fn update(&self, cx: Context, sums: &mut [f32], memory: &mut [f32], shown: &mut [f32]) {
        if let Some(plain) = self.plain {
            return plain.step(cx.isa, sums, memory, shown);
        }
        let (forget, rest) = sums.split_at_mut(self.units);
        let (candidate, rest) = rest.split_at_mut(self.units);
        let (output, admit) = rest.split_at_mut(self.units);
        let activate = |gate: &Gate, function: Option<Unary>, sums: &mut [f32], memory: &[f32]| {
            gate.apply(sums, memory);
            function.inspect(|function| function.run(cx, Source::Output, sums));
        };
        activate(&self.gates[0], Some(Unary::Logistic), forget, memory);
        activate(&self.gates[1], self.squash, candidate, memory);
        if let Some(gate) = self.gates.get(3) {
            activate(gate, Some(Unary::Logistic), admit, memory);
            candidate.iter_mut().zip(&*admit).for_each(|(candidate, admit)| *candidate *= admit);
        } else {
            candidate.iter_mut().zip(&*forget).for_each(|(candidate, forget)| *candidate *= 1.0 - forget);
        }
        for ((memory, forget), admitted) in memory.iter_mut().zip(&*forget).zip(&*candidate) {
            *memory = (*memory * forget + admitted).clamp(self.clips[0].min, self.clips[0].max);
        }
        activate(&self.gates[2], Some(Unary::Logistic), output, memory);
        match self.squash {
            Some(squash) => squash.run(cx, Source::Slice(memory), shown),
            None => shown.copy_from_slice(memory),
        }
        shown.iter_mut().zip(&*output).for_each(|(shown, output)| *shown *= output);
    }
}

impl Gate {
    fn apply(&self, sums: &mut [f32], memory: &[f32]) {
        sums.iter_mut().zip(&self.peephole).zip(memory).for_each(|((sum, weight), memory)| *sum += weight * memory);
        if !self.norm.is_empty() {
            let mean = sums.iter().sum::<f32>() / sums.len() as f32;
            let variance = sums.iter().map(|sum| (sum - mean) * (sum - mean)).sum::<f32>() / sums.len() as f32;
            let over_deviation = 1.0 / (variance + 1e-8).sqrt();
            sums.iter_mut().zip(&self.norm).for_each(|(sum, scale)| *sum = (*sum - mean) * over_deviation * scale);
            sums.iter_mut().zip(&self.bias).for_each(|(sum, bias)| *sum += bias);
        }
    }
}
