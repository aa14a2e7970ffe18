//! What raising works with: the values so far, and shorthand for the ops that most forms need.

use rustc_hash::FxHashMap;
use tensmith_ir::{
    Attribute, DType, Diagnostic, ElementType, Function, Infer, Location, Module, NewOp, OpId, OpName, OpResult,
    Position, Region, Role, Shape, Tensor, TensorType, Type, Value, ensure, op_error,
};
use tensmith_ops::stored;

use super::FORMS;
use super::transfer::token_type;
use crate::attributes::{array, member};
use crate::dialect::RETURN;

pub type Attrs<'a> = &'a [(&'static str, Attribute)];

pub struct Writer<'m> {
    pub core: &'m Module,
    pub out: Module,
    /// The core op at hand.
    pub op: OpId,
    pub into: Region,
    /// What the last transfer has given.
    pub token: Option<Value>,
    raised: FxHashMap<Value, Value>,
    /// The innermost op that has failed.
    fault: Option<Diagnostic>,
}

impl<'m> Writer<'m> {
    pub fn new(core: &'m Module) -> Self {
        let out = Module::default();
        Self { core, op: core.root(), into: out.body(), out, token: None, raised: FxHashMap::default(), fault: None }
    }

    pub fn function(&mut self, function: Function, name: &str) -> Result<Function, Diagnostic> {
        let (core, arguments) = (self.core, self.core.arguments(function.body));
        let raised = self.out.add_function(name, arguments.iter().map(|&argument| core.ty(argument).clone()));
        let inputs = self.out.arguments(raised.body).to_vec();
        (self.into, self.token) = (raised.body, None);
        let results = self.check(arguments).and_then(|()| self.inline(function.body, &inputs));
        let results =
            results.map_err(|cause| self.fault.take().unwrap_or_else(|| core.diagnose(function.op, cause)))?;
        raised.finish(&mut self.out, results);
        Ok(raised)
    }

    /// Raises the ops of a core region in place, and gives its results.
    pub fn inline(&mut self, region: Region, inputs: &[Value]) -> OpResult<Vec<Value>> {
        let (core, outer) = (self.core, self.op);
        self.raised.extend(core.arguments(region).iter().copied().zip(inputs.iter().copied()));
        let is_computed =
            |&op: &OpId| core[op].def().role != Role::Terminator && core[op].name() != tensmith_ops::NO_VALUE.name;
        for op in core.ops(region).filter(is_computed) {
            self.op = op;
            let results = self.check(core[op].results()).and_then(|()| self.raise(op));
            let results =
                results.inspect_err(|cause| _ = self.fault.get_or_insert_with(|| core.diagnose(op, cause.clone())))?;
            self.raised.extend(core[op].results().iter().copied().zip(results));
        }
        self.op = outer;
        Ok(self.values(core.yielded(region)))
    }

    fn raise(&mut self, op: OpId) -> OpResult<Vec<Value>> {
        if let Some(value) = self.core[op].results().first().and_then(|&result| self.core.constant(result)) {
            return Ok(vec![self.constant(value.clone(), self.result().element)]);
        }
        FORMS
            .iter()
            .copied()
            .flatten()
            .find_map(|form| form(self, op))
            .unwrap_or_else(|| Err(op_error!("XLA has no such op")))
    }

    fn check(&self, values: &[Value]) -> OpResult<()> {
        for &value in values {
            let ty = self.facts().ty(value)?;
            ensure!(
                ty.element.storage().is_some_and(|dtype| dtype != DType::String),
                "XLA has no tensors such as {ty}"
            );
            ensure!(
                ty.shape.is_fixed(),
                "XLA needs every size, and this has the shape {}; fix open inputs with `--input-shape`",
                ty.shape
            );
            ensure!(
                ty.element.quantized().is_none_or(|quant| quant.blocks.is_none()),
                "StableHLO has no scales for blocks; choose another mode"
            );
        }
        Ok(())
    }

    /// A region that `write` fills, and that ends with what that gives.
    pub fn region(
        &mut self,
        arguments: &[TensorType],
        write: impl FnOnce(&mut Self, &[Value]) -> OpResult<Vec<Value>>,
    ) -> OpResult<Region> {
        let region = self.out.new_region(arguments.iter().cloned().map(Type::from));
        let (outer, inputs) = (std::mem::replace(&mut self.into, region), self.out.arguments(region).to_vec());
        let results = write(self, &inputs)?;
        self.out.insert(Position::End(region), NewOp::new(&RETURN).operands(results));
        self.into = outer;
        Ok(region)
    }
}

/// Reading. Values are those of the core module where that is said, and raised ones otherwise.
impl<'m> Writer<'m> {
    pub fn facts(&self) -> Infer<'m> {
        Infer::new(self.core)
    }

    /// What a core value has become.
    pub fn value(&self, core: Value) -> Value {
        self.raised[&core]
    }

    pub fn values(&self, core: &[Value]) -> Vec<Value> {
        core.iter().map(|&value| self.value(value)).collect()
    }

    /// The integers of a core value that must be constant, which is called `what`.
    pub fn ints(&self, core: Value, what: &str) -> OpResult<Vec<i64>> {
        self.facts().ints(core).ok_or_else(|| op_error!("XLA needs its {what} to be constant"))
    }

    /// The types of the results of the op at hand.
    pub fn results(&self) -> Vec<TensorType> {
        self.core[self.op].results().iter().filter_map(|&result| self.core.tensor_type(result).cloned()).collect()
    }

    pub fn result(&self) -> TensorType {
        self.results().swap_remove(0)
    }

    pub fn ty(&self, value: Value) -> TensorType {
        self.out.tensor_type(value).expect("only tensors are raised").clone()
    }

    pub fn sizes(&self, value: Value) -> Vec<usize> {
        sizes(&self.ty(value))
    }

    /// The type of one of a value's elements.
    pub fn scalar_type(&self, value: Value) -> TensorType {
        self.ty(value).with_shape(Shape::scalar())
    }
}

