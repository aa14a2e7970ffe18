//! A module's functions by name, and the making and widening of them.

use rustc_hash::FxHashMap;
use tensmith_ir::{
    Attribute, Attributes, Function, Module, NewOp, OpId, OpResult, Position, Region, SmolStr, Type, Value, builtin,
    op_error,
};

use crate::dialect::{callees, text};

/// The functions of a module.
pub struct Symbols {
    functions: FxHashMap<SmolStr, Function>,
    clashes: usize,
}

impl Symbols {
    pub fn of(module: &Module) -> Self {
        Self { functions: module.functions().map(|it| (it.name(module).into(), it)).collect(), clashes: 0 }
    }

    pub fn get(&self, name: &str) -> OpResult<Function> {
        self.functions.get(name).copied().ok_or_else(|| op_error!("the module has no function `{name}`"))
    }

    /// The function that an op's `attribute` names.
    pub fn named_by(&self, module: &Module, op: OpId, attribute: &str) -> OpResult<Function> {
        self.get(text(&module[op], attribute).ok_or_else(|| op_error!("it has no `{attribute}`"))?)
    }

    /// For each function, the ops that name it, once for each time that they do.
    pub fn users(&self, module: &Module) -> FxHashMap<Function, Vec<OpId>> {
        let mut users = FxHashMap::<_, Vec<_>>::default();
        for op in ops_of_functions(module) {
            let named = callees(&module[op]).filter_map(|name| self.functions.get(name));
            named.for_each(|&function| users.entry(function).or_default().push(op));
        }
        users
    }

    /// Makes a private function of a region that has no owner and no terminator. A name that is taken gets a number.
    pub fn define(
        &mut self,
        module: &mut Module,
        at: Position,
        name: &str,
        body: Region,
        results: &[Value],
    ) -> Function {
        let mut unique = SmolStr::from(name);
        while self.functions.contains_key(&unique) {
            unique = format!("{name}_{}", self.clashes).into();
            self.clashes += 1;
        }
        let op = NewOp::new(&builtin::FUNC).attribute("sym_name", Attribute::String(unique.clone())).regions([body]);
        let function = Function { op: module.insert(at, op), body };
        function.make_private(module);
        function.finish(module, results.iter().copied());
        self.functions.insert(unique, function);
        function
    }
}

/// The ops in a module's functions, each ahead of those in its regions. A nested module has names of its own, and is
/// left alone.
pub fn ops_of_functions(module: &Module) -> Vec<OpId> {
    module.functions().flat_map(|function| module.walk(function.body)).collect()
}

/// The attribute by which an op names a function.
pub fn symbol(module: &Module, function: Function) -> Attribute {
    Attribute::Symbol(function.name(module).into())
}

/// A `func.call`.
pub fn call(module: &Module, function: Function, operands: impl IntoIterator<Item = Value>) -> NewOp {
    let call = NewOp::new(&builtin::CALL).attribute("callee", symbol(module, function));
    call.operands(operands).results(function.result_types(module))
}

/// Whether a function is one that users call, so that what it takes and gives must stay.
pub fn is_entry_point(module: &Module, function: Function) -> bool {
    let has = |attribute| module[function.op].attributes().get(attribute).is_some();
    function.name(module) == "main" || has("tf_saved_model.exported_names") || has("tf.entry_function")
}

/// Gives a function one more argument, a scalar.
pub fn add_scalar_argument(module: &mut Module, function: Function, ty: Type) -> Value {
    extend_list(module, function.op, "arg_attrs", Attribute::Dict(Attributes::new()));
    extend_list(module, function.op, "tf._input_shapes", scalar_shape());
    module.add_argument(function.body, ty)
}

pub fn scalar_shape() -> Attribute {
    Attribute::Shape(Some(tensmith_ir::Shape::scalar().into()))
}

/// Adds an entry to an attribute that has one for each of an op's values, unless the op goes without it.
pub fn extend_list(module: &mut Module, op: OpId, attribute: &str, entry: Attribute) {
    if let Some(entries @ [_, ..]) = module[op].attributes().get(attribute).and_then(Attribute::as_list) {
        let extended = Attribute::List(entries.iter().cloned().chain([entry]).collect());
        module.attributes_mut(op).set(attribute, extended);
    }
}
