//! Passes that change a module's structure and not its arithmetic, under the names that upstream gives them.
//!
//! They work on `tf`, `tf_executor`, `tf_device` and `tfl` ops as upstream's MLIR has them. What they may reorder is
//! told by [`State`].

mod cluster;
mod dialect;
mod state;

use tensmith_ir::{Diagnostic, Module};

pub use self::cluster::dissolve_clusters;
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
    /// Groups the ops that name one device into launches.
    "tf-device-cluster-formation" => cluster::form_by_device;
    /// Groups the ops of each computation for TPUs into a cluster, which runs once for each replica.
    "tf-tpu-cluster-formation" => cluster::form_replicated;
    /// Makes a cluster of each call that must be compiled.
    "tf-xla-cluster-formation" => cluster::form_around_calls;
    /// Marks the ops of each cluster that only a host can run.
    "tf-mark-ops-for-outside-compilation" => cluster::mark_for_host;
    /// Moves the marked ops of each cluster to its host, with paired sends and receives.
    "tf-extract-outside-compilation" => cluster::extract_for_host;
    /// Forms clusters and gives them hosts, if the module is replicated or uses a parameter server.
    "tf-xla-bridge" => cluster::bridge;
}

fn lift(module: &mut Module) -> Result<(), Diagnostic> {
    tensmith_tensorflow::unwrap_executors(module);
    Ok(())
}
