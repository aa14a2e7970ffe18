//! From branches and loops that name functions to those that hold regions, each of which calls its function.

use tensmith_ir::{
    Attribute, Builder, DType, Diagnostic, Function, Module, NewOp, OpId, OpResult, Position, Shape, TensorType, Type,
    Value, ensure, op_error,
};

use super::{BRANCH_NAMES, Construct};
use crate::dialect::named;
use crate::symbols::{Symbols, call, ops_of_functions};

/// With `passes_arguments`, a loop's condition also yields its arguments, for the body.
pub fn functions_to_regions(module: &mut Module, passes_arguments: bool) -> Result<(), Diagnostic> {
    let symbols = Symbols::of(module);
    for op in ops_of_functions(module) {
        let Some(construct) = Construct::with_functions(&module[op]) else { continue };
        let functions = functions(module, &symbols, op, construct).map_err(|cause| module.diagnose(op, cause))?;
        convert(module, op, construct, &functions, passes_arguments);
    }
    Ok(())
}

/// An op's functions, which must fit it.
fn functions(module: &Module, symbols: &Symbols, op: OpId, construct: Construct) -> OpResult<Vec<Function>> {
    let mut functions = Vec::new();
    for attribute in construct.functions() {
        let names = module[op].attributes().get(attribute).ok_or_else(|| op_error!("it has no `{attribute}`"))?;
        for name in names.as_list().unwrap_or(std::slice::from_ref(names)) {
            functions.push(symbols.get(name.as_str().ok_or_else(|| op_error!("`{attribute}` names no function"))?)?);
        }
    }
    let is_complete = functions.len() == construct.functions().len() || construct == Construct::Case;
    ensure!(is_complete && !functions.is_empty(), "it has {} functions", functions.len());
    let (operands, results) = (module[op].operands().len(), module[op].results().len());
    for (index, function) in functions.iter().enumerate() {
        let (takes, gives) = (module.arguments(function.body).len(), function.result_types(module).len());
        let fits = match construct {
            Construct::If | Construct::Case => (takes + 1, gives) == (operands, results),
            Construct::While => (takes, gives) == (operands, [1, results][index]),
            Construct::Generator => true,
        };
        ensure!(fits, "`{}` takes {takes} values and gives {gives}, which does not fit it", function.name(module));
    }
    Ok(functions)
}

fn convert(module: &mut Module, op: OpId, construct: Construct, functions: &[Function], passes_arguments: bool) {
    let mut new = named(&format!("{}Region", construct.name())).results(module.types(module[op].results()));
    (new.attributes, new.operands) = (construct.shared_attributes(&module[op]), module[op].operands().into());
    let is_branch = matches!(construct, Construct::If | Construct::Case);
    // A branch's regions read their inputs from outside.
    let inputs = is_branch.then(|| Vec::from_iter(new.operands.drain(1..)));
    if construct == Construct::If {
        new.operands[0] = to_bool(&mut Builder::before(module, op), new.operands[0]);
        for (key, function) in BRANCH_NAMES.into_iter().zip(functions) {
            new.attributes.set(key, Attribute::String(function.name(module).into()));
        }
    }
    for (index, &function) in functions.iter().enumerate() {
        let region =
            module.new_region(if is_branch { Vec::new() } else { module.types(module.arguments(function.body)) });
        let arguments = module.arguments(region).to_vec();
        let mut builder = Builder::before(module, op);
        builder.position = Position::End(region);
        let mut results = call_with_casts(&mut builder, function, inputs.as_ref().unwrap_or(&arguments));
        if (construct, index) == (Construct::While, 0) {
            results[0] = to_bool(&mut builder, results[0]);
            results.extend(arguments.into_iter().filter(|_| passes_arguments));
        }
        builder.insert(named("tf.Yield").operands(results));
        new.regions.push(region);
    }
    let results = results_of(&mut Builder::before(module, op), new);
    module.replace(op, &results);
}

fn results_of(builder: &mut Builder, op: NewOp) -> Vec<Value> {
    let op = builder.insert(op);
    builder.module_mut()[op].results().to_vec()
}

/// A `func.call` takes exactly its function's types, where the op took any that may be the same.
fn call_with_casts(builder: &mut Builder, function: Function, inputs: &[Value]) -> Vec<Value> {
    let module = builder.module_mut();
    let types = module.types(module.arguments(function.body));
    let cast = |(&input, ty): (&Value, Type)| match *builder.module_mut().ty(input) == ty {
        true => input,
        false => {
            let cast = named("tf.Cast").attribute("Truncate", Attribute::Bool(false));
            results_of(builder, cast.operands([input]).results([ty]))[0]
        }
    };
    let inputs = Vec::from_iter(inputs.iter().zip(types).map(cast));
    let call = call(builder.module_mut(), function, inputs);
    results_of(builder, call)
}

/// The forms with regions take no condition but one boolean.
fn to_bool(builder: &mut Builder, condition: Value) -> Value {
    let boolean = Type::from(TensorType::new(DType::Bool, Shape::scalar()));
    match *builder.module_mut().ty(condition) == boolean {
        true => condition,
        false => results_of(builder, named("tf.ToBool").operands([condition]).results([boolean]))[0],
    }
}
