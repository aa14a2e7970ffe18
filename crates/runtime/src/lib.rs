//! Runs the functions of a core module: hot ops on tuned kernels, and the rest on the reference evaluator.
//!
//! A [`Session`] makes a plan for each function and set of input shapes. Planning turns ops into nodes (`lower`),
//! merges neighbours (`fuse`), orders the steps of each region (`schedule`), and places their results (`memory`) and
//! whatever else they read (`traffic`).

mod bands;
mod buffer;
mod execute;
mod expand;
mod fuse;
mod in_floats;
mod lanes;
mod linear;
mod list_update;
mod loops;
mod lower;
mod lstm;
mod memory;
mod node;
mod overlap;
mod plain;
mod plan;
mod profile;
mod registers;
mod schedule;
mod session;
mod steered;
mod traffic;
mod weights;
mod widen;

pub use execute::{Observer, Watcher};
pub use profile::Layer;
pub use session::{Options, Reuse, RunError, Session};
pub use tensmith_kernels::Factors;
