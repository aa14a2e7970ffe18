//! From `tf` ops as upstream's MLIR has them to those that the readers give.
//!
//! MLIR wraps ops in graphs, islands and clusters, leaves out the attributes that types imply, and passes variables as
//! arguments.

use tensmith_ir::text::{CONTROL, dtype_named};
use tensmith_ir::{
    Attribute, Builder, DType, ElementType, Function, Module, NewOp, OpId, OpName, Signature, SmolStr, Tensor, Type,
    Value, Values,
};

use crate::import::output_types;
use crate::proto;

const INITIALIZERS: &str = "tf_saved_model.session_initializer";

/// Rewrites a module into the form that [`lower`](crate::lower) takes. An entry point without a signature gets `key`.
pub fn adopt_mlir(module: &mut Module, key: &str) {
    unwrap_executors(module);
    for op in module.walk(module.body()) {
        derive_attributes(module, op);
        if let Some(value) = module[op].attributes().get("value").and_then(tensor_proto) {
            module.attributes_mut(op).set("value", Attribute::Dense(value));
        }
        drop_idle_cast(module, op);
    }
    run_initializers(module);
    for function in module.functions().collect::<Vec<_>>() {
        bind_variables(module, function);
        name_edges(module, function, key);
    }
}

/// Puts the ops of each graph, island and cluster in its place.
pub fn unwrap_executors(module: &mut Module) {
    unwrap_graphs(module);
    unwrap(module, &["tf_device.cluster", "tf_device.launch"]);
}

/// Puts the ops of each graph and island in its place. They run in their order, so control edges go.
pub fn unwrap_graphs(module: &mut Module) {
    for op in module.walk(module.body()).into_iter().rev() {
        let is_data = |value: &Value| *module.ty(*value) != CONTROL;
        if !module[op].operands().iter().all(is_data) {
            module.set_operands(op, Values::from_iter(module[op].operands().iter().copied().filter(is_data)));
        }
        if module[op].name() == "tf_executor.ControlTrigger" && module.is_unused(op) {
            module.erase(op);
        }
    }
    unwrap(module, &["tf_executor.island", "tf_executor.graph"]);
}

fn unwrap(module: &mut Module, wrappers: &[&str]) {
    for op in module.walk(module.body()).into_iter().rev() {
        if let &[body] = module[op].regions()
            && wrappers.contains(&module[op].name())
            && module.arguments(body).is_empty()
        {
            module.dissolve(op, body);
        }
    }
}

/// A cast of a handle or a list changes only what is declared of it.
fn drop_idle_cast(module: &mut Module, op: OpId) {
    if let ("tf.Cast", &[input], &[result]) = (module[op].name(), module[op].operands(), module[op].results())
        && [input, result].iter().all(|&value| module.ty(value).element().is_some_and(is_opaque))
    {
        module.replace(op, &[input]);
    }
}

fn is_opaque(element: &ElementType) -> bool {
    match element {
        ElementType::Opaque(spelt) => spelt.starts_with("!tf_type.variant") || spelt.starts_with("!tf_type.resource"),
        _ => matches!(element, ElementType::Resource(_)),
    }
}

/// The types and the number of an op's results are attributes of its node. An attribute that is written wins.
fn derive_attributes(module: &mut Module, op: OpId) {
    let Some(outputs) = module[op].name().strip_prefix("tf.").and_then(output_types) else { return };
    let count = module[op].results().len();
    for (index, output) in outputs.split_whitespace().enumerate() {
        let (ty, repeats) = output.split_once('*').unwrap_or((output, ""));
        let name = ty.split('=').next().unwrap_or_default();
        let element = module[op].results().get(index).and_then(|&result| module.ty(result).element());
        let dtype =
            element.and_then(ElementType::plain).map(|dtype| Attribute::Type(Type::Scalar(dtype.into()).into()));
        for (name, derived) in [(name, dtype), (repeats, Some(Attribute::Int(count as i64, DType::I64)))] {
            // Older text spells a type as a string.
            let is_written = module[op].attributes().get(name).is_some_and(|own| own.as_str().is_none());
            if let Some(derived) = derived.filter(|_| !name.is_empty() && !is_written) {
                module.attributes_mut(op).set(name, derived);
            }
        }
    }
    if let ("tf.TensorListReserve" | "tf.EmptyTensorList", &[list]) = (module[op].name(), module[op].results())
        && let Some(item) =
            item_type(module.ty(list)).filter(|_| module[op].attributes().get("element_dtype").is_none())
    {
        module.attributes_mut(op).set("element_dtype", Attribute::Type(item.into()));
    }
    // This op's `T` is that of its operand, and its result's type is `type`.
    if module[op].name() == "tf.Bitcast"
        && let Some(element) = module[op].operands().first().and_then(|&operand| module.ty(operand).element())
    {
        let ty = Attribute::Type(Type::Scalar(element.clone()).into());
        module.attributes_mut(op).set("T", ty);
    }
}

