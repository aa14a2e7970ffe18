//! Sessions: a model or a graph that is ready to run, of which any tensor can be fed or fetched.

mod export;
mod graph;
mod step;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use tensmith_ir::{Dim, Effects, Function, Module, OpResult, Shape, Signature, Tensor, Type, Value};
use tensmith_runtime::Options;
use tensmith_tflite::Contents;

pub use self::graph::Target;
use self::step::Step;
use crate::model::{DEFAULT_SIGNATURE, choose_parts, find_signature};
use crate::pipeline::Pipeline;
use crate::{Arrays, Error, Format, Model, OpenOptions, Result, Source, Summary};

/// A model on tensmith's runtime, with the state of its variables.
///
/// [`call`](Self::call) runs a signature as it stands:
///
/// ```
/// use tensmith::{Arrays, Session};
///
/// let source = std::path::Path::new("../../examples/digits");
/// let mut session = Session::open(source, &Default::default(), Default::default())?;
/// let outputs = session.call(None, &Arrays::read("../../examples/digits.npz".as_ref())?)?;
/// assert_eq!(outputs.get("probabilities").unwrap().shape(), [10, 10]);
/// # Ok::<(), tensmith::Error>(())
/// ```
///
/// [`run`](Self::run) computes any tensors from any others. The graph can be [built](Self::build) from nothing, and
/// extended between runs:
///
/// ```
/// use tensmith::ops::{Emit, UnaryKind};
/// use tensmith::{DType, Session, Tensor};
///
/// let mut session = Session::new(Default::default())?;
/// let x = session.input("x", DType::F32, &[None]);
/// let shifted = session.build("shifted", |b| b.add(x, 5.0))?;
/// let feeds = [(x, Tensor::vector([4f32, 11.0]))];
/// assert_eq!(session.run(&feeds, &[shifted], &[])?, [Tensor::vector([9f32, 16.0])]);
///
/// let root = session.build("root", |b| b.unary(UnaryKind::Sqrt, shifted))?;
/// assert_eq!(session.run(&feeds, &[root], &[])?, [Tensor::vector([3f32, 4.0])]);
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("root.tflite");
/// session.export(&[x], &[("y", root)], &[])?.convert(&path, &Default::default(), &mut |_| {})?;
/// # Ok::<(), tensmith::Error>(())
/// ```
pub struct Session {
    /// Ops are only ever added to it, so whatever has been prepared from it stays right.
    module: Arc<Module>,
    /// The function that is extended, fed and fetched from.
    graph: Function,
    signatures: Vec<(Function, Signature)>,
    /// A .tflite file runs as it is.
    is_final: bool,
    contents: Option<Arc<Contents>>,
    has_state: bool,
    options: Options,
    /// Runs the signatures, and keeps the state.
    whole: tensmith_runtime::Session,
    custom_ops: Vec<(String, Arc<CustomOp>)>,
    /// The most recently used is last.
    steps: Vec<Step>,
}

/// The kernel of a custom op, which takes its options and its operands.
type CustomOp = dyn Fn(&[u8], &[Tensor]) -> OpResult<Vec<Tensor>> + Send + Sync;

impl Session {
    /// One with an empty graph.
    pub fn new(options: Options) -> Result<Self> {
        let mut module = Module::default();
        let graph = module.add_function("main", []);
        graph.finish(&mut module, []);
        graph.set_signatures(
            &mut module,
            &[Signature { key: DEFAULT_SIGNATURE.into(), inputs: vec![], outputs: vec![] }],
        );
        Self::of_module(module, false, options)
    }

    /// Opens a model of any format. A .tflite file keeps every one of its tensors, and lists its [contents](Self::contents).
    pub fn open(source: impl Into<Source>, parts: &OpenOptions, options: Options) -> Result<Self> {
        let source = source.into().located()?;
        let Some(bytes) = source.bytes().ok().filter(|bytes: &Bytes| tensmith_tflite::is_tflite(bytes)) else {
            return Self::of(Model::read(source, parts)?, options);
        };
        let read = tensmith_tflite::read_with_contents(bytes);
        let (mut module, contents) = read.map_err(|cause| Error::Tflite { path: source.path.clone(), cause })?;
        choose_parts(&mut module, Format::Tflite, &source.path, parts)?;
        Ok(Self { contents: Some(contents.into()), ..Self::of_module(module, true, options)? })
    }

    /// One for a model that is open already.
    pub fn of(model: Model, options: Options) -> Result<Self> {
        Self::of_module(model.module, model.format == Format::Tflite, options)
    }

    fn of_module(module: Module, is_final: bool, options: Options) -> Result<Self> {
        Ok(Self {
            graph: find_signature(&module, None)?.0,
            signatures: module.signatures().collect(),
            has_state: module.walk(module.body()).into_iter().any(|op| module[op].def().effects == Effects::Writes),
            whole: prepare(module.clone(), is_final, options, &[])?,
            module: module.into(),
            contents: None,
            custom_ops: Vec::new(),
            steps: Vec::new(),
            is_final,
            options,
        })
    }

