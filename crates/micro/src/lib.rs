//! Models for microcontrollers: where their tensors lie, the arena that TFLite Micro needs, and the file as C.

mod arena;
mod c_array;
mod overhead;
mod placing;

pub use arena::{Arena, PLAN_ENTRY};
pub use c_array::CArray;
pub use placing::{Buffer, Overlap, extent, tightest};
