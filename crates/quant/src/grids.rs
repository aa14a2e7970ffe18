//! Chooses the grid of each activation. Tensors that a kernel ties together form a class, and share one.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Module, Sets, Use, Value};
use tensmith_ops::{ArgReduce, BatchMatMul, FullyConnected, LstmOperands, Softmax, TopK, VarHandle};
use tensmith_target::Scaling;

use crate::cares::Cares;
use crate::clip;
use crate::draft::Draft;
use crate::flow::{Kind, Node, NodeId};
use crate::interval::{Grid, Interval};
use crate::modes::Modes;
use crate::weights::Weights;

/// `int16` has a bit to spare for values beyond those that calibration saw. The greatest that it saw stays on a level,
/// as the 1 of a mask must.
const INT16_HEADROOM: f32 = 32767.0 / 16383.0;
/// XNNPACK rescales by less than 256.
const GREATEST_RATIO: f32 = 250.0;
/// LiteRT's own sum of two `int8` wraps around once it passes `int16`.
const GREATEST_RATIO_OF_SUMS: f32 = 60.0;

pub struct Grids {
    classes: Vec<Class>,
    /// The class of a value as integers of some type.
    of_value: FxHashMap<(Value, DType), usize>,
    /// The class of each node that ties its tensors together.
    of_node: FxHashMap<NodeId, usize>,
    cares: Cares,
}

#[derive(Clone)]
pub struct Class {
    /// `None` if some of it has no finite range.
    pub grid: Option<Grid>,
    pub values: Vec<Value>,
    /// The values that lie on another grid, and are rescaled to this one.
    pub rescaled: Vec<Value>,
    /// The nodes that read or give it in integers.
    pub users: Vec<NodeId>,
    pub is_trained: bool,
    /// Whether a kernel or training dictates the grid.
    is_pinned: bool,
    storage: DType,
    /// What else it must span: constants, and values that are rescaled to it.
    kept: Interval,
}

impl Grids {
    pub fn solve(draft: &Draft, modes: &Modes) -> Self {
        let cares = Cares::new(draft, modes);
        let mut ties = Ties::default();
        ties.tie_all(draft, modes, &cares);
        let mut grids = ties.into_grids(cares);
        let choose = |class: &Class| class.grid.or_else(|| class.choose(draft, modes, &grids.cares));
        let chosen: Vec<_> = grids.classes.par_iter().map(choose).collect();
        grids.classes.iter_mut().zip(chosen).for_each(|(class, grid)| class.grid = grid);
        grids
    }

    pub fn classes(&self) -> &[Class] {
        &self.classes
    }

    /// The grid of a value that some node reads or gives as `storage`.
    pub fn of(&self, value: Value, storage: DType) -> Grid {
        self.of_class(self.of_value[&(value, storage)])
    }

    /// The grid on which an integer node reads an activation, or a constant that is no weight or bias.
    pub fn of_read(&self, draft: &Draft, id: NodeId, (at, value): (Use, Value), storage: DType) -> Grid {
        let node = &draft.flow[id];
        if let Some(&class) = self.of_node.get(&id).filter(|_| is_tied(node, at)) {
            return self.of_class(class);
        }
        let Some(constant) = draft.module.constant(value) else { return self.of(value, storage) };
        let mut range = Interval::of(constant).within(self.cares.of_constant(id, value));
        let other = node.reads.iter().find(|&&(_, other)| draft.module.constant(other).is_none());
        if let (Some(&(_, other)), "tfl.mul") = (other, draft.module[node.op].name()) {
            // A factor by which one step already saturates the result acts like any greater one.
            let limit = self.of(node.gives[0], storage).range().reach() / self.of(other, storage).scale;
            range = range.within(Interval::around_zero(limit));
        }
        let range = range.within(Interval::around_zero(f32::MAX / 4.0));
        if is_weights(&draft.module, at) { Grid::symmetric(range, storage) } else { Grid::spanning(range, storage) }
    }

    /// The grid of a node that ties its tensors together.
    pub fn of_node(&self, id: NodeId) -> Grid {
        self.of_class(self.of_node[&id])
    }

    fn of_class(&self, class: usize) -> Grid {
        self.classes[class].grid.expect("the nodes of a class with no range are in float")
    }

    /// Coarsens the results that are so much finer than their operands that a kernel would refuse or overflow.
    pub fn keep_ratios(&mut self, draft: &Draft, modes: &Modes, weights: &Weights) {
        let integer_nodes = draft.flow.ids().filter_map(|id| Some((id, modes.integers(id)?)));
        // A class may reach back to nodes that have been passed, as in a loop.
        for (id, storage) in integer_nodes.clone().chain(integer_nodes) {
            let node = &draft.flow[id];
            let scale = |&read: &(Use, Value)| self.of_read(draft, id, read, storage).scale;
            let least = match node.scaling() {
                Some(Scaling::Rescales) => node.reads.iter().map(scale).fold(0.0, f32::max) / GREATEST_RATIO_OF_SUMS,
                Some(Scaling::Multiplies) if storage == DType::I16 => node.reads.iter().map(scale).product(),
                Some(Scaling::Multiplies) => node.reads.iter().map(scale).product::<f32>() / GREATEST_RATIO,
                Some(Scaling::Product { input, .. }) => {
                    let read = node.reads.iter().find(|(at, _)| at.operand as usize == input);
                    read.map_or(0.0, scale) * weights.coarsest_step(node.op) / GREATEST_RATIO
                }
                _ => continue,
            };
            let class = &mut self.classes[self.of_value[&(node.gives[0], storage)]];
            if let Some(grid) = class.grid.as_mut().filter(|_| !class.is_pinned) {
                grid.scale = grid.scale.max(least);
            }
        }
    }
}

