//! A session, behind a lock that Python's threads share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::MutexExt;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use tensmith::ir::OpError;
use tensmith::{Arrays, ConvertOptions, DType, Reuse, RunOptions, Source, Tensor};

use crate::arrays::{Life, array, dtype, tensor};
use crate::errors::OrRaise;
use crate::threads::detached;
use crate::{contents, ops};

#[pyclass(frozen)]
pub struct Session(Mutex<tensmith::Session>);

#[pyclass(frozen, from_py_object)]
#[derive(Clone, Copy)]
pub struct Value(pub tensmith::Value);

#[pyclass(frozen, from_py_object)]
#[derive(Clone, Copy)]
pub struct Target(tensmith::Target);

#[derive(FromPyObject)]
enum Place {
    Memory(PyBackedBytes),
    Path(PathBuf),
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python, place: Option<Place>, parts: Vec<OsString>, threads: usize, repeats: bool) -> PyResult<Self> {
        let options = RunOptions { threads, reuse: if repeats { Reuse::Repeated } else { Reuse::Once } };
        let open = || {
            let source: Source = match place {
                Some(Place::Memory(bytes)) => Bytes::from_owner(bytes).into(),
                Some(Place::Path(path)) => path.as_path().into(),
                None => return tensmith::Session::new(options),
            };
            tensmith::Session::open(source, &tensmith_cli::open_options(parts)?, options)
        };
        Ok(Self(detached(py, open)?.or_raise()?.into()))
    }

    fn call<'py>(
        &self,
        key: Option<&str>,
        positional: &Bound<'py, PyTuple>,
        named: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, session) = (named.py(), &mut *self.lock(named.py()));
        let (life, mut inputs) = (life(session), Vec::new());
        for (at, input) in positional.iter().enumerate() {
            inputs.push((format!("arr_{at}"), tensor(&input, life)?));
        }
        for (name, input) in named {
            inputs.push((name.extract()?, tensor(&input, life)?));
        }
        let (inputs, outputs) = (Arrays(inputs), PyDict::new(py));
        for (name, output) in py.detach(|| session.call(key, &inputs)).or_raise()?.0 {
            outputs.set_item(name, array(py, &output)?)?;
        }
        Ok(outputs)
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        feeds: Vec<(Value, Bound<PyAny>)>,
        fetches: Vec<Value>,
        targets: Vec<Target>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let session = &mut *self.lock(py);
        let feeds = feeds.iter().map(|(value, feed)| Ok((value.0, tensor(feed, life(session))?)));
        let (feeds, fetches) = (feeds.collect::<PyResult<Vec<_>>>()?, Vec::from_iter(fetches.iter().map(|it| it.0)));
        let targets = Vec::from_iter(targets.iter().map(|target| target.0));
        py.detach(|| session.run(&feeds, &fetches, &targets)).or_raise()?.iter().map(|it| array(py, it)).collect()
    }

    fn fork(&self, py: Python) -> Self {
        Self(self.lock(py).fork().into())
    }

    fn reset_state(&self, py: Python) {
        self.lock(py).reset_state();
    }

    fn reset_recurrent_state(&self, py: Python) {
        self.lock(py).reset_recurrent_state();
    }

    fn open_sizes(&self, py: Python) -> PyResult<()> {
        self.lock(py).open_sizes().or_raise()
    }

    fn register(&self, py: Python, name: &str, kernel: Py<PyAny>) {
        let call = move |py: Python, options: &[u8], operands: &[Tensor]| -> PyResult<Vec<Tensor>> {
            let operands = operands.iter().map(|operand| array(py, operand)).collect::<PyResult<Vec<_>>>()?;
            let results = kernel.bind(py).call1((PyBytes::new(py, options), operands))?;
            results.try_iter()?.map(|result| tensor(&result?, Life::Longer)).collect()
        };
        self.lock(py).register(name, move |options, operands| {
            Python::attach(|py| call(py, options, operands).map_err(|raised| OpError(raised.to_string())))
        });
    }

    fn summary(&self, py: Python) -> String {
        serde_json::json!(self.lock(py).summary()).to_string()
    }

    fn subgraphs<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<Bound<'py, PyDict>>>> {
        self.lock(py).contents().map(|all| all.iter().map(|it| contents::subgraph(py, it)).collect()).transpose()
    }

    fn tensor_entry<'py>(
        &self,
        py: Python<'py>,
        subgraph: usize,
        index: usize,
    ) -> PyResult<Option<Bound<'py, PyDict>>> {
        let session = self.lock(py);
        let entry = session.contents().and_then(|all| all.get(subgraph)?.tensors.get(index));
        entry.map(|entry| contents::tensor(py, entry)).transpose()
    }

    fn select(&self, py: Python, key: Option<&str>) -> PyResult<()> {
        self.lock(py).select(key).or_raise()
    }

    fn tensors(&self, py: Python) -> Vec<(String, Value)> {
        self.lock(py).tensors().into_iter().map(|(name, value)| (name, Value(value))).collect()
    }

    fn effects(&self, py: Python) -> Vec<Target> {
        self.lock(py).effects().into_iter().map(Target).collect()
    }

    /// Its element type, and its sizes if its rank is known.
    fn type_of(&self, py: Python, value: Value) -> (String, Option<Vec<Option<i64>>>) {
        let session = self.lock(py);
        let ty = session.type_of(value.0);
        (contents::dtype_name(ty.element()), ty.as_tensor().map(contents::sizes))
    }

    fn stored<'py>(&self, py: Python<'py>, value: Value) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.lock(py).constant(value.0).map(|constant| array(py, constant)).transpose()
    }

    fn input(&self, name: &str, descr: &Bound<PyArrayDescr>, sizes: Vec<Option<u32>>) -> PyResult<Value> {
        Ok(Value(self.lock(descr.py()).input(name, dtype(descr)?.unwrap_or(DType::String), &sizes)))
    }

    fn constant(&self, name: &str, held: &Bound<PyAny>) -> PyResult<Value> {
        let constant = tensor(held, Life::Longer)?;
        self.lock(held.py()).build(name, |builder| Ok(builder.constant(constant))).map(Value).or_raise()
    }

    fn variable(&self, name: &str, initial: &Bound<PyAny>) -> PyResult<Value> {
        let held = tensor(initial, Life::Longer)?;
        self.lock(initial.py()).variable(name, held).map(Value).or_raise()
    }

    fn emit(&self, name: &str, op: &str, fields: &Bound<PyDict>) -> PyResult<(Vec<Value>, Vec<Target>)> {
        let op = ops::new_op(op, fields)?;
        let (results, targets) = self.lock(fields.py()).build_with_effects(name, |b| ops::emit(b, op)).or_raise()?;
        Ok((results.into_iter().map(Value).collect(), targets.into_iter().map(Target).collect()))
    }

    fn export(
        &self,
        py: Python,
        path: PathBuf,
        inputs: Vec<Value>,
        outputs: Vec<(String, Value)>,
        targets: Vec<Target>,
    ) -> PyResult<()> {
        let (inputs, targets) =
            (Vec::from_iter(inputs.iter().map(|it| it.0)), Vec::from_iter(targets.iter().map(|it| it.0)));
        let outputs = Vec::from_iter(outputs.iter().map(|(name, value)| (name.as_str(), value.0)));
        let model = self.lock(py).export(&inputs, &outputs, &targets).or_raise()?;
        detached(py, || model.convert(&path, &ConvertOptions::default(), &mut |_| {}).map(drop))?.or_raise()
    }
}

impl Session {
    fn lock(&self, py: Python) -> MutexGuard<'_, tensmith::Session> {
        self.0.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }
}

fn life(session: &tensmith::Session) -> Life {
    if session.has_state() { Life::Longer } else { Life::Call }
}
