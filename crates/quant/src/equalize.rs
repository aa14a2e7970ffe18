//! Equalization. An activation has one scale, so its narrow channels get few levels. But a product can stretch a
//! channel at no cost, a later one can shrink it back, and ReLUs, sums and pools between them do not mind.
//!
//! No channel is stretched past its tensor's range. So no range grows, and a ReLU6 still clamps where it did.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tensmith_ir::{Builder, Infer, Module, Tensor, Use, Value};
use tensmith_ops::{Binary, BinaryKind, Concat, Pad, Reduce, ReduceKind, Transpose, Unary, UnaryKind};

use crate::draft::Draft;
use crate::flow::{Kind, Node};
use crate::interval::Grid;
use crate::modes::Modes;
use crate::product::{Product, along, by_rows};
use crate::sets::Sets;
use crate::statistics::{ChannelSpread, Spread, Spreads};
use crate::weights;

/// The most that a channel may be stretched, however quiet it was in calibration.
const MOST_STRETCH: f32 = 16.0;
/// How many rows of a product's weights stand for all, in judging a stretch.
const SAMPLED_ROWS: usize = 16;
/// The shares of the greatest exponent that are tried.
const EXPONENTS: [f32; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];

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

/// The module with its channels stretched, and their spreads then. `exponent` is the greatest that is tried.
pub fn equalize(draft: &Draft, modes: &Modes, exponent: f32) -> (Module, Spreads) {
    let mut channels = Channels::new(draft);
    let products = channels.link_all(draft, modes);
    let factors = channels.into_webs(draft, &products).into_par_iter().flat_map_iter(|web| web.best(draft, exponent));
    let factors: FxHashMap<Value, Vec<f32>> = factors.collect();

    let (mut module, mut spreads) = (draft.module.clone(), draft.spreads.clone());
    for (value, factors) in &factors {
        let channels = &mut spreads.get_mut(value).expect("a stretched value has a spread").channels;
        channels.iter_mut().zip(factors).for_each(|(channel, &factor)| *channel = channel.times(factor));
    }
    for product in &products {
        rescale(&mut module, product, factors.get(&product.input), factors.get(&draft.module[product.op].results()[0]));
    }
    for node in draft.flow.nodes.iter().filter(|node| is_sum(&draft.module, node)) {
        let Some(factors) = factors.get(&node.gives[0]) else { continue };
        for (at, constant) in node.reads.iter().filter_map(|&(at, value)| Some((at, draft.module.constant(value)?))) {
            let shape = [constant.shape().split_last().map_or(&[][..], |(_, outer)| outer), &[factors.len()]].concat();
            replace(&mut module, at, constant.broadcast(&shape).scaled(&Tensor::vector(factors.clone())));
        }
    }
    (module, spreads)
}

fn rescale(module: &mut Module, product: &Product, input: Option<&Vec<f32>>, output: Option<&Vec<f32>>) {
    let (mut weights, rank) = (product.weights.clone(), product.weights.shape().len());
    if let Some(factors) = input {
        let rows = if product.groups == 1 { 1 } else { product.rows };
        let inverses = (0..rows).flat_map(|row| &factors[product.group_of(row) * product.depth..][..product.depth]);
        let mut shape = vec![1; rank];
        shape[rank - 1] = product.depth;
        shape[product.axis] = rows;
        weights = weights.scaled(&Tensor::from_vec(&shape, inverses.map(|factor| factor.recip()).collect()));
    }
    if let Some(factors) = output {
        weights = weights.scaled(&along(factors.clone(), product.axis, rank));
        if let Some(bias) = &product.bias {
            replace(module, product.bias_at, bias.scaled(&Tensor::vector(factors.clone())));
        }
    }
    replace(module, product.weights_at(), weights);
}

fn replace(module: &mut Module, at: Use, constant: Tensor) {
    let constant = Builder::before(module, at.op).constant(constant);
    module.set_operand(at, constant);
}

