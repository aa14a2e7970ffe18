//! Conversion to a .tflite file, or to StableHLO.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Serialize;
use tensmith_target::Target;
use tensmith_tflite::{Release, WriteOptions};

use crate::data::Reading;
use crate::devices::micro;
use crate::output::{reserve, write_bytes};
use crate::page::{Conversion, Page};
use crate::pipeline::Pipeline;
use crate::quantize::Job;
use crate::stablehlo;
use crate::verify::{Given, Reference};
use crate::{
    Data, DeviceOptions, Error, Fit, Format, Mode, Model, Monitor, OpenOptions, Progress, Quantization,
    QuantizeOptions, Result, Source, Statistics, Summary, Timing, Verification, host_path, write_atomically,
};

/// How to convert.
#[derive(Clone, Debug, Default)]
pub struct ConvertOptions {
    /// Which parts of the source to convert.
    pub open: OpenOptions,
    /// A .tflite file whose order of inputs and outputs to keep, in place of the declared one.
    pub order_like: Option<PathBuf>,
    /// Which devices it must fit.
    pub devices: DeviceOptions,
    /// For StableHLO: whether the ops that XLA lacks go to a .tflite file for its host, at [`host_path`].
    pub host_fallback: bool,
    /// The oldest release of the runtime that must be able to run the file.
    pub max_runtime_version: Option<Release>,
    /// Whether each batch of matrix products becomes fully-connected ops, as some accelerators need.
    pub unfold_batch_matmul: bool,
    /// Whether pruned weights are stored without their zeros.
    pub sparse: bool,
    /// What the file tells apps about itself.
    pub metadata: crate::MetadataOptions,
    /// Which layers get which types. By default all stay in float.
    pub quantize: QuantizeOptions,
    /// Typical inputs, which tell the range of each tensor.
    pub calibration: Option<Data>,
    /// What [`calibrate`](crate::calibrate) has found on other such inputs.
    pub statistics: Option<Statistics>,
    /// Whether to write a quantized model whose results are noise on the user's data.
    pub allow_noisy: bool,
    /// How the result is checked.
    pub check: Check,
    /// Where to write a page of HTML that shows the result, even one that is refused as noise.
    pub report: Option<PathBuf>,
    /// Through which another thread can follow the work, and stop it.
    pub monitor: Monitor,
}

impl ConvertOptions {
    fn written_as(&self, model: &Model) -> Result<WriteOptions> {
        if self.sparse && self.max_runtime_version.is_some() {
            let cause = "no version in a file tells which release runs its sparse weights";
            return Err(Error::Usage(format!("{cause}; leave out `--sparse` or `--max-runtime-version`")));
        }
        if let Some(runtime) = self.devices.runtime().filter(|_| self.sparse) {
            return Err(Error::Usage(format!("{} reads no sparse weights; leave out `--sparse`", runtime.name)));
        }
        Ok(WriteOptions { sparse: self.sparse, metadata: self.metadata.resolve(model)? })
    }

    /// Unfolding would give products of two `int16` tensors, for which LiteRT has no fully-connected kernel.
    pub(crate) fn unfolds(&self) -> bool {
        self.unfold_batch_matmul && self.quantize.recipe.mode != Mode::Int16
    }

    /// What the model is held to. Ahead of quantizing, floats pass for the integers that they are to become.
    pub(crate) fn target(&self, is_quantized: bool) -> Target {
        self.devices.target(|| self.litert(), !is_quantized && self.quantize.quantizes_activations())
    }

    fn litert(&self) -> Target {
        let litert = tensmith_target::litert();
        let target = if self.unfolds() { litert.without("batch_matmul") } else { litert };
        let Some(oldest) = self.max_runtime_version else { return target };
        let lately_per_channel: &[_] =
            if oldest < Release::TESTED { &["embedding_lookup", "fully_connected"] } else { &[] };
        target.with_one_scale_in(lately_per_channel).narrowed(format!("TensorFlow Lite {oldest}"), move |module, op| {
            let needed = tensmith_tflite::first_release(module, op).filter(|&needed| needed > oldest)?;
            Some(format!("lacks this op in the form that it has here, which needs {needed}"))
        })
    }

    /// Whether the source is a .tflite file that loses nothing by being replaced with its own conversion.
    fn can_replace(&self, model: &Model, output: &Path) -> bool {
        let is_whole = model.is_whole && self.metadata == Default::default() && self.devices.devices.is_empty();
        let is_bare = model.format == Format::Tflite && model.source.path == model.source.place;
        is_bare && is_whole && !self.quantize.quantizes() && !stablehlo::is_wanted(output)
    }

