//! Local rewrites, and the driver that applies them until none is left.
//!
//! A rule is a function on the typed view of one op, its root. It checks first, and gives a reason when it declines.
//! What it emits stays only if it succeeds, and takes the root's location.

use std::any::TypeId;
use std::ops::{Deref, DerefMut};

use rustc_hash::FxHashMap;

use crate::refine::refine_op;
use crate::{Builder, Location, Module, OpError, OpId, OpView, Region, Value, Values};

/// How far a rule may change results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Numerics {
    /// Not at all, but for the sign of a zero.
    Exact,
    /// By rounding: the new form is equal in real numbers.
    Rounding,
}

/// A rewrite of one kind of op. Make one with [`rule!`](crate::rule).
#[derive(Clone, Copy)]
pub struct Rule {
    /// The name of its function.
    pub name: &'static str,
    /// How far it may change results.
    pub numerics: Numerics,
    /// The view of its root.
    pub root: TypeId,
    /// Reads the root, and calls the function.
    pub apply: fn(&mut Rewriter) -> Rewrite,
}

/// Makes a [`Rule`] from a `fn(&mut Rewriter, View) -> Rewrite` and its [`Numerics`].
#[macro_export]
macro_rules! rule {
    ($function:ident, $numerics:ident) => {
        $crate::rewrite::Rule {
            name: stringify!($function),
            numerics: $crate::rewrite::Numerics::$numerics,
            root: $crate::rewrite::root_of($function),
            apply: |rw| {
                let root = rw.view(rw.root()).ok_or($crate::rewrite::Decline::NoMatch)?;
                $function(rw, root)
            },
        }
    };
}

/// The view that a rule's function takes.
pub const fn root_of<V: OpView>(_: fn(&mut Rewriter, V) -> Rewrite) -> TypeId {
    TypeId::of::<V>()
}

/// What a rule comes to: the values that replace the root's results, or why it does not apply.
pub type Rewrite = Result<Values, Decline>;

/// Why a rule does not apply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decline {
    /// The ops are not the rule's pattern at all.
    NoMatch,
    /// They are, but a precondition fails.
    Because(&'static str),
    /// An op that the rule reads or emits is not valid.
    Invalid(OpError),
}

impl From<OpError> for Decline {
    fn from(error: OpError) -> Self {
        Self::Invalid(error)
    }
}

/// A rule that applied, or that declined with a reason.
#[derive(Clone, Debug)]
pub struct Remark {
    /// The rule's name.
    pub rule: &'static str,
    /// How far it may change results.
    pub numerics: Numerics,
    /// The root's location.
    pub location: Location,
    /// Why it did not apply, if it did not.
    pub declined: Option<Decline>,
}

/// What a rule works with: a [`Builder`] ahead of the root, and checks that decline with `?`.
pub struct Rewriter<'m> {
    builder: Builder<'m>,
    root: OpId,
}

impl Rewriter<'_> {
    /// The op to replace.
    pub fn root(&self) -> OpId {
        self.root
    }

    /// The root's first result.
    pub fn result(&self) -> Value {
        self[self.root].results()[0]
    }

    /// The op that defines a value, which must be a `V` and not quantized.
    pub fn producer<V: OpView>(&self, value: Value) -> Result<V, Decline> {
        let op = Module::producer(self, value).filter(|&op| !self.is_quantized(op));
        op.and_then(|op| self.view(op)).ok_or(Decline::NoMatch)
    }

    /// Whether just one operand reads a value, so that its producer dies with that reader.
    pub fn has_one_use(&self, value: Value) -> bool {
        self.uses(value).len() == 1
    }

    /// Declines silently unless the ops are the rule's pattern.
    pub fn matches(&self, condition: bool) -> Result<(), Decline> {
        if condition { Ok(()) } else { Err(Decline::NoMatch) }
    }

    /// Declines with a reason unless a precondition holds.
    pub fn require(&self, condition: bool, otherwise: &'static str) -> Result<(), Decline> {
        if condition { Ok(()) } else { Err(Decline::Because(otherwise)) }
    }

    /// Succeeds, with `value` in place of the root's one result.
    pub fn replace_root(&self, value: Value) -> Rewrite {
        Ok(Values::from_slice(&[value]))
    }

    /// Succeeds, with a new op in place of the root.
    pub fn replace_root_with(&mut self, view: impl OpView) -> Rewrite {
        Ok(self.emit_all(view)?)
    }
}

impl<'m> Deref for Rewriter<'m> {
    type Target = Builder<'m>;

    fn deref(&self) -> &Builder<'m> {
        &self.builder
    }
}

impl DerefMut for Rewriter<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

