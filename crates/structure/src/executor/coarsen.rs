//! Merging islands into as few as the other nodes allow.
//!
//! An island joins the last node that it needs, or the first that needs it, if that is an island too: no path can lead
//! between the two through a third. The fetch counts as an island, so that all that is fetched comes together.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, LinkedList};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Diagnostic, Footprint, Module, OpId, Order, Position, Sets, Value};

use super::{Graph, Island, is_control};
use crate::dialect::distinct;

pub fn coarsen_islands(module: &mut Module) -> Result<(), Diagnostic> {
    for graph in Graph::all(module) {
        let order = Order::of(module, module.ops(graph.body), |_| Footprint::<()>::NOTHING);
        let mut groups = Groups::new(&order.by_data, conditions(module, graph, &order.ops));
        while groups.join_givers() | groups.join_readers() {}
        for (place, members) in groups.members.into_iter().enumerate().filter(|(_, members)| members.len() > 1) {
            let island = |at: usize| match order.ops[at] {
                op if op == graph.fetch => forward_fetched(module, graph).op,
                op => op,
            };
            let islands: FxHashMap<usize, OpId> =
                members.iter().copied().zip(members.iter().copied().map(island)).collect();
            merge(module, &Vec::from_iter(members.iter().map(|at| islands[at])), islands[&place]);
        }
        for node in Vec::from_iter(module.ops(graph.body)) {
            let mut seen = FxHashSet::default();
            let operands = module[node].operands().iter().copied();
            module
                .set_operands(node, Vec::from_iter(operands.filter(|&it| !is_control(module, it) || seen.insert(it))));
        }
    }
    Ok(())
}

/// The outputs of TensorFlow 1's control flow that must be live for an island to run.
type Condition = Rc<BTreeSet<Value>>;

/// The condition of each island and of the fetch. If two with different ones merged, one would not run when it should.
fn conditions(module: &Module, graph: Graph, nodes: &[OpId]) -> Vec<Option<Condition>> {
    let mut known = FxHashMap::<OpId, Condition>::default();
    let of_node = |&node: &OpId| {
        (node == graph.fetch || Island::of(module, node).is_some()).then_some(())?;
        let of_input = |input: Value| {
            let giver = module.producer(input).filter(|&giver| module[giver].parent() == Some(graph.body))?;
            let edge = match module[giver].name() {
                "tf_executor.ControlTrigger" => return None,
                "tf_executor.Switch" | "tf_executor._SwitchN" => input,
                _ => module[giver].results()[0],
            };
            Some(known.get(&giver).cloned().unwrap_or_else(|| Rc::new([edge].into())))
        };
        let condition = module.inputs(node).filter_map(of_input).reduce(|a, b| match () {
            () if Rc::ptr_eq(&a, &b) || b.is_subset(&a) => a,
            () if a.is_subset(&b) => b,
            () => Rc::new(&*a | &*b),
        });
        Some(known.entry(node).or_insert(condition.unwrap_or_default()).clone())
    };
    nodes.iter().map(of_node).collect()
}

/// Nodes that are to merge, by their places in the graph. A group stands at the place of one of its members.
struct Groups<'a> {
    givers: &'a [Vec<usize>],
    conditions: Vec<Option<Condition>>,
    sets: Sets,
    /// By the least member of each group.
    places: Vec<usize>,
    /// By its place, the members of each group in the order in which they run.
    members: Vec<LinkedList<usize>>,
}

impl<'a> Groups<'a> {
    fn new(givers: &'a [Vec<usize>], conditions: Vec<Option<Condition>>) -> Self {
        let all = 0..givers.len();
        let members = all.clone().map(|at| [at].into()).collect();
        Self { givers, conditions, sets: Sets::new(givers.len()), places: all.collect(), members }
    }

    fn place(&mut self, node: usize) -> usize {
        self.places[self.sets.find(node)]
    }

    /// The places of the groups that give to the one at `place`.
    fn givers(&mut self, place: usize) -> Vec<usize> {
        let nodes = Vec::from_iter(self.members[place].iter().flat_map(|&member| &self.givers[member]).copied());
        nodes.into_iter().map(|node| self.place(node)).filter(|&other| other != place).collect()
    }

    /// Makes one group of two, at the place `to`, if they may merge.
    fn join(&mut self, giver: usize, reader: usize, to: usize) -> bool {
        let may_merge = self.conditions[giver].is_some() && self.conditions[giver] == self.conditions[reader];
        if may_merge {
            let mut members = std::mem::take(&mut self.members[giver]);
            members.append(&mut self.members[reader]);
            self.members[to] = members;
            self.places[self.sets.join(giver, reader)] = to;
        }
        may_merge
    }

    /// Moves each group up to its last giver, and says whether any moved.
    fn join_givers(&mut self) -> bool {
        let mut has_joined = false;
        for place in 0..self.members.len() {
            has_joined |= self.givers(place).into_iter().max().is_some_and(|last| self.join(last, place, last));
        }
        has_joined
    }

    /// Moves each group down to its first reader, and says whether any moved.
    fn join_readers(&mut self) -> bool {
        let (mut readers, mut has_joined) = (vec![BinaryHeap::new(); self.members.len()], false);
        for place in 0..readers.len() {
            self.givers(place).into_iter().for_each(|giver| readers[giver].push(Reverse(place)));
        }
        for place in 0..readers.len() {
            let mut own = std::mem::take(&mut readers[place]);
            let first = std::iter::from_fn(|| own.pop()).map(|reader| reader.0).find(|&reader| reader > place);
            if let Some(first) = first.filter(|&first| self.join(place, first, first)) {
                readers[first].append(&mut own);
                has_joined = true;
            }
        }
        has_joined
    }
}

/// Puts an empty island between the fetch and all that it fetches.
fn forward_fetched(module: &mut Module, graph: Graph) -> Island {
    let ((data, controls), body) = (graph.fetched(module), module.new_region([]));
    let count = data.len() + usize::from(!controls.is_empty());
    let island = Island::new(module, Position::Before(graph.fetch), controls, body, &data);
    module.set_operands(graph.fetch, module[island.op].results()[..count].to_vec());
    island
}

/// Makes one island of several, where `anchor` stands.
fn merge(module: &mut Module, islands: &[OpId], anchor: OpId) {
    let members = FxHashSet::from_iter(islands.iter().copied());
    let controls = islands.iter().flat_map(|&island| module[island].operands()).copied();
    let controls = distinct(controls.filter(|&it| module.producer(it).is_none_or(|giver| !members.contains(&giver))));
    islands.iter().for_each(|&island| module.set_operands(island, []));

    let mut later = std::iter::successors(Some(anchor), |&op| module.next_op(op));
    let next = later.find(|op| !members.contains(op)).expect("the fetch is last");
    let outlined = module.outline(islands, |_, _| false);
    let (finishes, outputs): (Vec<_>, Vec<_>) = outlined.outputs.iter().partition(|&&it| is_control(module, it));
    let merged = Island::new(module, Position::Before(next), controls, outlined.region, &outputs);
    module.set_location(merged.op, module[islands[0]].location().clone());
    finishes.into_iter().for_each(|finish| module.replace_uses(finish, merged.control));
    islands.iter().for_each(|&island| module.dissolve(island, module[island].regions()[0]));
}
