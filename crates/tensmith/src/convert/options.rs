//! What a conversion is asked to do, and which of that does not go together.

use std::path::{Path, PathBuf};

use tensmith_target::Target;
use tensmith_tflite::{Release, WriteOptions};

use crate::devices::micro;
use crate::{
    Data, DeviceOptions, Error, Format, Mode, Model, Monitor, OpenOptions, QuantizeOptions, Result, Statistics,
    check_outputs, host_path, stablehlo,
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
    /// The files that a conversion to `output` writes, with that first.
    pub fn outputs(&self, output: &Path) -> Vec<PathBuf> {
        let (host, c_source) = (self.host_fallback.then(|| host_path(output)), self.devices.c_source.clone());
        let header = c_source.as_deref().map(micro::header_path);
        [Some(output.into()), host, c_source, header, self.report.clone()].into_iter().flatten().collect()
    }

    /// Refuses an option that would have no effect, and an output that would harm the source or another output.
    pub(super) fn check_for(&self, model: &Model, output: &Path) -> Result<()> {
        let outputs = self.outputs(output);
        check_outputs(&outputs, &[])?;
        outputs[self.can_replace(model, output).into()..].iter().try_for_each(|path| model.source.spare(path))?;
        self.check_quantization()?;
        self.devices.check()?;
        if stablehlo::is_wanted(output) {
            stablehlo::check_options(self)
        } else if self.host_fallback {
            Err(Error::Usage("`--host-fallback` applies only to StableHLO; name the output `*.mlir`".into()))
        } else {
            Ok(())
        }
    }

    pub(super) fn written_as(&self, model: &Model) -> Result<WriteOptions> {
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
