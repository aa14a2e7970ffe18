//! Passes that do not depend on the target.
//!
//! The structural ones ask only about roles, regions and effects, so they run on any dialect. The others are sets of
//! [rules](tensmith_ir::rewrite) on core ops.

mod control_flow;
mod cse;
mod dce;
mod freeze;
mod fuse;
pub mod host;
mod inline;
mod layout;
mod matching;
mod merge_branches;
mod merge_functions;
mod nan_checks;
mod simplify;
mod unit_axes;

use tensmith_ir::rewrite::{Remark, Rule, apply_rules};
use tensmith_ir::{Diagnostic, Module, refine_types};

pub use self::merge_branches::{Branches, merge_branches};

/// A change to a whole module that keeps its results.
pub struct Pass {
    /// Its name, which is also its flag in `tensmith opt`.
    pub name: &'static str,
    /// What it does.
    pub summary: &'static str,
    /// How it does so.
    pub work: Work,
}

/// How a [`Pass`] works.
pub enum Work {
    /// By one function.
    Whole(fn(&mut Module) -> Result<(), Diagnostic>),
    /// By applying rules until none is left.
    Rules(&'static [&'static [Rule]]),
}

impl Pass {
    /// Runs it, and notes each rule that applied or declined.
    pub fn run(&self, module: &mut Module, remarks: &mut Vec<Remark>) -> Result<(), Diagnostic> {
        match self.work {
            Work::Whole(run) => run(module)?,
            Work::Rules(rules) => apply_rules(module, module.body(), rules, remarks),
        }
        Ok(())
    }
}

macro_rules! passes {
    ($(#[doc = $summary:literal] $pass:ident = $name:literal: $work:expr;)+) => {
        $(#[doc = $summary] pub const $pass: Pass = Pass { name: $name, summary: $summary.trim_ascii(), work: $work };)+

        /// Every pass.
        pub const ALL: &[Pass] = &[$($pass),+];
    };
}

passes! {
    /// Puts each called function's body in place of the call.
    INLINE = "inline": Work::Whole(inline::run);
    /// Lets one function serve all signatures that compute the same thing.
    MERGE_FUNCTIONS = "merge-functions": Work::Whole(merge_functions::run);
    /// Turns the variables that nothing assigns into constants.
    FREEZE = "freeze": Work::Whole(freeze::run);
    /// Infers shapes, and folds the ops whose results are known.
    INFER = "infer": Work::Whole(infer);
    /// Takes decided branches, and drops the values that loops and branches carry for nothing.
    PRUNE_CONTROL_FLOW = "prune-control-flow": Work::Whole(control_flow::run);
    /// Makes one branch of those that test the same value.
    MERGE_BRANCHES = "merge-branches": Work::Whole(merge_branches::run);
    /// Merges equal ops.
    CSE = "cse": Work::Whole(cse::run);
    /// Erases the ops that nothing needs.
    DCE = "dce": Work::Whole(dce::run);
    /// Drops ops that do nothing, and recovers activations, softmax and norms from their formulas.
    SIMPLIFY = "simplify": Work::Rules(simplify::RULES);
    /// Drops what only tells NaNs apart or makes them, since integers have none.
    DROP_NAN_CHECKS = "drop-nan-checks": Work::Rules(&[nan_checks::RULES]);
    /// Moves transposes and axes of size 1 toward each other until they cancel.
    LAYOUT = "layout": Work::Rules(&[unit_axes::RULES, layout::RULES]);
    /// Folds biases, scales, batch norms, pads and activations into the ops beside them.
    FUSE = "fuse": Work::Rules(fuse::RULES);
    /// Turns the loops that are LSTMs into the fused op.
    FUSE_LSTM = "fuse-lstm": Work::Rules(&[fuse::lstm::RULES]);
}

fn infer(module: &mut Module) -> Result<(), Diagnostic> {
    module.functions().collect::<Vec<_>>().into_iter().try_for_each(|function| refine_types(module, function.body))
}
