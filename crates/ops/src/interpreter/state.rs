//! What lasts from one run of a model to the next, and the ops that read and change it.

use std::f64::consts::TAU;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{DType, Module, OpId, OpResult, Role, SmolStr, Tensor, Value, ensure, op_error};

use crate::lookup::Entries;
use crate::{
    AssignVariable, Hashtable, HashtableFind, HashtableImport, HashtableSize, Lstm, LstmOperands, NO_VALUE, Random,
    RandomKind, ReadVariable, Rounding, STATE_TENSOR, VarHandle, quantized,
};

/// The most turns that one run of a loop may take.
const MAX_TURNS: u64 = 1 << 24;
/// The most elements that a loop or the data may make a tensor grow to, where turns are limited.
const MAX_GROWN: usize = 1 << 26;

/// What lasts from one run of a model to the next.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// How quantized ops round.
    pub rounding: Rounding,
    variables: FxHashMap<SmolStr, Tensor>,
    tables: FxHashMap<SmolStr, Entries>,
    /// What each [`STATE_TENSOR`] holds, once it has been written.
    tensors: FxHashMap<Value, Tensor>,
    /// The functions that a [`CallOnce`](crate::CallOnce) has run.
    called: FxHashSet<SmolStr>,
    draws: u64,
    /// How many more turns all loops together may take, if that is limited.
    pub turns_left: Option<u64>,
}

/// A part of a [`State`]. Ops that touch different ones may run in any order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    /// The variable of this name.
    Variable(SmolStr),
    /// The table of this number.
    Table(i32),
    /// What a [`STATE_TENSOR`] holds.
    Tensor(Value),
    /// The sequence of random numbers.
    Draws,
}

impl Resource {
    /// Those that an op names itself, and not by way of a handle or in its regions.
    pub fn named_by(module: &Module, op: OpId) -> Vec<Resource> {
        let tensors = |values: Vec<&Value>| values.into_iter().map(|&value| Resource::Tensor(value)).collect();
        if let Some(VarHandle { name, .. }) = module.view(op) {
            vec![Resource::Variable(name)]
        } else if let Some(Hashtable { id, .. }) = module.view(op) {
            vec![Resource::Table(id)]
        } else if module.is::<Lstm>(op) {
            tensors(LstmOperands::STATE.iter().filter_map(|&at| module[op].operands().get(at)).collect())
        } else if module[op].is(&STATE_TENSOR) {
            tensors(module[op].results().iter().collect())
        } else {
            module.is::<Random>(op).then_some(Resource::Draws).into_iter().collect()
        }
    }
}

impl State {
    /// Moves some resources into a state of their own, for another thread.
    pub fn lend(&mut self, resources: &[Resource]) -> State {
        let mut lent = State { rounding: self.rounding, turns_left: self.turns_left, ..State::default() };
        self.move_into(&mut lent, resources);
        lent
    }

    /// Takes back what was lent when `turns_left` turns were left, and counts the turns that the borrower took.
    pub fn take_back(&mut self, mut lent: State, resources: &[Resource], turns_left: Option<u64>) {
        lent.move_into(self, resources);
        let taken = turns_left.zip(lent.turns_left).map_or(0, |(before, after)| before - after);
        self.turns_left = self.turns_left.map(|left| left.saturating_sub(taken));
    }

    fn move_into(&mut self, other: &mut State, resources: &[Resource]) {
        for resource in resources {
            match resource {
                Resource::Variable(name) => other.variables.extend(self.variables.remove_entry(name)),
                Resource::Table(id) => other.tables.extend(self.tables.remove_entry(id.to_string().as_str())),
                Resource::Tensor(value) => other.tensors.extend(self.tensors.remove_entry(value)),
                Resource::Draws => other.draws = self.draws,
            }
        }
    }

    /// Empties each [`STATE_TENSOR`].
    pub fn forget_recurrent(&mut self) {
        self.tensors.clear();
    }

