//! Finds the channels that must be stretched alike, and how far they can be.

use rustc_hash::FxHashMap;
use tensmith_ir::{Infer, Module, Sets, Tensor, Value};
use tensmith_ops::{Binary, BinaryKind, Concat, Pad, Reduce, ReduceKind, Transpose, Unary, UnaryKind};

use super::web::Web;
use crate::draft::Draft;
use crate::flow::{Kind, Node};
use crate::modes::Modes;
use crate::product::{Product, by_rows};
use crate::statistics::{ChannelSpread, Spread};
use crate::weights;

/// How much more than in calibration a stretched channel may come to reach without being clipped.
const HEADROOM: f32 = 1.5;
const MOST_STRETCH: f32 = 256.0;

/// The ops that treat each channel alone, and give `k` times as much for `k` times their first operand.
const CHANNELWISE: &[&str] = &[
    "tfl.average_pool_2d",
    "tfl.expand_dims",
    "tfl.leaky_relu",
    "tfl.max_pool_2d",
    "tfl.mirror_pad",
    "tfl.prelu",
    "tfl.reshape",
    "tfl.resize_bilinear",
    "tfl.resize_nearest_neighbor",
    "tfl.squeeze",
];

pub fn is_sum(module: &Module, node: &Node) -> bool {
    matches!(module.view(node.op), Some(Binary { kind: BinaryKind::Add | BinaryKind::Sub, .. }))
}

/// The channels of all values, joined where they must be stretched alike. Those joined to the first stay as they are.
pub struct Channels {
    sets: Sets,
    /// The first channel of each value that has a spread for each, and their number.
    spans: FxHashMap<Value, (usize, usize)>,
    /// The values in the order of the module, and which of them are joined in any channel.
    values: Vec<Value>,
    webs: Sets,
}

const FIXED: usize = 0;

impl Channels {
    pub fn new(draft: &Draft) -> Self {
        let (mut sets, mut spans, mut values) = (Sets::new(1), FxHashMap::default(), Vec::new());
        for &value in draft.flow.nodes.iter().flat_map(|node| &node.gives) {
            let size = draft.module.tensor_type(value).and_then(|ty| ty.shape.last()?.fixed());
            let count = draft.spreads.get(&value).map(|spread| spread.channels.len());
            if let Some(count) = count.filter(|&count| size == Some(count as i64)) {
                spans.insert(value, (sets.grow(count), count));
                values.push(value);
            }
        }
        Self { sets, spans, values, webs: Sets::new(draft.module.value_bound()) }
    }

    /// Joins channels through each node, and gives the products, which take in any stretch.
    pub fn link_all(&mut self, draft: &Draft, modes: &Modes) -> Vec<Product> {
        let Draft { module, flow, .. } = draft;
        let all: Vec<_> = flow.nodes.iter().map(|node| Product::of(module, node)).collect();
        let is_trained = flow.is_trained();
        let mut readers = FxHashMap::<&Tensor, usize>::default();
        all.iter().flatten().for_each(|product| *readers.entry(&product.weights).or_default() += 1);
        // Weights that are shared would be stored twice, and trained ones would leave their grid.
        let is_free = |product: &&Product| {
            readers[&product.weights] == 1
                && weights::trained_steps(&by_rows(&product.weights, product.axis), is_trained).is_none()
        };
        let mut products = Vec::new();
        for (id, node) in flow.nodes.iter().enumerate() {
            let is_narrow = modes.is_narrow(id) && node.kind == Kind::Op;
            if node.kind == Kind::Op && modes.reason(id).is_some() {
                continue;
            }
            let mut free = Vec::new();
            if let Some(product) = all[id].as_ref().filter(|_| is_narrow).filter(is_free) {
                free.push(node.gives[0]);
                if draft.spreads.get(&product.input).is_some_and(|spread| product.reads_channels_of(spread)) {
                    free.push(product.input);
                }
                products.push(product.clone());
            } else if let Some(operands) = passed_on(module, node).filter(|_| is_narrow) {
                free = self.link(&operands, node.gives[0]).unwrap_or_default();
            }
            for (first, count) in
                node.values().filter(|value| !free.contains(value)).filter_map(|value| self.spans.get(&value))
            {
                (*first..first + count).for_each(|channel| _ = self.sets.join(FIXED, channel));
            }
        }
        products
    }

    /// Joins each of some operands' channels to the result's. Each inner list lies end to end, and spans the result.
    fn link(&mut self, operands: &[Vec<Value>], result: Value) -> Option<Vec<Value>> {
        let (first, count) = *self.spans.get(&result)?;
        let channels = |parts: &Vec<Value>| {
            let spans: Vec<_> = parts.iter().map(|part| self.spans.get(part).copied()).collect::<Option<_>>()?;
            let channels: Vec<usize> = spans.into_iter().flat_map(|(first, count)| first..first + count).collect();
            // A reshape may lay several pixels' channels side by side.
            count.is_multiple_of(channels.len()).then_some(channels)
        };
        for channels in operands.iter().map(channels).collect::<Option<Vec<_>>>()? {
            (first..first + count).zip(channels.into_iter().cycle()).for_each(|(a, b)| _ = self.sets.join(a, b));
        }
        operands.iter().flatten().for_each(|operand| _ = self.webs.join(operand.index(), result.index()));
        Some(operands.iter().flatten().copied().chain([result]).collect())
    }

