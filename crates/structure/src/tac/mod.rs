//! Target-aware conversion, on `tfl` ops that are marked with the device that is to run them.

mod fold;
mod raise;

pub use self::fold::fold_constants_to_subgraphs;
pub use self::raise::raise_target_subgraphs;

/// The attribute that a subgraph shares with its calls, and with its versions for other devices.
const INTERFACE: &str = "tac.interface_name";