/// The element type of the items of a list, as in `tensor<!tf_type.variant<tensor<3xf32>>>`.
fn item_type(list: &Type) -> Option<Type> {
    let ElementType::Opaque(spelt) = list.element()? else { return None };
    let item = spelt.strip_prefix("!tf_type.variant<tensor<")?.strip_suffix(">>")?;
    let element = item.trim_start_matches(|mark: char| mark.is_ascii_digit() || "?*x".contains(mark));
    dtype_named(element).map(|dtype| Type::Scalar(dtype.into()))
}

/// `#tf_type<tensor_proto : "0x...">`, whose digits spell a tensor in protobuf's text format.
fn tensor_proto(value: &Attribute) -> Option<Tensor> {
    let Attribute::Opaque(text) = value else { return None };
    let spelt = const_hex::decode(text.strip_prefix("#tf_type<tensor_proto")?.split('"').nth(1)?).ok()?;
    let binary = proto::tensor_from_text(str::from_utf8(&spelt).ok()?.strip_prefix("tftensor$")?)?;
    crate::tensor::constant(&proto::decode(&binary.into()).ok()?).ok()
}

/// A variable starts with the constant that an initializer assigns to it. An initializer that does no more then goes.
fn run_initializers(module: &mut Module) {
    let Some(list) = module.ops(module.body()).find(|&op| module[op].name() == INITIALIZERS) else { return };
    let names = module[list].attributes().get("initializers").and_then(Attribute::as_list).unwrap_or_default();
    let initializers: Vec<Function> = names.iter().filter_map(|name| module.function(name.as_str()?)).collect();
    for initializer in initializers {
        let Some(values) = assigned_constants(module, initializer) else { continue };
        module.erase(initializer.op);
        for op in module.walk(module.body()) {
            let name = module[op].attributes().get("shared_name").filter(|_| module[op].name() == "tf.VarHandleOp");
            if let Some((_, value)) = values.iter().rfind(|(own, _)| Some(own) == name) {
                module.attributes_mut(op).set("initial_value", value.clone());
            }
        }
    }
}

/// Each variable's name with the constant that a function assigns to it, unless the function does anything else.
fn assigned_constants(module: &Module, function: Function) -> Option<Vec<(Attribute, Attribute)>> {
    let attribute_of = |value, op_name: &str, key| {
        let op = module.producer(value).filter(|&op| module[op].name() == op_name)?;
        module[op].attributes().get(key).cloned()
    };
    let mut assigned = Vec::new();
    for op in module.ops(function.body) {
        match (module[op].name(), module[op].operands()) {
            ("tf.AssignVariableOp", &[handle, value]) => {
                let name = attribute_of(handle, "tf.VarHandleOp", "shared_name")?;
                assigned.push((name, attribute_of(value, "tf.Const", "value")?));
            }
            ("tf.Const" | "tf.VarHandleOp" | "tf.NoOp" | "func.return", _) => {}
            _ => return None,
        }
    }
    Some(assigned)
}

/// An argument that is bound to a global tensor becomes a handle to it.
fn bind_variables(module: &mut Module, function: Function) {
    let each = module[function.op].attributes().get("arg_attrs").and_then(Attribute::as_list).unwrap_or_default();
    let (mut each, arguments) = (each.to_vec(), module.arguments(function.body).to_vec());
    let Some(first) = module.ops(function.body).next().filter(|_| each.len() == arguments.len()) else { return };
    for (index, argument) in arguments.into_iter().enumerate().rev() {
        let name = each[index].as_dict().and_then(|own| own.get("tf_saved_model.bound_input")?.as_str());
        let is_named = |&op: &OpId| module[op].attributes().get("sym_name").and_then(Attribute::as_str) == name;
        let value =
            module.ops(module.body()).find(is_named).and_then(|global| module[global].attributes().get("value"));
        let Some((name, value)) = name.zip(value.cloned()) else { continue };
        let handle = NewOp::new(OpName::resolve("tf.VarHandleOp", &[])).results([module.ty(argument).clone()]);
        let handle = handle.attribute("shared_name", Attribute::String(name.into())).attribute("initial_value", value);
        let handle = Builder::before(module, first).insert(handle);
        module.replace_uses(argument, module[handle].results()[0]);
        module.remove_argument(function.body, index);
        each.remove(index);
        module.attributes_mut(function.op).set("arg_attrs", Attribute::List(each.iter().cloned().collect()));
    }
}

/// A function that was a graph has the names of the tensors that were fed and fetched.
fn name_edges(module: &mut Module, function: Function, key: &str) {
    let edges = module[function.op].attributes().get("tf.entry_function").and_then(Attribute::as_dict);
    let names = |side, count: usize| {
        let listed = edges?.get(side)?.as_str()?.split_terminator(',').map(|name| name.trim().trim_end_matches(":0"));
        let names: Vec<SmolStr> = listed.map(Into::into).collect();
        (names.len() == count && names.iter().collect::<rustc_hash::FxHashSet<_>>().len() == count).then_some(names)
    };
    let (inputs, outputs) =
        (names("inputs", module.arguments(function.body).len()), names("outputs", module.yielded(function.body).len()));
    if let Some((inputs, outputs)) = inputs.zip(outputs).filter(|_| module.entry_points().next().is_none()) {
        function.set_signatures(module, &[Signature { key: key.into(), inputs, outputs }]);
    }
}
