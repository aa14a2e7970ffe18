//! The quantizing part of a conversion: which samples calibrate, which judge, and what is too noisy to write.

use tensmith_ir::Module;
use tensmith_quant::{Effort, Judge, Quantizer, Samples};

use crate::calibrate::{Calls, statistics_of};
use crate::compare::layer_errors;
use crate::data::{Feed, Reading};
use crate::pipeline::Pipeline;
use crate::verify::{Given, Inputs, NOISE_DB, Outcome, Reference};
use crate::{Check, ConvertOptions, Error, Fidelity, Mode, Quantization, Result, Summary, Verification};

/// The multiply-adds that the check of a conversion may take, within the fewest and the most samples.
const CHECK_WORK: u64 = 4_000_000_000;
const CHECK_SAMPLES: (u64, u64) = (4, 32);
/// A search sets one sample in so many aside, and at most this many.
const ONE_IN: usize = 5;
const MOST_SET_ASIDE: usize = 24;
/// How many layers the refusal of a noisy result names.
const CULPRITS: usize = 5;

pub struct Job<'a> {
    options: &'a ConvertOptions,
    feed: Option<Feed>,
    sets_aside: bool,
    /// The inputs to check on, until the check takes them.
    pub given: Option<Given>,
}

impl<'a> Job<'a> {
    pub fn new(imported: &Module, options: &'a ConvertOptions) -> Result<Self> {
        let feed = options.calibration.as_ref().map(|data| data.bind(imported)).transpose()?;
        let searches = options.quantize.searches();
        let given = match (&options.check, &feed) {
            (Check::Given(data), _) => Some(Given::all(data, imported, Reading::Samples)?),
            (_, Some(feed)) if searches => Some(Given::picked(feed, imported, Inputs::SetAside, set_aside)?),
            (_, Some(feed)) => {
                let work = Summary::of(imported).signatures.iter().map(|it| it.multiply_adds).max().unwrap_or(0);
                let wanted = (CHECK_WORK / work.max(1)).clamp(CHECK_SAMPLES.0, CHECK_SAMPLES.1) as usize;
                Some(Given::picked(feed, imported, Inputs::Calibration, |count| spaced(count, wanted))?)
            }
            (_, None) => None,
        };
        if options.quantize.effort == Effort::High && feed.is_none() {
            return Err(Error::Usage("`--effort high` rounds the weights for samples; give `--calibration`".into()));
        } else if searches && given.as_ref().is_none_or(|given| given.calls.iter().all(Vec::is_empty)) {
            let advice = "give `--calibration` at least two samples, or give `--check-inputs`";
            return Err(Error::Usage(format!("a search is judged on samples that it does not calibrate on; {advice}")));
        }
        let sets_aside = given.as_ref().is_some_and(|given| given.origin == Inputs::SetAside);
        Ok(Self { options, feed, sets_aside, given })
    }

    /// Takes a module as imported to a quantized one.
    pub fn run<'r>(
        &self,
        pipeline: &mut Pipeline,
        module: &mut Module,
        target: &tensmith_target::Target,
        reference: &(impl Fn() -> Result<&'r Reference> + Sync),
    ) -> Result<Quantization> {
        let options = &self.options.quantize;
        pipeline.prepare(module, target, options)?;
        let left_out = |count| if self.sets_aside { set_aside(count) } else { Vec::new() };
        let calibrates = options.recipe.modes().any(|mode| !matches!(mode, Mode::Float | Mode::F16));
        let calls = self
            .feed
            .as_ref()
            .filter(|_| calibrates)
            .map(|feed| Calls::new(feed, module, &self.options.monitor, left_out));
        let statistics = statistics_of(pipeline, module, calls.as_ref(), self.options.statistics.as_ref())?;
        if options.quantizes_activations() && statistics.is_none() && !tensmith_quant::has_trained_ranges(module) {
            return Err(Error::Usage(
                "integer activations need the range of each tensor: give typical inputs with `--calibration`, or use \
                 `--quantize dynamic`, which needs none"
                    .into(),
            ));
        }
        let judge = |candidate: &Module| {
            self.options.monitor.check()?;
            let unjudged =
                || Error::Usage("no output can be measured on the samples, so there is nothing to search by".into());
            Ok(reference()?.measure(candidate)?.worst(|_| true).ok_or_else(unjudged)?.2)
        };
        let (samples, judge) =
            (calls.as_ref().map(|calls| calls as &dyn Samples), options.searches().then_some(&judge as &Judge));
        let quantizer = Quantizer { target, options, statistics: statistics.as_ref(), samples, judge };
        let (quantized, mut report) = pipeline.stage("quantize", || quantizer.run(module))?;
        *module = quantized;
        if self.options.unfold_batch_matmul && !self.options.unfolds() {
            report.notes.push("Batches of matrix products are not unfolded: LiteRT could not run that in 16x8.".into());
        }
        Ok(report)
    }

    /// Measures the written model, and refuses it if it is noise.
    pub fn verify(&self, reference: &Reference, written: &Module) -> Result<Verification> {
        let mut verification = reference.measure(written)?;
        // Calibrated ranges hold only for inputs like the samples, so drawn ones would mislead.
        let is_calibrated =
            self.options.quantize.quantizes_activations() && (self.feed.is_some() || self.options.statistics.is_some());
        for checked in verification.functions.iter_mut().filter(|_| is_calibrated) {
            if let Outcome::Measured { inputs: Inputs::Drawn, .. } = checked.outcome {
                let reason = "its accuracy was not measured, for lack of samples; give some with `--check-inputs`";
                checked.outcome = Outcome::Unchecked { reason: reason.into() };
            }
        }
        let noisy = verification.worst(|output| !output.follows_choice && output.sqnr_db.is_some());
        match noisy.filter(|&(.., db)| db < NOISE_DB && !self.options.allow_noisy) {
            Some((signature, output, sqnr_db)) => {
                let (culprits, report) = (culprits(reference, written)?, self.options.report.clone());
                Err(Error::Noisy {
                    signature: signature.into(),
                    output: output.name.clone(),
                    sqnr_db,
                    culprits,
                    report,
                })
            }
            None => Ok(verification),
        }
    }
}

/// The layers with the least SQNR of their own, on a few of the calls.
fn culprits(reference: &Reference, written: &Module) -> Result<Vec<(String, f64)>> {
    let calls = reference.own_calls();
    let calls = Vec::from_iter(spaced(calls.len(), CHECK_SAMPLES.0 as usize).into_iter().map(|at| calls[at].clone()));
    let mut layers = layer_errors(reference.source(), written, &calls, false)?;
    layers.retain(|layer| layer.own_sqnr < Fidelity::EXACT);
    layers.sort_by(|a, b| a.own_sqnr.total_cmp(&b.own_sqnr));
    Ok(layers.into_iter().take(CULPRITS).map(|layer| (layer.layer, layer.own_sqnr)).collect())
}

/// Up to `wanted` indices below `count`, evenly spaced, since data is often sorted.
pub fn spaced(count: usize, wanted: usize) -> Vec<usize> {
    let wanted = wanted.min(count);
    (0..wanted).map(|at| (2 * at + 1) * count / (2 * wanted)).collect()
}

fn set_aside(count: usize) -> Vec<usize> {
    spaced(count, count.div_ceil(ONE_IN).min(MOST_SET_ASIDE).min(count / 2))
}
