//! Loops, branches and state.

use std::mem;

use tensmith_ir::{DType, ElementType, OpResult, Region, Tensor, TensorType, Value, ensure, op_error};
use tensmith_lean::Assign;
use tensmith_ops::{AssignVariable, CallOnce, If, ReadVariable, STATE_TENSOR, VarHandle, While, stored};

use super::{Lowering, MAX_BYTES};
use crate::program::{Block, Statement};
use crate::storage::Home;

/// Each value that changes from turn to turn has a place of its own, which the body's result is copied to.
pub(super) fn repeat(lowering: &mut Lowering, op: While) -> OpResult<()> {
    let module = lowering.module;
    let (arguments, next) = (module.arguments(op.body), module.yielded(op.body));
    let mut carried = Vec::new();
    for (at, (&input, &result)) in op.inputs.iter().zip(module[lowering.op].results()).enumerate() {
        let names = [module.arguments(op.condition)[at], arguments[at], result];
        lowering.require_same_sizes(input, &[&names[..], &[next[at]]].concat())?;
        let mut home = lowering.home(input);
        if next[at] != arguments[at] {
            home = lowering.duplicate(home);
            carried.push((next[at], home));
        }
        lowering.homes.extend(names.map(|name| (name, home)));
    }
    let first = lowering.storage.tick();
    let test = lowering.nested(|lowering| lowering.region(op.condition));
    let condition = lowering.span(module.yielded(op.condition)[0]);
    let body = lowering.nested(|lowering| lowering.yield_to(op.body, &carried));
    lowering.storage.close_loop(first);
    lowering.block.push(Statement::Loop { test, condition, body });
    Ok(())
}

pub(super) fn branch(lowering: &mut Lowering, op: If) -> OpResult<()> {
    let (module, condition) = (lowering.module, lowering.span(op.condition));
    let results = module[lowering.op].results();
    let homes = Vec::from_iter(results.iter().map(|&result| lowering.home(result)));
    let mut arm = |region: Region| {
        module.arguments(region).iter().zip(&op.inputs).for_each(|(&argument, &input)| lowering.alias(argument, input));
        let given = module.yielded(region);
        results.iter().zip(given).try_for_each(|(&result, &value)| lowering.require_same_sizes(result, &[value]))?;
        let copies = Vec::from_iter(given.iter().copied().zip(homes.iter().copied()));
        OpResult::Ok(lowering.nested(|lowering| lowering.yield_to(region, &copies)))
    };
    let (then, otherwise) = (arm(op.then)?, arm(op.otherwise)?);
    lowering.block.push(Statement::Branch { condition, then, otherwise });
    Ok(())
}

pub(super) fn call_once(lowering: &mut Lowering, CallOnce { function }: CallOnce) -> OpResult<()> {
    let callee = lowering.module.function(&function).ok_or_else(|| op_error!("there is no function `{function}`"))?;
    let is_inside = |region| lowering.module.walk(region).into_iter().any(|op| lowering.module.is::<CallOnce>(op));
    ensure!(!is_inside(callee.body), "the function that it calls has another such call");
    let block = lowering.nested(|lowering| lowering.region(callee.body));
    lowering.block.push(Statement::Once(block));
    Ok(())
}

pub(super) fn variable(lowering: &mut Lowering, VarHandle { name, initial_value, .. }: VarHandle) -> OpResult<()> {
    let ty = lowering.held_type(lowering.result()).ok_or_else(|| op_error!("its variable has no type"))?;
    let home = lowering.variables.get(&name).copied().map_or_else(|| lowering.state(ty, initial_value), Ok)?;
    lowering.variables.insert(name, home);
    lowering.homes.insert(lowering.result(), home);
    Ok(())
}

/// The value is a copy, since the variable may be assigned while it is needed.
pub(super) fn read_variable(lowering: &mut Lowering, ReadVariable { handle }: ReadVariable) -> OpResult<()> {
    lowering.assign_values(handle, lowering.result())
}

pub(super) fn assign_variable(
    lowering: &mut Lowering,
    AssignVariable { handle, value }: AssignVariable,
) -> OpResult<()> {
    lowering.assign_values(value, handle)
}

