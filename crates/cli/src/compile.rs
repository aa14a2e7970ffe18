//! The `compile` command.

use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::HumanCount;
use serde_json::json;
use tensmith::{Compilation, CompileOptions, Error, Port, Result};

use crate::args::Parts;
use crate::data_args::Checks;
use crate::quantize::{self, Quantize, Samples};
use crate::show::counted;
use crate::{Caller, Output};

#[derive(Args)]
pub struct Compile {
    /// The folder to write the crate to
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
    /// The crate's name, which its symbols in C begin with [default: like the folder's]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    parts: Parts,
    #[command(flatten)]
    checks: Checks,
    #[command(flatten)]
    quantize: Quantize,
}

pub fn compile(args: Compile, caller: Caller) -> Result<Output> {
    let (source, Samples { statistics, data }) = (&args.parts.source.model, &args.quantize.samples);
    args.quantize.check_outputs(source, &args.checks, &[], &[])?;
    if args.quantize.save_recipe.as_ref().is_some_and(|recipe| lies_in(recipe, &args.output)) {
        return Err(Error::Usage("the crate's folder is replaced as a whole; save the recipe outside it".into()));
    }
    let [calibration, given] = data.images.open([&data.calibration, &args.checks.check_inputs])?;
    let options = CompileOptions {
        name: args.name,
        open: args.parts.options(),
        quantize: args.quantize.options()?,
        calibration: calibration.or(caller.calibration),
        statistics: tensmith::read_statistics(statistics)?,
        allow_noisy: args.quantize.allow_noisy,
        check: args.checks.on(given.or(caller.inputs))?,
        monitor: caller.monitor,
    };
    let compiled = tensmith::compile(source, &args.output, &options, caller.progress)?;
    compiled.conversion.iter().try_for_each(|conversion| args.quantize.save(conversion))?;
    Ok(Output { text: format!("Wrote {}: {}", args.output.display(), show(&compiled)), data: json!(compiled) })
}

fn lies_in(file: &Path, folder: &Path) -> bool {
    folder.canonicalize().is_ok_and(|folder| file.ancestors().flat_map(Path::canonicalize).any(|above| above == folder))
}

fn show(compiled: &Compilation) -> String {
    let [constants, memory] = [compiled.constant_bytes, compiled.memory_bytes].map(|bytes| HumanCount(bytes as u64));
    let mut text = format!(
        "the crate `{}`, with {}.\nIts weights take {constants} bytes of flash, and it needs {memory} bytes of RAM.\n",
        compiled.name,
        counted(compiled.model.op_count(), "op")
    );
    for Port { identifier, dtype, shape, scale, zero_point, .. } in compiled.inputs.iter().chain(&compiled.outputs) {
        let steps = scale.zip(*zero_point).map(|(scale, zero)| format!(", in steps of {scale} from {zero}"));
        text += &format!("  {identifier}: {dtype} {shape:?}{}\n", steps.unwrap_or_default());
    }
    text.extend(compiled.fixed_batches.iter().map(|name| format!("Input {name} has a batch of 1.\n")));
    if let Some(report) = &compiled.conversion {
        text += &format!(
            "{}{}\n",
            report.quantization.as_ref().map(quantize::show).unwrap_or_default(),
            report.verification
        );
    }
    text += &compiled.sqnr_db.map_or("The compiled code's accuracy was not measured.\n".into(), |db| {
        format!("Ran the compiled code beside tensmith's runtime: SQNR {db:.0} dB.\n")
    });
    text + &format!("For C, `cargo build --release` beside {} gives its static library.\n", compiled.header.display())
}