impl Class {
    fn choose(&self, draft: &Draft, modes: &Modes, cares: &Cares) -> Option<Grid> {
        let Draft { module, flow, .. } = draft;
        let (mut range, mut spreads) = (self.kept, Vec::new());
        for &value in &self.values {
            let is_passed_on = |id: NodeId| ties(&flow[id]) && modes.integers(id) == Some(self.storage);
            match needed(draft, cares, value, self.storage) {
                Some(needed) => range = range.hull(needed),
                None => drop(flow.giver(value).filter(|&id| is_passed_on(id))?),
            }
            spreads.extend(draft.spreads.get(&value));
        }
        let mut readers = self.values.iter().flat_map(|&value| flow.readers(value)).map(|&id| &flow[id]);
        let mut uses = self.values.iter().flat_map(|&value| module.uses(value));
        if !range.is_finite() || range.reach() >= f32::MAX {
            None
        } else if uses.any(|&at| is_weights(module, at) && module.is::<FullyConnected>(at.op)) {
            Some(Grid::symmetric(range, self.storage))
        } else if self.storage == DType::I16 {
            Some(Grid::spanning(range, self.storage))
        } else {
            range = clip::with_margin(range, &spreads);
            if !readers.any(|reader| needs_peaks(module, reader)) {
                range = clip::least_error(range, self.kept, &spreads, draft.tuning.clip_penalty);
            }
            Some(Grid::spanning(range, self.storage))
        }
    }
}

/// The range that a value needs, if that is known.
fn needed(draft: &Draft, cares: &Cares, value: Value, storage: DType) -> Option<Interval> {
    if let Some(&Kind::Restores(grid)) = draft.flow.giver(value).map(|id| &draft.flow[id].kind) {
        return Some(grid.range());
    }
    let headroom = if storage == DType::I16 { INT16_HEADROOM } else { 1.0 };
    Some(draft.spreads.get(&value)?.range().times(headroom).within(cares.of(value)))
}

/// Whether it is just the greatest elements that count for a reader, so that they must not be clipped into ties.
fn needs_peaks(module: &Module, reader: &Node) -> bool {
    let op = reader.op;
    matches!(reader.kind, Kind::Output | Kind::Variable(_) | Kind::Loop)
        || module.is::<Softmax>(op)
        || module.is::<ArgReduce>(op)
        || module.is::<TopK>(op)
}

/// Whether kernels want an operand with no zero point.
fn is_weights(module: &Module, at: Use) -> bool {
    at.operand == 1 && (module.is::<FullyConnected>(at.op) || module.is::<BatchMatMul>(at.op))
}

fn ties(node: &Node) -> bool {
    matches!(node.scaling(), Some(Scaling::Moves | Scaling::Averages | Scaling::Recurrent))
}

/// Whether an operand must be on the grid of the node's results.
fn is_tied(node: &Node, at: Use) -> bool {
    ties(node) && (node.scaling() != Some(Scaling::Recurrent) || at.operand as usize == LstmOperands::STATE[0])
}

/// Classes in the making. Each starts as one value or one node, and is kept at its least member.
#[derive(Default)]
struct Ties {
    sets: Sets,
    classes: Vec<Class>,
    of_value: FxHashMap<(Value, DType), usize>,
    of_node: FxHashMap<NodeId, usize>,
}

impl Ties {
    fn tie_all(&mut self, draft: &Draft, modes: &Modes, cares: &Cares) {
        let Draft { module, flow, .. } = draft;
        // State goes last: what flows back into it may lie on a pinned grid, which must be known by then.
        let (state, others): (Vec<_>, Vec<_>) =
            flow.ids().partition(|&id| matches!(flow[id].kind, Kind::Loop | Kind::Variable(_)));
        for id in others.into_iter().chain(state) {
            let node = &flow[id];
            if let Kind::Restores(grid) = node.kind {
                self.pin(node.gives[0], grid, true);
            }
            let Some(storage) = modes.integers(id) else { continue };
            let is_cell =
                |at: Use| node.scaling() == Some(Scaling::Recurrent) && at.operand as usize == LstmOperands::STATE[1];
            let reads = node.reads.iter().filter(|&&(at, value)| module.constant(value).is_none() && !is_cell(at));
            for value in reads.map(|&(_, value)| value).chain(node.gives.iter().copied()) {
                let class = self.class(value, storage);
                self.classes[class].users.push(id);
            }
            if let Some(Scaling::Fixed(low, high)) = node.scaling() {
                self.pin(node.gives[0], Grid::fixed(low, high, storage), false);
            } else if node.scaling() == Some(Scaling::Counts) {
                self.pin(node.gives[0], Grid { storage, scale: 1.0, zero_point: 0 }, false);
            } else if ties(node) {
                self.tie(draft, cares, id, storage);
            }
        }
        for node in &flow.nodes {
            let (&Kind::Rounds(grid), &[(_, value)]) = (&node.kind, &node.reads[..]) else { continue };
            let class = self.class(value, grid.storage);
            let Class { values, is_pinned, .. } = &self.classes[class];
            // Another reader would see the rounding before its time.
            if !is_pinned && values.iter().all(|&value| flow.readers(value).len() == 1) {
                self.pin(value, grid, true);
            }
        }
    }