    /// Refuses an option that would have no effect.
    pub(crate) fn check_quantization(&self) -> Result<()> {
        self.quantize.check().map_err(Error::Usage)?;
        let (quantizes, is_checked) = (self.quantize.quantizes(), !matches!(self.check, Check::Skip));
        let only_halves = self.quantize.recipe.modes().all(|mode| matches!(mode, Mode::Float | Mode::F16));
        let idle = if !quantizes && (self.calibration.is_some() || self.statistics.is_some() || self.allow_noisy) {
            "`--calibration`, `--statistics` and `--allow-noisy` apply only with `--quantize` or `--recipe`"
        } else if only_halves && (self.statistics.is_some() || (self.calibration.is_some() && !is_checked)) {
            "`--quantize f16` is not calibrated: it takes `--calibration` only to check the result on"
        } else {
            return Ok(());
        };
        Err(Error::Usage(idle.into()))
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

/// What is about to be written.
enum Content {
    Tflite(tensmith_tflite::ModelFile),
    StableHlo(tensmith_ir::Module),
}

impl Content {
    /// Gives the size of the file.
    fn write_to(&self, file: &mut std::fs::File) -> std::io::Result<u64> {
        match self {
            Self::Tflite(layout) => reserve(file, layout.size()).and_then(|()| layout.write_to(file))?,
            Self::StableHlo(raised) => stablehlo::write(raised, &mut *file)?,
        }
        Ok(file.metadata()?.len())
    }
}

pub(crate) fn convert_in(
    mut pipeline: Pipeline,
    mut model: Model,
    output: &Path,
    options: &ConvertOptions,
) -> Result<Report> {
    if !options.can_replace(&model, output) {
        model.source.spare(output)?;
    }
    if let Some(old) = &options.order_like {
        crate::order::order_like(&mut model.module, old)?;
    }
    options.check_quantization()?;
    options.devices.check()?;
    let is_stablehlo = stablehlo::is_wanted(output);
    if is_stablehlo {
        stablehlo::check_options(options)?;
    } else if options.host_fallback {
        return Err(Error::Usage("`--host-fallback` applies only to StableHLO; name the output `*.mlir`".into()));
    }
    if options.host_fallback {
        model.source.spare(&host_path(output))?;
    }
    let fixed_batches = options.devices.fix_batches(&mut pipeline, &mut model.module)?;
    let (target, written_as) =
        (if is_stablehlo { stablehlo::target(options) } else { options.target(false) }, options.written_as(&model)?);
    let (source, imported) = (&model.source, model.module);
    let page = options.report.as_deref().map(|path| Page::plan(path, source, output, &imported)).transpose()?;
    let mut module = imported.clone();
    // StableHLO defines its quantized ops in floats, so they are a step off LiteRT's here and there.
    let rounds_otherwise = is_stablehlo && module.walk(module.body()).into_iter().any(|op| module.is_quantized(op));
    let mut job = options.quantize.quantizes().then(|| Job::new(&imported, options)).transpose()?;
    let given = match (&mut job, &options.check) {
        (Some(job), _) => job.given.take(),
        (None, Check::Given(data)) => Some(Given::all(data, &imported, Reading::AsGiven)?),
        (None, _) => None,
    };
    let is_checked = !matches!(options.check, Check::Skip);
    let reference = LazyLock::new(|| Reference::prepare(imported, given));
    let reference = || reference.as_ref().map_err(|error| Error::Usage(error.to_string()));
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
        let (content, fit, arena_bytes, host) = if is_stablehlo {
            let stablehlo::Raised { cluster, host, fit } = stablehlo::raise(&mut pipeline, &mut module, &target)?;
            (Content::StableHlo(cluster), fit, None, host)
        } else {
            let (devices, target) = (&options.devices, options.target(true));
            pipeline.legalize(&mut module, &target)?;
            let (layout, arena_bytes) = devices.lay_out(&mut pipeline, &mut module, &target, written_as)?;
            let fit = (!devices.devices.is_empty()).then(|| Fit::of(&module, &target, devices, fixed_batches));
            (Content::Tflite(layout), fit, arena_bytes, None)
        };
        let (bytes, verification) = write_atomically(output, |file, draft| {
            let written = pipeline.stage("write", || content.write_to(file));
            let bytes = written.map_err(|cause| Error::Write { path: output.into(), cause })?;
            let verify = || {
                let (_, mut written) =
                    crate::model::read(&Source::from(draft).with_host(host.clone()), &Default::default())?;
                if is_stablehlo {
                    written = Pipeline::new(&mut |_| {}).import(written, Default::default())?;
                }
                match &job {
                    Some(job) => job.verify(reference()?, &written),
                    None if rounds_otherwise => reference()?.measure(&written),
                    None => reference()?.check(&written),
                }
            };
            let verified =
                if is_checked { pipeline.stage("verify", verify) } else { Ok(Verification::new(Vec::new())) };
            options.monitor.check()?;
            if let Some(page) = &page {
                let (reference, quantization) = (is_checked.then(reference).transpose()?, quantization.as_ref());
                let conversion =
                    Conversion { options, module: &module, bytes, quantization, fit: fit.as_ref(), reference };
                page.write(&conversion, &verified, &mut pipeline)?;
            }
            let verification = verified?;
            if let Some((path, arena_bytes)) = options.devices.c_source.as_ref().zip(arena_bytes) {
                micro::write_c(tensmith_ir::map_file(draft)?, arena_bytes, path)?;
            }
            if let Some(host) = &host {
                write_bytes(&host_path(output), host)?;
            }
            Ok((bytes, verification))
        })?;
        let (model, timings) = (Summary::of(&module), std::mem::take(&mut pipeline.timings));
        let host = host.map(|_| host_path(output));
        Ok(Report { bytes, host, model, quantization, fit, arena_bytes, verification, timings })
    })
}
