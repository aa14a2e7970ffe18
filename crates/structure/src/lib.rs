//! Passes that change a module's structure and not its arithmetic, under the names that upstream gives them.
//!
//! They work on `tf`, `tf_executor`, `tf_device` and `tfl` ops as upstream's MLIR has them. What they may reorder is
//! told by [`State`].

mod cluster;
mod control_flow;
mod dialect;
mod executor;
mod state;
mod symbols;
mod tac;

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
    "tf-executor-to-functional-conversion" => executor::lift_graphs;
    /// Merges the islands of each graph into as few as it allows.
    "tf-executor-island-coarsening" => executor::coarsen_islands;
    /// Gives each op an island of its own, with control edges for its effects.
    "tf-executor-break-up-islands" => executor::break_up_islands;
    /// Lets the turns of loops overlap, with a token for each chain of resources.
    "tf-executor-convert-control-to-data-outputs" {"composite-tpuexecute-side-effects"}
        => executor::convert_control_to_data;
    /// Gives branches and loops regions in place of functions.
    "tf-functional-control-flow-to-regions" {"allow-passthrough-args"} => control_flow::functions_to_regions;
    /// Gives branches and loops functions in place of regions.
    "tf-region-control-flow-to-functional" => control_flow::regions_to_functions;
    /// Makes one `tf.IfRegion` of those that test the same value.
    "tf-merge-control-flow" => control_flow::merge_control_flow;
    /// Turns the loops that only fill lists into maps, whose turns may run at once.
    "tf-mlrt-while-to-map-fn" => control_flow::while_to_map_fn;
    /// Makes a function of each run of `tfl` ops that are marked for one device.
    "tfl-raise-target-subgraphs" {"skip-raise-cpu-ops", "ignore-inference-type"} => tac::raise_target_subgraphs;
    /// Copies the constants that a function is called with into it.
    "tfl-fold-constants-to-subgraph" {"fold-all-constants"} => tac::fold_constants_to_subgraphs;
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
