//! What each target can run, and the rewrites that get a model there.
//!
//! A [`Target`] is a table. [`legalize`] looks each op up in it, and repairs what does not fit with other core ops, so
//! that one decomposition serves every front end and every target that needs it.

mod decompose;
mod finish;
mod in_place;
mod integer;
mod legalize;
mod litert;
mod need;
mod repair;
mod stale_shape;
mod table;
mod xla;

pub use finish::finish;
pub use integer::{IntegerKernel, Scaling};
pub use legalize::{Repair, legalize};
pub use litert::litert;
pub use need::Need;
pub use table::{Misfit, Operands, Support, Target};
pub use xla::xla;
