//! Runs a plan. The meaning of branches and of variables comes from [`Executor`], which calls back for each region.

use std::sync::Arc;

use bytemuck::cast_slice;
use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Diagnostic, Module, OpError, OpId, OpResult, Region, Role, Tensor, Value, ensure, op_error};
use tensmith_kernels::Context;
use tensmith_ops::{Executor, LstmOperands, State, custom_parts};

use crate::loops::KnownLoop;
use crate::lower::lower_late;
use crate::memory::Operands;
use crate::overlap::Task;
use crate::plan::{Model, Visibility};
use crate::profile::{Profiler, Work};
use crate::registers::{Registers, check_type};
use crate::schedule::{Purpose, Schedule, Step, blame_region};

/// Is shown a value as it is computed, and may give another tensor of the same type to take its place.
pub type Observer<'a> = dyn FnMut(Value, &Tensor) -> Option<Tensor> + 'a;

/// Is shown a value of floats, with its shape, where it lies.
pub type Watcher<'a> = dyn FnMut(Value, &[usize], &[f32]) + 'a;

/// The kernels that the user has registered, by the names of their ops.
pub(crate) type CustomOps = FxHashMap<String, Arc<dyn Fn(&[u8], &[Tensor]) -> OpResult<Vec<Tensor>> + Send + Sync>>;

/// What a plan keeps between runs. A region is scheduled when it first runs, and has no schedule here while it does.
pub(crate) struct Prepared {
    pub registers: Registers,
    pub schedules: FxHashMap<Region, Option<Schedule>>,
    /// What is known of each loop that has run.
    pub loops: FxHashMap<OpId, Option<Arc<KnownLoop>>>,
    /// The same again, for each of the parts that have run at once.
    pub lanes: Vec<Prepared>,
}

impl Prepared {
    pub fn new(module: &Module) -> Prepared {
        let registers = Registers::new(module);
        Prepared { registers, schedules: FxHashMap::default(), loops: FxHashMap::default(), lanes: Vec::new() }
    }
}

/// One run of a plan.
pub(crate) struct Run<'a, 'o, 'w> {
    pub cx: Context<'a>,
    pub state: &'a mut State,
    pub model: &'a Model,
    pub custom_ops: &'a CustomOps,
    pub prepared: &'a mut Prepared,
    /// Whether the region about to be run will be run again.
    pub repeats: bool,
    /// Sees the first region that is entered.
    pub observer: Option<&'a mut Observer<'o>>,
    pub watcher: Option<&'a mut Watcher<'w>>,
    pub profiler: Option<&'a mut Profiler>,
}

impl Executor for Run<'_, '_, '_> {
    fn state(&mut self) -> &mut State {
        self.state
    }

    fn run_region(&mut self, module: &Module, region: Region, inputs: &[Tensor]) -> Result<Vec<Tensor>, Diagnostic> {
        let blame = |cause| blame_region(module, region, cause);
        self.with_schedule(module, region, |run, schedule| {
            let observer = run.observer.take();
            run.bind(module, module.arguments(region), inputs.iter().cloned()).map_err(blame)?;
            run.run_steps(module, schedule, observer)
        })?;
        self.prepared.registers.read(module, module.yielded(region)).map_err(blame)
    }
}

