//! The mode of each node: the one that was asked for, unless integers cannot do its work or would ruin it.

use tensmith_ir::{DType, op_error};
use tensmith_target::Scaling;

use crate::draft::Draft;
use crate::flow::{Kind, NodeId};
use crate::{Error, Mode, Reason, Result, fragile};

/// The share of a model's multiplications that may be left in floats for accuracy's sake.
const SPARE_WORK: f64 = 0.15;

pub struct Modes {
    asked: Vec<Mode>,
    /// Whether a rule of the recipe names the node, whose mode then stands.
    is_ruled: Vec<bool>,
    /// Why a node is wider than was asked, other than through its neighbours.
    widened: Vec<Option<Reason>>,
    settled: Vec<(Mode, Option<Reason>)>,
    /// Whether fragile ops compute in floats, which is faster than `int16`. They do not where floats are forbidden,
    /// or where that would leave nothing to quantize.
    widens_to_float: bool,
    has_products: bool,
    spare_work: f64,
}

/// How wide a node's results are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Width {
    /// It passes on only inputs and constants, which have any width that their readers like.
    Open,
    Int8,
    Int16,
    /// As was asked.
    Float,
    /// Wider than was asked: floats, or where those are forbidden, `int16`.
    Island,
}

impl Modes {
    pub fn new(draft: &Draft) -> Self {
        let Draft { module, flow, recipe, .. } = draft;
        let rulings = recipe.rulings(flow.nodes.iter().map(|node| &module[node.op]));
        let has_products = flow.ids().any(|id| draft.is_product(id));
        let mut modes = Self {
            asked: rulings.iter().map(|ruling| ruling.unwrap_or(recipe.mode)).collect(),
            is_ruled: flow.ids().map(|id| rulings[id].is_some() && flow[id].kind == Kind::Op).collect(),
            widened: vec![None; flow.nodes.len()],
            settled: Vec::new(),
            widens_to_float: !draft.options.integer_only && has_products,
            has_products,
            spare_work: SPARE_WORK * flow.ids().map(|id| draft.work(id)).sum::<f64>(),
        };
        let is_left_out = |&id: &NodeId| {
            let (Kind::Input(name), Some(inputs)) = (&flow[id].kind, &recipe.inputs) else { return false };
            !inputs.iter().any(|listed| listed == name)
        };
        let passes_on = |id| flow.after(id).filter(move |_| flow[id].moves() || is_left_out(&id));
        for (id, _) in flow.reach(flow.ids().filter(is_left_out), passes_on).iter().enumerate().filter(|it| *it.1) {
            modes.widened[id] = Some(Reason::FloatInput);
        }
        for id in flow.ids() {
            if let Some(&reason) = draft.widened.get(&flow[id].op) {
                modes.widen(draft, id, reason);
            }
        }
        fragile::widen_by_structure(draft, &mut modes);
        modes.settle(draft);
        modes
    }

    pub fn of(&self, id: NodeId) -> Mode {
        self.settled[id].0
    }

    /// The type that a node computes in, unless that is float.
    pub fn integers(&self, id: NodeId) -> Option<DType> {
        self.of(id).integers()
    }

    pub fn asked(&self, id: NodeId) -> Mode {
        self.asked[id]
    }

    /// Whether a rule of the recipe names a node.
    pub fn is_ruled(&self, id: NodeId) -> bool {
        self.is_ruled[id]
    }

    /// Whether a node is in integers, and no wider than was asked.
    pub fn is_narrow(&self, id: NodeId) -> bool {
        self.integers(id).is_some() && self.reason(id).is_none()
    }

    /// Whether fragile ops go to floats, and not to `int16`.
    pub fn widens_to_float(&self) -> bool {
        self.widens_to_float
    }

    /// The multiplications that may still be left in floats.
    pub fn spare_work(&self) -> f64 {
        self.spare_work
    }

    /// Why a node is wider than was asked.
    pub fn reason(&self, id: NodeId) -> Option<Reason> {
        self.settled[id].1
    }