fn is_sum(module: &Module, node: &Node) -> bool {
    matches!(module.view(node.op), Some(Binary { kind: BinaryKind::Add | BinaryKind::Sub, .. }))
}

/// The channels of all values, joined where they must be stretched alike. Those joined to the first stay as they are.
struct Channels {
    sets: Sets,
    /// The first channel of each value that has a spread for each, and their number.
    spans: FxHashMap<Value, (usize, usize)>,
    /// The values in the order of the module, and which of them are joined in any channel.
    values: Vec<Value>,
    webs: Sets,
}

const FIXED: usize = 0;

impl Channels {
    fn new(draft: &Draft) -> Self {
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
    fn link_all(&mut self, draft: &Draft, modes: &Modes) -> Vec<Product> {
        let Draft { module, flow, .. } = draft;
        let all: Vec<_> = flow.nodes.iter().map(|node| Product::of(module, node)).collect();
        let mut readers = FxHashMap::<&Tensor, usize>::default();
        all.iter().flatten().for_each(|product| *readers.entry(&product.weights).or_default() += 1);
        // Weights that are shared would be stored twice, and trained ones would leave their grid.
        let is_free = |product: &&Product| {
            readers[&product.weights] == 1 && weights::trained_steps(&by_rows(&product.weights, product.axis)).is_none()
        };
        let mut products = Vec::new();
        for (id, node) in flow.nodes.iter().enumerate() {
            let is_integer = modes.integers(id).is_some() && node.kind == Kind::Op;
            let mut free = Vec::new();
            if let Some(product) = all[id].as_ref().filter(|_| is_integer).filter(is_free) {
                free.push(node.gives[0]);
                free.extend(
                    draft
                        .spreads
                        .get(&product.input)
                        .filter(|spread| product.reads_channels_of(spread))
                        .map(|_| product.input),
                );
                products.push(product.clone());
            } else if let Some(operands) = passed_on(module, node).filter(|_| is_integer) {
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

    fn into_webs<'p>(mut self, draft: &Draft, products: &'p [Product]) -> Vec<Web<'p>> {
        let mut filled = vec![1.0 / MOST_STRETCH; self.sets.len()];
        filled[FIXED] = 1.0;
        let sets: Vec<usize> = (0..self.sets.len()).map(|channel| self.sets.find(channel)).collect();
        for value in &self.values {
            let (spread, sets) = (&draft.spreads[value], &sets[self.spans[value].0..]);
            fills(spread).zip(sets).for_each(|(fill, &set)| filled[set] = filled[set].max(fill));
        }
        let mut webs = FxHashMap::<usize, Web>::default();
        for &value in &self.values {
            let (first, count) = self.spans[&value];
            let room = sets[first..first + count].iter().map(|&set| filled[set].recip()).collect();
            webs.entry(self.webs.find(value.index())).or_default().room.insert(value, room);
        }
        for product in products {
            let result = draft.module[product.op].results()[0];
            webs.entry(self.webs.find(product.input.index())).or_default().readers.push(product);
            webs.entry(self.webs.find(result.index())).or_default().writers.push(product);
        }
        webs.into_values().filter(|web| web.room.values().flatten().any(|&room| room > 1.0)).collect()
    }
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
    let knob = |name, default: f32| std::env::var(name).map_or(default, |v| v.parse().unwrap());
    let (whole, doubt, tails) = (spread.range(), 1.0 + 4.0 / spread.views, knob("TAILS", 1.0));
    spread.channels.iter().map(move |&ChannelSpread { range, usual, .. }| {
        let side = |usual: f32, furthest: f32, end: f32| {
            if furthest > 0.0 { doubt * (furthest + tails * spread.tail(usual, furthest)) / end } else { 0.0 }
        };
        side(usual.high, range.high, whole.high).max(side(-usual.low, -range.low, -whole.low)).min(1.0)
    })
}

/// Values whose channels are joined, and the products around them.
#[derive(Default)]
struct Web<'p> {
    /// How far each channel of each value could be stretched.
    room: FxHashMap<Value, Vec<f32>>,
    readers: Vec<&'p Product>,
    writers: Vec<&'p Product>,
}

impl Web<'_> {
    /// The stretch that leaves the least noise in the readers' results. Activations gain by it, but the readers'
    /// weights lose, since those of a stretched channel shrink.
    fn best(self, draft: &Draft, greatest: f32) -> FxHashMap<Value, Vec<f32>> {
        let readers = self.readers.iter().filter(|reader| self.room.contains_key(&reader.input));
        let readers: Vec<_> = readers.map(|&reader| (reader, Sampled::of(reader))).collect();
        let stretched = |room: &Vec<f32>, exponent: f32| Vec::from_iter(room.iter().map(|room| room.powf(exponent)));
        let noise = |exponent: f32| -> f32 {
            let of_reader = |(reader, sampled): &(&Product, Sampled)| {
                sampled.noise(draft, reader, &stretched(&self.room[&reader.input], exponent), self.writers.len())
            };
            readers.iter().map(of_reader).sum()
        };
        let tried = EXPONENTS.map(|share| (share * greatest, noise(share * greatest)));
        let (exponent, _) = tried.into_iter().fold(tried[0], |best, next| if next.1 < best.1 { next } else { best });
        self.room.iter().filter(|_| exponent > 0.0).map(|(&value, room)| (value, stretched(room, exponent))).collect()
    }
}

