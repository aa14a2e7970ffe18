//! StableHLO as the output of a conversion, in place of a .tflite file.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use bytes::Bytes;
use tensmith_ir::Module;
use tensmith_target::{Target, xla, xla_holds};

use crate::model::DEFAULT_SIGNATURE;
use crate::pair::{self, Parts};
use crate::pipeline::Pipeline;
use crate::{ConvertOptions, Error, Escapes, Fit, Mode, Result};

/// Whether a conversion to `output` writes StableHLO.
pub(crate) fn is_wanted(output: &Path) -> bool {
    crate::source::has_extension(output, &["mlir"])
}

/// Refuses the options that only mean something for LiteRT.
pub(crate) fn check_options(options: &ConvertOptions) -> Result<()> {
    let has_mode = |wanted| options.quantize.recipe.modes().any(|mode| mode == wanted);
    let given = [
        (options.max_runtime_version.is_some(), "`--max-runtime-version`"),
        (!options.devices.devices.is_empty(), "`--target`"),
        (options.unfold_batch_matmul, "`--unfold-batch-matmul`"),
        (options.sparse, "`--sparse`"),
        (options.metadata != Default::default(), "metadata"),
        (options.report.is_some(), "`--report`"),
        (options.open.escapes != Escapes::default(), "leaving ops to the app's kernels"),
        (has_mode(Mode::Int16), "`16x8`"),
    ];
    match given.into_iter().find(|(is_given, _)| *is_given) {
        Some((_, option)) => {
            Err(Error::Usage(format!("{option} applies only to a .tflite file, and not to StableHLO")))
        }
        None => Ok(()),
    }
}

/// What a model is held to.
pub(crate) fn target(options: &ConvertOptions) -> Target {
    if options.host_fallback { xla().with_host(xla_holds) } else { xla() }
}

/// A model as StableHLO.
pub(crate) struct Raised {
    pub cluster: Module,
    /// The file with the ops that XLA lacks.
    pub host: Option<Bytes>,
    /// Which ops those are, if the target has a host.
    pub fit: Option<Fit>,
}

/// Makes a core module legal for XLA, and gives it as StableHLO.
pub(crate) fn raise(pipeline: &mut Pipeline, module: &mut Module, xla: &Target) -> Result<Raised> {
    pipeline.fit(module, xla)?;
    let raise = |pipeline: &mut Pipeline, core: &Module| {
        pipeline.stage("raise", || tensmith_stablehlo::raise(core, DEFAULT_SIGNATURE))
    };
    if !xla.has_host() {
        return Ok(Raised { cluster: raise(pipeline, module)?, host: None, fit: None });
    }
    let Parts { mut cluster, host, fit } = pipeline.stage("split", || pair::split(module.clone(), xla))?;
    pipeline.tidy(&mut cluster)?;
    let mut cluster = raise(pipeline, &cluster)?;
    let Some(mut host) = host else { return Ok(Raised { cluster, host: None, fit: Some(fit) }) };
    pipeline.legalize(&mut host, &tensmith_target::litert())?;
    let host = pipeline.stage("lay out", || tensmith_tflite::lay_out(&host, &Default::default()))?.to_bytes();
    tensmith_stablehlo::set_host_checksum(&mut cluster, pair::checksum(&host));
    Ok(Raised { cluster, host: Some(host.into()), fit: Some(fit) })
}

/// Writes a module's text, with the names of its layers as locations.
pub(crate) fn write(raised: &Module, file: impl Write) -> io::Result<()> {
    let mut file = BufWriter::new(file);
    write!(file, "{raised:#}")?;
    file.flush()
}
