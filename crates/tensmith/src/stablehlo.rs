//! StableHLO as the output of a conversion, in place of a .tflite file.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use tensmith_ir::Module;

use crate::model::DEFAULT_SIGNATURE;
use crate::pipeline::Pipeline;
use crate::{ConvertOptions, Error, Escapes, Mode, Result};

/// Whether a conversion to `output` writes StableHLO.
pub(crate) fn is_wanted(output: &Path) -> bool {
    output.extension().is_some_and(|extension| extension == "mlir")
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

/// Makes a core module legal for XLA, and gives it as StableHLO.
pub(crate) fn raise(pipeline: &mut Pipeline, module: &mut Module) -> Result<Module> {
    pipeline.fit(module, &tensmith_target::xla())?;
    Ok(pipeline.stage("raise", || tensmith_stablehlo::raise(module, DEFAULT_SIGNATURE))?)
}

/// Writes a module's text, with the names of its layers as locations.
pub(crate) fn write(raised: &Module, file: impl Write) -> io::Result<()> {
    let mut file = BufWriter::new(file);
    write!(file, "{raised:#}")?;
    file.flush()
}