    /// What a variable holds, once it has been used.
    pub fn variable(&self, name: &str) -> Option<&Tensor> {
        self.variables.get(name)
    }

    /// Allows a loop that has taken so many turns another, unless that is past a limit.
    pub fn count_turn(&mut self, taken: u64) -> OpResult<()> {
        ensure!(taken < MAX_TURNS, "it has not ended after {MAX_TURNS} turns");
        if let Some(left) = &mut self.turns_left {
            *left = left.checked_sub(1).ok_or_else(|| op_error!("it does not end in good time"))?;
        }
        Ok(())
    }

    /// Refuses at once a loop that is known to need more turns than it may take.
    pub fn foresee_turns(&self, turns: u64) -> OpResult<()> {
        ensure!(turns <= MAX_TURNS, "it would take {turns} turns, and the limit is {MAX_TURNS}");
        ensure!(self.turns_left.is_none_or(|left| turns <= left), "it does not end in good time");
        Ok(())
    }

    /// Where turns are limited, so is what a loop may grow a tensor to.
    pub fn check_carried(&self, tensor: &Tensor) -> OpResult<()> {
        ensure!(self.turns_left.is_none() || tensor.count() <= MAX_GROWN, "it grows a tensor to {}", tensor.ty());
        Ok(())
    }

    /// And so is a result whose size only the data tells.
    pub fn check_results(&self, module: &Module, op: OpId, operands: &[Tensor]) -> OpResult<()> {
        let is_open = |&result: &Value| module.tensor_type(result).is_none_or(|ty| !ty.shape.is_fixed());
        if self.turns_left.is_some() && module[op].results().iter().any(is_open) {
            for ty in module.infer(op, operands).into_iter().flatten() {
                let fits = ty.shape.count().fixed().is_none_or(|count| count <= MAX_GROWN as i64);
                ensure!(fits, "it gives a tensor of {ty}");
            }
        }
        Ok(())
    }

    /// Keeps the last output and the last cell of an [`Lstm`], for the next run if it takes them from state tensors.
    pub fn keep_lstm_state(&mut self, module: &Module, lstm: OpId, state: impl IntoIterator<Item = Tensor>) {
        self.tensors.extend(LstmOperands::STATE.map(|at| module[lstm].operands()[at]).into_iter().zip(state));
    }

    /// Notes that a function runs, and says whether that is for the first time.
    pub(super) fn note_call(&mut self, function: &SmolStr) -> bool {
        self.called.insert(function.clone())
    }

    /// Runs an op that has no regions and calls nothing.
    pub(super) fn run_plain(&mut self, module: &Module, op: OpId, operands: &[Tensor]) -> OpResult<Vec<Tensor>> {
        let def = module[op].def();
        if def.role == Role::Constant {
            let value = module[op].results().first().and_then(|&result| module.constant(result));
            Ok(vec![value.ok_or_else(|| op_error!("its value is not a tensor"))?.clone()])
        } else if let Some(results) = self.run_on_variable(module, op, operands)? {
            Ok(results)
        } else if let Some(results) = self.run_on_table(module, op, operands)? {
            Ok(results)
        } else if std::ptr::eq(def, &NO_VALUE) {
            Ok(vec![Tensor::zeros(DType::Bool, &[0])])
        } else if std::ptr::eq(def, &STATE_TENSOR)
            && let &[state] = module[op].results()
        {
            Ok(vec![self.tensors.get(&state).cloned().map_or_else(|| zeros_like(module, state), Ok)?])
        } else if let Some(Random { kind, .. }) = module.view(op) {
            let shape = module.actual_results(op, operands)?[0].shape.fixed().expect("the shape is actual");
            let values: Vec<f64> = (0..shape.iter().product()).map(|_: usize| self.draw(kind)).collect();
            Ok(vec![Tensor::from_reals(DType::F32, &shape, values)])
        } else {
            let mut results = if module.is_quantized(op) {
                quantized::evaluate(module, op, operands, self.rounding)?
            } else {
                module.evaluate(op, operands)?
            };
            if module.is::<Lstm>(op) {
                self.keep_lstm_state(module, op, results.drain(1..));
            }
            Ok(results)
        }
    }

