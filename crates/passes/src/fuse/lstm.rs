//! Recovers a fused LSTM from a loop over time, whichever front end or version of Keras made the loop.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, Dim, Module, NewOp, Tensor, Type, Value, rule};
use tensmith_ops::{
    Activation, BinaryKind, Concat, Emit, FullyConnected, Gather, Lstm, LstmKind, LstmOperands, NO_VALUE, Split,
    UnaryKind, UpdateSlice, While,
};

use crate::matching::{Matching, Regroup};

pub const RULES: &[Rule] = &[rule!(fuse_lstm, Rounding)];

/// How many sums may lie between the gates and a product or a bias.
const MAX_SUM_DEPTH: usize = 3;

/// A loop whose body is one step of a plain LSTM on each row of a sequence becomes one op.
fn fuse_lstm(rw: &mut Rewriter, op: While) -> Rewrite {
    let looped = Loop { op: &op, rw };
    let step = (0..op.inputs.len()).find_map(|hidden| looped.step(hidden).ok()).ok_or(Decline::NoMatch)?;
    let [steps, batch, _] = rw.facts().dims(step.sequence)?;
    let is_pure =
        [op.condition, op.body].iter().flat_map(|&region| rw.ops(region)).all(|inner| rw.effects(inner).is_removable());
    rw.require(
        is_pure && looped.runs_for(rw.yielded(op.condition)[0], steps) == Some(true),
        "it does not just run over the sequence",
    )?;
    // LiteRT keeps the state in tensors that it does not resize, and has no result for a sequence without steps.
    rw.require(
        batch.fixed().is_some() && steps.fixed().is_some_and(|steps| steps > 0),
        "the batch or the length is open",
    )?;
    let mut wanted = Vec::new();
    for (slot, &result) in rw[rw.root()].results().iter().enumerate() {
        wanted.push(if rw.uses(result).is_empty() { Wanted::Nothing } else { looped.result(slot, &step, steps)? });
    }

    let outputs = step.emit(rw, &op)?;
    let result = |(wanted, &start): (Wanted, &Value)| match wanted {
        // Nothing reads it, so any value of its type will do.
        Wanted::Nothing => Ok(start),
        Wanted::Outputs => Ok(outputs),
        Wanted::Last => {
            let (last, shape) = (rw.index(outputs, -1)?, rw.shape(start)?);
            Ok(rw.reshape(last, &shape)?)
        }
    };
    wanted.into_iter().zip(&op.inputs).map(result).collect()
}

/// What a result of the loop is.
enum Wanted {
    Nothing,
    Outputs,
    /// The last step's output, perhaps as a list of one.
    Last,
}

/// One step of an LSTM, as a loop's body computes it.
struct Step {
    /// `[time, batch, depth]`, from outside the loop.
    sequence: Value,
    /// The slots of the output and the cell.
    state: [usize; 2],
    /// Each for all four gates.
    weights: Tensor,
    recurrent: Tensor,
    biases: Vec<Value>,
    /// Which quarter of those is the input, forget, candidate and output gate's.
    order: [usize; 4],
}

impl Step {
    fn emit(&self, rw: &mut Rewriter, op: &While) -> Result<Value, Decline> {
        let units = self.recurrent.shape()[1];
        let zeros = rw.builder().constant(Tensor::zeros(DType::F32, &[4 * units]));
        let bias = self.biases.iter().try_fold(zeros, |sum, &bias| {
            let bias = rw.tensor(bias).map(|bias| rw.builder().constant(bias.reshaped(&[bias.count()])))?;
            Ok::<_, Decline>(rw.add(sum, bias)?)
        })?;
        let bias = rw.tensor(bias)?;
        let mut by_gate = |all: &Tensor| {
            self.order.map(|quarter| Some(rw.builder().constant(all.sliced(0, quarter * units, units, 1))))
        };
        let operands = LstmOperands {
            input: self.sequence,
            weights: by_gate(&self.weights),
            recurrent: by_gate(&self.recurrent),
            biases: by_gate(&bias),
            state: self.state.map(|slot| op.inputs[slot]),
            peepholes: [None; 4],
            projection: [None; 2],
            norms: [None; 4],
        };
        let absent = rw.insert(NewOp::new(&NO_VALUE).results([Type::None]));
        let operands = operands.list(rw[absent].results()[0]);
        let (activation, time_major) = (Activation::Tanh, Some(true));
        Ok(rw.emit(Lstm {
            kind: LstmKind::Sequence,
            operands,
            activation,
            cell_clip: 0.0,
            projection_clip: 0.0,
            time_major,
        })?)
    }
}

