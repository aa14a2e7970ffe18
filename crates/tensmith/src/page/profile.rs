//! Times each signature and each of its ops, on one thread of tensmith's runtime.
//!
//! A time is the least of several runs, since other work on the machine only ever adds to it.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use serde::Serialize;
use tensmith_ir::{Function, Module, OpId, Tensor, Value};
use tensmith_runtime::{Options, Session};

use super::Call;
use crate::arrays::as_stored;
use crate::compare::drawn;
use crate::verify::MAX_TURNS;
use crate::{Error, Result};

/// Runs are repeated for so long, within the fewest and the most.
const BUDGET: Duration = Duration::from_millis(400);
const RUNS: (usize, usize) = (3, 51);

#[derive(Default)]
pub struct Profile {
    /// One for each entry point.
    pub runs: Vec<Run>,
    /// The time of the ops of entry points. A loop or a branch includes the ops within it.
    pub ms: FxHashMap<OpId, f64>,
}

#[derive(Serialize)]
pub struct Run {
    signature: String,
    /// Or why it was not timed.
    whole: std::result::Result<Whole, String>,
}

/// One call with its ops fused, as `tensmith bench` makes it.
#[derive(Serialize)]
struct Whole {
    ms: f64,
    isa: &'static str,
    shapes: Vec<Vec<usize>>,
}

impl Profile {
    /// Each entry point runs on the first of its `calls`, or else on drawn inputs.
    pub fn of(module: &Module, calls: &[Call]) -> Self {
        let mut profile = Self::default();
        for (entry, (function, signature)) in module.entry_points().enumerate() {
            let inputs = match calls.iter().find(|(own, _)| *own == entry) {
                Some((_, inputs)) => as_stored(module, function, inputs),
                None => drawn(module, function).map_err(|_| Error::Usage("it does not run on drawn inputs".into())),
            };
            let whole = inputs.and_then(|inputs| profile.time(module, function, &inputs));
            profile.runs.push(Run { signature: signature.key.into(), whole: whole.map_err(|cause| cause.to_string()) });
        }
        profile
    }

    fn time(&mut self, module: &Module, function: Function, inputs: &[Tensor]) -> Result<Whole> {
        let mut session = Session::new(module.clone(), Options::default())?;
        let wholes = repeat(|| {
            session.limit_turns(MAX_TURNS);
            let start = Instant::now();
            session.run(function, inputs)?;
            Ok(start.elapsed())
        })?;
        let observed = repeat(|| {
            session.limit_turns(MAX_TURNS);
            let mut stamps = Vec::with_capacity(module.value_bound());
            let start = Instant::now();
            session.run_observed(function, inputs, &mut |value, _| {
                stamps.push((value, start.elapsed()));
                None
            })?;
            Ok(stamps)
        })?;
        let mut times = FxHashMap::<Value, Vec<Duration>>::default();
        for stamps in observed {
            let mut last = Duration::ZERO;
            for (value, stamp) in stamps {
                times.entry(value).or_default().push(stamp - std::mem::replace(&mut last, stamp));
            }
        }
        for (op, times) in times.into_iter().filter_map(|(value, times)| Some((module.producer(value)?, times))) {
            *self.ms.entry(op).or_default() += least_ms(times);
        }
        let shapes = inputs.iter().map(|input| input.shape().to_vec()).collect();
        Ok(Whole { ms: least_ms(wholes), isa: session.isa(), shapes })
    }
}

/// What each run gives but the first, which plans and packs the weights.
fn repeat<T>(mut run: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    run()?;
    let (start, mut results) = (Instant::now(), Vec::new());
    while results.len() < RUNS.0 || (results.len() < RUNS.1 && start.elapsed() < BUDGET) {
        results.push(run()?);
    }
    Ok(results)
}

fn least_ms(times: Vec<Duration>) -> f64 {
    times.into_iter().min().unwrap_or_default().as_secs_f64() * 1e3
}