    /// The results of an op, if it is one of those on variables.
    fn run_on_variable(&mut self, module: &Module, op: OpId, operands: &[Tensor]) -> OpResult<Option<Vec<Tensor>>> {
        let results = if let Some(VarHandle { name, initial_value, .. }) = module.view(op) {
            if let Some(value) = initial_value {
                self.variables.entry(name.clone()).or_insert(value);
            }
            vec![Tensor::from_strings(&[], vec![name.to_string().into()])]
        } else if module.view::<ReadVariable>(op).is_some() {
            let name = name_of(&operands[0])?;
            vec![self.variables.get(&name).ok_or_else(|| op_error!("`{name}` has no value yet"))?.clone()]
        } else if module.view::<AssignVariable>(op).is_some() {
            self.variables.insert(name_of(&operands[0])?, operands[1].clone());
            Vec::new()
        } else {
            return Ok(None);
        };
        Ok(Some(results))
    }

    /// The results of an op, if it is one of those on tables.
    fn run_on_table(&mut self, module: &Module, op: OpId, operands: &[Tensor]) -> OpResult<Option<Vec<Tensor>>> {
        let results = if let Some(Hashtable { id, initial_keys, .. }) = module.view(op) {
            if let Some(keys) = initial_keys {
                let indices = || Entries::new(&keys, &Tensor::vector(0..keys.count() as i64));
                self.tables.entry(id.to_string().into()).or_insert_with(indices);
            }
            vec![Tensor::from_strings(&[1], vec![id.to_string().into()])]
        } else if module.view::<HashtableImport>(op).is_some() {
            module.infer(op, operands)?;
            self.tables.entry(name_of(&operands[0])?).or_insert_with(|| Entries::new(&operands[1], &operands[2]));
            Vec::new()
        } else if module.view::<HashtableFind>(op).is_some() {
            module.infer(op, operands)?;
            let table = self.tables.get(&name_of(&operands[0])?).ok_or_else(|| op_error!("its table is not filled"))?;
            vec![table.find(&operands[1], &operands[2])?]
        } else if module.view::<HashtableSize>(op).is_some() {
            vec![Tensor::vector([self.tables.get(&name_of(&operands[0])?).map_or(0, Entries::len) as i64])]
        } else {
            return Ok(None);
        };
        Ok(Some(results))
    }

    fn draw(&mut self, kind: RandomKind) -> f64 {
        let mut uniform = || {
            // SplitMix64, cut to the 24 bits that an f32 holds, so that rounding never gives 1.
            self.draws = self.draws.wrapping_add(0x9e37_79b9_7f4a_7c15);
            let mixed = (self.draws ^ (self.draws >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            ((mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb) >> 40) as f64 / f64::from(1 << 24)
        };
        match kind {
            RandomKind::Uniform => uniform(),
            RandomKind::Normal => (-2.0 * libm::log(1.0 - uniform())).sqrt() * libm::cos(TAU * uniform()),
        }
    }
}

/// The name of the variable or the table that a handle stands for.
fn name_of(handle: &Tensor) -> OpResult<SmolStr> {
    ensure!(handle.dtype() == DType::String && handle.count() == 1, "its operand is not a handle");
    Ok(SmolStr::new(String::from_utf8_lossy(&handle.strings()[0])))
}

/// The tensor of a value's type that stands for zeros.
fn zeros_like(module: &Module, value: Value) -> OpResult<Tensor> {
    let ty = module.tensor_type(value).and_then(|ty| Some((&ty.element, ty.element.storage()?, ty.shape.fixed()?)));
    let (element, dtype, shape) = ty.ok_or_else(|| op_error!("its type is open"))?;
    quantized::stored(&Tensor::zeros(dtype, &shape), element)
}