impl Run<'_, '_, '_> {
    /// Lends `run` the schedule of a region, which is made on first use.
    pub fn with_schedule<T>(
        &mut self,
        module: &Module,
        region: Region,
        run: impl FnOnce(&mut Self, &mut Schedule) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let Prepared { registers, schedules, .. } = &mut *self.prepared;
        let mut schedule = match schedules.get_mut(&region) {
            Some(slot) => slot
                .take()
                .ok_or_else(|| blame_region(module, region, op_error!("it calls itself, which is not supported")))?,
            None => {
                let visibility = Visibility::to(self.observer.is_some(), self.watcher.is_some());
                let purpose = Purpose { packs: self.repeats.then_some(&self.model.weights), visibility };
                let schedule = Schedule::new(self.cx, module, region, purpose, registers)?;
                schedules.insert(region, None);
                schedule
            }
        };
        let outcome = run(self, &mut schedule);
        self.prepared.schedules.insert(region, Some(schedule));
        outcome
    }

    fn bind(
        &mut self,
        module: &Module,
        values: &[Value],
        tensors: impl ExactSizeIterator<Item = Tensor>,
    ) -> OpResult<()> {
        ensure!(values.len() == tensors.len(), "expected {} values, but found {}", values.len(), tensors.len());
        for (&value, tensor) in values.iter().zip(tensors) {
            if let Some(watcher) = self.watcher.as_mut().filter(|_| tensor.dtype() == DType::F32) {
                watcher(value, tensor.shape(), &tensor.values());
            }
            self.prepared.registers.set(module, value, tensor)?;
        }
        Ok(())
    }

    pub fn run_steps(
        &mut self,
        module: &Module,
        Schedule { steps, arena, .. }: &mut Schedule,
        mut observer: Option<&mut Observer>,
    ) -> Result<(), Diagnostic> {
        for step in steps.iter() {
            match *step {
                Step::Node(ref node) => {
                    arena
                        .run(self.cx, node, &self.prepared.registers)
                        .map_err(|cause| blame_value(module, node.output, cause))?;
                    if let Some(profiler) = &mut self.profiler {
                        let (key, (kernel, factors)) =
                            ((node.ops[0], Some(node.output)), node.description(self.cx.isa));
                        profiler.charge(module, Work { key, ops: &node.ops, kernel, shape: &node.shape, factors });
                    }
                    if let Some(watcher) = self.watcher.as_mut().filter(|_| node.dtype == DType::F32) {
                        watcher(node.output, &node.shape, cast_slice(arena.bytes(node.output)));
                    }
                    if let Some(observer) = &mut observer {
                        let tensor = arena.export(node.output, node.dtype, &node.shape);
                        if let Some(substitute) = observe(module, observer, node.output, &tensor)? {
                            substitute.write_bytes(arena.bytes_mut(node.output));
                        }
                    }
                }
                Step::Import(value, alignment) => self.prepared.registers.make_readable(value, alignment),
                Step::Export(value, dtype, ref shape) => {
                    self.prepared.registers.replace(value, Some(arena.export(value, dtype, shape)));
                }
                Step::Op(op) => self.run_alone(module, op, observer.as_deref_mut())?,
                Step::Together(ref tasks) => self.run_together(module, tasks)?,
                Step::Release(value) => self.prepared.registers.replace(value, None),
            }
        }
        Ok(())
    }

    fn run_alone(&mut self, module: &Module, op: OpId, observer: Option<&mut Observer>) -> Result<(), Diagnostic> {
        let (mut results, kernel) = self.run_on_registers(module, op)?;
        if let Some(profiler) = &mut self.profiler {
            let shape = results.first().map_or(&[][..], Tensor::shape);
            profiler.charge(module, Work { key: (op, None), ops: &[op], kernel, shape, factors: None });
        }
        if let Some(observer) = observer {
            for (&value, tensor) in module[op].results().iter().zip(&mut results) {
                if let Some(substitute) = observe(module, observer, value, tensor)? {
                    *tensor = substitute;
                }
            }
        }
        self.bind(module, module[op].results(), results.into_iter()).map_err(|cause| module.diagnose(op, cause))
    }

    fn run_together(&mut self, module: &Module, tasks: &[Task]) -> Result<(), Diagnostic> {
        let all = self.in_lanes(module, tasks, |run, index| Ok(run.run_on_registers(module, tasks[index].op)?.0))?;
        if let Some(profiler) = &mut self.profiler {
            let ops: &Vec<OpId> = &tasks.iter().map(|task| task.op).collect();
            profiler.charge(module, Work { key: (ops[0], None), ops, kernel: "together", shape: &[], factors: None });
        }
        tasks.iter().zip(all).try_for_each(|(&Task { op, .. }, results)| {
            self.bind(module, module[op].results(), results.into_iter()).map_err(|cause| module.diagnose(op, cause))
        })
    }

    /// Gives the results, and the name of what computed them.
    fn run_on_registers(&mut self, module: &Module, op: OpId) -> Result<(Vec<Tensor>, &'static str), Diagnostic> {
        let blame = |cause| module.diagnose(op, cause);
        let operands = self.prepared.registers.read(module, module[op].operands()).map_err(blame)?;
        self.state.check_results(module, op, &operands).map_err(blame)?;
        if let Some(name) = module.callee(op) {
            let callee = module.function(name).ok_or_else(|| blame(op_error!("`{name}` is missing")))?;
            return Ok((self.run_region(module, callee.body, &operands)?, "call"));
        }
        if let Some((code, options)) = custom_parts(&module[op])
            && let Some(kernel) = self.custom_ops.get(code)
        {
            return Ok((kernel(options, &operands).map_err(blame)?, "custom"));
        }
        if let Some(cell) = self.model.cell(self.cx, op).filter(|_| operands[0].count() > 0) {
            module.actual_results(op, &operands).map_err(blame)?;
            let first_cell = module[op].operands()[LstmOperands::STATE[1]];
            let [outputs, state @ ..] = cell.run(self.cx, &operands, |shape, floats| {
                self.watcher.iter_mut().for_each(|watcher| watcher(first_cell, shape, floats));
            });
            self.state.keep_lstm_state(module, op, state);
            return Ok((vec![outputs], "lstm"));
        }
        if let Some(node) = lower_late(module, op, &operands) {
            let (registers, mut workspace) = (&mut self.prepared.registers, vec![0.0; node.workspace_len(self.cx)]);
            node.inputs().into_iter().for_each(|input| registers.make_readable(input, node.alignment()));
            let (values, mut outcome) = (Operands::Registers(registers), Ok(()));
            let result = Tensor::written(node.dtype, &node.shape, |output| {
                outcome = node.run(self.cx, &values, &mut workspace, output)
            });
            return outcome.map(|()| (vec![result], node.description(self.cx.isa).0)).map_err(blame);
        }
        match module[op].def().role {
            Role::Loop => self.run_loop(module, op, operands),
            _ => Ok((self.run_op(module, op, &operands)?, "reference")),
        }
    }
}

/// Shows a result to the observer, and checks what that gives in its place.
fn observe(
    module: &Module,
    observer: &mut Observer,
    value: Value,
    tensor: &Tensor,
) -> Result<Option<Tensor>, Diagnostic> {
    let Some(substitute) = observer(value, tensor) else { return Ok(None) };
    let blame = |cause| blame_value(module, value, op_error!("its substitute does not fit: {cause}"));
    check_type(&tensor.ty().into(), &substitute).map_err(blame)?;
    Ok(Some(substitute))
}

fn blame_value(module: &Module, value: Value, cause: OpError) -> Diagnostic {
    module.diagnose(module.producer(value).unwrap_or(module.root()), cause)
}
