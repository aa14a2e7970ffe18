//! What each target can run, and the rewrites that get a model there.
//!
//! A [`Target`] is a table. [`legalize`] looks each op up in it, and repairs what does not fit with other core ops, so
//! that one decomposition serves every front end and every target that needs it. A [`Device`] is a file that
//! narrows the table, and a [`Placement`] shares a model's ops out among several.

mod decompose;
mod device;
mod finish;
mod in_place;
mod initializer;
mod integer;
mod legalize;
mod litert;
mod need;
mod order;
mod partition;
mod repair;
mod repeated_read;
mod schedule;
mod stale_shape;
mod table;
mod versioned;
mod xla;

pub use device::{Condition, Device, Kind};
pub use finish::finish;
pub use integer::{IntegerKernel, Scaling};
pub use legalize::{Repair, legalize};
pub use litert::litert;
pub use need::Need;
pub use order::order_for_memory;
pub use partition::Placement;
pub use table::{Misfit, Operands, Support, Target};
pub use versioned::from_versioned_toml;
pub use xla::{xla, xla_holds};
