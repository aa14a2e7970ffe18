//! Runs a loop that is one LSTM, as TensorFlow's converter leaves those of Keras 3, with two kernels to a turn.
//!
//! It looks at the loop once the product of its inputs has been hoisted.

use bytemuck::{cast_slice, cast_slice_mut};
use tensmith_ir::{DType, Infer, Module, OpId, OpResult, Tensor, Value};
use tensmith_kernels::{Clamp, Context, LstmCell};
use tensmith_ops::{
    Activation, BinaryKind, ExpandDims, FullyConnected, Gather, Reshape, Split, Unary, UnaryKind, While,
};

use super::counted::{Counted, Slot, integer, operands_of, written_row};
use crate::linear::Linear;
use crate::lower::lower_early;
use crate::memory::Operands;
use crate::node::{Kernel, Node};
use crate::registers::Registers;
use crate::weights::PackedWeights;

/// The most sums that may lie between the products and the gates.
const MAX_SUMS: usize = 3;

pub(crate) struct LstmLoop {
    cell: LstmCell,
    /// Gives the sums of the gates from the last output. Its residual is the turn's row of `inputs`.
    product: Node,
    /// The values that the product reads: the last output, its bias and its residual.
    operands: [Value; 3],
    bias: Vec<f32>,
    /// From outside the loop: what the input adds to the sums, for each turn.
    inputs: Value,
    /// The slots of the counter that picks a row, of the output and of the memory.
    counter: usize,
    state: [usize; 2],
}

/// Questions about the floats in a loop's body.
struct Body<'a>(&'a Module);

impl LstmLoop {
    /// Takes a loop whose other slots count turns, or keep its outputs or the last of them.
    pub fn of(cx: Context, module: &Module, op: OpId, counted: &Counted, into: &PackedWeights) -> Option<LstmLoop> {
        let (While { body: region, .. }, body) = (module.view(op)?, Body(module));
        let (arguments, results) = (module.arguments(region), module.yielded(region));
        let mut recurrent = (0..results.len()).filter(|&slot| counted.slots[slot] == Slot::Recurrent);
        let (first, second, None) = (recurrent.next()?, recurrent.next()?, recurrent.next()) else { return None };
        let (state @ [output, _], gates) = [[first, second], [second, first]]
            .into_iter()
            .find_map(|state| Some((state, body.gates(results[state[0]], results[state[1]], arguments[state[1]])?)))?;
        let split = module.producer(gates[0])?;
        let Split { axis, input: sums, count: 4 } = module.view(split)? else { return None };
        let quarters = gates.map(|gate| module[split].results().iter().position(|&quarter| quarter == gate));
        let cell = LstmCell { quarters: [quarters[0]?, quarters[1]?, quarters[2]?, quarters[3]?], clip: Clamp::NONE };

        let [batch, width] = body.shape(sums)?[..] else { return None };
        let (constants, terms): (Vec<_>, Vec<_>) =
            body.terms(sums, MAX_SUMS).into_iter().partition(|&term| module.constant(term).is_some());
        let &[a, b] = &terms[..] else { return None };
        let (product, row, FullyConnected { input, bias, .. }, gather) =
            [(a, b), (b, a)].into_iter().find_map(|(a, b)| {
                let (product, gather) = (module.producer(a)?, module.view::<Gather>(module.producer(b)?)?);
                let view = module.view(product).filter(|it: &FullyConnected| it.activation == Activation::None)?;
                Some((product, b, view, gather))
            })?;
        let counter = arguments.iter().position(|&it| it == gather.indices)?;
        let keeps_outputs = |(slot, kind): (usize, &Slot)| match *kind {
            Slot::List(index) => written_row(module, arguments[slot], results[slot]).is_some_and(|(_, update)| {
                let has_rows =
                    body.shape(arguments[slot]).as_deref().and_then(|it| it.get(1..)) == Some(&[batch, width / 4]);
                index == counter && has_rows && body.unshaped(update) == results[output]
            }),
            Slot::Latest => body.unshaped(results[slot]) == results[output] && body.shape(results[slot]).is_some(),
            Slot::Counter | Slot::Recurrent => true,
        };
        let fits = counted.is_pure
            && counted.slots[counter] == Slot::Counter
            && counted.slots.iter().enumerate().all(keeps_outputs)
            && matches!(Infer::new(module).int(axis), Some(1 | -1))
            && (input, gather.axis, gather.batch_dims) == (arguments[output], 0, 0)
            && module.home(gather.input) != Some(region)
            && body.shape(gather.input)?.get(1..) == Some(&[batch, width])
            && [a, b].iter().all(|&term| body.shape(term) == Some(vec![batch, width]))
            && state.iter().all(|&slot| body.shape(arguments[slot]) == Some(vec![batch, width / 4]));
        fits.then_some(())?;

        let mut sum = vec![0.0; width];
        for constant in constants.into_iter().chain(bias) {
            let is_row = body.shape(constant).is_some_and(|it| it.last() == Some(&width));
            let row = module.constant(constant).filter(|it| is_row && it.count() == width)?;
            sum.iter_mut().zip(&*row.values::<f32>()).for_each(|(sum, term)| *sum += term);
        }
        let mut product = lower_early(module, product)?.pop()?;
        let Kernel::Linear(linear) = &mut product.kernel else { return None };
        // The sum of the biases has no value of its own, so it borrows a name.
        let operands = [input, sums, row];
        (linear.bias, linear.residual) = (Some(sums), Some(row));
        Linear::pack_all(cx, [&mut **linear].into_iter(), into).ok()?;
        let lstm = LstmLoop { cell, product, operands, bias: sum, inputs: gather.input, counter, state };
        (lstm.product.inputs()[..] == operands).then_some(lstm)
    }

