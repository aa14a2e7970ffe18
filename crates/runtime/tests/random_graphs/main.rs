//! The runtime against the reference evaluator, on seeded random graphs of images.

mod bands;
mod draw;
mod floats;
mod lstms;
mod quantize;
mod quantized;
