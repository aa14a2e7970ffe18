//! Letting the turns of a loop overlap.
//!
//! The control edges that a loop's body fetches make each turn wait for all of the one before. In their place, the loop
//! carries a token for each chain of ops that touch the same resources, and only that chain waits for it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{
    Attribute, Attributes, DType, Diagnostic, Footprint, Function, Module, NewOp, OpId, Order, Position, Sets, Shape,
    Tensor, TensorType, Type, Value,
};

use super::{Graph, Island, add_controls};
use crate::dialect::{named, text};
use crate::state::CORES;
use crate::symbols::{Symbols, add_scalar_argument, extend_list, is_entry_point, scalar_shape};
use crate::{Resource, State};

/// With `splits_composites`, a variable on a composite device counts as one variable for each device that uses it.
pub fn convert_control_to_data(module: &mut Module, splits_composites: bool) -> Result<(), Diagnostic> {
    let (state, symbols) = (State::of(module), Symbols::of(module));
    let composites = if splits_composites { composites(module, &state) } else { FxHashSet::default() };
    let users = symbols.users(module);
    let plan = |body: Function| {
        let found = Loop::of(module, &symbols, &state, &users, body)?;
        Some((found.chains(module, &state, &composites)?, found))
    };
    let plans = Vec::from_iter(module.functions().filter_map(plan));
    plans.iter().for_each(|(chains, found)| found.thread(module, chains));
    // These go last, since a call gets a new island, and the old one may be in a chain of another loop.
    for (chains, found) in plans.iter().filter(|(chains, _)| !chains.is_empty()) {
        found.calls.iter().for_each(|&call| feed_tokens(module, call, chains.len()));
    }
    Ok(())
}

/// The resources of which each device has its own.
fn composites(module: &Module, state: &State) -> FxHashSet<Resource> {
    let of_function = |function: Function| {
        let each = module[function.op].attributes().get("arg_attrs").and_then(Attribute::as_list).unwrap_or_default();
        let is_composite = |own: &Attribute| own.as_dict().is_some_and(|own| own.get("tf._composite_device").is_some());
        module.arguments(function.body).iter().zip(each).filter(move |(_, own)| is_composite(own))
    };
    let variables = module.functions().flat_map(of_function).filter_map(|(&argument, _)| state.resource(argument));
    variables.chain([Resource::Ambient(CORES)]).collect()
}

/// The functions of some `tf.While` ops, which nothing else uses.
struct Loop {
    condition: Function,
    body: Function,
    /// All that the body is.
    graph: Graph,
    /// The nodes of the condition that have effects. Each must still wait for all of the turn before.
    tests: Vec<OpId>,
    calls: Vec<OpId>,
}

/// Islands that touch the same resources, directly or through each other.
#[derive(Default)]
struct Chain {
    islands: Vec<OpId>,
    /// The control edges that tell when all of those have run that the body waited for.
    ends: Vec<Value>,
}

impl Loop {
    fn of(
        module: &Module,
        symbols: &Symbols,
        state: &State,
        users: &FxHashMap<Function, Vec<OpId>>,
        body: Function,
    ) -> Option<Self> {
        let calls = users.get(&body)?;
        let condition = symbols.named_by(module, calls[0], "cond").ok()?;
        let is_call = |&op: &OpId| module[op].name() == "tf.While" && symbols.named_by(module, op, "body") == Ok(body);
        let is_own = |function| !is_entry_point(module, function) && users.get(&function) == Some(calls);
        (condition != body && is_own(body) && is_own(condition) && calls.iter().all(is_call)).then_some(())?;
        let has_effects = |&op: &OpId| !state.footprint(module, op).is_empty();
        let tests = match sole_graph(module, condition) {
            Some(graph) => module.ops(graph.body).filter(has_effects).collect(),
            None if module.terminator(condition.body).is_none() || has_effects(&condition.op) => return None,
            None => Vec::new(),
        };
        Some(Self { condition, body, graph: sole_graph(module, body)?, tests, calls: calls.clone() })
    }

    /// Fails if the body waits for no control edge, or if no tokens can stand in for that.
    fn chains(&self, module: &Module, state: &State, composites: &FxHashSet<Resource>) -> Option<Vec<Chain>> {
        self.graph.fetched(module).1.first()?;
        let order = Order::of(module, module.ops(self.graph.body), |_| Footprint::<()>::NOTHING);
        let nodes = order.ops.iter().filter(|&&node| node != self.graph.fetch);
        let islands: Vec<Island> = nodes.map(|&node| Island::of(module, node)).collect::<Option<_>>()?;
        let carried =
            FxHashSet::from_iter(module.arguments(self.body.body).iter().filter_map(|&it| state.resource(it)));

        let (mut sets, mut first_users, mut is_chained) = (Sets::new(islands.len()), FxHashMap::default(), Vec::new());
        for (at, island) in islands.iter().enumerate() {
            let Footprint { mut accesses, is_unbounded } = state.footprint(module, island.op);
            // What a turn makes for itself concerns no other.
            accesses.retain(|(resource, _)| state.is_named(*resource) || carried.contains(resource));
            if is_unbounded {
                return None;
            }
            let device = island.wrapped(module).map(|op| text(&module[op], "device"));
            for &(resource, _) in &accesses {
                let device = if composites.contains(&resource) { device? } else { None };
                sets.join(at, *first_users.entry((resource, device)).or_insert(at));
            }
            is_chained.push(!accesses.is_empty());
        }
        let chain_of = Vec::from_iter((0..islands.len()).map(|at| is_chained[at].then(|| sets.find(at))));
        let mut chains = BTreeMap::<usize, Chain>::new();
        for ((island, chain), is_end) in islands.iter().zip(&chain_of).zip(ends(module, &order, &chain_of)) {
            if let Some(chain) = chain.map(|first| chains.entry(first).or_default()) {
                chain.islands.push(island.op);
                chain.ends.extend(is_end.then_some(island.control));
            }
        }
        Some(chains.into_values().collect())
    }

