//! Finds the ops that integers would ruin: by the shape of the graph, and then by the grids that they would get.

use rustc_hash::FxHashSet;
use tensmith_ir::{DType, Module, OpId, Role, Tensor, Value};
use tensmith_ops::{ArgReduce, BatchMatMul, Softmax, TopK};
use tensmith_target::Scaling;

use crate::draft::Draft;
use crate::flow::{Kind, Node, NodeId};
use crate::grids::{Class, Grids};
use crate::interval::{Grid, Interval};
use crate::modes::Modes;
use crate::statistics::{ChannelSpread, Spread};
use crate::{Mode, Reason, SMALLEST_MASK};

/// The ops that jump at some values.
const STEPWISE: &[&str] = &["tfl.ceil", "tfl.floor", "tfl.floor_div", "tfl.floor_mod", "tfl.round", "tfl.sign"];
/// The ops that are steep near zero, and in which operand.
const STEEP: &[(&str, usize)] = &[("tfl.div", 1), ("tfl.log", 0), ("tfl.pow", 0), ("tfl.rsqrt", 0), ("tfl.sqrt", 0)];
/// Below this SQNR, a tensor is ruined.
const RUINED_DB: f32 = 20.0;
/// A tensor with this SQNR in `int8` does well enough, and so does one with 20 dB more in `int16`.
const ENOUGH_DB: f32 = 28.0;
/// Any other should not lose this much by sharing its grid.
const SHARING_LOSS_DB: f32 = 12.0;

pub fn widen_by_structure(draft: &Draft, modes: &mut Modes) {
    let found = [
        (discrete(draft), Reason::Discrete),
        (steep(draft, modes), Reason::Steep),
        (masks(draft, modes), Reason::Mask),
        (attention(draft, modes), Reason::Attention),
        (exceeding(draft, fixed_range), Reason::Saturates),
        (exceeding(draft, counted_range), Reason::NoKernel),
    ];
    for (fragile, reason) in found.into_iter().chain(recurrent(draft, modes)) {
        for id in draft.flow.ids().rev().filter(|&id| fragile[id] && draft.flow[id].kernel.is_some()) {
            modes.widen(draft, id, reason);
        }
    }
}

/// The nodes that a size, an index or the end of a loop is computed by. What comes of a product is noisy anyway.
fn discrete(draft: &Draft) -> Vec<bool> {
    let Draft { module, flow, .. } = draft;
    let is_noisy = flow.reach(flow.ids().filter(|&id| draft.is_product(id)), |id| flow.after(id));
    let decides = |&id: &NodeId| {
        let node = &flow[id];
        let gives_integers = node.gives.is_empty() && !node.moves();
        let ranks_exactly = !is_noisy[id] && (module.is::<ArgReduce>(node.op) || module.is::<TopK>(node.op));
        node.kind == Kind::Op && (gives_integers || ranks_exactly || STEPWISE.contains(&module[node.op].name()))
    };
    let ends_loop = |&id: &NodeId| {
        let region = module[flow[id].op].parent();
        let owner = region.and_then(|region| module.owner(region)).map(|owner| &module[owner]);
        owner.is_some_and(|owner| owner.def().role == Role::Loop && Some(owner.regions()[0]) == region)
    };
    let (in_conditions, others): (Vec<_>, Vec<_>) = flow.ids().filter(decides).partition(ends_loop);
    let of_loops = flow.reach(in_conditions, |id| flow.before(id).filter(|&giver| !draft.is_product(giver)));
    let of_others = flow.reach(others, |id| flow.before(id).filter(|&giver| !is_noisy[giver]));
    of_loops.iter().zip(of_others).map(|(a, b)| a | b).collect()
}

