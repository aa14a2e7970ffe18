//! Makes names unique while changing as few as can be.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::SmolStr;

/// Of equal `names`, the one whose index comes first in `precedence` stays, and the others get `joint` and a number.
/// `precedence` must give every index, and may repeat some.
pub fn make_unique(names: &mut [SmolStr], joint: char, precedence: impl Iterator<Item = usize>) {
    let mut taken = FxHashSet::default();
    let mut stays = vec![false; names.len()];
    precedence.for_each(|index| stays[index] |= taken.insert(names[index].clone()));

    let mut suffixes = FxHashMap::<SmolStr, usize>::default();
    for (name, _) in names.iter_mut().zip(stays).filter(|&(_, stays)| !stays) {
        let suffix = suffixes.entry(name.clone()).or_default();
        *name = loop {
            *suffix += 1;
            let numbered = SmolStr::from(format!("{name}{joint}{suffix}"));
            if taken.insert(numbered.clone()) {
                break numbered;
            }
        };
    }
}