    /// Makes the body take and give a token for each chain, and fetch no control edge.
    fn thread(&self, module: &mut Module, chains: &[Chain]) {
        let (Graph { op: graph, body: nodes, fetch }, (mut fetched, barriers)) =
            (self.graph, self.graph.fetched(module));
        let first = module.ops(nodes).next().expect("it has a fetch");
        let mut returned = module.yielded(self.body.body).to_vec();
        for chain in chains {
            let [tested, token] = [self.condition, self.body].map(|it| add_scalar_argument(module, it, token_type()));
            if let Some(&first) = self.tests.first() {
                await_token(module, tested, first, &self.tests);
            }
            await_token(module, token, first, &chain.islands);
            fetched.push(Island::insert(module, pass_on(token), fetch, chain.ends.clone()).outputs(module)[0]);
            returned.push(module.add_result(graph, token_type()));
            extend_list(module, self.body.op, "res_attrs", Attribute::Dict(Attributes::new()));
        }
        module.set_operands(fetch, fetched);
        module.set_operands(module.terminator(self.body.body).expect("it was checked"), returned);
        let mut idle = barriers;
        while let Some(control) = idle.pop() {
            let is_idle = |&op: &OpId| module[op].parent().is_some() && is_no_op(module, op) && module.is_unused(op);
            if let Some(barrier) = module.producer(control).filter(is_idle) {
                idle.extend(module[barrier].operands());
                module.erase(barrier);
            }
        }
    }
}

/// The graph that is all of a function.
fn sole_graph(module: &Module, function: Function) -> Option<Graph> {
    let graph = Graph::of(module, module.ops(function.body).next()?)?;
    (module.next_op(graph.op)? == module.terminator(function.body)?).then_some(graph)
}

/// For each island, whether the fetch waits for it, and no later one of its chain is seen to do so for it.
fn ends(module: &Module, order: &Order, chain_of: &[Option<usize>]) -> Vec<bool> {
    let count = order.ops.len();
    let (mut is_awaited, mut followers) = (vec![false; count], vec![FxHashSet::default(); count]);
    is_awaited[count - 1] = true;
    for at in (0..count).rev() {
        let chains = match chain_of.get(at) {
            _ if !is_awaited[at] => continue,
            Some(&Some(chain)) => FxHashSet::from_iter([chain]),
            _ if is_no_op(module, order.ops[at]) => std::mem::take(&mut followers[at]),
            _ => FxHashSet::default(),
        };
        for &earlier in &order.by_data[at] {
            is_awaited[earlier] = true;
            match chain_of[earlier] {
                Some(own) => followers[earlier].extend(chains.get(&own)),
                None => followers[earlier].extend(&chains),
            }
        }
    }
    (0..count).map(|at| is_awaited[at] && followers[at].is_empty()).collect()
}

fn is_no_op(module: &Module, node: OpId) -> bool {
    Island::of(module, node).and_then(|island| island.wrapped(module)).is_some_and(|op| module[op].name() == "tf.NoOp")
}

fn token_type() -> Type {
    TensorType::new(DType::I32, Shape::scalar()).into()
}

fn pass_on(token: Value) -> NewOp {
    named("tf.Identity").operands([token]).results([token_type()])
}

/// Makes some nodes wait for a token, through a new island ahead of `first`.
fn await_token(module: &mut Module, token: Value, first: OpId, nodes: &[OpId]) {
    let source = Island::insert(module, pass_on(token), first, Vec::new());
    nodes.iter().for_each(|&node| add_controls(module, node, [source.control]));
}

/// Makes a `tf.While` carry so many more tokens.
fn feed_tokens(module: &mut Module, call: OpId, count: usize) {
    let island = module.parent_op(call).and_then(|op| Island::of(module, op));
    let island = island.filter(|island| island.wrapped(module) == Some(call));
    let one = Attribute::Dense(Tensor::from_ints(DType::I32, &[], [1]));
    let one = named("tf.Const").attribute("value", one).results([token_type()]).at(module[call].location().clone());
    let token = match island {
        Some(island) => Island::insert(module, one, island.op, Vec::new()).op,
        None => module.insert(Position::Before(call), one),
    };
    let tokens = std::iter::repeat_n(module[token].results()[0], count);
    module.set_operands(call, Vec::from_iter(module[call].operands().iter().copied().chain(tokens)));
    for _ in 0..count {
        module.add_result(call, token_type());
        extend_list(module, call, "T", Attribute::Type(Type::Scalar(DType::I32.into()).into()));
        ["output_shapes", "_output_shapes"]
            .into_iter()
            .for_each(|name| extend_list(module, call, name, scalar_shape()));
    }
    if let Some(old) = island {
        let new = Island::around(module, call, Position::Before(old.op), module[old.op].operands().to_vec());
        module.replace(old.op, &Vec::from_iter(module[old.end].operands().iter().copied().chain([new.control])));
    }
}
