//! Lowers StableHLO to core ops, in order, so that each sees the shapes and constants of its operands.
//!
//! A function is one formula. Calls, composites and the bodies of reductions are lowered in place.

mod arrange;
mod array;
mod bits;
mod body;
mod call;
mod control;
mod convolution;
mod elementwise;
mod extremes;
mod indexing;
mod precision;
mod product;
mod reduce;
mod sliding;
mod sort;
mod table;
mod transfer;
mod window;

use std::cell::{Cell, OnceCell, RefCell};

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{
    Attribute, Builder, Diagnostic, Dim, Function, Location, Module, OpId, OpResult, Position, Region, Role, SmolStr,
    Tensor, Value, Values, ensure, op_error,
};
use tensmith_ops::{Graph, formula};

pub use self::arrange::padded;
use self::array::Array;
use self::call::Call;
pub use self::convolution::convolve;
pub(crate) use self::elementwise::{COMPARISONS, RENAMED};
pub use self::indexing::gather;
pub use self::product::dot;
use self::table::Lowering;
pub use self::table::supported_ops;
pub use self::window::Window;

/// How deep calls, loops and branches may nest.
const MAX_DEPTH: usize = 48;
/// The most ops that one function may come to. Calls can double them at each level.
const MAX_OPS: usize = 1 << 22;

/// Lowers the entry points of a module. Each open axis of an argument gets a symbol.
///
/// # Errors
///
/// Lists every op that is not supported, or else names the first whose form is not.
pub fn lower(source: &Module) -> Result<Module, Vec<Diagnostic>> {
    let mut core = Module::default();
    for function in source.functions().filter(|function| !function.is_private(source)) {
        let mut symbols = 0;
        let typed = |&argument: &Value| {
            let ty = source.tensor_type(argument).filter(|ty| ty.element.storage().is_some());
            let unfit =
                || op_error!("an input is a {}, and not a tensor of numbers with a known rank", source.ty(argument));
            Ok(ty.ok_or_else(unfit)?.with_fresh_symbols(&mut symbols).into())
        };
        let types = source.arguments(function.body).iter().map(typed).collect::<OpResult<Vec<_>>>();
        let lowered =
            core.add_function(function.name(source), types.map_err(|cause| vec![source.diagnose(function.op, cause)])?);
        *core.attributes_mut(lowered.op) = source[function.op].attributes().clone();
        let inputs = core.arguments(lowered.body).to_vec();
        let results = call(&mut Builder::new(&mut core, Position::End(lowered.body)), source, function, &inputs)?;
        lowered.finish(&mut core, results);
    }
    Ok(core)
}

/// Emits what a function of `source` makes of `inputs`, with its layers in the scope of the builder's location.
///
/// # Errors
///
/// As [`lower`].
pub fn call(
    builder: &mut Builder,
    source: &Module,
    function: Function,
    inputs: &[Value],
) -> Result<Values, Vec<Diagnostic>> {
    let lowerer = Lowerer {
        source,
        has_host: crate::host_checksum(source).is_some(),
        functions: source.functions().map(|function| (function.name(source), function)).collect(),
        arrays: RefCell::new(vec![None; source.value_bound()]),
        layers: RefCell::default(),
        ops_left: Cell::new(MAX_OPS),
        fault: OnceCell::new(),
    };
    lowerer.survey(function)?;
    let scope = Scope { location: builder.location.clone(), depth: 0, is_for_scalars: false };
    let results = formula(builder, |graph| {
        let inputs = inputs.iter().map(|&input| Array::whole(precision::widened(graph.term(input))?));
        let results = lowerer.region(graph, function.body, &inputs.collect::<OpResult<Vec<_>>>()?, &scope)?;
        let leave = |(result, &declared): (Array, &Value)| {
            let location =
                graph.ask(|cx| Ok(cx.module().producer(result.stored).map(|op| cx.module()[op].location().clone())))?;
            graph.located(location.unwrap_or_default(), || {
                precision::narrowed(extremes::with_infinities(result.term(graph)?)?, source.ty(declared))
            })
        };
        results.into_iter().zip(source.yielded(function.body)).map(leave).collect()
    });
    results.map_err(|cause| vec![lowerer.fault.into_inner().unwrap_or_else(|| source.diagnose(function.op, cause))])
}

struct Lowerer<'s> {
    source: &'s Module,
    has_host: bool,
    functions: FxHashMap<&'s str, Function>,
    /// By the index of the source's value.
    arrays: RefCell<Vec<Option<Array>>>,
    /// How many layers have had each name.
    layers: RefCell<FxHashMap<SmolStr, usize>>,
    ops_left: Cell<usize>,
    /// The innermost op that has failed.
    fault: OnceCell<Diagnostic>,
}

/// Where a region is lowered.
struct Scope {
    /// Of the op that it is lowered for.
    location: Location,
    depth: usize,
    /// Whether it is written for scalars, and applied to all elements of its arguments at once.
    is_for_scalars: bool,
}

