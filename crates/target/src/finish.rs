//! The last step before a .tflite file: what core keeps implicit, LiteRT needs spelt out.

use rustc_hash::FxHashSet;
use tensmith_ir::{Builder, Diagnostic, Module, OpId, OpResult, Position, Role, SmolStr, Value, ValueMap};
use tensmith_ops::{AssignVariable, CallOnce, VarHandle};

/// Passes regions what they capture, and moves the initial values of variables into a function that runs once.
pub fn finish(module: &mut Module) -> Result<(), Diagnostic> {
    // Inner regions go first, so that what they capture becomes a capture of those around them.
    for op in module.walk(module.body()).into_iter().rev() {
        if matches!(module[op].def().role, Role::Branch | Role::Loop) {
            isolate(module, op);
        }
    }
    initialize_variables(module).map_err(|cause| module.diagnose(module.root(), cause))
}

/// Leaves an op's regions no capture but constants. A variable's handle is made again inside.
fn isolate(module: &mut Module, op: OpId) {
    let (regions, mut seen) = (module[op].regions().to_vec(), FxHashSet::default());
    let captured = regions.iter().flat_map(|&region| module.captures(region));
    let captured: Vec<Value> =
        captured.filter(|&value| module.constant(value).is_none() && seen.insert(value)).collect();
    let handle = |module: &Module, value| module.producer(value).filter(|&op| module.is::<VarHandle>(op));
    let passed: Vec<Value> = captured.iter().copied().filter(|&value| handle(module, value).is_none()).collect();
    for &region in &regions {
        let (mut map, inner) = (ValueMap::default(), module.walk(region));
        for value in module.captures(region) {
            if let Some(handle) = handle(module, value) {
                module.clone_op(handle, Position::Before(inner[0]), &mut map);
            }
        }
        let arguments: Vec<Value> =
            passed.iter().map(|&value| module.add_argument(region, module.ty(value).clone())).collect();
        map.bind(&passed, &arguments);
        for inner in inner {
            let is_next_turn = module[op].def().role == Role::Loop && module.terminator(regions[1]) == Some(inner);
            let own = module[inner].operands().iter().map(|&value| map.get(value));
            let operands: Vec<Value> = own.chain(arguments.iter().copied().filter(|_| is_next_turn)).collect();
            module.set_operands(inner, operands);
        }
    }
    module.set_operands(op, [module[op].operands(), &passed].concat());
    if module[op].def().role == Role::Loop {
        for value in passed {
            module.add_result(op, module.ty(value).clone());
        }
    }
}

fn initialize_variables(module: &mut Module) -> OpResult<()> {
    let (mut variables, mut seen) = (Vec::new(), FxHashSet::default());
    for op in module.walk(module.body()) {
        if let Some(handle) = module.view::<VarHandle>(op).filter(|handle| handle.initial_value.is_some()) {
            module.attributes_mut(op).remove("initial_value");
            variables.extend(seen.insert(handle.name.clone()).then(|| (handle, module[op].location().clone())));
        }
    }
    if variables.is_empty() {
        return Ok(());
    }
    let mut name = String::from("initialize_variables");
    while module.function(&name).is_some() {
        name.push('_');
    }
    for (function, _) in module.entry_points().collect::<Vec<_>>() {
        let first = module.ops(function.body).next().filter(|&first| !module.is::<CallOnce>(first));
        if let Some(first) = first {
            Builder::new(module, Position::Before(first)).emit_all(CallOnce { function: SmolStr::new(&name) })?;
        }
    }
    let initializer = module.add_function(name, []);
    initializer.make_private(module);
    let mut builder = Builder::new(module, Position::End(initializer.body));
    for (mut variable, location) in variables {
        builder.location = location;
        let value = builder.constant(variable.initial_value.take().expect("only those with one were kept"));
        let handle = builder.emit(variable)?;
        builder.emit_all(AssignVariable { handle, value })?;
    }
    initializer.finish(module, []);
    Ok(())
}