    /// Makes a node wider once the modes are [settled](Self::settle), and says whether that is new and allowed.
    pub fn widen(&mut self, draft: &Draft, id: NodeId, reason: Reason) -> bool {
        if reason.is_binding() {
            return !self.widened[id].replace(reason).is_some_and(Reason::is_binding);
        }
        let work = draft.work(id);
        let is_allowed = !self.is_ruled[id] && self.widened[id].is_none() && work <= self.spare_work;
        if is_allowed {
            (self.widened[id], self.spare_work) = (Some(reason), self.spare_work - work);
        }
        is_allowed
    }

    /// Lets nodes that only move elements take the width of those. And beside wider ops, it lets all but products
    /// stay wide: rounding there would gain no time.
    pub fn settle(&mut self, draft: &Draft) {
        let flow = &draft.flow;
        self.settled = flow.ids().map(|id| self.alone(draft, id)).collect();
        let widths = self.widths(draft);
        for id in flow.ids().filter(|&id| flow[id].kernel.is_some()) {
            let (mode, reason) = self.settled[id];
            self.settled[id] = match widths[id] {
                Width::Int8 => (Mode::Int8, None),
                Width::Int16 => (Mode::Int16, reason),
                Width::Island if draft.options.integer_only => match flow[id].kernel {
                    Some(kernel) if mode == Mode::Int8 && kernel.takes_int16 => {
                        (Mode::Int16, Some(Reason::BesideWider))
                    }
                    _ => (mode, reason),
                },
                Width::Float | Width::Island if mode.integers().is_some() => (Mode::Dynamic, Some(Reason::BesideWider)),
                _ => (mode, reason),
            };
        }
    }

    /// Each node's width, once those have spread to its readers, and then back to what is still open.
    fn widths(&self, draft: &Draft) -> Vec<Width> {
        let flow = &draft.flow;
        let follows = |id: NodeId| flow[id].moves() && !self.is_ruled[id];
        let mut widths: Vec<Width> = flow.ids().map(|id| self.own_width(draft, id)).collect();
        let grows = self.has_products && !flow.is_trained();
        let may_join = |id: NodeId| {
            let is_free = flow[id].kernel.is_some() && !self.is_ruled[id] && self.asked[id].integers().is_some();
            grows && is_free && !draft.is_product(id)
        };
        let with_kernel = |id: NodeId, width| match flow[id].kernel {
            Some(kernel) if width == Width::Int16 && !kernel.takes_int16 && draft.options.integer_only => Width::Int8,
            Some(kernel) if width == Width::Int16 && !kernel.takes_int16 => Width::Island,
            _ => width,
        };
        until_steady(flow.ids(), &mut widths, |id, widths| {
            let read = flow.before(id).map(|giver| widths[giver]).max().unwrap_or(Width::Open);
            if follows(id) || (read == Width::Island && may_join(id)) { with_kernel(id, read) } else { Width::Open }
        });
        let is_open: Vec<bool> = flow.ids().map(|id| widths[id] == Width::Open && follows(id)).collect();
        until_steady(flow.ids().rev(), &mut widths, |id, widths| {
            let wanted = flow.after(id).map(|reader| widths[reader]);
            match wanted.clone().min() {
                _ if is_open[id] => with_kernel(id, wanted.max().unwrap_or(Width::Open)),
                Some(Width::Island) if may_join(id) && !follows(id) => Width::Island,
                _ => Width::Open,
            }
        });
        widths
    }

