//! Recurrent layers: one loop over time, which takes each step from a time-major input and carries the states.

use smol_str::format_smolstr;
use tensmith_ir::{DType, ElementType, OpResult, Tensor, ensure, op_error};
use tensmith_ops::{AssignVariable, ReadVariable, Term, VarHandle};

use super::cells::Cell;
use super::spatial::Space;
use crate::Version;
use crate::lower::call::Call;
use crate::lower::operands::{FIRST, masked};
use crate::lower::table::{Row, rows};
use crate::model::{Dict, Flow};

pub const ROWS: &[Row] = rows! {
    "GRU" | "LSTM" | "SimpleRNN" => |c| recur(c, &[Cell::new(c)?], None),
    "ConvLSTM1D" | "ConvLSTM2D" | "ConvLSTM3D" => convolutional,
    "RNN" => with_cells,
};

fn convolutional(c: &Call) -> OpResult<Vec<Flow>> {
    let (sequence, _) = sequence_and_states(c)?;
    let space = Space::of(c, c.term(&sequence).rank()?.saturating_sub(1))?;
    recur(c, &[Cell::new(c)?], Some(space))
}

fn with_cells(c: &Call) -> OpResult<Vec<Flow>> {
    let cell = c.wrapped()?;
    let calls: Vec<Call> = if cell.class == "StackedRNNCells" {
        c.of(cell, Dict::new()).finish()?;
        cell.sublayers.iter().map(|cell| c.of(cell, Dict::new())).collect()
    } else {
        vec![c.of(cell, Dict::new())]
    };
    let outputs = recur(c, &calls.iter().map(Cell::new).collect::<OpResult<Vec<_>>>()?, None)?;
    calls.iter().try_for_each(Call::finish)?;
    Ok(outputs)
}

/// Whether a layer that steps through time leaves its input's mask on its output. Since Keras 3.16, none does.
pub fn passes_masks_on(c: &Call) -> bool {
    c.version < Version::Keras3 { minor: 16 }
}

/// The sequence, and the initial states that the call gives. Keras 2 lists them behind the sequence.
pub fn sequence_and_states(c: &Call) -> OpResult<(Flow, Vec<Flow>)> {
    let mut flows = c.flows(FIRST)?.into_iter();
    let sequence = flows.next().ok_or_else(|| op_error!("it has no input"))?;
    Ok((sequence, flows.chain(c.flows("1|initial_state")?).collect()))
}

/// Runs a stack of cells over the sequence. `space` is that of a convolutional one.
fn recur<'f>(c: &Call<'f>, cells: &[Cell<'_, 'f>], space: Option<Space>) -> OpResult<Vec<Flow>> {
    c.ignore(&["unroll", "use_cudnn", "input_dim", "input_length"]);
    let enter = |flow: &Flow| space.iter().fold(c.term(flow).to_real(), |x, space| space.enter(x));
    let leave = |x: Term<'f>| space.map_or(x, |space| space.leave(x));
    let (sequence, given) = sequence_and_states(c)?;
    let mask = c.mask("mask", &sequence)?;
    let time_axis = usize::from(!c.flag("time_major")?);
    let is_backwards = c.flag("go_backwards")?;
    let in_order = |x: Term<'f>| {
        let time_major = x.move_axis(time_axis, 0);
        if is_backwards { time_major.reverse(0) } else { time_major }
    };
    let steps = in_order(enter(&sequence));
    ensure!(steps.rank()? == 3 + space.map_or(0, |space| space.rank), "its input is not a batch of sequences");

    let mut sizes = Vec::new();
    for cell in cells {
        sizes.extend(vec![cell.state_sizes(steps)?; cell.state_count()]);
    }
    let variables = if c.flag("stateful")? { state_variables(c, &sizes)? } else { Vec::new() };
    let start: Vec<Term> = match (&given[..], &variables[..]) {
        ([], []) => sizes.iter().map(|sizes| zeros(c, sizes)).collect(),
        ([], _) => variables.iter().map(|handle| c.graph.emit(ReadVariable { handle: handle.value })).collect(),
        (_, []) => given.iter().map(enter).collect(),
        _ => return Err(op_error!("it is stateful, and is also given initial states")),
    };
    ensure!(start.len() == sizes.len(), "it has {} states, and is given {}", sizes.len(), start.len());

    let scan = Scan {
        cells,
        steps,
        mask: mask.map(in_order),
        clears_masked: c.flag("zero_output_for_mask")?,
        keeps_all: c.flag("return_sequences")?,
    };
    let (output, states) = scan.run(c, &start, &sizes)?;
    for (handle, state) in variables.iter().zip(&states) {
        c.graph.emit_all(AssignVariable { handle: handle.value, value: state.value })?;
    }
    let output = leave(if scan.keeps_all { output.move_axis(0, time_axis) } else { output });
    let mut outputs = vec![masked(output, mask.filter(|_| scan.keeps_all && passes_masks_on(c)))];
    if c.flag("return_state")? {
        outputs.extend(states.into_iter().map(|state| masked(leave(state), None)));
    }
    Ok(outputs)
}