/// The nodes whose results pass the `limits` that their kernels have.
fn exceeding(draft: &Draft, limits: fn(Scaling) -> Option<Interval>) -> Vec<bool> {
    let exceeds = |node: &Node| {
        let (limits, seen) = (limits(node.scaling()?)?, draft.range(*node.gives.first()?)?);
        Some(seen.low < 1.01 * limits.low || seen.high > 1.01 * limits.high)
    };
    draft.flow.nodes.iter().map(|node| exceeds(node) == Some(true)).collect()
}

fn fixed_range(scaling: Scaling) -> Option<Interval> {
    if let Scaling::Fixed(low, high) = scaling { Some(Interval::new(low, high)) } else { None }
}

/// A cast wraps around, so it leaves room for twice what calibration saw.
fn counted_range(scaling: Scaling) -> Option<Interval> {
    (scaling == Scaling::Counts).then(|| Interval::around_zero(f32::from(i16::MAX / 2)))
}

/// The roots, logarithms and divisions, with the nodes that make the magnitudes which they take, such as a variance.
fn steep(draft: &Draft, modes: &Modes) -> Vec<bool> {
    let Draft { module, flow, .. } = draft;
    let range = |value: Value| Some(draft.spreads.get(&value)?.range());
    let steep_operand = |id: NodeId| {
        let op = &module[flow[id].op];
        let operand = op.operands()[STEEP.iter().find(|(name, _)| *name == op.name())?.1];
        let is_resolved = range(operand).map(|range| modes.asked(id) == Mode::Int16 && range.low > range.high / 256.0);
        (is_resolved == Some(false)).then_some(operand)
    };
    let makes_magnitude = |value: Value| {
        let (giver, range) = (flow.giver(value)?, range(value).filter(|range| range.low >= 0.0)?);
        // A product is worth its time in floats only if its least results would vanish, and no ReLU makes them zero.
        let vanishes = range.low > 0.0 && range.low < range.high / 64.0;
        (vanishes || !draft.is_product(giver)).then_some(giver)
    };
    flow.reach(flow.ids().filter(|&id| steep_operand(id).is_some()), |id| match steep_operand(id) {
        Some(operand) => Vec::from_iter(makes_magnitude(operand)),
        None => flow[id].reads.iter().filter_map(|&(_, value)| makes_magnitude(value)).collect(),
    })
}

/// The products with a huge number. Calibration may never see the mask set, and the least error ahead of it is magnified.
fn masks(draft: &Draft, modes: &Modes) -> Vec<bool> {
    let is_huge = |value| {
        draft.module.constant(value).and_then(Tensor::splat).is_some_and(|it| it.to_reals()[0].abs() >= SMALLEST_MASK)
    };
    let is_mask = |node: &Node| draft.module[node.op].name() == "tfl.mul" && node.values().any(is_huge);
    draft.flow.nodes.iter().map(|node| modes.widens_to_float() && is_mask(node)).collect()
}

/// Each softmax between two matrix products, and those too if they are a small part of the work. XNNPACK has none of
/// the three in integers.
fn attention(draft: &Draft, modes: &Modes) -> Vec<bool> {
    let Draft { module, flow, .. } = draft;
    let is_matmul = |id: NodeId| module.is::<BatchMatMul>(flow[id].op);
    let is_softmax = |id: NodeId| module.is::<Softmax>(flow[id].op) && modes.asked(id) == Mode::Int8;
    let softmaxes = flow.ids().filter(|&id| is_softmax(id) && modes.widens_to_float());
    let mixing = flow.reach(softmaxes, |id| flow.after(id).filter(move |_| is_softmax(id) || flow[id].moves()));
    let is_mixer = |id: NodeId| mixing[id] && is_matmul(id);
    // The walk back passes the scale and the mask, and ends at the product that gives the scores.
    let passes = |id: NodeId| !draft.is_product(id) || is_mixer(id);
    let is_on_the_way = |id: NodeId, giver: NodeId| passes(id) && (!is_matmul(id) || mixing[giver]);
    let mut found = flow.reach(flow.ids().filter(|&id| is_mixer(id)), |id| {
        flow.before(id).filter(move |&giver| is_on_the_way(id, giver))
    });
    let work: f64 = flow.ids().filter(|&id| found[id] && is_matmul(id)).map(|id| draft.work(id)).sum();
    let is_affordable = |id: NodeId| is_matmul(id) && work <= modes.spare_work();
    flow.ids().for_each(|id| found[id] &= is_softmax(id) || is_affordable(id));
    found
}

