//! Where the time of a run goes, and how fast the CPU could be at best.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tensmith_ir::{Location, Module, OpId, Value};
use tensmith_kernels::{Factors, Isa};
use tensmith_ops::multiply_adds;

/// One kernel, as it really runs.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The name and the location of each op that is fused into it, in order.
    pub ops: Vec<(String, Location)>,
    /// The kernel's name, such as `winograd`. That of the reference evaluator is `reference`.
    pub kernel: &'static str,
    /// The shape of its first result, the first time that it ran.
    pub shape: Vec<usize>,
    /// How often it ran in one call of the function: more than once, if it is in a loop.
    pub calls: u64,
    /// Its median time in one call of the function. That of a loop or a branch leaves out the layers inside it.
    pub time: Duration,
    /// Those of a plain sum, over all its calls. Winograd's algorithm makes fewer, so it can seem to pass the peak.
    pub multiply_adds: u64,
    /// What it multiplies, if it is a product.
    pub factors: Option<Factors>,
}

/// What has just run.
pub(crate) struct Work<'a> {
    /// Names it: nodes that come of one op have different results.
    pub key: (OpId, Option<Value>),
    pub ops: &'a [OpId],
    pub kernel: &'static str,
    pub shape: &'a [usize],
    pub factors: Option<Factors>,
}

/// Charges each moment of some runs to the step that ends next.
pub(crate) struct Profiler {
    lap_start: Instant,
    /// The runs that have started.
    runs: usize,
    numbers: FxHashMap<(OpId, Option<Value>), usize>,
    /// Each with its multiply-adds in one call, its calls in all runs, and its time in each.
    layers: Vec<(Layer, Vec<Duration>)>,
}

impl Profiler {
    pub fn new() -> Profiler {
        Profiler { lap_start: Instant::now(), runs: 0, numbers: FxHashMap::default(), layers: Vec::new() }
    }

    pub fn start_run(&mut self) {
        (self.runs, self.lap_start) = (self.runs + 1, Instant::now());
    }

    pub fn charge(&mut self, module: &Module, work: Work) {
        let lap = self.lap_start.elapsed();
        let number = *self.numbers.entry(work.key).or_insert_with(|| {
            let Work { ops, kernel, shape, factors, .. } = work;
            let multiply_adds = ops.iter().map(|&op| multiply_adds(module, op)).sum();
            let ops = ops.iter().map(|&op| (module[op].name().into(), module[op].location().clone())).collect();
            let layer =
                Layer { ops, kernel, shape: shape.into(), calls: 0, time: Duration::ZERO, multiply_adds, factors };
            self.layers.push((layer, Vec::new()));
            self.layers.len() - 1
        });
        let (layer, times) = &mut self.layers[number];
        times.resize(self.runs, Duration::ZERO);
        (layer.calls, times[self.runs - 1]) = (layer.calls + 1, times[self.runs - 1] + lap);
        self.lap_start = Instant::now();
    }

    pub fn into_layers(self) -> Vec<Layer> {
        let finish = |(layer, mut times): (Layer, Vec<Duration>)| {
            times.resize(self.runs, Duration::ZERO);
            times.sort_unstable();
            let calls = layer.calls.div_ceil(self.runs as u64);
            Layer { calls, time: times[self.runs / 2], multiply_adds: layer.multiply_adds * calls, ..layer }
        };
        self.layers.into_iter().map(finish).collect()
    }
}

/// The multiply-adds that one core makes in a second at best: the quickest of many short tries.
pub(crate) fn peak(isa: Isa, factors: Factors) -> f64 {
    const STEPS: usize = 20_000;
    const TRIES: usize = 50;
    let rate = |_| {
        let start = Instant::now();
        factors.spin(isa, STEPS) as f64 / start.elapsed().as_secs_f64()
    };
    (0..TRIES).map(rate).fold(0.0, f64::max)
}
