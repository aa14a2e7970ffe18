//! The public face of the runtime, and its cache of plans.

use rustc_hash::FxHashMap;
use tensmith_ir::{Builder, Diagnostic, Function, Module, OpError, Tensor, refine_types};
use tensmith_kernels::{Context, Isa, IsaError, ThreadPool};
use tensmith_ops::{Dequantize, Executor, State};

use crate::execute::{Observer, Prepared, Registers, Run, check_type};

/// How many plans a session keeps. Each has its own arena and packed weights.
const MAX_PLANS: usize = 8;

/// How often a session's functions will be run. It changes how long they take, and no bit of their results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// Once or twice: weights are read where they lie, so the first result comes soonest and in the least memory.
    Once,
    /// Many times: the first run packs a copy of the weights.
    Repeated,
}

/// How a [`Session`] runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// How many threads work, the calling one included. It changes no bit of the results.
    pub threads: usize,
    /// How often the functions will be run.
    pub reuse: Reuse,
}

impl Default for Options {
    fn default() -> Self {
        Self { threads: 1, reuse: Reuse::Repeated }
    }
}

/// Why a model did not run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RunError {
    /// `TENSMITH_ISA` names no instruction set that can be used.
    #[error("{}: {}", Isa::VARIABLE, .0)]
    Isa(IsaError),
    /// The function takes another number of inputs.
    #[error("the model takes {expected} inputs, but was given {found}")]
    #[allow(missing_docs)]
    InputCount { expected: usize, found: usize },
    /// An input has the wrong element type or shape.
    #[error("input {name}: {cause}")]
    Input {
        /// Its name in the signature, or else its position.
        name: String,
        /// What was expected, and what was found.
        cause: OpError,
    },
    /// An op is invalid for its operands, or cannot be run.
    #[error(transparent)]
    Op(#[from] Diagnostic),
}

/// A model that is ready to run. Its variables keep their values from run to run, and are shared by its functions.
pub struct Session {
    module: Module,
    reuse: Reuse,
    isa: Isa,
    pool: ThreadPool,
    state: State,
    /// The most recently used is last.
    plans: Vec<Plan>,
}

/// A function, made ready for inputs of certain shapes.
struct Plan {
    function: Function,
    shapes: Vec<Vec<usize>>,
    is_observed: bool,
    /// The session's module, with the function's types refined and its shape computations folded.
    module: Module,
    prepared: Prepared,
}

impl Session {
    /// Starts the threads. Planning waits for the first inputs.
    pub fn new(module: Module, options: Options) -> Result<Session, RunError> {
        let (isa, pool) = (Isa::from_env().map_err(RunError::Isa)?, ThreadPool::new(options.threads));
        Ok(Session { module, reuse: options.reuse, isa, pool, state: State::default(), plans: Vec::new() })
    }

    /// The module that it runs.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The name of the instruction set that its kernels use.
    pub fn isa(&self) -> &'static str {
        self.isa.name()
    }

    /// Makes a run fail once all loops together have taken so many more turns.
    pub fn limit_turns(&mut self, turns: u64) {
        self.state.turns_left = Some(turns);
    }

    /// Calls a function of the module.
    pub fn run(&mut self, function: Function, inputs: &[Tensor]) -> Result<Vec<Tensor>, RunError> {
        self.call(function, inputs, None)
    }

    /// Calls a function with no ops fused, and shows `observer` each result of its own ops, in order. Results that are
    /// constant for these input shapes are not shown, and neither are those inside branches, loops and callees.
    pub fn run_observed(
        &mut self,
        function: Function,
        inputs: &[Tensor],
        observer: &mut Observer,
    ) -> Result<Vec<Tensor>, RunError> {
        self.call(function, inputs, Some(observer))
    }

    fn call(
        &mut self,
        function: Function,
        inputs: &[Tensor],
        observer: Option<&mut Observer>,
    ) -> Result<Vec<Tensor>, RunError> {
        self.check_inputs(function, inputs)?;
        let is_observed = observer.is_some();
        let fits = |plan: &Plan| {
            (plan.function, plan.is_observed) == (function, is_observed)
                && plan.shapes.iter().eq(inputs.iter().map(Tensor::shape))
        };
        let plan = match self.plans.iter().position(fits) {
            Some(index) => self.plans.remove(index),
            None => Plan::new(self.module.clone(), function, inputs, is_observed)?,
        };
        if self.plans.len() == MAX_PLANS {
            self.plans.remove(0);
        }
        self.plans.push(plan);
        let Plan { module, prepared, .. } = self.plans.last_mut().expect("one was just added");
        let (cx, repeats) = (Context { isa: self.isa, workers: &self.pool }, self.reuse == Reuse::Repeated);
        Ok(Run { cx, state: &mut self.state, prepared, repeats, observer }.run_region(module, function.body, inputs)?)
    }

    fn check_inputs(&self, function: Function, inputs: &[Tensor]) -> Result<(), RunError> {
        let arguments = self.module.arguments(function.body);
        if arguments.len() != inputs.len() {
            return Err(RunError::InputCount { expected: arguments.len(), found: inputs.len() });
        }
        arguments.iter().zip(inputs).enumerate().try_for_each(|(index, (&argument, input))| {
            check_type(self.module.ty(argument), input).map_err(|cause| {
                let name = function.signature(&self.module).and_then(|signature| signature.inputs.get(index).cloned());
                RunError::Input { name: name.map_or(index.to_string(), |name| format!("`{name}`")), cause }
            })
        })
    }
}

impl Plan {
    fn new(mut module: Module, function: Function, inputs: &[Tensor], is_observed: bool) -> Result<Plan, Diagnostic> {
        for (argument, input) in module.arguments(function.body).to_vec().into_iter().zip(inputs) {
            if let Some(ty) = module.ty(argument).refined_by(&input.ty()) {
                module.set_type(argument, ty);
            }
        }
        expand_weights(&mut module)?;
        refine_types(&mut module, function.body)?;
        let prepared = Prepared { registers: Registers::new(&module), schedules: FxHashMap::default() };
        let shapes = inputs.iter().map(|input| input.shape().to_vec()).collect();
        Ok(Plan { function, shapes, is_observed, module, prepared })
    }
}

/// Dequantizes constants ahead of the run, so that the kernels that read them can pack them.
fn expand_weights(module: &mut Module) -> Result<(), Diagnostic> {
    for op in module.walk(module.body()) {
        let Some(narrow) = module.view(op).and_then(|Dequantize { input }| module.constant(input)) else { continue };
        let wide = module.evaluate(op, std::slice::from_ref(narrow)).map_err(|cause| module.diagnose(op, cause))?;
        let wide = Builder::before(module, op).constant(wide[0].clone());
        module.replace(op, &[wide]);
    }
    Ok(())
}
