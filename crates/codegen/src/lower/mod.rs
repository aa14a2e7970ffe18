//! Turns each op into calls of kernels, or says why it cannot.

mod binary;
mod control;
mod linear;
mod lstm;
mod movement;
mod product;
mod reduce;
mod scales;
mod unary;

use rustc_hash::FxHashMap;
use tensmith_ir::{
    DType, Diagnostic, Function, Infer, Layout, Module, OpId, OpResult, Region, Role, Signature, SmolStr, Tensor, Type,
    Value, ensure, op_error,
};
use tensmith_lean::{Kernel, MAX_RANK, Nest, Plain, Span, cast};
use tensmith_ops::Dequantize;

use crate::program::{Block, Edge, Program, Statement};
use crate::storage::{Home, Storage, WORD};

/// What a 32-bit device can address in one piece.
const MAX_BYTES: usize = i32::MAX as usize;

/// A function that lowers one kind of op, and gives nothing for any other.
type Rule = fn(&mut Lowering) -> Option<OpResult<()>>;

macro_rules! rules {
    ($($rule:path),* $(,)?) => { &[$(|lowering| Some($rule(lowering, lowering.module.view(lowering.op)?))),*] };
}

const RULES: &[Rule] = rules![
    linear::conv,
    linear::depthwise,
    linear::fully_connected,
    linear::transpose_conv,
    binary::binary,
    binary::batch_matmul,
    unary::unary,
    unary::gelu,
    unary::leaky_relu,
    unary::quantize,
    unary::dequantize,
    unary::cast,
    reduce::pool,
    reduce::reduce,
    reduce::position,
    reduce::softmax,
    movement::gather,
    movement::look_up,
    movement::mirror_pad,
    movement::resize,
    movement::select,
    movement::select_rows,
    movement::update_slice,
    lstm::lstm,
    control::repeat,
    control::branch,
    control::call_once,
    control::variable,
    control::read_variable,
    control::assign_variable,
];

/// Evaluates `$body` with `$T` as the one of some types that is `$dtype`.
macro_rules! typed {
    ($dtype:expr, $T:ident in $($type:ty),+ => $body:expr) => {
        match $dtype {
            $(<$type as tensmith_ir::Element>::DTYPE => {
                type $T = $type;
                $body
            })+
            other => Err(tensmith_ir::op_error!("compiled code does not run it on {other}")),
        }
    };
}
use typed;

/// One pass over a function.
pub(crate) struct Lowering<'m> {
    module: &'m Module,
    cx: Infer<'m>,
    /// The one that is being lowered.
    op: OpId,
    storage: Storage,
    homes: FxHashMap<Value, Home>,
    variables: FxHashMap<SmolStr, Home>,
    /// The statements of the innermost region so far.
    block: Block,
    /// Those that give state its first values.
    start: Block,
    faults: Vec<Diagnostic>,
}

impl<'m> Lowering<'m> {
    /// Gives the program and the offsets of its buffers. It is right only if it was given those.
    pub fn run(
        module: &'m Module,
        function: Function,
        signature: &Signature,
        offsets: Option<Vec<usize>>,
    ) -> Result<(Program, Vec<usize>), Vec<Diagnostic>> {
        let (cx, storage) = (Infer::new(module), Storage::new(offsets));
        let (homes, variables, block, start, faults) = Default::default();
        let mut lowering = Self { module, cx, op: function.op, storage, homes, variables, block, start, faults };
        let inputs = lowering.edges(&signature.inputs, module.arguments(function.body));
        lowering.region(function.body);
        lowering.storage.tick();
        let outputs = lowering.edges(&signature.outputs, module.yielded(function.body));
        let Self { storage, block, start, mut faults, .. } = lowering;
        let (constants, offsets, arena_bytes) = storage.finish();
        if faults.is_empty() && constants.len().max(arena_bytes) >= MAX_BYTES {
            faults.push(module.diagnose(function.op, op_error!("its weights or its tensors take more than 2 GB")));
        }
        let body = (!start.is_empty()).then_some(Statement::Once(start)).into_iter().chain(block).collect();
        let program = Program { inputs, outputs, body, constants, arena_words: arena_bytes / WORD };
        if faults.is_empty() { Ok((program, offsets)) } else { Err(faults) }
    }

    fn edges(&mut self, names: &[SmolStr], values: &[Value]) -> Vec<Edge> {
        let mut edges = Vec::new();
        for (name, &value) in names.iter().zip(values) {
            match self.edge(name, value) {
                Ok(edge) => edges.push(edge),
                Err(cause) => self.faults.push(self.module.diagnose(self.op, op_error!("for `{name}`, {cause}"))),
            }
        }
        edges
    }

    fn edge(&mut self, name: &str, value: Value) -> OpResult<Edge> {
        self.check(value)?;
        let (dtype, mut home) = (self.cx.dtype(value)?, self.home(value));
        typed!(self.dtype(value), _Edge in i8, u8, i16, i32, i64, f32 => Ok(()))?;
        if let Home::Constant { .. } = home {
            home = self.duplicate(home);
        }
        let quantization = self.is_quantized(value).then(|| self.steps(value)).transpose()?;
        let quantization = quantization.map(|steps| (steps.scale as f32, steps.zero_point));
        Ok(Edge { name: name.into(), dtype, shape: self.shape(value), quantization, span: self.storage.span(home) })
    }

    fn region(&mut self, region: Region) {
        let outer = self.op;
        for op in self.module.ops(region).filter(|&op| self.module[op].def().role != Role::Terminator) {
            self.op = op;
            self.storage.tick();
            if let Err(cause) = self.lower() {
                self.faults.push(self.module.diagnose(op, cause));
            }
        }
        self.op = outer;
    }

