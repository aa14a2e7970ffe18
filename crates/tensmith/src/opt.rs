//! Running single passes on a model, and printing it as MLIR text.

use std::path::Path;

use tensmith_ir::Module;

use crate::error::quoted;
use crate::pipeline::Pipeline;
use crate::{Error, Result, Timing, source};

type Stage = fn(&mut Pipeline, &mut Module) -> Result<()>;

/// The stages of a conversion, each of which runs several passes.
const STAGES: &[(&str, &str, Stage)] = &[
    ("import", "Inlines, lowers to core ops, freezes variables and infers shapes.", |pipeline, module| {
        pipeline.import(std::mem::take(module), Default::default()).map(|imported| *module = imported)
    }),
    ("optimize", "Runs the optimizing passes, as a conversion does.", |pipeline, module| pipeline.optimize(module)),
    ("legalize", "Rewrites core ops into those that LiteRT takes.", |pipeline, module| {
        pipeline.legalize(module, &tensmith_target::litert())
    }),
];

/// What [`opt`] does.
#[derive(Clone, Debug, Default)]
pub struct OptOptions {
    /// Names from [`passes`], in the order in which to run them.
    pub passes: Vec<String>,
    /// Whether to print where each op came from.
    pub locations: bool,
}

/// The name and summary of everything that [`opt`] can run.
pub fn passes() -> impl Iterator<Item = (&'static str, &'static str)> {
    let single = tensmith_passes::ALL.iter().map(|pass| (pass.name, pass.summary));
    single.chain(STAGES.iter().map(|&(name, summary, _)| (name, summary)))
}

/// Reads a model of any format, runs passes on it, and gives it as MLIR text. The IR is verified after each pass.
pub fn opt(path: &Path, options: &OptOptions) -> Result<(String, Vec<Timing>)> {
    let (_, mut module) = source::read(&path.into(), &Default::default())?;
    let mut quiet = |_: &str| {};
    let mut pipeline = Pipeline::new(&mut quiet);
    for name in &options.passes {
        tensmith_ir::verify(&module)?;
        if let Some(pass) = tensmith_passes::ALL.iter().find(|pass| pass.name == name) {
            pipeline.passes(&mut module, std::slice::from_ref(pass))?;
        } else if let Some((.., stage)) = STAGES.iter().find(|(own, ..)| own == name) {
            stage(&mut pipeline, &mut module)?;
        } else {
            return Err(Error::Usage(format!(
                "there is no pass `{name}`; there are {}",
                quoted(passes().map(|pass| pass.0))
            )));
        }
    }
    if !options.passes.is_empty() {
        tensmith_ir::verify(&module)?;
    }
    Ok((if options.locations { format!("{module:#}") } else { module.to_string() }, pipeline.timings))
}
