//! Conversion to a .tflite file.

use std::path::{Path, PathBuf};

use serde::Serialize;
use tensmith_target::Target;
use tensmith_tflite::{Release, WriteOptions};

use crate::output::{reserve, spare_source};
use crate::pipeline::Pipeline;
use crate::verify::Reference;
use crate::{
    Data, Error, Format, Model, OpenOptions, Progress, Result, Summary, Timing, Verification, write_atomically,
};

/// How to convert.
#[derive(Clone, Debug, Default)]
pub struct ConvertOptions {
    /// Which parts of the source to convert.
    pub open: OpenOptions,
    /// A .tflite file whose order of inputs and outputs to keep, in place of the declared one.
    pub order_like: Option<PathBuf>,
    /// The oldest release of the runtime that must be able to run the file.
    pub max_runtime_version: Option<Release>,
    /// Whether each batch of matrix products becomes fully-connected ops, as some accelerators need.
    pub unfold_batch_matmul: bool,
    /// Whether pruned weights are stored without their zeros.
    pub sparse: bool,
    /// How the result is checked.
    pub check: Check,
}

impl ConvertOptions {
    fn written_as(&self) -> Result<WriteOptions> {
        if self.sparse && self.max_runtime_version.is_some() {
            let cause = "no version in a file tells which release runs its sparse weights";
            return Err(Error::Usage(format!("{cause}; leave out `--sparse` or `--max-runtime-version`")));
        }
        Ok(WriteOptions { sparse: self.sparse })
    }

    fn target(&self) -> Target {
        let litert = tensmith_target::litert();
        let target = if self.unfold_batch_matmul { litert.without("batch_matmul") } else { litert };
        let Some(oldest) = self.max_runtime_version else { return target };
        target.narrowed(format!("TensorFlow Lite {oldest}"), move |module, op| {
            let needed = tensmith_tflite::first_release(module, op).filter(|&needed| needed > oldest)?;
            Some(format!("lacks this op in the form that it has here, which needs {needed}"))
        })
    }
}

/// The inputs on which a converted model must agree with its source.
#[derive(Clone, Debug, Default)]
pub enum Check {
    /// Inputs that are drawn to fit the model.
    #[default]
    Drawn,
    /// These, each with or without a leading axis of samples. A signature that they do not feed gets drawn ones.
    Given(Data),
    /// None: it is not checked.
    Skip,
}

/// What a conversion wrote, and how that was checked.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The size of the file.
    pub bytes: u64,
    /// What is in it.
    pub model: Summary,
    /// How closely it matches the source.
    pub verification: Verification,
    /// Each stage, in order.
    pub timings: Vec<Timing>,
}

/// Converts the model at `source` to a .tflite file at `output`, which is written only if everything succeeds.
pub fn convert(source: &Path, output: &Path, options: &ConvertOptions, progress: &mut Progress) -> Result<Report> {
    let (mut pipeline, written_as) = (Pipeline::new(progress), options.written_as()?);
    let Model { format, module: mut imported } = Model::open_in(&mut pipeline, source, &options.open)?;
    // A .tflite file loses nothing by being replaced with its own conversion.
    if format != Format::Tflite {
        spare_source(source, output)?;
    }
    if let Some(old) = &options.order_like {
        crate::order::order_like(&mut imported, old)?;
    }
    let mut module = imported.clone();
    std::thread::scope(|scope| {
        let reference = match &options.check {
            Check::Drawn => Some(scope.spawn(|| Reference::prepare(imported, None))),
            Check::Given(data) => Some(scope.spawn(|| Reference::prepare(imported, Some(data)))),
            Check::Skip => None,
        };
        pipeline.optimize(&mut module)?;
        pipeline.legalize(&mut module, &options.target())?;
        let layout = pipeline.stage("lay out", || tensmith_tflite::lay_out(&module, &written_as))?;
        let verification = write_atomically(output, |file, draft| {
            let written = pipeline.stage("write", || reserve(file, layout.size()).and_then(|()| layout.write_to(file)));
            written.map_err(|cause| Error::Write { path: output.into(), cause })?;
            let Some(reference) = reference else { return Ok(Verification::new(Vec::new())) };
            pipeline.stage("verify", || {
                let (_, written) = crate::model::read(draft, &Default::default())?;
                reference.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?.check(&written)
            })
        })?;
        Ok(Report { bytes: layout.size(), model: Summary::of(&module), verification, timings: pipeline.timings })
    })
}
