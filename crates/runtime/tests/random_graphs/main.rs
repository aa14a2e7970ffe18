//! The runtime against the reference evaluator, on seeded random graphs of images.

mod draw;
mod floats;
mod lstms;
mod quantized;
