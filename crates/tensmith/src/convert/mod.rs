//! Conversion to a .tflite file, or to StableHLO.

mod content;
mod options;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Serialize;

use self::content::Form;
pub use self::options::{Check, ConvertOptions};
use crate::data::Reading;
use crate::page::{Conversion, Page};
use crate::pipeline::Pipeline;
use crate::quantize::Job;
use crate::verify::{Given, Reference};
use crate::{
    Error, Fit, Model, OpenOptions, Progress, Quantization, Result, Summary, Timing, Verification, host_path,
    write_atomically,
};

/// What a conversion wrote, and how that was checked.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The size of the file.
    pub bytes: u64,
    /// The file with the host's part, if there is one.
    pub host: Option<PathBuf>,
    /// What is in it.
    pub model: Summary,
    /// What the quantizer did, if anything was asked of it.
    pub quantization: Option<Quantization>,
    /// Which device takes which ops, if any was named.
    pub fit: Option<Fit>,
    /// The memory that TFLite Micro needs for it, if it is for that.
    pub arena_bytes: Option<usize>,
    /// How closely it matches the source.
    pub verification: Verification,
    /// Each stage, in order.
    pub timings: Vec<Timing>,
}

/// Converts the model at `source` to a .tflite file at `output`, or to StableHLO if that is named `*.mlir`. It is
/// written only if everything succeeds.
///
/// ```
/// use tensmith::{ConvertOptions, Data, Mode, QuantizeOptions};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let (source, output) = (std::path::Path::new("../../examples/digits"), folder.path().join("digits.tflite"));
/// let samples = Data::open(&["../../examples/digits.npz".parse().unwrap()], &Default::default())?;
/// let quantize = QuantizeOptions { recipe: Mode::Int8.into(), ..Default::default() };
/// let options = ConvertOptions { quantize, calibration: Some(samples), ..Default::default() };
/// let report = tensmith::convert(source, &output, &options, &mut |stage| eprintln!("{stage}"))?;
/// assert_eq!(report.bytes, output.metadata().unwrap().len());
/// # Ok::<(), tensmith::Error>(())
/// ```
pub fn convert(source: &Path, output: &Path, options: &ConvertOptions, progress: &mut Progress) -> Result<Report> {
    let mut pipeline = Pipeline::new(progress);
    let model = Model::open_in(&mut pipeline, source.into(), &options.open)?;
    convert_in(pipeline, model, output, options)
}

impl Model {
    /// Like [`convert`], for a model that is open already. So `options` must not say how to open it.
    pub fn convert(self, output: &Path, options: &ConvertOptions, progress: &mut Progress) -> Result<Report> {
        if options.open != OpenOptions::default() {
            return Err(Error::Usage("the model is open already; choose its parts and shapes when opening it".into()));
        }
        convert_in(Pipeline::new(progress), self, output, options)
    }
}

pub(crate) fn convert_in(
    mut pipeline: Pipeline,
    mut model: Model,
    output: &Path,
    options: &ConvertOptions,
) -> Result<Report> {
    options.check_for(&model, output)?;
    if let Some(old) = &options.order_like {
        crate::order::order_like(&mut model.module, old)?;
    }
    let form = Form::of(&mut pipeline, &mut model, output, options)?;
    let Model { source, module: imported, .. } = model;
    let page = options.report.as_deref().map(|path| Page::new(path, &source, output, &imported));
    let (target, rounds_otherwise) = (form.target(options), form.rounds_otherwise(&imported));

    let mut job = options.quantize.quantizes().then(|| Job::new(&imported, options)).transpose()?;
    let given = match (&mut job, &options.check) {
        (Some(job), _) => job.given.take(),
        (None, Check::Given(data)) => Some(Given::all(data, &imported, Reading::AsGiven)?),
        (None, _) => None,
    };
    let (mut module, is_checked) = (imported.clone(), !matches!(options.check, Check::Skip));
    let reference = LazyLock::new(|| Reference::prepare(imported, given));
    let reference = || reference.as_ref().map_err(|error| Error::Usage(error.to_string()));
    let verify = |written| match &job {
        Some(job) => job.verify(reference()?, &written),
        None if rounds_otherwise => reference()?.measure(&written),
        None => reference()?.check(&written),
    };

    std::thread::scope(|scope| {
        // The source runs while it is converted.
        if is_checked {
            scope.spawn(reference);
        }
        let quantization = match &job {
            Some(job) => Some(job.run(&mut pipeline, &mut module, &target, &reference)?),
            None => pipeline.optimize(&mut module, &target).map(|()| None)?,
        };
        options.monitor.check()?;
        let content = form.content(&mut pipeline, &mut module, options)?;
        let (bytes, verification) = write_atomically(output, |file, draft| {
            let written = pipeline.stage("write", || content.write_to(file));
            let bytes = written.map_err(|cause| Error::Write { path: output.into(), cause })?;
            let verified = match is_checked {
                true => pipeline.stage("verify", || content.read_back(draft).and_then(verify)),
                false => Ok(Verification::new(Vec::new())),
            };
            options.monitor.check()?;
            if let Some(page) = &page {
                let reference = is_checked.then(reference).transpose()?;
                let (quantization, fit) = (quantization.as_ref(), content.fit.as_ref());
                let conversion = Conversion { options, module: &module, bytes, quantization, fit, reference };
                page.write(&conversion, &verified, &mut pipeline)?;
            }
            let verification = verified?;
            content.write_companions(draft, output, options)?;
            Ok((bytes, verification))
        })?;
        Ok(Report {
            bytes,
            host: content.host.map(|_| host_path(output)),
            model: Summary::of(&module),
            quantization,
            fit: content.fit,
            arena_bytes: content.arena_bytes,
            verification,
            timings: std::mem::take(&mut pipeline.timings),
        })
    })
}
