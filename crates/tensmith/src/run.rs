//! Running a model on tensmith's own runtime.

use std::time::{Duration, Instant};

use serde::Serialize;
use tensmith_ir::{Function, Signature, Tensor};
use tensmith_runtime::{Options, Reuse, Session};

use crate::model::find_signature;
use crate::pipeline::Pipeline;
use crate::{Arrays, Error, Format, Model, Result};

/// The fewest runs that a [`Latency`] is made of.
const MIN_RUNS: usize = 5;

/// One signature of a model, ready to run. Its variables keep their values from run to run.
pub struct Runner {
    session: Session,
    function: Function,
    signature: Signature,
}

/// How long one inference takes, after warm-up.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Latency {
    pub median_ms: f64,
    pub min_ms: f64,
    pub max_ms: f64,
    pub runs: usize,
    /// The instruction set of the kernels.
    pub isa: &'static str,
}

impl Model {
    /// Prepares the signature `key`, or else `serving_default`, or else the first.
    pub fn into_runner(mut self, key: Option<&str>, threads: usize, reuse: Reuse) -> Result<Runner> {
        if self.format != Format::Tflite {
            Pipeline::new(&mut |_| {}).optimize(&mut self.module)?;
        }
        let (function, signature) = find_signature(&self.module, key)?;
        Ok(Runner { session: Session::new(self.module, Options { threads, reuse })?, function, signature })
    }
}

impl Runner {
    /// Runs once. Inputs go by name, or by position as `arr_0`, `arr_1`; outputs come in order, under their names.
    pub fn run(&mut self, inputs: &Arrays) -> Result<Arrays> {
        let inputs = self.feed(Some(inputs))?;
        let outputs = self.session.run(self.function, &inputs)?;
        Ok(self.signature.outputs.iter().map(|name| name.to_string()).zip(outputs).collect())
    }

    /// Times runs for about `duration`, on `inputs` or on drawn ones.
    pub fn bench(&mut self, inputs: Option<&Arrays>, duration: Duration) -> Result<Latency> {
        let inputs = self.feed(inputs)?;
        let mut timed_run = || {
            let start = Instant::now();
            self.session.run(self.function, &inputs).map(|_| start.elapsed().as_secs_f64() * 1e3)
        };
        // The first run plans and packs the weights; the second finds the caches as all later ones will.
        timed_run().and_then(|_| timed_run())?;
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < MIN_RUNS || start.elapsed() < duration {
            times.push(timed_run()?);
        }
        times.sort_by(f64::total_cmp);
        let (runs, isa) = (times.len(), self.session.isa());
        Ok(Latency { median_ms: times[runs / 2], min_ms: times[0], max_ms: times[runs - 1], runs, isa })
    }

    fn feed(&self, inputs: Option<&Arrays>) -> Result<Vec<Tensor>> {
        let module = self.session.module();
        match inputs {
            Some(arrays) => arrays.feed(module, self.function, &self.signature),
            None if module
                .arguments(self.function.body)
                .iter()
                .all(|&input| module.tensor_type(input).is_some_and(|ty| ty.shape.is_fixed())) =>
            {
                crate::verify::draws(module, self.function)
                    .next()
                    .ok_or_else(|| Error::Usage("an input is too large to draw".into()))
            }
            None => Err(Error::Usage("an input has an open size; give `--inputs` or `--input-shape`".into())),
        }
    }
}
