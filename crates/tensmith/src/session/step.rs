//! Runs of a part of the graph. Each choice of feeds, fetches and targets is cut out once, and planned like a model.

use rustc_hash::FxHashSet;
use tensmith_ir::{Module, OpId, Signature, SmolStr, Tensor, Value};
use tensmith_ops::CallOnce;

use super::{Session, Target, prepare};
use crate::arrays::typed_as;
use crate::model::DEFAULT_SIGNATURE;
use crate::{Error, Result};

/// How many a session keeps. Each has its own arena and packed weights.
const MAX_STEPS: usize = 8;

pub struct Step {
    cut: Cut,
    runtime: tensmith_runtime::Session,
}

#[derive(Clone, PartialEq)]
pub struct Cut {
    pub feeds: Vec<Value>,
    pub fetches: Vec<Value>,
    pub targets: Vec<Target>,
}

impl Step {
    pub fn fork(&self) -> Self {
        Self { cut: self.cut.clone(), runtime: self.runtime.fork() }
    }
}

impl Session {
    /// Computes the `fetches` from the `feeds`, and runs the `targets`. Only the ops that those need are run, in the
    /// order in which they were added. Any tensor may be fed, and then stands in for what would compute it.
    pub fn run(&mut self, feeds: &[(Value, Tensor)], fetches: &[Value], targets: &[Target]) -> Result<Vec<Tensor>> {
        let cut =
            Cut { feeds: feeds.iter().map(|feed| feed.0).collect(), fetches: fetches.into(), targets: targets.into() };
        let mut step = match self.steps.iter().position(|step| step.cut == cut) {
            Some(place) => self.steps.remove(place),
            None => {
                let module = self.cut_out(&cut, fetches.iter().map(|_| "fetch".into()).collect())?;
                Step { runtime: prepare(module, self.is_final, self.options, &self.custom_ops)?, cut }
            }
        };
        let typed = |(value, array): &(Value, Tensor)| {
            let refused = |cause| Error::Usage(format!("the feed for `{}` {cause}", self.name_of(*value)));
            typed_as(array, &self.module, *value).map_err(refused)
        };
        let outputs = feeds.iter().map(typed).collect::<Result<Vec<_>>>().and_then(|inputs| {
            let (function, _) = step.runtime.module().entry_points().next().expect("a cut has a signature");
            std::mem::swap(step.runtime.state_mut(), self.whole.state_mut());
            let outputs = step.runtime.run(function, &inputs);
            std::mem::swap(step.runtime.state_mut(), self.whole.state_mut());
            Ok(outputs?)
        });
        self.steps.drain(..self.steps.len().saturating_sub(MAX_STEPS - 1));
        self.steps.push(step);
        outputs
    }

    /// A copy of the module whose one signature takes the feeds, and gives the fetches as `outputs`. Its values keep
    /// their handles, by which recurrent state is kept.
    pub(super) fn cut_out(&self, cut: &Cut, outputs: Vec<SmolStr>) -> Result<Module> {
        let (needed, body, mut module) = (self.needed(cut)?, self.graph.body, Module::clone(&self.module));
        let (end, old_arguments) = (module.terminator(body).expect("a function has one"), module.arguments(body).len());
        module.set_operands(end, cut.fetches.iter().copied());
        for &fed in &cut.feeds {
            let argument = module.add_argument(body, module.ty(fed).without_symbols());
            module.replace_uses(fed, argument);
        }
        let unneeded = Vec::from_iter(module.ops(body).filter(|op| *op != end && !needed.contains(op)));
        unneeded.into_iter().rev().for_each(|op| module.erase(op));
        (0..old_arguments).rev().for_each(|index| module.remove_argument(body, index));
        let others = Vec::from_iter(module.entry_points().map(|(other, _)| other.op).filter(|&op| op != self.graph.op));
        others.into_iter().for_each(|other| module.erase(other));
        let inputs = cut.feeds.iter().map(|&fed| self.name_of(fed).into()).collect();
        self.graph.set_signatures(&mut module, &[Signature { key: DEFAULT_SIGNATURE.into(), inputs, outputs }]);
        Ok(module)
    }

    fn needed(&self, Cut { feeds, fetches, targets }: &Cut) -> Result<FxHashSet<OpId>> {
        let (module, body) = (&self.module, self.graph.body);
        let mut homes = feeds.iter().chain(fetches).map(|&value| module.home(value));
        if homes.any(|home| home != Some(body)) || targets.iter().any(|target| module[target.0].parent() != Some(body))
        {
            return Err(Error::Usage("a run can only use tensors of the signature that is selected".into()));
        } else if let Some((_, &twice)) = feeds.iter().enumerate().find(|(at, fed)| feeds[..*at].contains(fed)) {
            return Err(Error::Usage(format!("`{}` is fed twice", self.name_of(twice))));
        }
        let initializers = module.ops(body).filter(|&op| module.is::<CallOnce>(op));
        let mut ops = Vec::from_iter(targets.iter().map(|target| target.0).chain(initializers));
        let (mut needed, mut values) = (FxHashSet::default(), fetches.clone());
        loop {
            for value in values.drain(..).filter(|value| !feeds.contains(value)) {
                if self.is_input(value) {
                    return Err(Error::Usage(format!("the run needs `{}`; feed it", self.name_of(value))));
                }
                ops.extend(module.producer(value));
            }
            let Some(op) = ops.pop() else { return Ok(needed) };
            if needed.insert(op) {
                values.extend(module.inputs(op));
            }
        }
    }
}
