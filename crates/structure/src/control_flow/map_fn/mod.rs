//! Turning the loops that came from `tf.map_fn` into `tf_mlrt.tf_map_fn`, whose turns may run at once.
//!
//! Its function takes a future and a promise for each list, the counter twice, and then all that no turn changes. It
//! computes its items first, and only then waits for the lists from the turn before, writes, and hands them on.

mod recognize;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{
    Attribute, Attributes, Builder, DType, Diagnostic, Function, Module, OpId, Position, Type, Value, ValueMap,
};

use self::recognize::{Map, Slot, forwarded};
use crate::State;
use crate::dialect::named;
use crate::symbols::{Symbols, ops_of_functions, symbol};

/// Tells the runtime that no op of a function is worth a thread of its own.
const NEVER_SPLIT: Attribute = Attribute::Int(u32::MAX as i64, DType::I64);

pub fn while_to_map_fn(module: &mut Module) -> Result<(), Diagnostic> {
    let (state, mut symbols, ops) = (State::of(module), Symbols::of(module), ops_of_functions(module));
    let found = ops.iter().filter_map(|&op| Some((op, Map::of(module, &symbols, &state, op)?)));
    let (mut maps, mut open): (FxHashMap<OpId, Map>, Vec<Map>) = (found.collect(), Vec::new());
    for op in ops {
        open.extend(maps.remove(&op));
        // A body is copied, so the maps in it go first.
        while let Some(map) = open.pop() {
            match module.walk(map.body.body).into_iter().find_map(|inner| maps.remove(&inner)) {
                Some(inner) => open.extend([map, inner]),
                None => convert(module, &mut symbols, &map),
            }
        }
    }
    Ok(())
}

fn convert(module: &mut Module, symbols: &mut Symbols, map: &Map) {
    let function = turn_function(module, symbols, map);
    let (starts, results) = (module[map.op].operands(), module[map.op].results());
    let lists = Vec::from_iter(map.lists().map(|(at, _)| results[at]));
    let passed = map.lists().map(|(at, _)| at).chain(slots(map, Slot::Invariant)).map(|at| starts[at]);
    let new = named("tf_mlrt.tf_map_fn")
        .operands(map.turns(module).into_iter().chain(passed))
        .results(module.types(&lists))
        .attribute("body_fn", symbol(module, function))
        .attribute("num_tensor_list_or_flow_in", Attribute::Int(lists.len() as i64, DType::I32));
    let new = Builder::before(module, map.op).insert(new);
    lists.into_iter().zip(module[new].results().to_vec()).for_each(|(old, new)| module.replace_uses(old, new));
    module.erase(map.op);
}

fn slots(map: &Map, kind: Slot) -> impl Iterator<Item = usize> {
    (0..map.slots.len()).filter(move |&at| map.slots[at] == kind)
}

/// The function for one turn.
fn turn_function(module: &mut Module, symbols: &mut Symbols, map: &Map) -> Function {
    let old = module.arguments(map.body.body).to_vec();
    let index = map.slots.iter().find_map(|slot| if let Slot::List { index, .. } = *slot { Some(index) } else { None });
    let index = index.expect("a map has a list");
    let counter = slots(map, Slot::Counter).find(|&at| at != index).unwrap_or(index);
    let passed = Vec::from_iter([counter, index].into_iter().chain(slots(map, Slot::Invariant)));

    let channels = map.lists().flat_map(|_| ["!mlrt.future", "!mlrt.promise"]).map(|it| Type::Opaque(it.into()));
    let body = module.new_region(channels);
    let (channels, end, mut values) = (module.arguments(body).to_vec(), Position::End(body), ValueMap::default());
    let arguments = Vec::from_iter(passed.iter().map(|&at| module.add_argument(body, module.ty(old[at]).clone())));
    slots(map, Slot::Counter).for_each(|at| values.bind(&[old[at]], &arguments[..1]));
    values.bind(&Vec::from_iter(passed.iter().map(|&at| old[at])), &arguments);

    let emit = |module: &mut Module, name, operands: &[Value], result: Option<Type>| {
        let op = named(name).operands(operands.iter().copied()).results(result);
        module.insert(end, op.at(module[map.op].location().clone()))
    };
    let writes = FxHashSet::from_iter(map.lists().map(|(_, write)| write));
    let (ops, old_end) = (Vec::from_iter(module.ops(map.body.body)), module.terminator(map.body.body));
    for op in ops.into_iter().filter(|&op| Some(op) != old_end && !writes.contains(&op)) {
        match forwarded(module, op) {
            Some(input) => values.bind(module[op].results(), &[values.get(input)]),
            None => _ = module.clone_op(op, end, &mut values),
        }
    }
    let mut lists = ValueMap::default();
    for ((at, _), channel) in map.lists().zip(channels.chunks(2)) {
        let awaited = emit(module, "tf_mlrt.tf_await", &channel[..1], Some(module.ty(old[at]).clone()));
        lists.bind(&[old[at]], module[awaited].results());
    }
    let written = Vec::from_iter(map.lists().map(|(_, write)| module.clone_op(write, end, &mut values)));
    module.remap(body, &lists);
    for (write, channel) in written.into_iter().zip(channels.chunks(2)) {
        emit(module, "tf_mlrt.tf_promise", &[channel[1], module[write].results()[0]], None);
    }

    let name = format!("{}/MapFnBody", map.body.name(module));
    let function = symbols.define(module, module.after(map.body.op), &name, body, &[]);
    module.attributes_mut(function.op).set("tfrt.cost_threshold", NEVER_SPLIT);
    let described = module[map.body.op].attributes().get("arg_attrs").and_then(Attribute::as_list);
    if let Some(each) = described.filter(|each| each.len() == old.len()) {
        let plain = channels.iter().map(|_| Attribute::Dict(Attributes::new()));
        let each = Attribute::List(plain.chain(passed.iter().map(|&at| each[at].clone())).collect());
        module.attributes_mut(function.op).set("arg_attrs", each);
    }
    function
}
