//! The initial contents of variables and tables, which in a file are the work of a function that runs once.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Builder, Location, Module, OpResult, OpView, Position, SmolStr, Tensor};
use tensmith_ops::{AssignVariable, CallOnce, Hashtable, HashtableImport, VarHandle};

/// Adds that function, if there is anything for it to do, and has each entry point call it first.
pub fn add(module: &mut Module) -> OpResult<()> {
    let initials = take_initials(module);
    if initials.is_empty() {
        return Ok(());
    }
    let mut name = String::from("initialize");
    while module.function(&name).is_some() {
        name.push('_');
    }
    for (function, _) in module.entry_points().collect::<Vec<_>>() {
        let first = module.ops(function.body).next().expect("a function has a terminator");
        Builder::new(module, Position::Before(first)).emit_all(CallOnce { function: SmolStr::new(&name) })?;
    }
    let initializer = module.add_function(name, []);
    initializer.make_private(module);
    let mut b = Builder::new(module, Position::End(initializer.body));
    for (initial, location) in initials {
        b.location = location;
        match initial {
            Initial::Variable(variable, value) => {
                let (handle, value) = (b.emit(variable)?, b.constant(value));
                b.emit_all(AssignVariable { handle, value })?
            }
            Initial::Table(table, keys) => {
                let (table, values) = (b.emit(table)?, b.constant(Tensor::vector(0..keys.count() as i64)));
                let keys = b.constant(keys);
                b.emit_all(HashtableImport { table, keys, values })?
            }
        };
    }
    initializer.finish(module, []);
    Ok(())
}

/// What an initializer has to do.
enum Initial {
    Variable(VarHandle, Tensor),
    Table(Hashtable, Tensor),
}

/// Takes the initial contents off all handles. Tables with the same keys become one.
fn take_initials(module: &mut Module) -> Vec<(Initial, Location)> {
    let (mut initials, mut names, mut tables) = (Vec::new(), FxHashSet::default(), FxHashMap::default());
    for op in module.walk(module.body()) {
        let initial = if let Some(mut variable) = module.view::<VarHandle>(op)
            && let Some(value) = variable.initial_value.take()
        {
            module.attributes_mut(op).remove("initial_value");
            names.insert(variable.name.clone()).then_some(Initial::Variable(variable, value))
        } else if let Some(mut table) = module.view::<Hashtable>(op)
            && let Some(keys) = table.initial_keys.take()
        {
            let count = tables.len() as i32;
            table.id = *tables.entry(keys.clone()).or_insert(count);
            *module.attributes_mut(op) = table.write().attributes;
            (table.id == count).then_some(Initial::Table(table, keys))
        } else {
            None
        };
        initials.extend(initial.map(|initial| (initial, module[op].location().clone())));
    }
    initials
}

/// LiteRT keeps tables and variables under one set of numbers, and gives variables those from 0 on.
pub fn number_tables(module: &mut Module) -> OpResult<()> {
    let ops = module.walk(module.body());
    let variables = FxHashSet::from_iter(ops.iter().filter_map(|&op| Some(module.view::<VarHandle>(op)?.name))).len();
    let mut numbers = FxHashMap::default();
    for op in ops {
        if let Some(table) = module.view::<Hashtable>(op) {
            let next = (variables + numbers.len()) as i32;
            let id = *numbers.entry(table.id).or_insert(next);
            *module.attributes_mut(op) = Hashtable { id, ..table }.write().attributes;
        }
    }
    Ok(())
}
