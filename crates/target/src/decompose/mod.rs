//! Decompositions: rules that express one core op in others. None leads back to the op that it starts from.

mod elementwise;
mod special;

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};

const RULES: &[&[Rule]] = &[elementwise::RULES, special::RULES];

/// Applies the first decomposition that fits the root.
pub fn apply(rw: &mut Rewriter) -> Rewrite {
    let view = rw[rw.root()].def().semantics.as_ref().ok_or(Decline::NoMatch)?.view;
    let mut outcomes = RULES.iter().copied().flatten().filter(|rule| rule.root == view).map(|rule| (rule.apply)(rw));
    outcomes.find(|outcome| *outcome != Err(Decline::NoMatch)).unwrap_or(Err(Decline::NoMatch))
}