    /// Calls the signature `key`, or else `serving_default`, or else the first. Inputs go by name, or by position as
    /// `arr_0`, `arr_1`. Outputs come in order, under their names.
    pub fn call(&mut self, key: Option<&str>, inputs: &Arrays) -> Result<Arrays> {
        let (function, signature) = &self.signatures[self.place_of(key)?];
        let outputs = self.whole.run(*function, &inputs.feed(&self.module, *function, signature)?)?;
        Ok(signature.outputs.iter().map(|name| name.to_string()).zip(outputs).collect())
    }

    fn place_of(&self, key: Option<&str>) -> Result<usize> {
        let place = |key: &str| self.signatures.iter().position(|(_, signature)| signature.key == key);
        match place(key.unwrap_or(DEFAULT_SIGNATURE)) {
            Some(place) => Ok(place),
            None => find_signature(&self.module, key).map(|_| 0),
        }
    }

    /// Another session for another thread, with fresh state. The two share the weights, also once those are packed.
    ///
    /// ```
    /// # use tensmith::{Arrays, Session};
    /// # let source = std::path::Path::new("../../examples/digits");
    /// # let inputs = &Arrays::read("../../examples/digits.npz".as_ref())?;
    /// let session = Session::open(source, &Default::default(), Default::default())?;
    /// let [a, b] = std::thread::scope(|scope| {
    ///     let threads = [session.fork(), session.fork()].map(|mut own| scope.spawn(move || own.call(None, inputs)));
    ///     threads.map(|thread| thread.join().unwrap())
    /// });
    /// assert_eq!(a?, b?);
    /// # Ok::<(), tensmith::Error>(())
    /// ```
    pub fn fork(&self) -> Self {
        Self {
            module: self.module.clone(),
            signatures: self.signatures.clone(),
            contents: self.contents.clone(),
            whole: self.whole.fork(),
            custom_ops: self.custom_ops.clone(),
            steps: self.steps.iter().map(Step::fork).collect(),
            ..*self
        }
    }

    /// Puts variables, tables and recurrent state back as they were before the first run.
    pub fn reset_state(&mut self) {
        self.whole.reset_state();
    }

    /// The same for the state of fused recurrent ops alone.
    pub fn reset_recurrent_state(&mut self) {
        self.whole.state_mut().forget_recurrent();
    }

    /// Whether a run may keep a tensor that it is fed, in a variable or a table.
    pub fn has_state(&self) -> bool {
        self.has_state
    }

    /// Gives the custom ops of this name a kernel, which takes an op's options and its operands.
    pub fn register(
        &mut self,
        name: &str,
        kernel: impl Fn(&[u8], &[Tensor]) -> OpResult<Vec<Tensor>> + Send + Sync + 'static,
    ) {
        self.custom_ops.push((name.into(), Arc::new(kernel)));
        register_all(&mut self.whole, &self.custom_ops);
        self.steps.clear();
    }

    /// Lets every input take other sizes than those that the model fixes, as far as its ops allow.
    pub fn open_sizes(&mut self) -> Result<()> {
        let module = Arc::make_mut(&mut self.module);
        for op in module.walk(module.body()) {
            // Only what is inferred can be inferred anew.
            let is_inferred = module[op].def().semantics.is_some() && !module[op].operands().is_empty();
            let arguments = module[op].regions().iter().flat_map(|&region| module.arguments(region));
            for value in Vec::from_iter(arguments.chain(module[op].results().iter().filter(|_| is_inferred)).copied()) {
                if let Type::Tensor(ty) = module.ty(value) {
                    module.set_type(value, ty.with_shape(ty.shape.iter().map(|_| Dim::Unknown).collect::<Shape>()));
                }
            }
        }
        let mut whole = prepare(module.clone(), self.is_final, self.options, &self.custom_ops)?;
        std::mem::swap(whole.state_mut(), self.whole.state_mut());
        (self.whole, self.steps) = (whole, Vec::new());
        Ok(())
    }

    /// Its signatures, ops and weights.
    pub fn summary(&self) -> Summary {
        Summary::of(&self.module)
    }

    /// The tensors and operators of a .tflite file, by their indices in it.
    pub fn contents(&self) -> Option<&Contents> {
        self.contents.as_deref()
    }

    /// The type of a value of this session.
    pub fn type_of(&self, value: Value) -> &Type {
        self.module.ty(value)
    }

    /// What a value of this session holds, if it is a constant.
    pub fn constant(&self, value: Value) -> Option<&Tensor> {
        self.module.constant(value)
    }

    /// The runtime that calls the signatures, with one of those.
    pub(crate) fn entry(
        &mut self,
        key: Option<&str>,
    ) -> Result<(&mut tensmith_runtime::Session, &(Function, Signature))> {
        let place = self.place_of(key)?;
        Ok((&mut self.whole, &self.signatures[place]))
    }
}

fn prepare(
    mut module: Module,
    is_final: bool,
    options: Options,
    custom_ops: &[(String, Arc<CustomOp>)],
) -> Result<tensmith_runtime::Session> {
    if !is_final {
        Pipeline::new(&mut |_| {}).optimize(&mut module, &tensmith_target::litert())?;
    }
    let mut runtime = tensmith_runtime::Session::new(module, options)?;
    register_all(&mut runtime, custom_ops);
    Ok(runtime)
}

fn register_all(runtime: &mut tensmith_runtime::Session, custom_ops: &[(String, Arc<CustomOp>)]) {
    for (name, kernel) in custom_ops.iter().cloned() {
        runtime.register(&name, move |options, operands| kernel(options, operands));
    }
}
