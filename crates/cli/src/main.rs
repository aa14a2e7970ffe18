//! The `tensmith` command: a thin front on the `tensmith` crate.

mod args;
mod compare;
mod data_args;
mod metadata_args;
mod quantize;
mod show;

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use indicatif::ProgressBar;
use serde_json::json;
use tensmith::{
    Arrays, Check, ConvertOptions, Error, Model, OptOptions, QuantizeOptions, Result, Reuse, Summary, Support,
};

use crate::args::{Bench, Cli, Command, Convert, Opt, Parts, Run};
use crate::quantize::{Calibrate, Samples};

/// The status with which shells expect a process to end at Ctrl-C.
const INTERRUPTED: i32 = 130;

fn main() -> ExitCode {
    let Cli { command, json } = Cli::parse();
    let interrupted = || {
        tensmith::discard_drafts();
        std::process::exit(INTERRUPTED);
    };
    ctrlc::set_handler(interrupted).expect("no handler is set yet");
    let outcome = match command {
        Command::Convert(args) => convert(*args),
        Command::Calibrate(args) => calibrate(args),
        Command::Run(args) => run(args),
        Command::Compare(args) => compare::compare(args),
        Command::Bench(args) => bench(args),
        Command::Inspect(args) => inspect(args),
        Command::Ops => Ok(ops()),
        Command::Opt(args) => opt(args),
    };
    let (printed, code) = match outcome {
        Ok(Output { text, data }) => (if json { format!("{data:#}\n") } else { text }, ExitCode::SUCCESS),
        Err(error) => {
            eprintln!("error: {error}");
            (if json { format!("{:#}\n", show::error_data(&error)) } else { String::new() }, ExitCode::FAILURE)
        }
    };
    match std::io::stdout().write_all(printed.as_bytes()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            eprintln!("error: cannot write the output: {cause}");
            ExitCode::FAILURE
        }
        _ => code,
    }
}

/// What a command has to say, to people and to scripts.
struct Output {
    text: String,
    data: serde_json::Value,
}

fn convert(args: Convert) -> Result<Output> {
    let (quantize, Samples { statistics, data }) = (args.quantize.options()?, &args.quantize.samples);
    let [calibration, given] = data.images.open([&data.calibration, &args.check_inputs])?;
    let check = match given {
        Some(data) => Check::Given(data),
        None if args.no_verify => Check::Skip,
        None => Check::Drawn,
    };
    let options = ConvertOptions {
        open: args.parts.options(),
        order_like: args.order_like,
        max_runtime_version: args.target.max_runtime_version,
        unfold_batch_matmul: args.target.unfold_batch_matmul,
        quantize,
        calibration,
        statistics: tensmith::read_statistics(statistics)?,
        allow_noisy: args.quantize.allow_noisy,
        sparse: args.sparse,
        metadata: args.metadata.into(),
        check,
        report: args.report,
    };
    let start = Instant::now();
    let report =
        with_spinner(|progress| tensmith::convert(&args.parts.source.model, &args.output, &options, progress))?;
    if let Some((path, quantization)) = args.quantize.save_recipe.as_ref().zip(report.quantization.as_ref()) {
        tensmith::write_recipe(&quantization.recipe, path)?;
    }
    let timings = if args.timings { show::timings(&report.timings) } else { String::new() };
    let page = options.report.map_or(String::new(), |path| format!("Wrote the report to {}.\n", path.display()));
    Ok(Output {
        text: timings + &show::conversion(&args.output, &report, start.elapsed()) + &page,
        data: json!(report),
    })
}

fn calibrate(args: Calibrate) -> Result<Output> {
    let Samples { statistics, data } = &args.samples;
    let [calibration] = data.images.open([&data.calibration])?;
    let options = ConvertOptions {
        open: args.parts.options(),
        max_runtime_version: args.target.max_runtime_version,
        unfold_batch_matmul: args.target.unfold_batch_matmul,
        quantize: QuantizeOptions { recipe: args.quantize.into(), ..Default::default() },
        calibration,
        statistics: tensmith::read_statistics(statistics)?,
        ..Default::default()
    };
    let statistics = with_spinner(|progress| tensmith::calibrate(&args.parts.source.model, &options, progress))?;
    tensmith::write_statistics(&statistics, &args.output)?;
    let samples = show::counted(statistics.samples() as usize, "sample");
    let text = format!("Wrote {}: the statistics of {samples}.\n", args.output.display());
    Ok(Output { text, data: json!({"samples": statistics.samples()}) })
}

fn run(args: Run) -> Result<Output> {
    if args.inputs.len() != args.outputs.len() {
        return Err(Error::Usage("give one `-o` for each `--inputs`".into()));
    }
    let reuse = if args.inputs.len() > 2 { Reuse::Repeated } else { Reuse::Once };
    let mut runner = args.model.runner(reuse)?;
    let results: Vec<Arrays> =
        args.inputs.iter().map(|path| runner.run(&Arrays::read(path)?)).collect::<Result<_>>()?;
    let (mut text, mut data) = (String::new(), Vec::new());
    for (results, path) in results.iter().zip(&args.outputs) {
        results.write(path)?;
        text += &show::results(path, results);
        let array = |(name, array): &(String, tensmith::Tensor)| json!({"name": name, "dtype": array.dtype().to_string(), "shape": array.shape()});
        data.push(json!({"path": path.to_string_lossy(), "outputs": results.0.iter().map(array).collect::<Vec<_>>()}));
    }
    Ok(Output { text, data: data.into() })
}

fn bench(args: Bench) -> Result<Output> {
    let inputs = args.inputs.as_deref().map(Arrays::read).transpose()?;
    let mut runner = args.model.runner(Reuse::Repeated)?;
    let latency = with_spinner(|progress| {
        progress("timing");
        runner.bench(inputs.as_ref(), args.seconds)
    })?;
    Ok(Output { text: show::latency(&latency, args.model.threads()), data: json!(latency) })
}

fn inspect(args: Parts) -> Result<Output> {
    let (format, summary) = Summary::read(&args.source.model, &args.options())?;
    let mut data = json!(summary);
    data["format"] = json!(format);
    Ok(Output { text: show::summary(format, &summary), data })
}

fn ops() -> Output {
    let support = Support::current();
    Output { text: show::support(&support), data: json!(support) }
}

fn opt(args: Opt) -> Result<Output> {
    let (text, timings) = tensmith::opt(&args.model, &OptOptions { passes: args.passes.0, locations: args.locations })?;
    if args.timings {
        eprint!("{}", show::timings(&timings));
    }
    let Some(path) = &args.output else { return Ok(Output { data: json!({"mlir": text, "timings": timings}), text }) };
    tensmith::write_atomically(path, |file, _| {
        file.write_all(text.as_bytes()).map_err(|cause| Error::Write { path: path.clone(), cause })
    })?;
    Ok(Output { text: String::new(), data: json!({"timings": timings}) })
}

impl args::Runnable {
    fn runner(&self, reuse: Reuse) -> Result<tensmith::Runner> {
        let options = self.source.options(self.signature.iter().cloned().collect());
        Model::open(&self.source.model, &options)?.into_runner(self.signature.as_deref(), self.threads(), reuse)
    }
}

/// Shows the stage that work is at, if standard error is a terminal.
fn with_spinner<T>(work: impl FnOnce(&mut tensmith::Progress) -> T) -> T {
    let spinner = ProgressBar::new_spinner();
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    let outcome = work(&mut |stage| spinner.set_message(stage.to_owned()));
    spinner.finish_and_clear();
    outcome
}