/// The ops that keep equalization from a tensor whose few wide channels leave the rest with too few levels.
pub fn obstacles(draft: &Draft, modes: &Modes) -> Vec<OpId> {
    let has_outliers = |spread: &Spread| {
        let own_noise = spread.average(|channel| Grid::spanning(channel.range, DType::I8).scale.powi(2) / 12.0);
        let (shared, apart) =
            (sqnr(spread, Grid::spanning(spread.range(), DType::I8)), 10.0 * (spread.power() / own_noise).log10());
        shared < ENOUGH_DB && apart > shared + SHARING_LOSS_DB
    };
    let has_products = draft.flow.ids().any(|id| draft.is_product(id));
    let is_obstacle = |&id: &NodeId| {
        let node = &draft.flow[id];
        let computes = modes.of(id) == Mode::Int8 && node.kind == Kind::Op && !node.moves() && !draft.is_product(id);
        computes && node.values().filter_map(|value| draft.spreads.get(&value)).any(has_outliers)
    };
    draft.flow.ids().filter(|_| has_products).filter(is_obstacle).map(|id| draft.flow[id].op).collect()
}

/// The arithmetic that updates state, where errors add up from turn to turn. A variable may also outgrow the range
/// that calibration saw.
fn recurrent(draft: &Draft, modes: &Modes) -> [(Vec<bool>, Reason); 2] {
    let (flow, cycles) = (&draft.flow, draft.flow.cycles());
    let updating = |is_state: &dyn Fn(NodeId) -> bool| {
        let with_state = FxHashSet::from_iter(flow.ids().filter(|&id| is_state(id)).map(|id| cycles[id]));
        Vec::from_iter(
            flow.ids().map(|id| with_state.contains(&cycles[id]) && !flow[id].moves() && !draft.is_product(id)),
        )
    };
    let is_variable = |id: NodeId| matches!(flow[id].kind, Kind::Variable(_)) && modes.asked(id).integers().is_some();
    let is_carried = |id: NodeId| flow[id].kind == Kind::Loop && modes.asked(id) == Mode::Int8;
    [(updating(&is_variable), Reason::Accumulates), (updating(&is_carried), Reason::Recurrent)]
}

/// Widens the nodes whose tensors have no range, or lose too much on their grids, and says whether there were any.
pub fn widen_ruined(draft: &Draft, grids: &Grids, modes: &mut Modes) -> bool {
    let mut has_widened = false;
    for class in grids.classes() {
        let (culprits, reason) = match class.grid {
            Some(grid) => culprits(draft, class, grid).unwrap_or((Vec::new(), Reason::Coarse)),
            None => (unranged(draft, class), Reason::NoRange),
        };
        for id in culprits {
            has_widened |= modes.integers(id).is_some() && modes.widen(draft, id, reason);
        }
    }
    modes.settle(draft);
    has_widened
}

/// Widens the ops whose quantized form the target turns out to lack, as an older runtime may, and says whether any.
pub fn widen_misfits(draft: &Draft, quantized: &Module, modes: &mut Modes) -> bool {
    let is_misfit =
        |&id: &NodeId| modes.integers(id).is_some() && draft.target.misfit(quantized, draft.flow[id].op).is_some();
    let misfits = Vec::from_iter(draft.flow.ids().filter(is_misfit));
    let widened = misfits.into_iter().filter(|&id| modes.widen(draft, id, Reason::NoKernel)).count();
    modes.settle(draft);
    widened > 0
}