    /// The inputs of all turns, if from this start the loop goes over just those, and over just the rows of its lists.
    pub fn inputs<'a>(
        &self,
        registers: &'a Registers,
        slots: &[Slot],
        start: &[Tensor],
        turns: u64,
    ) -> Option<&'a Tensor> {
        let is_covered = |rows: &Tensor| rows.shape().first().is_some_and(|&rows| rows as u64 == turns && rows > 0);
        let lists = slots.iter().zip(start).filter(|(slot, _)| matches!(slot, Slot::List(_)));
        let is_whole = integer(&start[self.counter]) == Some(0) && lists.map(|(_, list)| list).all(is_covered);
        let has_state = self.state.iter().all(|&slot| start[slot].count() == self.product.count() / 4);
        registers.get(self.inputs).filter(|inputs| is_whole && has_state && is_covered(inputs))
    }

    /// Gives the results of the loop, whose body gives these values.
    pub fn run(
        &self,
        cx: Context,
        (module, results): (&Module, &[Value]),
        slots: &[Slot],
        start: &[Tensor],
        inputs: &Tensor,
    ) -> OpResult<Vec<Tensor>> {
        let (turns, units, len) = (inputs.shape()[0], self.bias.len() / 4, self.product.count() / 4);
        let [first, memory] = self.state.map(|slot| start[slot].values::<f32>());
        let (mut memory, mut outputs) = (memory.into_owned(), vec![0.0; turns * len]);
        let (mut sums, mut workspace) = (vec![0.0; 4 * len], vec![0.0; self.product.workspace_len(cx)]);
        let mut last = &first[..];
        for (row, output) in inputs.values::<f32>().chunks(4 * len).zip(outputs.chunks_mut(len)) {
            let listed = [0, 1, 2].map(|at| (self.operands[at], cast_slice([last, &self.bias, row][at])));
            self.product.run(cx, &Operands::Listed(&listed, None), &mut workspace, cast_slice_mut(&mut sums))?;
            let members = sums.chunks(4 * units).zip(memory.chunks_mut(units)).zip(output.chunks_mut(units));
            members.for_each(|((sums, memory), output)| self.cell.step(cx.isa, sums, memory, output));
            last = output;
        }
        let (outputs, memory) = (Tensor::from_vec(&[turns, len], outputs), Tensor::vector(memory));
        let end = |(slot, start): (usize, &Tensor)| match (slots[slot], Body(module).shape(results[slot])) {
            (Slot::List(_), _) => outputs.reshaped(start.shape()),
            (_, None) => Tensor::from_ints(start.dtype(), start.shape(), [start.to_ints()[0] + turns as i128]),
            (_, Some(shape)) if slot == self.state[1] => memory.reshaped(&shape),
            (_, Some(shape)) => outputs.sliced(0, turns - 1, 1, 1).reshaped(&shape),
        };
        Ok(start.iter().enumerate().map(end).collect())
    }
}

impl Body<'_> {
    /// The fixed shape of a value of floats.
    fn shape(&self, value: Value) -> Option<Vec<usize>> {
        self.0.tensor_type(value).filter(|ty| ty.element.plain() == Some(DType::F32))?.shape.fixed()
    }

    /// The sums of the input, forget, candidate and output gates, if they make this output and this memory of the old.
    fn gates(&self, output: Value, memory: Value, old: Value) -> Option<[Value; 4]> {
        let (show, _) = self.gated(output, |shown| self.argument(UnaryKind::Tanh, shown).filter(|&it| it == memory))?;
        let (a, b) = operands_of(self.0, memory, BinaryKind::Add)?;
        [(a, b), (b, a)].into_iter().find_map(|(kept, new)| {
            let (forget, _) = self.gated(kept, |kept| (kept == old).then_some(kept))?;
            let (admit, candidate) = self.gated(new, |new| self.argument(UnaryKind::Tanh, new))?;
            Some([admit, forget, candidate, show])
        })
    }

    /// For `logistic(gate) * other` in either order: the gate, and what `read` makes of the other.
    fn gated(&self, value: Value, read: impl Fn(Value) -> Option<Value>) -> Option<(Value, Value)> {
        let (a, b) = operands_of(self.0, value, BinaryKind::Mul).filter(|_| self.shape(value).is_some())?;
        [(a, b), (b, a)].into_iter().find_map(|(gate, other)| self.argument(UnaryKind::Logistic, gate).zip(read(other)))
    }

    fn argument(&self, function: UnaryKind, value: Value) -> Option<Value> {
        let Unary { kind, input } = self.0.view(self.0.producer(value)?)?;
        (kind == function && self.shape(value).is_some() && self.shape(input).is_some()).then_some(input)
    }

    /// The terms of a sum, to some depth.
    fn terms(&self, sum: Value, depth: usize) -> Vec<Value> {
        match operands_of(self.0, sum, BinaryKind::Add).filter(|_| depth > 0 && self.shape(sum).is_some()) {
            Some((a, b)) => [self.terms(a, depth - 1), self.terms(b, depth - 1)].concat(),
            None => vec![sum],
        }
    }

    /// The value of which this is another shape, or else itself.
    fn unshaped(&self, value: Value) -> Value {
        let reshapes =
            |&op: &OpId| (self.0.is::<Reshape>(op) || self.0.is::<ExpandDims>(op)) && self.0.infer(op, &[]).is_ok();
        self.0.producer(value).filter(reshapes).map_or(value, |op| self.0[op].operands()[0])
    }
}
