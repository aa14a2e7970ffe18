//! One step of a recurrent layer. A cell's options are those of a layer such as `LSTM`, or of the cell in an `RNN`.

use tensmith_ir::{OpResult, op_error};
use tensmith_ops::{Padding, Sweep, Term};

use super::activation::activate;
use super::convolution::{convolve, sweep};
use super::dense::project;
use crate::lower::call::Call;

/// The classes that only an `RNN` calls.
pub const CLASSES: &[&str] = &["GRUCell", "LSTMCell", "SimpleRNNCell", "StackedRNNCells"];

pub struct Cell<'c, 'f> {
    call: &'c Call<'f>,
    kind: Kind,
}

enum Kind {
    Simple,
    Gru,
    Lstm,
    /// An LSTM that convolves over this many axes, with its channels last.
    ConvLstm(usize),
}

impl<'c, 'f> Cell<'c, 'f> {
    pub fn new(call: &'c Call<'f>) -> OpResult<Self> {
        call.ignore(&["dropout", "recurrent_dropout", "unit_forget_bias", "implementation", "use_bias"]);
        let kind = match call.layer.class.trim_end_matches("Cell") {
            "SimpleRNN" => Kind::Simple,
            "GRU" => Kind::Gru,
            "LSTM" => Kind::Lstm,
            "ConvLSTM1D" => Kind::ConvLstm(1),
            "ConvLSTM2D" => Kind::ConvLstm(2),
            "ConvLSTM3D" => Kind::ConvLstm(3),
            _ => return Err(op_error!("a `{}` is not supported as a cell", call.layer.class)),
        };
        Ok(Self { call, kind })
    }

    /// How many states it has. The first is also its output.
    pub fn state_count(&self) -> usize {
        if matches!(self.kind, Kind::Simple | Kind::Gru) { 1 } else { 2 }
    }

    /// The sizes of each of its states, for a time-major input.
    pub fn state_sizes(&self, steps: Term<'f>) -> OpResult<Vec<Term<'f>>> {
        let recurrent = self.weight("recurrent_kernel")?;
        self.call.confirm("units", recurrent, 0)?;
        let mut sizes = vec![steps.size(1)];
        if let Kind::ConvLstm(rank) = self.kind {
            self.call.confirm("kernel_size", recurrent, 0)?;
            self.call.confirm("filters", recurrent, -2)?;
            let gates = convolve(self.call, &sweep(self.call, rank)?, steps.at(0, 0.0), self.weight("kernel")?, None);
            sizes.extend((1..=rank).map(|axis| gates.size(axis)));
        }
        sizes.push(recurrent.size(-2));
        Ok(sizes)
    }

    /// The next states, from an input and as many states as it has.
    pub fn step(&self, x: Term<'f>, states: &[Term<'f>]) -> OpResult<Vec<Term<'f>>> {
        let (kernel, recurrent) = (self.weight("kernel")?, self.weight("recurrent_kernel")?);
        let bias = self.weight("bias").ok();
        let sums = match self.kind {
            Kind::Gru => return Ok(vec![self.gru(x, states[0], [kernel, recurrent], bias)?]),
            Kind::Simple | Kind::Lstm => project(x, kernel, None)? + project(states[0], recurrent, None)?,
            Kind::ConvLstm(rank) => {
                convolve(self.call, &sweep(self.call, rank)?, x, kernel, None)
                    + Sweep::dense(rank, Padding::Same).convolve(states[0], recurrent, None)
            }
        };
        let sums = bias.map_or(sums, |bias| sums + bias);
        if let Kind::Simple = self.kind { Ok(vec![self.activate(sums)?]) } else { self.lstm(sums, states[1]) }
    }

    fn lstm(&self, sums: Term<'f>, memory: Term<'f>) -> OpResult<Vec<Term<'f>>> {
        let [input, forget, candidate, output] = gates(sums)?;
        let memory = self.gate(forget)? * memory + self.gate(input)? * self.activate(candidate)?;
        Ok(vec![self.gate(output)? * self.activate(memory)?, memory])
    }

    fn gru(
        &self,
        x: Term<'f>,
        state: Term<'f>,
        [kernel, recurrent]: [Term<'f>; 2],
        bias: Option<Term<'f>>,
    ) -> OpResult<Term<'f>> {
        // Files from before the option existed reset first.
        let resets_after = self.call.flag("reset_after")?;
        let input_bias = bias.map(|bias| if resets_after { bias.at(0, 0.0) } else { bias });
        let [update, reset, candidate] = gates(project(x, kernel, input_bias)?)?;
        let (recalled_update, recalled) = if resets_after {
            let [recalled_update, recalled_reset, recalled] =
                gates(project(state, recurrent, bias.map(|bias| bias.at(0, 1.0)))?)?;
            (recalled_update, self.gate(reset + recalled_reset)? * recalled)
        } else {
            let units = recurrent.size(0);
            let [recalled_update, recalled_reset] = gates(project(state, recurrent.slice(1, 0.0, units * 2.0), None)?)?;
            let kept = self.gate(reset + recalled_reset)? * state;
            (recalled_update, project(kept, recurrent.slice(1, units * 2.0, units), None)?)
        };
        let update = self.gate(update + recalled_update)?;
        Ok(update * state + (1.0 - update) * self.activate(candidate + recalled)?)
    }

    fn activate(&self, x: Term<'f>) -> OpResult<Term<'f>> {
        activate(self.call, "activation", x)
    }

    fn gate(&self, x: Term<'f>) -> OpResult<Term<'f>> {
        activate(self.call, "recurrent_activation", x)
    }

    fn weight(&self, name: &str) -> OpResult<Term<'f>> {
        self.call.weight_in(Some("cell"), name).map_or_else(|| self.call.weight(name), Ok)
    }
}

/// `N` equal parts of the last axis.
fn gates<const N: usize>(sums: Term<'_>) -> OpResult<[Term<'_>; N]> {
    let parts = sums.split(-1, N)?;
    Ok(std::array::from_fn(|index| parts[index]))
}
