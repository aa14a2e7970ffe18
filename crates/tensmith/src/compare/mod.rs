//! Measures how far one model's results are from a reference's, at its outputs and layer by layer.

mod fidelity;
mod histogram;
mod measure;
mod moments;
mod pairing;
#[cfg(test)]
mod tests;

use serde::Serialize;
use tensmith_ir::{ElementType, Function, Module, Tensor, Value};
use tensmith_runtime::Session;

pub use self::fidelity::Fidelity;
pub(crate) use self::histogram::Histogram;
use self::pairing::Pairing;
use crate::data::Reading;
use crate::error::quoted;
use crate::verify::{MAX_TURNS, draws};
use crate::{Data, Error, Model, Monitor, Result};

/// How far a model is from its reference.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// Those that both models have, and that the data feeds.
    pub signatures: Vec<SignatureComparison>,
}

/// The error in one signature.
#[derive(Clone, Debug, Serialize)]
pub struct SignatureComparison {
    /// The reference's key for it.
    pub key: String,
    /// How many calls were measured.
    pub calls: usize,
    /// In the reference's order.
    pub outputs: Vec<OutputError>,
    /// In the order in which they run.
    pub layers: Vec<LayerError>,
}

/// The error in one output. See [`Fidelity`].
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct OutputError {
    pub name: String,
    pub sqnr: f64,
    pub top1: Option<f64>,
}

/// The error in a tensor that both models have.
#[derive(Clone, Debug, Serialize)]
pub struct LayerError {
    /// The reference's name for it.
    pub layer: String,
    /// The op that gives it in the other model.
    pub op: String,
    /// How it is stored there.
    pub dtype: String,
    /// Its SQNR in dB when the layer is fed the reference's values: the error that it adds.
    pub own_sqnr: f64,
    /// Its SQNR in dB with the error of all layers before it.
    pub accumulated_sqnr: f64,
    /// Whether its channels are scaled or shifted versions of the reference's. The errors are what that leaves.
    pub rescaled: bool,
    /// Whether it is among the few layers with the most error of their own.
    pub worst: bool,
    /// The tensor in the other model.
    #[serde(skip)]
    pub(crate) value: Value,
    /// The reference's values, rescaled as the other's are. Only [`layer_errors`] gathers them.
    #[serde(skip)]
    pub(crate) histogram: Option<Histogram>,
}

/// What one layer gives in one call, when it is fed the reference's values.
pub struct LayerSample<'a> {
    /// The name of its tensor in the other model.
    pub name: &'a str,
    /// The reference's values, as `float32`, and rescaled as the other's are.
    pub expected: Tensor,
    /// The other model's, as it stores them.
    pub found: &'a Tensor,
    /// What those stand for.
    pub element: &'a ElementType,
}

/// Is shown each layer of each call. An error from it ends the comparison.
pub type LayerWatcher<'a> = dyn FnMut(LayerSample) -> Result<()> + 'a;

/// Runs both models on `inputs`, or on a drawn input, and measures `other` against `reference`.
///
/// ```
/// use tensmith::Model;
///
/// let model = Model::open("../../examples/digits".as_ref(), &Default::default())?;
/// let comparison = tensmith::compare(&model, &model, None)?;
/// assert_eq!(comparison.signatures[0].outputs[0].sqnr, tensmith::Fidelity::EXACT);
/// # Ok::<(), tensmith::Error>(())
/// ```
pub fn compare(reference: &Model, other: &Model, inputs: Option<&Data>) -> Result<Comparison> {
    compare_watched(reference, other, inputs, &Monitor::default(), None)
}

/// Like [`compare`], for a caller that follows the work, or measures the layers in ways of its own.
pub fn compare_watched(
    reference: &Model,
    other: &Model,
    inputs: Option<&Data>,
    monitor: &Monitor,
    mut watcher: Option<&mut LayerWatcher>,
) -> Result<Comparison> {
    let (reference, other) = (&reference.module, &other.module);
    let feed = inputs.map(|data| data.bind_as(reference, Reading::Samples)).transpose()?;
    let mut signatures = Vec::new();
    for (entry, (function, _)) in reference.entry_points().enumerate() {
        if feed.as_ref().is_some_and(|feed| feed.count(entry) == 0) {
            continue;
        }
        let Some(pairing) = Pairing::new(reference, function, other)? else { continue };
        let count = feed.as_ref().map_or(1, |feed| feed.count(entry));
        let call = |index| {
            monitor.reach(index, count)?;
            feed.as_ref().map_or_else(|| drawn(&pairing.narrowed_reference(), function), |feed| feed.get(entry, index))
        };
        signatures.push(pairing.measure(count, &call, watcher.as_deref_mut())?);
    }
    if signatures.is_empty() {
        let [own, others] = [reference, other].map(|module| quoted(module.entry_points().map(|(_, own)| own.key)));
        return Err(Error::Usage(format!("no signature can be compared: one model has {own}, and the other {others}")));
    }
    Ok(Comparison { signatures })
}

/// The error in each layer of `other`. A call is the index of one of the reference's entry points, and its inputs.
pub(crate) fn layer_errors(
    reference: &Module,
    other: &Module,
    calls: &[(usize, Vec<Tensor>)],
    with_histograms: bool,
) -> Result<Vec<LayerError>> {
    let mut layers = Vec::new();
    for (entry, (function, _)) in reference.entry_points().enumerate() {
        let own: Vec<_> = calls.iter().filter(|(own, _)| *own == entry).collect();
        if let Some(pairing) = Pairing::new(reference, function, other)? {
            let pairing = if with_histograms { pairing.with_histograms() } else { pairing };
            layers.extend(pairing.measure(own.len(), &|index| Ok(own[index].1.clone()), None)?.layers);
        }
    }
    Ok(layers)
}

/// The first draw on which a function runs.
pub(crate) fn drawn(module: &Module, function: Function) -> Result<Vec<Tensor>> {
    let mut session = session(module, 1)?;
    let runs = |inputs: &Vec<Tensor>| {
        session.limit_turns(MAX_TURNS);
        session.run(function, inputs).is_ok()
    };
    let found = draws(module, function).find(runs);
    found.ok_or_else(|| Error::Usage("the first model fails on drawn inputs; give some with `--inputs`".into()))
}

fn session(module: &Module, calls: usize) -> Result<Session> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(Session::for_calls(module, threads, calls)?)
}
