//! The commands, run beside Python: it goes on handling signals and drawing progress meanwhile.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tensmith::{Data, Error, LayerSample, Model, Monitor, Statistics};
use tensmith_cli::{Caller, Output};

use crate::arrays::{Life, array, arrays};
use crate::errors::OrRaise;
use crate::threads::{detached, with_pool};

const TICK: Duration = Duration::from_millis(50);

/// Arrays by name, and whether each is one call.
type Samples<'py> = (Vec<(String, Bound<'py, PyAny>)>, bool);

#[pyfunction]
pub fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| tensmith_cli::main(arguments))
}

/// Unlike `os.cpu_count`, it heeds a container's limit.
#[pyfunction]
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[pyfunction]
pub fn options_of(command: &str) -> Vec<(String, bool)> {
    tensmith_cli::options_of(command)
}

/// Gives the command's text and its JSON. `tick` is told the stage and the sample now and then.
#[pyfunction]
pub fn execute(
    py: Python,
    arguments: Vec<OsString>,
    calibration: Option<Samples>,
    inputs: Option<Samples>,
    tick: Bound<PyAny>,
) -> PyResult<(String, String)> {
    let (calibration, inputs) = (calibration.map(data).transpose()?, inputs.map(data).transpose()?);
    let (monitor, stage) = (Monitor::default(), Arc::new(Mutex::new(String::new())));
    let ((sender, receiver), shared) = (channel(), (monitor.clone(), stage.clone()));
    let work = move || {
        let (monitor, stage) = shared;
        let progress = &mut |begun: &str| begun.clone_into(&mut stage.lock().expect("no holder panics"));
        sender.send(tensmith_cli::execute(arguments, Caller { calibration, inputs, monitor, progress })).ok();
    };
    let tick = || {
        let stage = stage.lock().expect("no holder panics").clone();
        tick.call1((stage, monitor.samples())).map(drop)
    };
    let Output { text, data } = with_pool(|pool| {
        pool.spawn(work);
        wait(py, receiver, &monitor, tick)?.or_raise()
    })?;
    Ok((text, data.to_string()))
}

/// An exception from a signal or from `tick` cancels the work, and is raised once that has cleared its files away. A
/// second is raised at once.
fn wait<T: Send>(py: Python, mut from: Receiver<T>, monitor: &Monitor, tick: impl Fn() -> PyResult<()>) -> PyResult<T> {
    let mut interruption = None;
    loop {
        let from = &mut from;
        match py.detach(move || from.recv_timeout(TICK)) {
            Ok(outcome) => return interruption.map_or(Ok(outcome), Err),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("tensmith failed; please report it"));
            }
            Err(RecvTimeoutError::Timeout) => {
                if let Err(raised) = py.check_signals().and_then(|()| tick()) {
                    monitor.cancel();
                    interruption.replace(raised).map_or(Ok(()), Err)?;
                }
            }
        }
    }
}

fn data((pairs, holds_calls): Samples) -> PyResult<Data> {
    Ok(if holds_calls { Data::from_calls } else { Data::from_arrays }(arrays(&pairs, Life::Call)?))
}

#[pyfunction]
pub fn write_atomically(py: Python, path: PathBuf, contents: &[u8]) -> PyResult<()> {
    py.detach(|| tensmith::write_bytes(&path, contents)).or_raise()
}

/// The merged statistics, and how many samples they come from.
#[pyfunction]
pub fn merge_statistics(py: Python, first: &[u8], others: Vec<PyBackedBytes>) -> PyResult<(Vec<u8>, u64)> {
    let merge = || {
        let mut merged = Statistics::read(first)?;
        others.iter().try_for_each(|other| merged.merge(&Statistics::read(other)?))?;
        let mut json = Vec::new();
        merged.write(&mut json).expect("a vector grows");
        Ok((json, merged.samples()))
    };
    py.detach(merge).map_err(Error::Usage).or_raise()
}

/// Shows `watcher` each quantized layer of each call: its name, the reference's values, its own, and their grid.
#[pyfunction]
pub fn compare_layers(py: Python, models: [PyBackedBytes; 2], samples: Samples, watcher: Py<PyAny>) -> PyResult<()> {
    let (samples, mut raised) = (data(samples)?, None);
    let mut show = |LayerSample { name, expected, found, element }: LayerSample| {
        let Some(grid) = element.quantized() else { return Ok(()) };
        let shown = Python::attach(|py| {
            watcher.call1(py, (name, array(py, &expected)?, array(py, found)?, grid.scales[0], grid.zero_points[0]))
        });
        raised = shown.err();
        if raised.is_some() { Err(Error::Cancelled) } else { Ok(()) }
    };
    let outcome = detached(py, || {
        let [reference, other] = models.map(|model| Model::read(Bytes::from_owner(model), &Default::default()));
        tensmith::compare_watched(&reference?, &other?, Some(&samples), &Monitor::default(), Some(&mut show))
    })?;
    raised.map_or_else(|| outcome.or_raise().map(drop), Err)
}
