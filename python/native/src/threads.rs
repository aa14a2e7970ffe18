//! Threads for one piece of work. Rayon's global pool would be dead in a process that is forked from this one.

use std::sync::Mutex;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// What a process's main thread usually has.
const STACK_BYTES: usize = 8 << 20;

/// A pool that no work is using, and the process that it lives in.
static IDLE: Mutex<Option<(u32, ThreadPool)>> = Mutex::new(None);

/// Lends `work` a pool of its own. A panic in what it spawns there is reported, and ends nothing else.
pub fn with_pool<T>(work: impl FnOnce(&ThreadPool) -> PyResult<T>) -> PyResult<T> {
    let (process, idle) = (std::process::id(), IDLE.lock().expect("no holder panics").take());
    let pool = match idle {
        Some((owner, pool)) if owner == process => pool,
        dead => {
            std::mem::forget(dead);
            let pool = ThreadPoolBuilder::new().stack_size(STACK_BYTES).panic_handler(drop).build();
            pool.map_err(|cause| PyRuntimeError::new_err(cause.to_string()))?
        }
    };
    let outcome = work(&pool);
    *IDLE.lock().expect("no holder panics") = Some((process, pool));
    outcome
}

/// Does `work` in such a pool, while other Python threads run.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    with_pool(|pool| Ok(py.detach(|| pool.install(work))))
}
