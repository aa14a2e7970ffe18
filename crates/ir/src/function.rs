//! Functions, and the signatures that make some of them a model's entry points.
//!
//! A signature is kept in the attributes that upstream's `tf_saved_model` dialect uses.

use smol_str::SmolStr;

use crate::{Attribute, Attributes, Module, NewOp, OpId, Position, Region, Role, Type, Value, builtin};

/// Where a function keeps its type when it has no terminator to give its results.
pub(crate) const FUNCTION_TYPE: &str = "function_type";
const EXPORTED_NAMES: &str = "tf_saved_model.exported_names";
const INDEX_PATH: &str = "tf_saved_model.index_path";

/// A `func.func` op.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// The op, which holds `sym_name` and the other attributes.
    pub op: OpId,
    /// Its arguments and ops.
    pub body: Region,
}

/// The names by which a user calls a function, feeds it and reads its results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// Its own name, such as `serving_default`.
    pub key: SmolStr,
    /// One name for each argument.
    pub inputs: Vec<SmolStr>,
    /// One name for each result.
    pub outputs: Vec<SmolStr>,
}

impl Module {
    /// Adds a public function with an empty body.
    pub fn add_function(&mut self, name: impl Into<SmolStr>, arguments: impl IntoIterator<Item = Type>) -> Function {
        let body = self.new_region(arguments);
        let op = NewOp::new(&builtin::FUNC).attribute("sym_name", Attribute::String(name.into())).regions([body]);
        Function { op: self.insert(Position::End(self.body()), op), body }
    }

    /// This module with a file's own `module` op as the root, if that is all there is in it.
    pub fn unwrapped(mut self) -> Self {
        let (root, body) = (self.root(), self.body());
        if let [only] = self.ops(body).collect::<Vec<_>>()[..]
            && self[only].name() == builtin::MODULE.name
            && let [region] = *self[only].regions()
            && self.arguments(region).is_empty()
            && self.is_unused(only)
        {
            for op in self.ops(region).collect::<Vec<_>>() {
                self.move_op(op, Position::End(body));
            }
            *self.attributes_mut(root) = self[only].attributes().clone();
            self.set_location(root, self[only].location().clone());
            self.erase(only);
        }
        self
    }

    /// The functions, in order.
    pub fn functions(&self) -> impl Iterator<Item = Function> {
        let functions = self.ops(self.body()).filter(|&op| self[op].def().role == Role::Function);
        functions.filter_map(|op| Some(Function { op, body: *self[op].regions().first()? }))
    }

    /// The function of that name.
    pub fn function(&self, name: &str) -> Option<Function> {
        self.functions().find(|function| function.name(self) == name)
    }

    /// Every signature, in order, each with its function.
    pub fn signatures(&self) -> impl Iterator<Item = (Function, Signature)> {
        self.functions().flat_map(|function| function.signatures(self).into_iter().map(move |it| (function, it)))
    }

    /// The functions that have a signature, in order, each with its first.
    pub fn entry_points(&self) -> impl Iterator<Item = (Function, Signature)> {
        self.functions().filter_map(|function| Some((function, function.signature(self)?)))
    }
}

impl Function {
    /// The name by which ops refer to it.
    pub fn name(self, module: &Module) -> &str {
        module[self.op].attributes().get("sym_name").and_then(Attribute::as_str).unwrap_or_default()
    }

    /// The types of its results, which a function without a body only declares.
    pub fn result_types(self, module: &Module) -> Vec<Type> {
        let declared = module[self.op].attributes().get(FUNCTION_TYPE).and_then(Attribute::as_type);
        match (module.terminator(self.body), declared) {
            (None, Some(Type::Function(declared))) => declared.results.clone(),
            _ => module.types(module.yielded(self.body)),
        }
    }

    /// Whether only the module's own ops can call it.
    pub fn is_private(self, module: &Module) -> bool {
        module[self.op].attributes().get("sym_visibility").and_then(Attribute::as_str) == Some("private")
    }

    /// Hides it from outside the module.
    pub fn make_private(self, module: &mut Module) {
        module.attributes_mut(self.op).set("sym_visibility", Attribute::String("private".into()));
    }

    /// Ends the body, which gives `results`.
    pub fn finish(self, module: &mut Module, results: impl IntoIterator<Item = Value>) {
        module.insert(Position::End(self.body), NewOp::new(&builtin::RETURN).operands(results));
    }

    /// Its first signature, if it is an entry point.
    pub fn signature(self, module: &Module) -> Option<Signature> {
        let attributes = module[self.op].attributes();
        let first = |list: &Attribute| Some(SmolStr::from(list.as_list()?.first()?.as_str()?));
        let names = |key: &str| -> Option<Vec<SmolStr>> {
            let entries = attributes.get(key).and_then(Attribute::as_list).unwrap_or_default();
            entries.iter().map(|entry| first(entry.as_dict()?.get(INDEX_PATH)?)).collect()
        };
        let key = first(attributes.get(EXPORTED_NAMES)?)?;
        Some(Signature { key, inputs: names("arg_attrs")?, outputs: names("res_attrs")? })
    }

    /// Its signatures, which differ only in their keys.
    pub fn signatures(self, module: &Module) -> Vec<Signature> {
        let Some(first) = self.signature(module) else { return Vec::new() };
        let keys = self.keys(module).iter().filter_map(Attribute::as_str);
        keys.map(|key| Signature { key: key.into(), ..first.clone() }).collect()
    }

    fn keys(self, module: &Module) -> &[Attribute] {
        module[self.op].attributes().get(EXPORTED_NAMES).and_then(Attribute::as_list).unwrap_or_default()
    }

    /// Makes it an entry point, with `signatures` that differ only in their keys.
    pub fn set_signatures(self, module: &mut Module, signatures: &[Signature]) {
        let (signature, keys) =
            (&signatures[0], signatures.iter().map(|signature| Attribute::String(signature.key.clone())));
        let list = |name: &SmolStr| Attribute::List([Attribute::String(name.clone())].into());
        let entry = |name| Attribute::Dict(Attributes::from_iter([(INDEX_PATH, list(name))]));
        let attributes = module.attributes_mut(self.op);
        attributes.set(EXPORTED_NAMES, Attribute::List(keys.collect()));
        attributes.set("arg_attrs", Attribute::List(signature.inputs.iter().map(entry).collect()));
        attributes.set("res_attrs", Attribute::List(signature.outputs.iter().map(entry).collect()));
    }
}