    /// A node's mode, whatever its neighbours' are.
    fn alone(&self, draft: &Draft, id: NodeId) -> (Mode, Option<Reason>) {
        let (node, asked, reason) = (&draft.flow[id], self.asked[id], self.widened[id]);
        let has_kernel = |mode| node.kernel.is_some_and(|kernel| mode == Mode::Int8 || kernel.takes_int16);
        let must_be_integer = draft.options.integer_only && node.kernel.is_some();
        match reason {
            _ if matches!(node.kind, Kind::Input(_) | Kind::Output | Kind::Rounds(_) | Kind::Restores(_)) => {
                (Mode::Float, None)
            }
            Some(cause) if cause.is_binding() && asked.integers().is_some() => (Mode::Dynamic, reason),
            _ if asked.integers().is_none() => (asked, None),
            Some(Reason::FloatInput) => (Mode::Float, reason),
            // Where floats are allowed, a cast to them is as quick, and cannot wrap around.
            _ if node.scaling() == Some(Scaling::Counts) && must_be_integer => (Mode::Int16, None),
            _ if node.scaling() == Some(Scaling::Counts) => (Mode::Dynamic, Some(Reason::NoKernel)),
            _ if !has_kernel(asked) && must_be_integer => (Mode::Int8, None),
            _ if !has_kernel(asked) => (Mode::Dynamic, Some(Reason::NoKernel)),
            None => (asked, None),
            Some(Reason::Discrete) if !must_be_integer => (Mode::Dynamic, reason),
            Some(reason) if has_kernel(Mode::Int16) && (reason == Reason::Recurrent || !self.widens_to_float) => {
                (Mode::Int16, Some(reason).filter(|_| asked == Mode::Int8))
            }
            Some(_) if must_be_integer || !self.widens_to_float => (asked, None),
            // A hybrid product would round its input.
            Some(Reason::Steep) if draft.is_product(id) => (Mode::Float, reason),
            Some(_) => (Mode::Dynamic, reason),
        }
    }

    fn own_width(&self, draft: &Draft, id: NodeId) -> Width {
        let (node, (mode, reason)) = (&draft.flow[id], self.settled[id]);
        let follows = node.moves() && !self.is_ruled[id] && self.widened[id].is_none();
        match (&node.kind, mode.integers()) {
            (Kind::Rounds(grid) | Kind::Restores(grid), _) if grid.storage == DType::I16 => Width::Int16,
            (Kind::Rounds(_) | Kind::Restores(_), _) => Width::Int8,
            (Kind::Input(_) | Kind::Output, _) => Width::Open,
            _ if follows && reason.is_none() => Width::Open,
            (_, Some(DType::I8)) => Width::Int8,
            (_, Some(_)) if reason.is_some_and(|reason| reason != Reason::Recurrent) && self.has_products => {
                Width::Island
            }
            (_, Some(_)) => Width::Int16,
            (_, None) if reason.is_some() => Width::Island,
            (_, None) => Width::Float,
        }
    }

    /// Refuses the ops that compute in floats.
    pub fn require_integers(&self, draft: &Draft) -> Result<()> {
        let computes = |id: NodeId| matches!(draft.flow[id].kind, Kind::Op | Kind::Variable(_));
        let in_floats = draft.flow.ids().filter(|&id| computes(id) && self.integers(id).is_none());
        let (own, followers): (Vec<_>, Vec<_>) =
            in_floats.partition(|&id| self.reason(id) != Some(Reason::BesideWider));
        let fault = |id: NodeId| {
            let cause = self.reason(id).map_or("the recipe leaves it in float".into(), |reason| reason.to_string());
            draft.module.diagnose(draft.flow[id].op, op_error!("{cause}"))
        };
        let faults: Vec<_> = if own.is_empty() { followers } else { own }.into_iter().map(fault).collect();
        if faults.is_empty() { Ok(()) } else { Err(Error::NotInteger(faults)) }
    }
}

/// Raises each width to the `least` that it must have, until all have theirs.
fn until_steady(
    ids: impl Iterator<Item = NodeId> + Clone,
    widths: &mut [Width],
    least: impl Fn(NodeId, &[Width]) -> Width,
) {
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for id in ids.clone() {
            let least = least(id, widths);
            has_changed |= least > widths[id];
            widths[id] = widths[id].max(least);
        }
    }
}
