//! Clusters: the ops that are compiled together for one device, and the host's part beside them.

mod by_device;
mod dissolve;
mod enclose;
mod extract;
mod mark;
mod replicas;
mod replicated;
mod route;

use tensmith_ir::{Module, OpId};

pub use self::by_device::form_by_device;
pub use self::dissolve::dissolve_clusters;
pub use self::extract::extract_for_host;
pub use self::mark::mark_for_host;
pub use self::replicated::form_replicated;
pub use self::route::{bridge, form_around_calls};

const CLUSTER: &str = "tf_device.cluster";
const LAUNCH: &str = "tf_device.launch";
const PARALLEL: &str = "tf_device.parallel_execute";
const REPLICATE: &str = "tf_device.replicate";
const RETURN: &str = "tf_device.return";

/// Names the replicated computation that an op belongs to.
const REPLICATION: &str = "_replication_info";
/// The kind of device that an op is compiled for.
const DEVICE_TYPE: &str = "_xla_compile_device_type";
/// Marks an op of a cluster as the host's.
const OUTSIDE: &str = "_xla_outside_compilation";

/// The ops of one name that have a region, the innermost first.
fn all_named(module: &Module, name: &str) -> Vec<OpId> {
    let ops = module.walk(module.body()).into_iter().rev();
    ops.filter(|&op| module[op].name() == name && !module[op].regions().is_empty()).collect()
}