/// Tries one rewrite on one op. On success the op is replaced, and the new ops are given in order.
pub fn attempt(
    module: &mut Module,
    op: OpId,
    rewrite: impl FnOnce(&mut Rewriter) -> Rewrite,
) -> Result<Vec<OpId>, Decline> {
    let first_new = module.op_bound();
    let outcome = rewrite(&mut Rewriter { builder: Builder::before(module, op), root: op });
    let new: Vec<OpId> = module.ops_since(first_new).collect();
    match outcome {
        Ok(values) => {
            for (old, &value) in Values::from_slice(module[op].results()).into_iter().zip(&values) {
                keep_type(module, old, value);
            }
            module.replace(op, &values);
            Ok(new)
        }
        Err(decline) => {
            new.into_iter().rev().for_each(|op| module.erase(op));
            Err(decline)
        }
    }
}

/// Lets a replacement keep whatever was known of the value that it replaces.
fn keep_type(module: &mut Module, old: Value, new: Value) {
    let Some(found) = module.tensor_type(new) else { return };
    let Some(refined) = module.ty(old).refined_by(found) else {
        panic!("a rewrite replaced {:?} with {found}", module.ty(old));
    };
    // An older value may flow where the replaced one did not, and where its type need not hold.
    if new > old && module.constant(new).is_none() {
        module.set_type(new, refined);
    }
}

/// Applies `rules` to the ops of a region, at any depth, until none applies. On the way it folds constants and erases
/// dead ops. Of the rules for one op, the first that applies wins. All decline a quantized op.
pub fn apply_rules(module: &mut Module, region: Region, rules: &[&[Rule]], remarks: &mut Vec<Remark>) {
    let mut by_root: FxHashMap<TypeId, Vec<&Rule>> = FxHashMap::default();
    for rule in rules.iter().copied().flatten() {
        by_root.entry(rule.root).or_default().push(rule);
    }
    let mut work = Worklist::default();
    work.push_all(module.walk(region));
    while let Some(op) = work.pop() {
        if module[op].parent().is_none() {
            continue;
        }
        let operands = Values::from_slice(module[op].operands());
        let readers: Vec<OpId> = module[op].results().iter().flat_map(|&v| module.uses(v)).map(|at| at.op).collect();
        let new = if module.is_dead(op) {
            module.erase(op);
            Some(Vec::new())
        } else if operands.iter().all(|&operand| module.constant(operand).is_some()) && folds(module, op) {
            Some(Vec::new())
        } else {
            let rules = module[op].def().semantics.as_ref().and_then(|semantics| by_root.get(&semantics.view));
            rules.into_iter().flatten().find_map(|rule| try_and_remark(module, op, rule, remarks))
        };
        if let Some(new) = new {
            work.push_all(readers);
            work.push_all(new);
            release(module, operands, &mut work);
        }
    }
}

fn folds(module: &mut Module, op: OpId) -> bool {
    module[op].regions().is_empty() && matches!(refine_op(module, op), Ok(Some(_)))
}

fn try_and_remark(module: &mut Module, op: OpId, rule: &Rule, remarks: &mut Vec<Remark>) -> Option<Vec<OpId>> {
    let outcome = attempt(module, op, |rw| {
        rw.require(!rw.is_quantized(op), "it is quantized, and so also rescales")?;
        (rule.apply)(rw)
    });
    let declined = outcome.as_ref().err().cloned();
    if declined != Some(Decline::NoMatch) {
        let location = module[op].location().clone();
        remarks.push(Remark { rule: rule.name, numerics: rule.numerics, location, declined });
    }
    outcome.ok()
}

/// Erases the ops that only an erased op read. A value that is down to one reader may now fuse with it.
fn release(module: &mut Module, mut values: Values, work: &mut Worklist) {
    while let Some(value) = values.pop() {
        match (module.producer(value), module.uses(value)) {
            (Some(op), []) if module[op].parent().is_some() && module.is_dead(op) => {
                values.extend_from_slice(module[op].operands());
                module.erase(op);
            }
            (_, &[only]) => work.push_all([only.op]),
            _ => {}
        }
    }
}

/// Ops to visit, each at most once at a time.
#[derive(Default)]
struct Worklist {
    stack: Vec<OpId>,
    queued: Vec<bool>,
}

impl Worklist {
    /// Queues ops so that the first is visited next. One that is already queued keeps its place.
    fn push_all(&mut self, ops: impl IntoIterator<Item = OpId, IntoIter: DoubleEndedIterator>) {
        for op in ops.into_iter().rev() {
            if self.queued.len() <= op.index() {
                self.queued.resize(op.index() + 1, false);
            }
            if !std::mem::replace(&mut self.queued[op.index()], true) {
                self.stack.push(op);
            }
        }
    }

    fn pop(&mut self) -> Option<OpId> {
        self.stack.pop().inspect(|op| self.queued[op.index()] = false)
    }
}
