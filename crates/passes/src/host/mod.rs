//! Sharing one program between a device and its host, in any dialect.
//!
//! [`split`] moves some of a region's ops into another, and pairs each value that must cross with a send and a receive.
//! The two regions then run side by side. [`join`] makes one program of them again, which is how a pair is run.

mod join;
mod split;

pub use self::join::join;
pub use self::split::{Exchange, Purpose, Wiring, split};
