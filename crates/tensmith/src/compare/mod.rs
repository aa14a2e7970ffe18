//! Measures how far one model's results are from another's.

mod fidelity;

pub use self::fidelity::Fidelity;