    fn lower(&mut self) -> OpResult<()> {
        let op = &self.module[self.op];
        let is_at_hand = |&result: &Value| {
            *self.module.ty(result) == Type::None || self.known(result).is_some() || self.unpadded(result).is_some()
        };
        if !op.results().is_empty() && op.results().iter().all(is_at_hand) {
            return Ok(());
        }
        op.operands().iter().chain(op.results()).try_for_each(|&value| self.check(value))?;
        let rules = RULES.iter().chain(&[control::state as Rule, movement::moves]);
        rules.into_iter().find_map(|rule| rule(self)).unwrap_or_else(|| Err(op_error!("compiled code lacks this op")))
    }

    /// Rules can count on what this checks.
    fn check(&self, value: Value) -> OpResult<()> {
        if *self.module.ty(value) == Type::None || self.held_type(value).is_some() {
            return Ok(());
        }
        let shape = self.cx.shape(value)?.fixed();
        let shape =
            shape.ok_or_else(|| op_error!("a size depends on the data, but compiled code has static memory"))?;
        let dtype = self.cx.dtype(value)?;
        let bytes = shape.iter().try_fold(dtype.width(), |bytes, &size| bytes.checked_mul(size));
        ensure!(dtype != DType::String, "compiled code has no strings");
        ensure!(bytes.is_some_and(|bytes| bytes < MAX_BYTES), "a tensor takes more than 2 GB");
        ensure!(bytes != Some(0) || self.known(value).is_some(), "a tensor is empty");
        Ok(())
    }

    /// What a value is, if that is known ahead of the run. Weights in `float16` are widened, since no kernel reads them.
    fn known(&self, value: Value) -> Option<Tensor> {
        let widened = || {
            let Dequantize { input } = self.module.view(self.module.producer(value)?)?;
            self.module.constant(input).filter(|narrow| narrow.dtype().is_float()).map(|narrow| narrow.cast(DType::F32))
        };
        self.module.constant(value).cloned().or_else(widened)
    }

    fn result(&self) -> Value {
        self.module[self.op].results()[0]
    }

    fn shape(&self, value: Value) -> Vec<usize> {
        self.cx.shape(value).ok().and_then(|shape| shape.fixed()).unwrap_or_default()
    }

    fn count(&self, value: Value) -> usize {
        self.shape(value).iter().product()
    }

    /// How kernels see a value's elements.
    fn dtype(&self, value: Value) -> DType {
        match self.cx.dtype(value) {
            Ok(DType::Bool) | Err(_) => DType::U8,
            Ok(DType::I4) => DType::I8,
            Ok(dtype) => dtype,
        }
    }

    /// A value that has none yet gets one.
    fn home(&mut self, value: Value) -> Home {
        let home = self.homes.get(&value).copied().unwrap_or_else(|| match self.known(value) {
            Some(tensor) => self.storage.constant(&tensor.bytes()),
            None => self.storage.buffer(self.count(value) * self.dtype(value).width()),
        });
        *self.homes.entry(value).or_insert(home)
    }

    /// Makes `value` another name for `other`.
    fn alias(&mut self, value: Value, other: Value) {
        let home = self.home(other);
        self.homes.insert(value, home);
    }

    fn span<T: Plain>(&mut self, value: Value) -> Span<T> {
        let home = self.home(value);
        self.storage.span(home)
    }

    fn output<T: Plain>(&mut self) -> Span<T> {
        self.span(self.result())
    }

    fn scratch<T: Plain>(&mut self, len: usize) -> Span<T> {
        let home = self.storage.buffer(len * size_of::<T>());
        self.storage.span(home)
    }

    fn constants<T: Plain>(&mut self, elements: &[T]) -> Span<T> {
        self.constants_of(cast(elements))
    }

    fn constants_of<T: Plain>(&mut self, bytes: &[u8]) -> Span<T> {
        let home = self.storage.constant(bytes);
        self.storage.span(home)
    }

    /// Lets the result begin so many bytes `below` an operand or `above` it, if nothing reads that later.
    fn allow_overlap(&mut self, operand: Value, below: usize, above: usize) {
        let (result, operand) = (self.home(self.result()), self.home(operand));
        self.storage.allow_overlap(result, operand, below, above);
    }

    /// The same, for a kernel that goes forward through both, element by element.
    fn allow_in_place(&mut self, operand: Value) {
        let [from, to] = [operand, self.result()].map(|value| self.count(value) * self.dtype(value).width());
        if self.count(operand) == self.count(self.result()) {
            self.allow_overlap(operand, to.saturating_sub(from), from);
        }
    }

    fn call(&mut self, kernel: impl Kernel + 'static) -> OpResult<()> {
        self.push(kernel);
        Ok(())
    }

    fn push(&mut self, kernel: impl Kernel + 'static) {
        let op = &self.module[self.op];
        self.block.push(Statement::Call(
            Box::new(kernel),
            format!("{} ({})", op.location(), op.name().trim_start_matches("tfl.")),
        ));
    }

    /// Steps through some values together, each repeated to the result's shape.
    fn broadcast<const N: usize>(&self, values: [Value; N]) -> OpResult<Nest<N>> {
        nest(values.map(|value| Layout::dense(&self.shape(value)).broadcast(&self.shape(self.result()))))
    }
}

/// Steps through some views of one shape together.
fn nest<const N: usize>(views: [Layout; N]) -> OpResult<Nest<N>> {
    Nest::through(&views[0].shape, views.each_ref().map(|view| &view.strides[..]))
        .ok_or_else(|| op_error!("it has more than {MAX_RANK} axes"))
}