    /// Gives a node the class of its results, and of its operands, but for those that are pinned and must be rescaled.
    fn tie(&mut self, draft: &Draft, cares: &Cares, id: NodeId, storage: DType) {
        let (module, node) = (&draft.module, &draft.flow[id]);
        let mut own = self.add(storage);
        self.classes[own].users.push(id);
        let (mut kept, mut operands) = (Interval::EMPTY, Vec::new());
        for &(_, value) in node.reads.iter().filter(|&&(at, _)| is_tied(node, at)) {
            match module.constant(value) {
                Some(constant) => kept = kept.hull(Interval::of(constant).within(cares.of_constant(id, value))),
                None => operands.push(self.class(value, storage)),
            }
        }
        if let Kind::Variable(name) = &node.kind {
            let initial = draft.flow.handles(name).iter().filter_map(|&op| module.view::<VarHandle>(op)?.initial_value);
            kept = initial.map(|initial| Interval::of(&initial)).fold(kept, Interval::hull);
        }
        let pins: Vec<Option<Grid>> = operands.iter().map(|&class| self.classes[class].grid).collect();
        let holds_all =
            |grid: Grid| kept.low >= grid.range().low - grid.scale && kept.high <= grid.range().high + 1.5 * grid.scale;
        let adopts_pin = matches!(node.kind, Kind::Op | Kind::Branch)
            && node.scaling() != Some(Scaling::Recurrent)
            && pins.iter().all(|&pin| pin == pins[0] && pin.is_some_and(holds_all));
        for (class, pin) in operands.into_iter().zip(pins) {
            match pin.filter(|_| !adopts_pin) {
                Some(pin) => {
                    let values = self.classes[class].values.iter();
                    let seen = values.map(|&value| needed(draft, cares, value, storage).unwrap_or(pin.range()));
                    kept = seen.map(|seen| seen.within(pin.range())).fold(kept, Interval::hull);
                    let values = self.classes[class].values.clone();
                    self.classes[own].rescaled.extend(values);
                }
                None => own = self.join(own, class),
            }
        }
        for &value in &node.gives {
            let class = self.class(value, storage);
            own = self.join(own, class);
        }
        self.classes[own].kept = self.classes[own].kept.hull(kept);
        self.of_node.insert(id, own);
    }

    fn add(&mut self, storage: DType) -> usize {
        let (values, users, kept) = (Vec::new(), Vec::new(), Interval::EMPTY);
        self.classes.push(Class {
            grid: None,
            values,
            rescaled: Vec::new(),
            users,
            is_trained: false,
            is_pinned: false,
            storage,
            kept,
        });
        self.sets.grow(1)
    }

    fn class(&mut self, value: Value, storage: DType) -> usize {
        if let Some(&class) = self.of_value.get(&(value, storage)) {
            return self.sets.find(class);
        }
        let class = self.add(storage);
        self.classes[class].values.push(value);
        self.of_value.insert((value, storage), class);
        class
    }

    fn pin(&mut self, value: Value, grid: Grid, is_trained: bool) {
        let class = self.class(value, grid.storage);
        let class = &mut self.classes[class];
        (class.grid, class.is_pinned, class.is_trained) = (Some(grid), true, is_trained);
    }

    fn join(&mut self, a: usize, b: usize) -> usize {
        let (a, b) = (self.sets.find(a), self.sets.find(b));
        if let Ok([kept, merged]) = self.classes.get_disjoint_mut([a.min(b), a.max(b)]) {
            kept.values.append(&mut merged.values);
            kept.rescaled.append(&mut merged.rescaled);
            kept.users.append(&mut merged.users);
            (kept.grid, kept.kept) = (kept.grid.or(merged.grid), kept.kept.hull(merged.kept));
            (kept.is_pinned, kept.is_trained) =
                (kept.is_pinned | merged.is_pinned, kept.is_trained | merged.is_trained);
        }
        self.sets.join(a, b)
    }

    fn into_grids(self, cares: Cares) -> Grids {
        let Self { mut sets, classes, mut of_value, mut of_node } = self;
        of_value.values_mut().chain(of_node.values_mut()).for_each(|class| *class = sets.find(*class));
        Grids { classes, of_value, of_node, cares }
    }
}