fn zeros<'f>(c: &Call<'f>, sizes: &[Term<'f>]) -> Term<'f> {
    c.graph.real(0.0).fill(c.graph.vector(sizes))
}

/// The handles of the variables that keep the states from one run to the next.
fn state_variables<'f>(c: &Call<'f>, sizes: &[Vec<Term<'f>>]) -> OpResult<Vec<Term<'f>>> {
    let variable = |(index, sizes): (usize, &Vec<Term<'f>>)| {
        let shape =
            zeros(c, sizes).shape()?.fixed().ok_or_else(|| op_error!("it is stateful, but its batch is open"))?;
        let initial = Tensor::zeros(DType::F32, &shape);
        let resource = ElementType::Resource(Some(initial.ty().into()));
        let name = format_smolstr!("{}/state_{index}", c.layer.path);
        Ok(c.graph.emit(VarHandle { name, initial_value: Some(initial), resource }))
    };
    sizes.iter().enumerate().map(variable).collect()
}

/// The loop itself.
struct Scan<'a, 'f> {
    cells: &'a [Cell<'a, 'f>],
    /// The input, by time and then by batch.
    steps: Term<'f>,
    /// Likewise. At a masked step the states stay, and the output is the last one.
    mask: Option<Term<'f>>,
    /// Whether that output is zero instead.
    clears_masked: bool,
    /// Whether the output of every step is kept, or only the last.
    keeps_all: bool,
}

impl<'f> Scan<'_, 'f> {
    /// The output and the last states, from the first states and their sizes.
    fn run(&self, c: &Call<'f>, start: &[Term<'f>], sizes: &[Vec<Term<'f>>]) -> OpResult<(Term<'f>, Vec<Term<'f>>)> {
        let top = self.cells.last().ok_or_else(|| op_error!("it has no cells"))?;
        let (state_count, length) = (start.len(), self.steps.size(0));
        let top_state = state_count - top.state_count();

        // Behind the states go the last output if a mask sets it apart from them, and all outputs if they are kept.
        let mut carried = start.to_vec();
        carried.extend(self.mask.map(|_| zeros(c, &sizes[top_state])));
        let last_output = if self.mask.is_some() { state_count } else { top_state };
        carried.extend(self.keeps_all.then(|| zeros(c, &[&[length], &sizes[top_state][..]].concat())));

        let mut results = c.graph.repeat_times(length, &carried, |time, old| {
            let mut new = self.advance(self.steps.at(0, time), old)?;
            if let Some(mask) = self.mask {
                let is_kept = mask.at(0, time);
                let is_kept = is_kept.before_ones(new[0].rank()?.saturating_sub(is_kept.rank()?));
                let output = is_kept
                    .select(new[top_state], if self.clears_masked { c.graph.real(0.0) } else { old[last_output] });
                new = new.iter().zip(old).map(|(&new, &old)| is_kept.select(new, old)).chain([output]).collect();
            }
            if self.keeps_all {
                new.push(old[new.len()].with_row(time, new[last_output])?);
            }
            Ok(new)
        })?;
        let output = results[if self.keeps_all { results.len() - 1 } else { last_output }];
        results.truncate(state_count);
        Ok((output, results))
    }

    /// The new states of all cells, each of which is fed the output of the one before.
    fn advance(&self, mut x: Term<'f>, old: &[Term<'f>]) -> OpResult<Vec<Term<'f>>> {
        let mut new = Vec::new();
        for cell in self.cells {
            let states = cell.step(x, &old[new.len()..])?;
            x = states[0];
            new.extend(states);
        }
        Ok(new)
    }
}
