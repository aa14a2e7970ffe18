//! Passes that change a module's structure and not its arithmetic, under the names that upstream gives them.
//!
//! They work on `tf`, `tf_executor`, `tf_device` and `tfl` ops as upstream's MLIR has them. What they may reorder is
//! told by [`State`].

mod dialect;
mod state;

use tensmith_ir::{Diagnostic, Module};

pub use self::state::{Resource, State};

/// A change to a whole module that keeps its results.
pub struct Pass {
    /// Its flag in `tensmith opt`, which is upstream's.
    pub name: &'static str,
    /// What it does.
    pub summary: &'static str,
    /// The names of its options. Each is off unless it is given.
    pub options: &'static [&'static str],
    /// Runs it, with whether each of the `options` is on.
    pub run: fn(&mut Module, &[bool]) -> Result<(), Diagnostic>,
}

/// A row's function takes the module, and then a `bool` for each option.
macro_rules! passes {
    ($(#[doc = $summary:literal] $name:literal $({$($option:literal),+})? => $run:path;)+) => {
        /// Every pass.
        pub const ALL: &[Pass] = &[$(Pass {
            name: $name,
            summary: $summary.trim_ascii(),
            options: &[$($($option),+)?],
            run: |module, on| {
                let mut _on = on.iter().copied();
                $run(module $($(, { _ = $option; _on.next().unwrap_or(false) })+)?)
            },
        }),+];
    };
}

passes! {
    /// Puts the ops of each graph's islands in its place.
    "tf-executor-to-functional-conversion" => lift;
}

fn lift(module: &mut Module) -> Result<(), Diagnostic> {
    tensmith_tensorflow::unwrap_executors(module);
    Ok(())
}