    pub fn into_webs<'p>(mut self, draft: &Draft, modes: &Modes, products: &'p [Product]) -> Vec<Web<'p>> {
        let mut filled = vec![MOST_STRETCH.recip(); self.sets.len()];
        filled[FIXED] = 1.0;
        let sets: Vec<usize> = (0..self.sets.len()).map(|channel| self.sets.find(channel)).collect();
        for value in &self.values {
            let (spread, sets) = (&draft.spreads[value], &sets[self.spans[value].0..]);
            fills(spread).zip(sets).for_each(|(fill, &set)| filled[set] = filled[set].max(fill));
        }
        let mut webs = FxHashMap::<usize, Web>::default();
        // Where all weights share a scale, no row is stretched past the greatest either.
        for product in products.iter().filter(|_| draft.options.per_tensor) {
            let result = draft.module[product.op].results()[0];
            let Some(&(first, _)) = self.spans.get(&result) else { continue };
            let (shares, noise) = on_one_scale(draft, product);
            shares.iter().zip(&sets[first..]).for_each(|(&share, &set)| filled[set] = filled[set].max(share));
            webs.entry(self.webs.find(result.index())).or_default().weight_noise += noise;
        }
        for &value in &self.values {
            let (first, count) = self.spans[&value];
            let room = sets[first..first + count].iter().map(|&set| filled[set].recip()).collect();
            let web = webs.entry(self.webs.find(value.index())).or_default();
            web.room.insert(value, room);
            let is_narrow = |id| modes.is_narrow(id);
            let from_narrow = draft.flow.giver(value).is_some_and(is_narrow);
            if draft.flow.readers(value).iter().any(|&reader| is_narrow(reader) != from_narrow) {
                web.borders.push((value, from_narrow));
            }
        }
        for product in products {
            let result = draft.module[product.op].results()[0];
            webs.entry(self.webs.find(product.input.index())).or_default().readers.push(product);
            webs.entry(self.webs.find(result.index())).or_default().writers.push(product);
        }
        let webs = webs.into_values().filter(|web| !web.readers.is_empty() || !web.writers.is_empty());
        webs.filter(|web| web.room.values().flatten().any(|&room| room > 1.0)).collect()
    }
}

/// The share of a common scale that each row of a product fills, and the mean square error that this scale leaves.
fn on_one_scale(draft: &Draft, product: &Product) -> (Vec<f32>, f32) {
    let rows = by_rows(&product.weights, product.axis);
    let peaks = Vec::from_iter(rows.values::<f32>().chunks(product.columns()).map(weights::peak));
    let greatest = weights::peak(&peaks);
    let variance = draft.spreads.get(&product.input).map_or(0.0, |it| it.average(ChannelSpread::variance));
    let noise = (greatest / 127.0).powi(2) / 12.0 * product.columns() as f32 * variance;
    (peaks.iter().map(|peak| peak / greatest).collect(), noise)
}

/// The operands whose channels become a node's, in lists that each span its result. `None` if it mixes channels.
fn passed_on(module: &Module, node: &Node) -> Option<Vec<Vec<Value>>> {
    let (op, facts, first) = (node.op, Infer::new(module), node.reads.first()?.1);
    let is_computed = |value: &Value| module.constant(*value).is_none();
    let last_axis = facts.shape(first).ok()?.rank() as i64 - 1;
    let all = || node.reads.iter().map(|&(_, value)| value);
    let keeps_channels = if is_sum(module, node) {
        return Some(all().filter(is_computed).map(|value| vec![value]).collect());
    } else if let Some(Concat { axis, .. }) = module.view(op) {
        let is_last = [-1, last_axis].contains(&axis.into());
        return Some(if is_last { vec![all().collect()] } else { all().map(|value| vec![value]).collect() });
    } else if let Some(Binary { kind: BinaryKind::Mul, lhs, rhs, .. }) = module.view(op) {
        // The other operand is a gate, as in squeeze-and-excite.
        let rows = |value| facts.shape(value).ok()?.iter().filter_map(|size| size.fixed()).reduce(i64::saturating_mul);
        let gated = [rhs, lhs].into_iter().filter(is_computed).max_by_key(|&value| rows(value))?;
        return (lhs != rhs).then(|| vec![vec![gated]]);
    } else if let Some(reduce) = module.view::<Reduce>(op) {
        reduce.kind != ReduceKind::Product && reduce.reduced(&facts).ok()??.last() == Some(&false)
    } else if let Some(Transpose { order, .. }) = module.view(op) {
        facts.ints(order)?.last() == Some(&last_axis)
    } else if let Some(Pad { amounts, value, .. }) = module.view(op) {
        value.is_none() && facts.ints(amounts)?.ends_with(&[0, 0])
    } else {
        let keeps_size = facts.shape(first).ok()?.last() == facts.shape(*node.gives.first()?).ok()?.last();
        matches!(module.view(op), Some(Unary { kind: UnaryKind::Relu | UnaryKind::Relu6, .. }))
            || (CHANNELWISE.contains(&module[op].name()) && (keeps_size || module[op].name() == "tfl.reshape"))
    };
    keeps_channels.then(|| vec![vec![first]])
}

/// The share of a tensor's range that each channel may come to fill, on data that calibration did not see.
fn fills(spread: &Spread) -> impl Iterator<Item = f32> {
    let (whole, headroom) = (spread.range(), HEADROOM + 4.0 / spread.views);
    let side = move |usual: f32, furthest: f32, end: f32| {
        if furthest > 0.0 { headroom * (furthest + spread.tail(usual, furthest)) / end } else { 0.0 }
    };
    spread.channels.iter().map(move |&ChannelSpread { range, usual, .. }| {
        side(usual.high, range.high, whole.high).max(side(-usual.low, -range.low, -whole.low)).min(1.0)
    })
}
