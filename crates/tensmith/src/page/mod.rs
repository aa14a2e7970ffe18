//! The page that `--report` writes. Rust measures and words the figures, and the scripts in `assets` show them.

mod advice;
mod changes;
mod graph;
mod html;
mod profile;

use std::path::Path;

use serde::Serialize;
use tensmith_ir::{Module, Tensor};

use self::advice::Advice;
use self::changes::Change;
use self::graph::Graph;
use self::profile::{Profile, Run};
use crate::compare::layer_errors;
use crate::pipeline::Pipeline;
use crate::quantize::spaced;
use crate::verify::{NOISE_DB, Reference};
use crate::{
    ConvertOptions, Error, Fit, LayerError, Outcome, Quantization, Result, Source, Summary, Timing, Verification,
    write_bytes,
};

/// On how many of the check's calls of each signature the layers are measured.
const MEASURED_CALLS: usize = 8;

/// The index of an entry point, and its inputs.
type Call = (usize, Vec<Tensor>);

/// A page that is yet to be written.
pub struct Page<'a> {
    path: &'a Path,
    source: &'a Path,
    output: &'a Path,
    imported: Summary,
}

/// What a conversion has come to.
pub struct Conversion<'a> {
    pub options: &'a ConvertOptions,
    /// As it was laid out. Unlike the file's tensors, its ops have the very names that recipes and remarks go by.
    pub module: &'a Module,
    pub bytes: u64,
    pub quantization: Option<&'a Quantization>,
    pub fit: Option<&'a Fit>,
    /// None if the result is not checked.
    pub reference: Option<&'a Reference>,
}

/// All that the page shows.
#[derive(Serialize)]
struct Contents<'a> {
    version: &'static str,
    source: String,
    output: String,
    /// Why the model was not written.
    refusal: Option<String>,
    bytes: u64,
    is_sparse: bool,
    imported: &'a Summary,
    model: Summary,
    quantization: Option<&'a Quantization>,
    verification: &'a Verification,
    timings: &'a [Timing],
    graphs: Vec<Graph>,
    runs: Vec<Run>,
    /// How many calls the layers' errors come of, or why there are none.
    layer_calls: std::result::Result<usize, String>,
    changes: Vec<Change>,
    advice: Vec<Advice>,
}

impl<'a> Page<'a> {
    pub fn new(path: &'a Path, source: &'a Source, output: &'a Path, imported: &Module) -> Self {
        Self { path, source: &source.path, output, imported: Summary::of(imported) }
    }

    /// Writes the page of a model that has passed its check, or that is refused as noise.
    pub fn write(
        &self,
        conversion: &Conversion,
        verified: &Result<Verification>,
        pipeline: &mut Pipeline,
    ) -> Result<()> {
        let (verification, refusal) = match (verified, conversion.reference) {
            (Ok(verification), _) => (verification.clone(), None),
            (Err(Error::Noisy { output, sqnr_db, .. }), Some(reference)) => {
                let refusal = format!("Output `{output}` is noise: its SQNR is {sqnr_db:.1} dB, under {NOISE_DB} dB.");
                (reference.measure(conversion.module)?, Some(refusal))
            }
            (Err(_), _) => return Ok(()),
        };
        let timings = pipeline.timings.clone();
        let changes = changes::list(conversion, &pipeline.remarks, &pipeline.repairs);
        pipeline.stage("report", || {
            let calls = conversion.reference.map_or(Vec::new(), Reference::calls);
            let profile = Profile::of(conversion.module, &calls);
            let (errors, layer_calls) = match conversion.layer_errors(&verification, &calls) {
                Ok((errors, calls)) => (errors, Ok(calls)),
                Err(reason) => (Vec::new(), Err(reason)),
            };
            let mut contents = Contents {
                version: env!("CARGO_PKG_VERSION"),
                source: self.source.display().to_string(),
                output: self.output.file_name().unwrap_or_default().to_string_lossy().into(),
                refusal,
                bytes: conversion.bytes,
                is_sparse: conversion.options.sparse,
                imported: &self.imported,
                model: Summary::of(conversion.module),
                quantization: conversion.quantization,
                verification: &verification,
                timings: &timings,
                graphs: graph::describe(conversion.module, &profile.ms, &errors),
                runs: profile.runs,
                layer_calls,
                changes,
                advice: Vec::new(),
            };
            contents.advice = advice::derive(&contents, conversion.options);
            write_bytes(self.path, html::render(&contents).as_bytes())
        })
    }
}

impl Conversion<'_> {
    /// The error in each layer of the signatures whose accuracy was measured, and the number of calls that show it.
    fn layer_errors(
        &self,
        verification: &Verification,
        calls: &[Call],
    ) -> std::result::Result<(Vec<LayerError>, usize), String> {
        let mut chosen = Vec::new();
        for (entry, checked) in verification.functions.iter().enumerate() {
            if matches!(checked.outcome, Outcome::Measured { .. }) {
                let own = Vec::from_iter(calls.iter().filter(|(own, _)| *own == entry));
                chosen.extend(spaced(own.len(), MEASURED_CALLS).into_iter().map(|at| own[at].clone()));
            }
        }
        let reference = self.reference.filter(|_| !chosen.is_empty()).ok_or("the model's accuracy was not measured")?;
        let errors = layer_errors(reference.source(), self.module, &chosen, true).map_err(|cause| cause.to_string())?;
        Ok((errors, chosen.len()))
    }
}
