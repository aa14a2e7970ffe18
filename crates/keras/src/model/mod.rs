//! A model as its file describes it: a tree of layers, in one form for both versions of Keras.

mod item;
mod json;
mod layer;
mod variables;
mod wiring;

pub use item::{Dict, Flow, FromItem, Item, Link};
pub use layer::{Layer, Saved};
pub use variables::{Role, Variable};
pub use wiring::{Port, Wiring};
