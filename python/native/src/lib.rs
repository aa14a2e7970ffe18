//! `tensmith._native`: what the Python package needs of Rust. `python/tensmith/_native.pyi` has its types.

mod arrays;
mod commands;
mod contents;
mod errors;
mod ops;
mod session;
mod threads;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::commands::{compare_layers, cores, execute, main, merge_statistics, options_of, write_atomically};
    #[pymodule_export]
    use super::ops::op_table;
    #[pymodule_export]
    use super::session::{Session, Target, Value};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