/// The nodes for whose sake a class has no range: those that never ran, or else all.
fn unranged(draft: &Draft, class: &Class) -> Vec<NodeId> {
    let is_unseen = |value| draft.module.constant(value).is_none() && !draft.spreads.contains_key(&value);
    let unseen = Vec::from_iter(class.users.iter().copied().filter(|&id| draft.flow[id].values().any(is_unseen)));
    if unseen.is_empty() { class.users.clone() } else { unseen }
}

fn culprits(draft: &Draft, class: &Class, grid: Grid) -> Option<(Vec<NodeId>, Reason)> {
    let flow = &draft.flow;
    let members =
        class.values.iter().chain(&class.rescaled).filter_map(|&value| Some((value, draft.spreads.get(&value)?)));
    let is_exact = |id: NodeId| flow[id].scaling() == Some(Scaling::Counts);
    let is_exact = class.is_trained || class.values.iter().filter_map(|&value| flow.giver(value)).any(is_exact);
    let members = members.filter(|_| !is_exact);
    let enough = ENOUGH_DB + if grid.storage == DType::I16 { 20.0 } else { 0.0 };
    let is_crowded_out = |(value, spread): (Value, &Spread)| {
        let (shared, alone) = (sqnr(spread, grid), sqnr(spread, Grid::spanning(spread.range(), grid.storage)));
        // An output's channels may be different things, such as boxes and scores.
        let is_output = flow.readers(value).iter().any(|&reader| flow[reader].kind == Kind::Output);
        let drowned = spread.channels.iter().filter(|channel| is_output && is_drowned(channel, grid)).count();
        (shared < enough && alone > shared + SHARING_LOSS_DB) || 4 * drowned > spread.channels.len()
    };
    let is_light = |id: NodeId| !draft.is_product(id) && !flow[id].moves();
    // A product needs its input in integers, whatever that loses.
    let is_ruined = |(value, spread): (Value, &Spread)| {
        // A softmax sees only the differences.
        let mean = spread.average(|channel| channel.mean);
        let is_softmax = flow.readers(value).iter().any(|&reader| draft.module.is::<Softmax>(flow[reader].op));
        let varying = if is_softmax { 1.0 - mean * mean / spread.power() } else { 1.0 };
        sqnr(spread, grid) + 10.0 * varying.max(1e-9).log10() < RUINED_DB
            && flow.readers(value).iter().any(|&id| is_light(id))
    };
    let givers = class.values.iter().filter_map(|&value| flow.giver(value));
    let is_fixed = givers.clone().any(|id| matches!(flow[id].scaling(), Some(Scaling::Fixed(..))));
    if !is_fixed && members.clone().any(is_crowded_out) {
        let joins = |&id: &NodeId| flow[id].kind == Kind::Op && flow[id].moves() && flow[id].reads.len() > 1;
        let joiners: Vec<_> = givers.clone().filter(joins).collect();
        Some((if joiners.is_empty() { givers.collect() } else { joiners }, Reason::MixedRanges))
    } else {
        let readers = members.clone().filter(|&member| is_ruined(member)).flat_map(|(value, _)| flow.readers(value));
        let readers = Vec::from_iter(readers.copied().filter(|&id| is_light(id)));
        let givers = givers.filter(|&id| !flow[id].moves());
        (!readers.is_empty()).then(|| (givers.chain(readers).collect(), Reason::Coarse))
    }
}

/// Whether a channel's whole range is just a few steps.
fn is_drowned(channel: &ChannelSpread, grid: Grid) -> bool {
    (f32::MIN_POSITIVE..4.0 * grid.scale).contains(&channel.range.reach())
}

/// What rounding to a grid leaves of a tensor, in dB. It is not a number for one that is all zero.
fn sqnr(spread: &Spread, grid: Grid) -> f32 {
    let noise = spread.average(|channel| channel.power.min(grid.scale * grid.scale / 12.0));
    10.0 * (spread.power() / noise).log10()
}