/// Questions about a loop. A slot is the index of one of its carried values.
struct Loop<'a, 'm> {
    op: &'a While,
    rw: &'a Rewriter<'m>,
}

impl Loop<'_, '_> {
    /// The slot that a value is, in either region.
    fn slot(&self, value: Value) -> Option<usize> {
        [self.op.body, self.op.condition]
            .iter()
            .find_map(|&region| self.rw.arguments(region).iter().position(|&own| own == value))
    }

    fn next(&self, slot: usize) -> Value {
        self.rw.yielded(self.op.body)[slot]
    }

    /// Whether a value is 0 in the first turn, and one more in each.
    fn counts_turns(&self, value: Value) -> bool {
        self.slot(value).is_some_and(|slot| {
            let sum = self.rw.binary_of(BinaryKind::Add, self.next(slot));
            self.rw.number(self.op.inputs[slot]) == Some(0.0)
                && sum.is_ok_and(|sum| self.slot(sum.lhs) == Some(slot) && self.rw.number(sum.rhs) == Some(1.0))
        })
    }

    /// Whether a condition ends the loop after just so many turns, if it lets it run that long.
    fn runs_for(&self, condition: Value, turns: Dim) -> Option<bool> {
        if let Ok(both) = self.rw.binary_of(BinaryKind::LogicalAnd, condition) {
            return Some(self.runs_for(both.lhs, turns)? | self.runs_for(both.rhs, turns)?);
        }
        let less = self.rw.binary_of(BinaryKind::Less, condition).ok().filter(|less| self.counts_turns(less.lhs))?;
        let limit = *self.rw.facts().sizes(less.rhs).ok()?.first()?;
        (limit.same(turns) || limit.fixed()? > turns.fixed()?).then_some(limit.same(turns))
    }

    /// The step whose output is in the slot `hidden`.
    fn step(&self, hidden: usize) -> Result<Step, Decline> {
        let (memory, gates) = self.cell(hidden)?;
        let (sums, order) = self.quarters(gates)?;
        let (mut products, mut biases) = (Vec::new(), Vec::new());
        self.collect_terms(sums, &mut products, &mut biases, MAX_SUM_DEPTH)?;
        // The product of what is no slot comes first.
        products.sort_by_key(|product| self.slot(product.input));
        let [from_input, from_output] = &products[..] else { return Err(Decline::NoMatch) };
        self.rw.matches(self.slot(from_output.input) == Some(hidden))?;
        let step = Step {
            sequence: self.sequence_of(from_input.input)?,
            state: [hidden, memory],
            weights: self.rw.tensor(from_input.weights)?,
            recurrent: self.rw.tensor(from_output.weights)?,
            biases,
            order,
        };
        self.check_shapes(&step, from_input.input, sums).map(|()| step)
    }

    /// Reads the next output as `logistic(output) * tanh(cell)`, and that cell as
    /// `logistic(forget) * last_cell + logistic(input) * tanh(candidate)`. Gives the cell's slot and the four gates.
    fn cell(&self, hidden: usize) -> Result<(usize, [Value; 4]), Decline> {
        let rw = self.rw;
        let under_tanh = |value| rw.unary_of(UnaryKind::Tanh, value);
        let (output, cell) = self.gated(self.next(hidden), under_tanh)?;
        let memory = rw.yielded(self.op.body).iter().position(|&next| next == cell).ok_or(Decline::NoMatch)?;
        let gates = |kept, added| {
            let (forget, ()) = self.gated(kept, |last_cell| rw.matches(self.slot(last_cell) == Some(memory)))?;
            let (input, candidate) = self.gated(added, under_tanh)?;
            Ok((memory, [input, forget, candidate, output]))
        };
        let sum = rw.binary_of(BinaryKind::Add, cell)?;
        gates(sum.lhs, sum.rhs).or_else(|_: Decline| gates(sum.rhs, sum.lhs))
    }

    /// The matrix whose columns are split into the `gates`, and which quarter each is.
    fn quarters(&self, gates: [Value; 4]) -> Result<(Value, [usize; 4]), Decline> {
        let rw = self.rw;
        let split: Split = rw.producer(gates[0])?;
        rw.matches(split.count == 4 && matches!(rw.facts().int(split.axis), Some(1 | -1)))?;
        let quarters = Module::producer(rw, gates[0]).map_or(&[][..], |split| rw[split].results());
        match gates.map(|gate| quarters.iter().position(|&quarter| quarter == gate)) {
            [Some(input), Some(forget), Some(candidate), Some(output)] => {
                Ok((split.input, [input, forget, candidate, output]))
            }
            _ => Err(Decline::NoMatch),
        }
    }

