//! The public face of the runtime, and its cache of plans.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tensmith_ir::{Diagnostic, Function, Module, OpError, OpResult, Tensor, Value};
use tensmith_kernels::{Context, Factors, Isa, IsaError, ThreadPool, Workers};
use tensmith_ops::{Executor, Rounding, State};

use crate::execute::{CustomOps, Observer, Run, Watcher};
use crate::plan::{Model, Plan, Visibility};
use crate::profile::{self, Layer, Profiler};
use crate::registers::check_type;

/// How many plans a session keeps. Each has its own arena.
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
    module: Arc<Module>,
    /// Made by the first run of this session or of a fork.
    model: Arc<OnceLock<Result<Model, Diagnostic>>>,
    reuse: Reuse,
    isa: Isa,
    pool: ThreadPool,
    state: State,
    custom_ops: CustomOps,
    /// The most recently used is last.
    plans: Vec<Plan>,
}

impl Session {
    /// Starts the threads. Planning waits for the first inputs.
    pub fn new(module: Module, options: Options) -> Result<Session, RunError> {
        let (isa, pool) = (Isa::from_env().map_err(RunError::Isa)?, ThreadPool::new(options.threads));
        let (module, model) = (Arc::new(module), Arc::default());
        Ok(Session {
            module,
            model,
            reuse: options.reuse,
            isa,
            pool,
            state: fresh_state(None),
            custom_ops: CustomOps::default(),
            plans: Vec::new(),
        })
    }

    /// One for a tool that calls a module about so many times. It makes no second copy of a huge model's weights.
    pub fn for_calls(module: &Module, threads: usize, calls: usize) -> Result<Session, RunError> {
        const MAX_PACKED: usize = 1 << 27;
        let results = module.walk(module.body()).into_iter().flat_map(|op| module[op].results());
        let weights = results.filter_map(|&value| module.constant(value)).map(Tensor::count);
        let packs = calls > 2 && weights.fold(0, usize::saturating_add) <= MAX_PACKED;
        Session::new(module.clone(), Options { threads, reuse: if packs { Reuse::Repeated } else { Reuse::Once } })
    }

    /// Another session with the same model and options, and with its own threads, arenas and fresh state. Whichever
    /// of the two first needs a weight packs it for both.
    pub fn fork(&self) -> Session {
        let (module, model, pool) = (self.module.clone(), self.model.clone(), ThreadPool::new(self.pool.count()));
        Session {
            module,
            model,
            reuse: self.reuse,
            isa: self.isa,
            pool,
            state: fresh_state(self.state.turns_left),
            custom_ops: self.custom_ops.clone(),
            plans: Vec::new(),
        }
    }

    /// Puts variables, tables and recurrent state back as they were before the first run. A limit on turns stays.
    pub fn reset_state(&mut self) {
        self.state = fresh_state(self.state.turns_left);
    }