impl Lowerer<'_> {
    /// Lists the unsupported ops that a function needs.
    fn survey(&self, function: Function) -> Result<(), Vec<Diagnostic>> {
        let (source, mut faults) = (self.source, Vec::new());
        let (mut pending, mut seen) = (vec![function], FxHashSet::from_iter([function]));
        while let Some(function) = pending.pop() {
            for op in source.walk(function.body).into_iter().filter(|&op| source[op].def().role != Role::Terminator) {
                match table::resolve(&source[op]) {
                    Ok(found) => {
                        let callee = ["callee", "decomposition"].into_iter().find_map(|name| found.attrs.0.get(name));
                        pending.extend(self.function(callee).ok().filter(|&callee| seen.insert(callee)));
                    }
                    Err(cause) => faults.push(source.diagnose(op, cause)),
                }
            }
        }
        if faults.is_empty() { Ok(()) } else { Err(faults) }
    }

    /// The function that an attribute names.
    fn function(&self, name: Option<&Attribute>) -> OpResult<Function> {
        let function = name.and_then(Attribute::as_str).and_then(|name| self.functions.get(name)).copied();
        function.ok_or_else(|| op_error!("the function that it calls is missing"))
    }

    fn region(&self, graph: Graph, region: Region, inputs: &[Array], scope: &Scope) -> OpResult<Vec<Array>> {
        let source = self.source;
        ensure!(scope.depth < MAX_DEPTH, "calls, loops and branches nest more than {MAX_DEPTH} deep");
        ensure!(source.terminator(region).is_some(), "a function or a region that it needs has no body");
        let takes = source.arguments(region).len();
        ensure!(takes == inputs.len(), "it passes {} values to a region that takes {takes}", inputs.len());
        self.bind(source.arguments(region), inputs.iter().cloned());
        for op in source.ops(region).filter(|&op| source[op].def().role != Role::Terminator) {
            let location = self.location(op, scope);
            let inner = Scope { location: location.clone(), depth: scope.depth + 1, ..*scope };
            graph.located(location, || self.op(graph, op, &inner)).inspect_err(|cause| {
                self.fault
                    .get_or_init(|| Diagnostic { location: inner.location, ..source.diagnose(op, cause.clone()) });
            })?;
        }
        self.read(source.yielded(region))
    }

    fn op(&self, graph: Graph, id: OpId, scope: &Scope) -> OpResult<()> {
        let (op, left) = (&self.source[id], self.ops_left.get().checked_sub(1));
        self.ops_left.set(left.ok_or_else(|| op_error!("the model is past the limit of {MAX_OPS} ops"))?);
        let found = table::resolve(op)?;
        if let Lowering::Nothing = found.lowering {
            return Ok(());
        }
        let operands = self.read(op.operands())?;
        let call = Call { lowerer: self, scope, op, name: found.name, attrs: found.attrs, graph, operands: &operands };
        let results = match self.empty_results(op.results()) {
            Some(empty) => empty.into_iter().map(|empty| Array::whole(graph.constant(empty))).collect(),
            None => call.lower(found.lowering),
        }?;
        self.bind(op.results(), results);
        Ok(())
    }

    /// The results of an op whose results have no elements.
    fn empty_results(&self, results: &[Value]) -> Option<Vec<Tensor>> {
        let empty = |&result: &Value| {
            let ty = self.source.tensor_type(result).filter(|ty| ty.shape.contains(&Dim::Fixed(0)))?;
            let shape = ty.shape.fixed().filter(|shape| Tensor::can_have(shape))?;
            Some(Tensor::zeros(precision::computed(self.source.ty(result)).ok()?, &shape))
        };
        results.iter().map(empty).collect::<Option<_>>().filter(|_| !results.is_empty())
    }

    /// JAX names an op for its scopes and its primitive alone. So, as in TensorFlow, later ones get a number.
    fn location(&self, op: OpId, scope: &Scope) -> Location {
        let own = self.source[op].location();
        let Some(name) = own.name().filter(|_| !scope.is_for_scalars) else {
            return if scope.location == Location::Unknown { own.clone() } else { scope.location.clone() };
        };
        let name: Vec<&str> = name.split('/').filter(|part| !part.starts_with("jit(")).collect();
        let name =
            Location::named(if name.is_empty() { "jit".into() } else { name.join("/") }).inlined_at(&scope.location);
        if self.source[op].name().contains("constant") || self.source[op].name().contains("broadcast") {
            return name;
        }
        match *self.layers.borrow_mut().entry(name.to_string().into()).and_modify(|count| *count += 1).or_default() {
            0 => name,
            earlier => Location::named(format!("{name}_{earlier}")),
        }
    }

    fn bind(&self, values: &[Value], arrays: impl IntoIterator<Item = Array>) {
        values.iter().zip(arrays).for_each(|(value, array)| self.arrays.borrow_mut()[value.index()] = Some(array));
    }

    fn read(&self, values: &[Value]) -> OpResult<Vec<Array>> {
        let array = |&value: &Value| {
            let array = self.arrays.borrow()[self.untupled(value, MAX_DEPTH).unwrap_or(value).index()].clone();
            array.ok_or_else(|| op_error!("it takes or gives a tuple; pass the tensors one by one"))
        };
        values.iter().map(array).collect()
    }

    /// The value that was put into a tuple, if `value` is taken out of one.
    fn untupled(&self, value: Value, depth: usize) -> Option<Value> {
        let made_by = |value, name: &str| {
            self.source.producer(value).map(|op| &self.source[op]).filter(|op| op.name().ends_with(name))
        };
        let (taken, depth) = (made_by(value, ".get_tuple_element")?, depth.checked_sub(1)?);
        let inner = |value| self.untupled(value, depth).unwrap_or(value);
        let members = made_by(inner(*taken.operands().first()?), ".tuple")?.operands();
        members.get(usize::try_from(taken.attributes().get("index")?.as_int()?).ok()?).copied().map(inner)
    }
}