    /// The `float32` tensor from outside the loop of which `row` is the next slice in each turn.
    fn sequence_of(&self, row: Value) -> Result<Value, Decline> {
        let rw = self.rw;
        let Gather { input, indices, axis: 0, batch_dims: 0 } = rw.producer(row)? else { return Err(Decline::NoMatch) };
        rw.matches(rw.home(input) != Some(self.op.body) && rw.facts().dtype(input)? == DType::F32)?;
        rw.matches(self.counts_turns(indices) && rw.shape(indices)?.rank() == 0).map(|()| input)
    }

    /// Nothing may broadcast: the fused op takes one row of each for each member of the batch.
    fn check_shapes(&self, step: &Step, row: Value, sums: Value) -> Result<(), Decline> {
        let (rw, facts) = (self.rw, self.rw.facts());
        let [batch, width] = facts.dims(sums)?;
        let (depth, units) = (step.weights.shape()[1], step.recurrent.shape()[1]);
        let has_four_gates = |all: &Tensor| all.shape()[0] == 4 * units && all.dtype() == DType::F32;
        let is_row =
            |&bias: &Value| rw.shape(bias).is_ok_and(|shape| shape.count() == width && shape.last() == Some(&width));
        rw.matches(has_four_gates(&step.weights) && has_four_gates(&step.recurrent) && step.biases.iter().all(is_row))?;
        rw.matches(facts.dims(row)? == [batch, depth.into()])?;
        rw.matches(step.state.iter().all(|&slot| facts.dims(self.op.inputs[slot]) == Ok([batch, units.into()])))
    }

    /// Reads `logistic(gate) * other`, in either order, where `other` is something that `read` accepts.
    fn gated<T>(&self, value: Value, read: impl Fn(Value) -> Result<T, Decline>) -> Result<(Value, T), Decline> {
        let product = self.rw.binary_of(BinaryKind::Mul, value)?;
        let ordered = |gate, other| Ok((self.rw.unary_of(UnaryKind::Logistic, gate)?, read(other)?));
        ordered(product.lhs, product.rhs).or_else(|_: Decline| ordered(product.rhs, product.lhs))
    }

    /// Splits a sum into matrix products and constants.
    fn collect_terms(
        &self,
        sum: Value,
        products: &mut Vec<FullyConnected>,
        biases: &mut Vec<Value>,
        depth: usize,
    ) -> Result<(), Decline> {
        if self.rw.tensor(sum).is_ok() {
            biases.push(sum);
        } else if let Ok(product @ FullyConnected { activation: Activation::None, .. }) = self.rw.producer(sum) {
            biases.extend(product.bias);
            products.push(product);
        } else {
            let (sum, depth) =
                (self.rw.binary_of(BinaryKind::Add, sum)?, depth.checked_sub(1).ok_or(Decline::NoMatch)?);
            [sum.lhs, sum.rhs].into_iter().try_for_each(|term| self.collect_terms(term, products, biases, depth))?;
        }
        Ok(())
    }

    /// What the loop leaves in a slot.
    fn result(&self, slot: usize, step: &Step, steps: Dim) -> Result<Wanted, Decline> {
        let (rw, output) = (self.rw, self.next(step.state[0]));
        if self.next(slot) == output {
            return Ok(Wanted::Last);
        }
        let other = Decline::Because("the cell, or something else besides the outputs, is read afterwards");
        let write: UpdateSlice = rw.producer(self.next(slot)).map_err(|_| other.clone())?;
        let (list, item) = (rw.shape(self.op.inputs[slot])?, rw.shape(output)?);
        let writes_output = Regroup::of(rw, write.update).is_ok_and(|item| item.input == output)
            && rw.shape(write.update)?.same(&item.padded_to(3));
        let is_whole = writes_output
            && self.slot(write.input) == Some(slot)
            && list.with(0, Dim::Fixed(1)).same(&item.padded_to(3));
        // The other indices are moved to 0, for the item to fit.
        let first = rw.producer::<Concat>(write.begin).and_then(|begin| Regroup::of(rw, begin.inputs[0]));
        match list[0] {
            Dim::Fixed(1) if is_whole => Ok(Wanted::Last),
            len if is_whole && len.same(steps) && first.is_ok_and(|first| self.counts_turns(first.input)) => {
                Ok(Wanted::Outputs)
            }
            _ => Err(other),
        }
    }
}