    /// Its variables, tables and recurrent state, which a session of an edited copy of the module can take over.
    pub fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }

    /// The module that it runs.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The name of the instruction set that its kernels use.
    pub fn isa(&self) -> &'static str {
        self.isa.name()
    }

    /// Gives the custom ops of this name a kernel, here and in later forks. It takes an op's options and operands, and
    /// its results are checked against their declared types.
    pub fn register(
        &mut self,
        code: &str,
        kernel: impl Fn(&[u8], &[Tensor]) -> OpResult<Vec<Tensor>> + Send + Sync + 'static,
    ) {
        self.custom_ops.insert(code.into(), Arc::new(kernel));
    }

    /// Makes a run fail once all loops together have taken so many more turns.
    pub fn limit_turns(&mut self, turns: u64) {
        self.state.turns_left = Some(turns);
    }

    /// Calls a function of the module.
    pub fn run(&mut self, function: Function, inputs: &[Tensor]) -> Result<Vec<Tensor>, RunError> {
        self.call(function, inputs, None, None, None)
    }

    /// Calls a function with no ops fused, and shows `watcher` each `f32` value that is not a constant of the module:
    /// arguments and results at any depth, each time that they are computed. Those that are constant for these input
    /// shapes are shown once, at the start. A fused LSTM shows its cell after each step, as the value that the cell
    /// starts from. It costs about as much as [`run`](Self::run).
    pub fn run_watched(
        &mut self,
        function: Function,
        inputs: &[Tensor],
        watcher: &mut Watcher,
    ) -> Result<Vec<Tensor>, RunError> {
        self.call(function, inputs, None, Some(watcher), None)
    }

    /// Calls a function with no ops fused, and shows `observer` each result of its own ops, in order. Results that are
    /// constant for these input shapes are not shown, and neither are those inside branches, loops and callees.
    pub fn run_observed(
        &mut self,
        function: Function,
        inputs: &[Tensor],
        observer: &mut Observer,
    ) -> Result<Vec<Tensor>, RunError> {
        self.call(function, inputs, Some(observer), None, None)
    }

    /// Calls a function once to plan it, and then again for about `duration`. Gives each kernel that ran, in order.
    pub fn profile(
        &mut self,
        function: Function,
        inputs: &[Tensor],
        duration: Duration,
    ) -> Result<Vec<Layer>, RunError> {
        self.run(function, inputs)?;
        let (mut profiler, start) = (Profiler::new(), Instant::now());
        loop {
            profiler.start_run();
            self.call(function, inputs, None, None, Some(&mut profiler))?;
            if start.elapsed() >= duration {
                return Ok(profiler.into_layers());
            }
        }
    }

    /// Measures the multiply-adds that one of its threads could make in a second, were they all in registers. That
    /// takes a few milliseconds.
    pub fn peak(&self, factors: Factors) -> f64 {
        profile::peak(self.isa, factors)
    }

    fn call(
        &mut self,
        function: Function,
        inputs: &[Tensor],
        observer: Option<&mut Observer>,
        mut watcher: Option<&mut Watcher>,
        profiler: Option<&mut Profiler>,
    ) -> Result<Vec<Tensor>, RunError> {
        self.check_inputs(function, inputs)?;
        let visibility = Visibility::to(observer.is_some(), watcher.is_some());
        let model =
            self.model.get_or_init(|| Model::new(Module::clone(&self.module))).as_ref().map_err(Clone::clone)?;
        let plan = match self.plans.iter().position(|plan| plan.fits(function, inputs, visibility)) {
            Some(index) => self.plans.remove(index),
            None => Plan::new(model, function, inputs, visibility)?,
        };
        if self.plans.len() == MAX_PLANS {
            self.plans.remove(0);
        }
        self.plans.push(plan);
        let Plan { module, folded, replaced, prepared, .. } = self.plans.last_mut().expect("one was just added");
        if let Some(watcher) = &mut watcher {
            folded.iter().for_each(|(value, tensor)| watcher(*value, tensor.shape(), &tensor.values()));
        }
        let bound = self.module.value_bound();
        let known = |value: Value| if value.index() < bound { Some(value) } else { replaced.get(&value).copied() };
        let mut observer = observer.map(|observer| move |value, tensor: &Tensor| observer(known(value)?, tensor));
        let mut watcher = watcher.map(|watcher| {
            move |value, shape: &[usize], floats: &[f32]| {
                known(value).into_iter().for_each(|it| watcher(it, shape, floats))
            }
        });
        let (cx, repeats) = (Context { isa: self.isa, workers: &self.pool }, self.reuse == Reuse::Repeated);
        Ok(Run {
            cx,
            state: &mut self.state,
            model,
            custom_ops: &self.custom_ops,
            prepared,
            repeats,
            observer: observer.as_mut().map(|observer| observer as _),
            watcher: watcher.as_mut().map(|watcher| watcher as _),
            profiler,
        }
        .run_region(module, function.body, inputs)?)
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

/// The reference evaluator rounds as the kernels do, so it makes no difference which of them runs an op.
fn fresh_state(turns_left: Option<u64>) -> State {
    let mut state = State::default();
    (state.rounding, state.turns_left) = (Rounding::Float, turns_left);
    state
}