/// Emitting.
impl Writer<'_> {
    pub fn emit_all(
        &mut self,
        name: &str,
        operands: &[Value],
        attrs: Attrs,
        regions: &[Region],
        results: Vec<TensorType>,
    ) -> Vec<Value> {
        let op = NewOp::new(OpName::resolve(format!("stablehlo.{name}"), &[])).operands(operands.iter().copied());
        let op = NewOp { attributes: attrs.iter().cloned().collect(), ..op }.regions(regions.iter().copied());
        let location =
            Some(self.core[self.op].location().clone()).filter(|own| own.name().is_some()).unwrap_or(Location::Unknown);
        let op =
            self.out.insert(Position::End(self.into), op.results(results.into_iter().map(Type::from)).at(location));
        self.out[op].results().to_vec()
    }

    /// Like [`emit_all`](Self::emit_all), for an op that also gives the next token.
    pub fn emit_ordered(
        &mut self,
        name: &str,
        operands: &[Value],
        attrs: Attrs,
        regions: &[Region],
        results: Vec<TensorType>,
    ) -> Vec<Value> {
        let results = self.emit_all(name, operands, attrs, regions, results);
        let op = self.out.last_op(self.into).expect("it was just emitted");
        self.token = Some(self.out.add_result(op, token_type()));
        results
    }

    pub fn emit(&mut self, name: &str, operands: &[Value], attrs: Attrs, result: TensorType) -> Value {
        self.emit_all(name, operands, attrs, &[], vec![result])[0]
    }

    /// An op whose result has the type of its last operand.
    pub fn map(&mut self, name: &str, operands: &[Value]) -> Value {
        self.emit(name, operands, &[], self.ty(operands[operands.len() - 1]))
    }

    /// An op whose result has the elements of its first operand.
    pub fn arrange(&mut self, name: &str, operands: &[Value], attrs: Attrs, sizes: &[usize]) -> Value {
        self.emit(name, operands, attrs, self.ty(operands[0]).with_shape(sizes))
    }

    pub fn constant(&mut self, value: Tensor, element: ElementType) -> Value {
        let ty = TensorType::new(element, value.shape());
        self.emit("constant", &[], &[("value", Attribute::Dense(value))], ty)
    }

    /// A constant of that type, with the nearest that it has to one number throughout.
    pub fn splat(&mut self, number: f64, ty: &TensorType) -> OpResult<Value> {
        let dtype = ty.element.plain().unwrap_or(DType::F32);
        let value = match dtype.integer_range().or((dtype == DType::Bool).then_some((0, 1))) {
            Some((least, greatest)) => Tensor::from_ints(dtype, &[], [(number as i128).clamp(least, greatest)]),
            None => stored(&Tensor::from_reals(dtype, &[], [number]), &ty.element)?,
        };
        Ok(self.constant(value.broadcast(&sizes(ty)), ty.element.clone()))
    }

    pub fn reshape(&mut self, value: Value, sizes: &[usize]) -> Value {
        if self.sizes(value) == sizes { value } else { self.arrange("reshape", &[value], &[], sizes) }
    }

    /// By NumPy's rules.
    pub fn broadcast(&mut self, value: Value, sizes: &[usize]) -> Value {
        let own = self.sizes(value);
        let axes = [("broadcast_dimensions", array(sizes.len() - own.len()..sizes.len()))];
        if own == sizes { value } else { self.arrange("broadcast_in_dim", &[value], &axes, sizes) }
    }

    pub fn convert(&mut self, value: Value, to: ElementType) -> Value {
        let ty = self.ty(value);
        if ty.element == to { value } else { self.emit("convert", &[value], &[], TensorType::new(to, ty.shape)) }
    }

    pub fn compare(&mut self, direction: &str, lhs: Value, rhs: Value) -> Value {
        let attrs = [("comparison_direction", member("comparison_direction", direction))];
        self.emit("compare", &[lhs, rhs], &attrs, TensorType::new(DType::Bool, self.ty(lhs).shape))
    }

    /// `len` indices of one axis, from `first` on and `step` apart.
    pub fn slice(&mut self, value: Value, axis: usize, first: usize, len: usize, step: usize) -> Value {
        let (mut sizes, whole) = (self.sizes(value), self.sizes(value));
        let (mut starts, mut limits, mut strides) = (vec![0; sizes.len()], sizes.clone(), vec![1; sizes.len()]);
        (starts[axis], limits[axis], strides[axis], sizes[axis]) =
            (first, whole[axis].min(first + len * step), step, len);
        let attrs = [("start_indices", array(starts)), ("limit_indices", array(limits)), ("strides", array(strides))];
        if sizes == whole { value } else { self.arrange("slice", &[value], &attrs, &sizes) }
    }

    /// The region that combines two scalars like a value's elements with one op.
    pub fn combiner(&mut self, name: &str, like: Value) -> OpResult<Region> {
        self.region(&[self.scalar_type(like), self.scalar_type(like)], |w, pair| Ok(vec![w.map(name, pair)]))
    }
}

pub fn sizes(ty: &TensorType) -> Vec<usize> {
    ty.shape.fixed().expect("every shape is checked")
}

pub fn int(int: usize) -> Attribute {
    Attribute::Int(int as i64, DType::I64)
}

/// The amounts before and after each axis, as a window's attribute has them.
pub fn padding(ends: impl IntoIterator<Item = [i64; 2]>) -> Attribute {
    let ends: Vec<i64> = ends.into_iter().flatten().collect();
    Attribute::Dense(Tensor::from_vec(&[ends.len() / 2, 2], ends))
}
