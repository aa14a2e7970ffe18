//! Running single passes on a model, and printing it as MLIR text.

mod request;

use std::path::Path;
use std::time::Instant;

use tensmith_ir::Module;

use self::request::{Request, requests};
use crate::error::quoted;
use crate::pipeline::Pipeline;
use crate::{Error, Format, Result, Timing, model, source};

type Stage = fn(&mut Pipeline, &mut Module) -> Result<()>;

/// The steps of a conversion that are no single passes on core.
const STAGES: &[(&str, &str, Stage)] = &[
    ("unwrap-executors", "Puts the ops of TensorFlow's graphs, islands and clusters in their place.", |_, module| {
        tensmith_tensorflow::unwrap_executors(module);
        Ok(())
    }),
    ("lower", "Lowers `tf` or StableHLO ops to core ops.", |pipeline, module| {
        pipeline.passes(module, &[tensmith_passes::INLINE])?;
        pipeline.lower(std::mem::take(module), Default::default()).map(|lowered| *module = lowered)
    }),
    ("import", "Inlines, lowers to core ops, freezes variables and infers shapes.", |pipeline, module| {
        pipeline.import(std::mem::take(module), Default::default()).map(|imported| *module = imported)
    }),
    ("optimize", "Runs the optimizing passes, as a conversion does.", |pipeline, module| {
        pipeline.optimize(module, &tensmith_target::litert())
    }),
    ("legalize", "Rewrites core ops into those that LiteRT takes.", |pipeline, module| {
        pipeline.legalize(module, &tensmith_target::litert())
    }),
    ("raise", "Rewrites core ops into StableHLO.", |pipeline, module| {
        crate::stablehlo::raise(pipeline, module, &tensmith_target::xla()).map(|raised| *module = raised.cluster)
    }),
];

/// The steps that take upstream's `tf` ops as they are, as the structural passes do.
/// Ahead of any other, those become what the readers give.
const AS_WRITTEN: &[&str] = &["unwrap-executors", "inline", "merge-functions", "cse", "dce"];

/// Upstream's flags for the same jobs.
const UPSTREAM: &[(&str, &[&str])] = &[
    ("lower", &["tfl-legalize-tf", "tfl-legalize-hlo"]),
    ("infer", &["tf-shape-inference", "sccp"]),
    ("simplify", &["canonicalize"]),
    ("layout", &["tfl-push-transpose-through-ewise"]),
    ("optimize", &["tfl-optimize"]),
];

/// What [`opt`] does.
#[derive(Clone, Debug, Default)]
pub struct OptOptions {
    /// Names from [`passes`], or upstream's, in the order in which to run them. Each may have options, as in
    /// `name{option=true}`, or be a whole pipeline as MLIR spells it.
    pub passes: Vec<String>,
    /// Whether to print where each op came from.
    pub locations: bool,
    /// Whether to print the module after each pass, under a comment with the pass's time.
    pub after_each: bool,
}

/// Something that [`opt`] can run.
#[derive(Clone, Copy)]
enum Step {
    Pass(&'static tensmith_passes::Pass),
    Stage(Stage),
    Structural(&'static tensmith_structure::Pass),
}

impl Step {
    /// Checks what it needs of a module, and what it must keep.
    fn verify(self, module: &Module) -> Result<()> {
        Ok(match self {
            Self::Structural(_) => tensmith_ir::verify_structure(module),
            Self::Pass(_) | Self::Stage(_) => tensmith_ir::verify(module),
        }?)
    }
}

/// Each with its name and summary.
fn steps() -> impl Iterator<Item = (&'static str, &'static str, Step)> {
    let single = tensmith_passes::ALL.iter().map(|pass| (pass.name, pass.summary, Step::Pass(pass)));
    let stages = STAGES.iter().map(|&(name, summary, stage)| (name, summary, Step::Stage(stage)));
    let structural = tensmith_structure::ALL.iter().map(|pass| (pass.name, pass.summary, Step::Structural(pass)));
    single.chain(stages).chain(structural)
}

/// The name and summary of everything that [`opt`] can run.
pub fn passes() -> impl Iterator<Item = (&'static str, &'static str)> {
    steps().map(|(name, summary, _)| (name, summary))
}

/// The names of the options of one of the [`passes`].
pub fn pass_options(pass: &str) -> &'static [&'static str] {
    tensmith_structure::ALL.iter().find(|own| own.name == pass).map_or(&[], |own| own.options)
}

/// The step that is asked for, by its own name, and whether each of its options is on.
fn resolve(request: &Request) -> Result<(&'static str, Step, Vec<bool>)> {
    let asked = request.name;
    let (name, _, step) =
        steps().find(|(name, ..)| *name == asked || upstream_names(name).contains(&asked)).ok_or_else(|| {
            Error::Usage(format!("there is no pass `{asked}`; there are {}", quoted(passes().map(|pass| pass.0))))
        })?;
    Ok((name, step, request.switches(pass_options(name))?))
}

/// What upstream's tools call one of the [`passes`].
pub fn upstream_names(pass: &str) -> &'static [&'static str] {
    UPSTREAM.iter().find(|(own, _)| *own == pass).map_or(&[], |(_, names)| names)
}

/// Reads a model of any format, runs passes on it, and gives it as MLIR text. The IR is verified around each pass.
pub fn opt(path: &Path, options: &OptOptions) -> Result<(String, Vec<Timing>)> {
    let asked: Vec<_> = options.passes.iter().map(|pipeline| requests(pipeline)).collect::<Result<_>>()?;
    let plan: Vec<_> = asked.iter().flatten().map(resolve).collect::<Result<_>>()?;
    let (format, mut module) = source::read(&path.into(), &Default::default())?;
    let print = |module: &Module| if options.locations { format!("{module:#}") } else { module.to_string() };
    let (mut quiet, mut steps, mut is_adopted) = (|_: &str| {}, Vec::new(), format != Format::Mlir);
    let mut pipeline = Pipeline::new(&mut quiet);
    for &(name, step, ref switches) in &plan {
        let (start, is_as_written) =
            (Instant::now(), matches!(step, Step::Structural(_)) || AS_WRITTEN.contains(&name));
        if !is_as_written && !std::mem::replace(&mut is_adopted, true) {
            model::adopt_mlir(&mut module)?;
        }
        step.verify(&module)?;
        match step {
            Step::Pass(pass) => pipeline.passes(&mut module, std::slice::from_ref(pass))?,
            Step::Stage(stage) => stage(&mut pipeline, &mut module)?,
            Step::Structural(pass) => pipeline.stage(name, || (pass.run)(&mut module, switches))?,
        }
        let ms = start.elapsed().as_secs_f64() * 1e3;
        steps.extend(options.after_each.then(|| format!("// After {name}, in {ms:.2} ms\n{}", print(&module))));
    }
    plan.last().map_or(Ok(()), |(_, step, _)| step.verify(&module))?;
    Ok((if steps.is_empty() { print(&module) } else { steps.join("\n// -----\n") }, pipeline.timings))
}