/// What an LSTM keeps from run to run.
pub(super) fn state(lowering: &mut Lowering) -> Option<OpResult<()>> {
    lowering.module[lowering.op].is(&STATE_TENSOR).then(|| {
        let home = lowering.state(&lowering.cx.ty(lowering.result())?, None)?;
        lowering.homes.insert(lowering.result(), home);
        Ok(())
    })
}

impl<'m> Lowering<'m> {
    /// The type of the variable that a value is the handle of.
    pub(super) fn held_type(&self, handle: Value) -> Option<&'m TensorType> {
        match self.module.ty(handle).element()? {
            ElementType::Resource(held) => held.as_deref(),
            _ => None,
        }
    }

    pub(super) fn assign(&mut self, from: Home, to: Home) {
        let kernel = Assign { input: self.storage.span(from), output: self.storage.span(to) };
        self.push(kernel);
    }

    /// A copy in a new buffer.
    pub(super) fn duplicate(&mut self, home: Home) -> Home {
        let copy = self.storage.buffer(home.bytes());
        self.assign(home, copy);
        copy
    }

    fn assign_values(&mut self, from: Value, to: Value) -> OpResult<()> {
        let (from, to) = (self.home(from), self.home(to));
        ensure!(from.bytes() == to.bytes(), "its variable changes its size, but compiled code has static memory");
        self.assign(from, to);
        Ok(())
    }

    /// A buffer that lasts, and that the first run sets to `initial` or to zero.
    fn state(&mut self, ty: &TensorType, initial: Option<Tensor>) -> OpResult<Home> {
        let (count, dtype) = (ty.shape.count().fixed(), ty.element.storage().filter(|&dtype| dtype != DType::String));
        let bytes = count.zip(dtype).and_then(|(count, dtype)| dtype.width().checked_mul(count as usize));
        let (Some(bytes @ ..MAX_BYTES), Some(dtype)) = (bytes, dtype) else {
            return Err(op_error!("its state is {ty}, but compiled code has static memory"));
        };
        ensure!(initial.as_ref().is_none_or(|initial| initial.byte_len() == bytes), "its first value is not {ty}");
        let home = self.storage.lasting(bytes);
        mem::swap(&mut self.block, &mut self.start);
        let outcome = match initial.map(|initial| initial.splat().unwrap_or(initial)) {
            Some(tensor) if tensor.count() > 1 => {
                let constant = self.storage.constant(&tensor.bytes());
                self.assign(constant, home);
                Ok(())
            }
            Some(scalar) => self.fill(home, &scalar),
            None => stored(&Tensor::zeros(dtype, &[]), &ty.element).and_then(|zero| self.fill(home, &zero)),
        };
        mem::swap(&mut self.block, &mut self.start);
        outcome.map(|()| home)
    }

    /// The statements that `lower` adds.
    fn nested(&mut self, lower: impl FnOnce(&mut Self)) -> Block {
        let outer = mem::take(&mut self.block);
        lower(self);
        mem::replace(&mut self.block, outer)
    }

    /// Lowers a region, and then copies some values to their places as if all at once.
    fn yield_to(&mut self, region: Region, copies: &[(Value, Home)]) {
        self.region(region);
        self.storage.tick();
        let mut pending = Vec::new();
        for &(value, to) in copies {
            match self.home(value) {
                from if from == to => drop(self.storage.span::<u8>(to)),
                from if copies.iter().any(|&(_, other)| other == from) => pending.push((self.duplicate(from), to)),
                from => pending.push((from, to)),
            }
        }
        pending.into_iter().for_each(|(from, to)| self.assign(from, to));
    }

    fn require_same_sizes(&self, value: Value, others: &[Value]) -> OpResult<()> {
        let is_same = |&other: &Value| self.check(other).is_ok() && self.shape(other) == self.shape(value);
        ensure!(others.iter().all(is_same), "what it gives changes its size, but compiled code has static memory");
        ensure!(self.held_type(value).is_none() || self.module.is::<While>(self.op), "it chooses among variables");
        Ok(())
    }
}