/// Some rows of a product: the group of each, and for each input channel its greatest weight and their sum of squares.
struct Sampled(Vec<(usize, Vec<[f32; 2]>)>);

impl Sampled {
    fn of(product: &Product) -> Self {
        let stride = if product.groups == 1 { product.rows.div_ceil(SAMPLED_ROWS) } else { 1 };
        let rows = by_rows(&product.weights, product.axis).sliced(0, 0, product.rows.div_ceil(stride), stride as isize);
        let summary = |(index, row): (usize, &[f32])| {
            let mut columns = vec![[0f32; 2]; product.depth];
            for tap in row.chunks(product.depth) {
                columns
                    .iter_mut()
                    .zip(tap)
                    .for_each(|([peak, sum], w)| (*peak, *sum) = (peak.max(w.abs()), *sum + w * w));
            }
            (product.group_of(index * stride), columns)
        };
        Self(rows.values::<f32>().chunks(product.columns()).enumerate().map(summary).collect())
    }

    /// The noise in the product's results as a share of their signal, with its input stretched by `factors`.
    fn noise(&self, draft: &Draft, product: &Product, factors: &[f32], roundings: usize) -> f32 {
        let spread = &draft.spreads[&product.input];
        let storage = draft.options.recipe.mode.integers().unwrap_or(tensmith_ir::DType::I8);
        let rounding = Grid::spanning(spread.range(), storage).scale.powi(2) / 12.0 * roundings.max(1) as f32;
        // With one scale for all weights, those of a stretched channel were small, and coarsely rounded.
        let rounding = if draft.options.per_tensor { rounding * MOST_STRETCH } else { rounding };
        let (mut noise, mut signal) = (0.0, f32::MIN_POSITIVE);
        for (group, columns) in &self.0 {
            let inputs = spread.channels.iter().zip(factors).skip(group * product.depth);
            let (mut peak, mut variance) = (0f32, 0.0);
            for (&[greatest, squares], (channel, factor)) in columns.iter().zip(inputs) {
                peak = peak.max(greatest / factor);
                variance += channel.variance() * factor * factor;
                noise += squares * (rounding / (factor * factor)).min(channel.power);
                signal += squares * channel.variance();
            }
            noise += (peak / 127.0).powi(2) / 12.0 * product.taps as f32 * variance;
        }
        noise / signal
    }
}
