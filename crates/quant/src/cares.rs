//! The part of each tensor's range that its readers can tell apart. The rest may saturate at no cost: what a ReLU
//! drops, what a logistic function flattens, and what an attention mask pushes far below a row's peak.

use rustc_hash::FxHashMap;
use tensmith_ir::view::Reader;
use tensmith_ir::{DType, Module, Value};
use tensmith_ops::{
    Activation, Binary, BinaryKind, Gelu, Pool2D, PoolKind, Reduce, ReduceKind, Softmax, Unary, UnaryKind,
};

use crate::draft::Draft;
use crate::flow::{Kind, NodeId};
use crate::interval::Interval;
use crate::modes::Modes;

pub struct Cares {
    of_value: FxHashMap<Value, Interval>,
    /// By the node that reads a constant, since a constant is rounded anew for each.
    of_constant: FxHashMap<(NodeId, Value), Interval>,
}

impl Cares {
    pub fn new(draft: &Draft, modes: &Modes) -> Self {
        let mut cares = Self { of_value: FxHashMap::default(), of_constant: FxHashMap::default() };
        // What is carried around is read by nodes that come earlier.
        let (ops, carriers): (Vec<_>, Vec<_>) = draft.flow.ids().partition(|&id| draft.flow[id].kind == Kind::Op);
        for (_, value) in carriers.into_iter().flat_map(|id| &draft.flow[id].reads) {
            cares.of_value.insert(*value, Interval::ALL);
        }
        for id in ops.into_iter().rev() {
            let node = &draft.flow[id];
            let result = node.gives.iter().map(|&value| cares.of(value)).reduce(Interval::hull);
            let reader = Reading { draft, id, digits: digits(modes.integers(id)) };
            for &(at, value) in &node.reads {
                let care =
                    result.and_then(|result| reader.care(at.operand, result)).filter(|care| care.low <= care.high);
                let slot = match draft.module.constant(value) {
                    Some(_) => cares.of_constant.entry((id, value)).or_insert(Interval::EMPTY),
                    None => cares.of_value.entry(value).or_insert(Interval::EMPTY),
                };
                *slot = slot.hull(care.unwrap_or(Interval::ALL));
            }
        }
        cares
    }

    pub fn of(&self, value: Value) -> Interval {
        self.of_value.get(&value).copied().unwrap_or(Interval::ALL)
    }

    pub fn of_constant(&self, reader: NodeId, value: Value) -> Interval {
        self.of_constant.get(&(reader, value)).copied().unwrap_or(Interval::ALL)
    }
}

/// The `x` for which `exp(-x)` is lost in rounding a result that spans 1.
fn digits(storage: Option<DType>) -> f32 {
    if storage == Some(DType::I8) { 7.0 } else { 12.0 }
}

struct Reading<'a> {
    draft: &'a Draft<'a>,
    id: NodeId,
    digits: f32,
}

impl Reading<'_> {
    /// What matters of one operand, where just `result` matters of the results. `None` is everything.
    fn care(&self, at: u32, result: Interval) -> Option<Interval> {
        let (Draft { module, flow, spreads, .. }, digits) = (self.draft, self.digits);
        let (node, op) = (&flow[self.id], flow[self.id].op);
        let (operand, seen) = (module[op].operands()[at as usize], self.draft.range(node.gives[0]));
        let activation: Activation = Reader::new(module, op).field("", None).ok()?;
        let result = result.within(bounds(activation.range()?));
        let picks_greatest = || Some(Interval { low: result.low.max(seen?.low), ..result });
        if let Some(Unary { kind, .. }) = module.view(op) {
            match kind {
                UnaryKind::Logistic => Some(Interval::around_zero(digits)),
                UnaryKind::Tanh => Some(Interval::around_zero(digits / 2.0)),
                UnaryKind::Elu => Some(Interval::above(-digits)),
                UnaryKind::Exp => Some(Interval::above(seen?.high.ln() - digits)),
                _ => Some(result.within(bounds(kind.range()?))),
            }
        } else if let Some(Binary { kind, lhs, rhs, .. }) = module.view(op) {
            let other = if at == 0 { rhs } else { lhs };
            let plus = |terms: Interval| Interval::new(result.low - terms.high, result.high - terms.low);
            match kind {
                BinaryKind::Add => Some(plus(self.draft.range(other)?)),
                BinaryKind::Sub if at == 0 => Some(plus(self.draft.range(other)?.times(-1.0))),
                BinaryKind::Sub => Some(plus(self.draft.range(other)?).times(-1.0)),
                BinaryKind::Mul => match number(module, other) {
                    // A huge factor makes a mask, and is itself cut down.
                    Some(factor) => (1e-6..64.0).contains(&factor.abs()).then(|| result.times(factor.recip())),
                    None => self.closes_below(other, operand).map(Interval::above),
                },
                BinaryKind::Maximum => picks_greatest(),
                BinaryKind::Minimum => Some(Interval { high: result.high.min(seen?.high), ..result }),
                _ => None,
            }
        } else if let Some(Softmax { beta, .. }) = module.view(op) {
            let length = module.tensor_type(operand)?.shape.last()?.fixed().unwrap_or(1024) as f32;
            let low = spreads.get(&operand)?.least_peak? - (digits + length.ln()) / beta;
            (beta > 0.0).then_some(Interval::above(low))
        } else if module.is::<Gelu>(op) {
            Some(Interval::above(-(2.0 * digits).sqrt()))
        } else if matches!(module.view(op), Some(Pool2D { kind: PoolKind::Max, .. }))
            || matches!(module.view(op), Some(Reduce { kind: ReduceKind::Max, .. }))
        {
            picks_greatest()
        } else {
            // Ties among saturated elements would change the indices that such an op also gives.
            (node.moves() && node.gives.len() == module[op].results().len()).then_some(result)
        }
    }

    /// The `x` below which a `gate` that is a function of it is zero, as in swish and hard-swish.
    fn closes_below(&self, gate: Value, x: Value) -> Option<f32> {
        let module = &self.draft.module;
        let op = module.producer(gate)?;
        if let Some(Unary { kind: UnaryKind::Logistic, input }) = module.view(op) {
            return (input == x).then_some(-self.digits);
        }
        let Binary { kind, lhs, rhs, activation } = module.view(op)?;
        match (kind, number(module, rhs)?, activation) {
            (BinaryKind::Add, shift, Activation::Relu | Activation::Relu6) if lhs == x => Some(-shift),
            (BinaryKind::Mul, ..) => self.closes_below(lhs, x),
            _ => None,
        }
    }
}

fn bounds((low, high): (f64, f64)) -> Interval {
    Interval::new(low as f32, high as f32)
}

fn number(module: &Module, value: Value) -> Option<f32> {
    Some(module.constant(value)?.splat()?.values::<f32>()[0])
}
