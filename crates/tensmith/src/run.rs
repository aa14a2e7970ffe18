//! Running and timing one signature of a model.

use std::time::{Duration, Instant};

use serde::Serialize;
use tensmith_ir::{Function, Module, Signature, Tensor};
use tensmith_runtime::{Factors, Layer, Options, Reuse};

use crate::summary::bare;
use crate::{Arrays, Error, Model, Result, Session};

/// The fewest runs that a [`Latency`] is made of.
const MIN_RUNS: usize = 5;

/// One signature of a model, ready to run. Its variables keep their values from run to run.
pub struct Runner {
    session: Session,
    key: Option<String>,
    threads: usize,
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

/// The cost of one kernel, which may do the work of several ops.
#[derive(Clone, Debug, Serialize)]
pub struct KernelCost {
    /// The name of its last op's layer.
    pub layer: String,
    /// Its ops, in order.
    pub ops: Vec<String>,
    /// Its own name, such as `winograd`. That of the reference evaluator is `reference`.
    pub kernel: &'static str,
    /// The shape of its result.
    pub shape: Vec<usize>,
    /// How often it runs in one inference.
    pub calls: u64,
    /// Its median time in one inference.
    pub ms: f64,
    /// Those of a plain sum, in one inference.
    pub multiply_adds: u64,
    /// Their rate, as a share of what all the threads could do at best. Winograd's algorithm can pass 1.
    pub share_of_peak: Option<f64>,
}

impl Model {
    /// Prepares the signature `key`, or else `serving_default`, or else the first.
    pub fn into_runner(self, key: Option<&str>, threads: usize, reuse: Reuse) -> Result<Runner> {
        let mut session = Session::of(self, Options { threads, reuse })?;
        session.select(key)?;
        Ok(Runner { session, key: key.map(Into::into), threads })
    }
}

impl Runner {
    /// Runs once. Inputs go by name, or by position as `arr_0`, `arr_1`; outputs come in order, under their names.
    pub fn run(&mut self, inputs: &Arrays) -> Result<Arrays> {
        self.session.call(self.key.as_deref(), inputs)
    }

    /// Times runs for about `duration`, on `inputs` or on drawn ones.
    pub fn bench(&mut self, inputs: Option<&Arrays>, duration: Duration) -> Result<Latency> {
        let (runtime, &(function, ref signature)) = self.session.entry(self.key.as_deref())?;
        let inputs = given_or_drawn(inputs, runtime.module(), function, signature)?;
        let mut timed_run = || {
            let start = Instant::now();
            runtime.run(function, &inputs).map(|_| start.elapsed().as_secs_f64() * 1e3)
        };
        // The first run plans and packs the weights; the second finds the caches as all later ones will.
        timed_run().and_then(|_| timed_run())?;
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < MIN_RUNS || start.elapsed() < duration {
            times.push(timed_run()?);
        }
        times.sort_by(f64::total_cmp);
        let (runs, isa) = (times.len(), runtime.isa());
        Ok(Latency { median_ms: times[runs / 2], min_ms: times[0], max_ms: times[runs - 1], runs, isa })
    }

    /// Times each kernel in the same way.
    pub fn profile(&mut self, inputs: Option<&Arrays>, duration: Duration) -> Result<Vec<KernelCost>> {
        let (runtime, &(function, ref signature)) = self.session.entry(self.key.as_deref())?;
        let inputs = given_or_drawn(inputs, runtime.module(), function, signature)?;
        let layers = runtime.profile(function, &inputs, duration)?;
        let peaks =
            [Factors::Floats, Factors::Bytes, Factors::Halves].map(|it| (it, runtime.peak(it) * self.threads as f64));
        let cost = |Layer { ops, kernel, shape, calls, time, multiply_adds, factors }: Layer| {
            let peak = peaks.iter().find(|(own, _)| Some(*own) == factors && multiply_adds > 0);
            KernelCost {
                layer: ops.last().map_or(String::new(), |(_, location)| location.to_string()),
                ops: ops.iter().map(|(name, _)| bare(name).into()).collect(),
                ms: time.as_secs_f64() * 1e3,
                share_of_peak: peak.map(|(_, peak)| multiply_adds as f64 / time.as_secs_f64() / peak),
                kernel,
                shape,
                calls,
                multiply_adds,
            }
        };
        Ok(layers.into_iter().map(cost).collect())
    }
}

fn given_or_drawn(
    given: Option<&Arrays>,
    module: &Module,
    function: Function,
    signature: &Signature,
) -> Result<Vec<Tensor>> {
    let is_fixed = |&input| module.tensor_type(input).is_some_and(|ty| ty.shape.is_fixed());
    match given {
        Some(arrays) => arrays.feed(module, function, signature),
        None if module.arguments(function.body).iter().all(is_fixed) => {
            let drawn = crate::verify::draws(module, function).next();
            drawn.ok_or_else(|| Error::Usage("an input is too large to draw".into()))
        }
        None => Err(Error::Usage("an input has an open size; give `--inputs` or `--input-shape`".into())),
    }
}
