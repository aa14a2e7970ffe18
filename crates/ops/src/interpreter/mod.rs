//! Running whole functions: control flow and state, around each op's own reference evaluation.

mod state;

use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Diagnostic, Function, Module, OpId, OpResult, Region, Role, Tensor, Value, op_error};

pub use self::state::{Resource, State};
use crate::{CallOnce, Composite};

/// Something that runs regions. It gets the meaning of every single op from [`run_op`](Self::run_op), and may run the
/// ops that it knows better itself.
pub trait Executor {
    /// The model's state.
    fn state(&mut self) -> &mut State;

    /// Runs a region of `module`, and gives its results.
    fn run_region(&mut self, module: &Module, region: Region, inputs: &[Tensor]) -> Result<Vec<Tensor>, Diagnostic>;

    /// Runs any op but a terminator. The handle of a variable or a table is its name, as one string.
    fn run_op(&mut self, module: &Module, op: OpId, operands: &[Tensor]) -> Result<Vec<Tensor>, Diagnostic> {
        let blame = |cause| module.diagnose(op, cause);
        match (module[op].def().role, module[op].regions()) {
            (Role::Branch, &[then, otherwise]) => {
                let region = if holds(operands).map_err(blame)? { then } else { otherwise };
                self.run_region(module, region, &operands[1..])
            }
            (Role::Loop, &[condition, body]) => {
                let mut carried = operands.to_vec();
                for turn in 0.. {
                    if !holds(&self.run_region(module, condition, &carried)?).map_err(blame)? {
                        break;
                    }
                    self.state().count_turn(turn).map_err(blame)?;
                    carried = self.run_region(module, body, &carried)?;
                }
                Ok(carried)
            }
            (_, &[decomposition]) if module.is::<Composite>(op) => self.run_region(module, decomposition, operands),
            _ => match module.view::<CallOnce>(op) {
                Some(CallOnce { function }) if self.state().note_call(&function) => {
                    let found =
                        module.function(&function).ok_or_else(|| blame(op_error!("`{function}` is missing")))?;
                    self.run_region(module, found.body, &[])
                }
                Some(_) => Ok(Vec::new()),
                None => self.state().run_plain(module, op, operands).map_err(blame),
            },
        }
    }
}

/// Whether a condition, which must be one boolean, is true.
pub fn holds(values: &[Tensor]) -> OpResult<bool> {
    let condition = values.first().filter(|value| value.dtype() == DType::Bool && value.count() == 1);
    Ok(condition.ok_or_else(|| op_error!("its condition is not one boolean"))?.to_bools()[0])
}

/// Runs a module's functions with the reference evaluator alone. Variables keep their values from call to call.
#[derive(Debug, Default)]
pub struct Interpreter {
    state: State,
    values: FxHashMap<Value, Tensor>,
}

impl Interpreter {
    /// Calls a function.
    pub fn call(&mut self, module: &Module, function: Function, inputs: &[Tensor]) -> Result<Vec<Tensor>, Diagnostic> {
        let results = self.run_region(module, function.body, inputs);
        self.values.clear();
        results
    }

    fn read(&self, values: &[Value]) -> Vec<Tensor> {
        // An operand that is left out has no tensor, and no op asks for one.
        values.iter().map(|value| self.values.get(value).cloned().unwrap_or(Tensor::zeros(DType::Bool, &[0]))).collect()
    }
}

impl Executor for Interpreter {
    fn state(&mut self) -> &mut State {
        &mut self.state
    }

    fn run_region(&mut self, module: &Module, region: Region, inputs: &[Tensor]) -> Result<Vec<Tensor>, Diagnostic> {
        self.values.extend(module.arguments(region).iter().copied().zip(inputs.iter().cloned()));
        for op in module.ops(region).filter(|&op| module[op].def().role != Role::Terminator) {
            let operands = self.read(module[op].operands());
            let results = match module.callee(op).and_then(|name| module.function(name)) {
                Some(callee) => self.run_region(module, callee.body, &operands)?,
                None => self.run_op(module, op, &operands)?,
            };
            self.values.extend(module[op].results().iter().copied().zip(results));
        }
        Ok(self.read(module.yielded(region)))
    }
}
