//! What each command does with its arguments.

use std::time::Instant;

use serde_json::json;
use tensmith::{
    Arrays, ConvertOptions, DeviceOptions, Error, Fit, Model, OptOptions, QuantizeOptions, Result, Reuse, Summary,
    Support, check_outputs, spare_source,
};

use crate::args::{self, Bench, Command, Convert, Inspect, Opt, Run};
use crate::devices::{self, Deployment};
use crate::quantize::{Calibrate, Samples};
use crate::{Caller, Output, compare, show};

pub fn execute(command: Command, caller: Caller) -> Result<Output> {
    match command {
        Command::Convert(args) => convert(*args, caller),
        Command::Compile(args) => crate::compile::compile(*args, caller),
        Command::Calibrate(args) => calibrate(args, caller),
        Command::Run(args) => run(args),
        Command::Compare(args) => compare::compare(args, caller),
        Command::Bench(args) => bench(args, caller),
        Command::Inspect(args) => inspect(args),
        Command::Ops => Ok(ops()),
        Command::Opt(args) => opt(args),
        Command::TfliteConvert(args) => crate::execute(args.translated()?, caller),
    }
}

fn convert(args: Convert, caller: Caller) -> Result<Output> {
    let (quantize, Samples { statistics, data }) = (args.quantize.options()?, &args.quantize.samples);
    let read = Vec::from_iter(args.metadata.files().chain(&args.target.targets.names).cloned());
    let [calibration, given] = data.images.open([&data.calibration, &args.checks.check_inputs])?;
    let check = args.checks.on(given.or(caller.inputs))?;
    let Deployment { partition, host_fallback, max_arena, c_source } = args.deployment;
    let options = ConvertOptions {
        open: args.parts.options(),
        order_like: args.order_like,
        host_fallback,
        devices: DeviceOptions { devices: args.target.targets.devices()?, partition, max_arena, c_source },
        max_runtime_version: args.target.max_runtime_version,
        unfold_batch_matmul: args.target.unfold_batch_matmul,
        quantize,
        calibration: calibration.or(caller.calibration),
        statistics: tensmith::read_statistics(statistics)?,
        allow_noisy: args.quantize.allow_noisy,
        sparse: args.sparse,
        metadata: args.metadata.into(),
        check,
        report: args.report,
        monitor: caller.monitor,
    };
    args.quantize.check_outputs(&args.parts.source.model, &args.checks, &options.outputs(&args.output), &read)?;
    let start = Instant::now();
    let report = tensmith::convert(&args.parts.source.model, &args.output, &options, caller.progress)?;
    args.quantize.save(&report)?;
    let timings = if args.timings { show::timings(&report.timings) } else { String::new() };
    let page = options.report.map_or(String::new(), |path| format!("Wrote the report to {}.\n", path.display()));
    Ok(Output {
        text: timings + &show::conversion(&args.output, &report, start.elapsed()) + &page,
        data: json!(report),
    })
}

fn calibrate(args: Calibrate, caller: Caller) -> Result<Output> {
    let Samples { statistics, data } = &args.samples;
    check_outputs(&[&args.output], &Vec::from_iter(data.calibration.iter().map(|source| source.path.clone())))?;
    spare_source(&args.parts.source.model, &args.output)?;
    let [calibration] = data.images.open([&data.calibration])?;
    let options = ConvertOptions {
        open: args.parts.options(),
        devices: DeviceOptions { devices: args.target.targets.devices()?, ..Default::default() },
        max_runtime_version: args.target.max_runtime_version,
        unfold_batch_matmul: args.target.unfold_batch_matmul,
        quantize: QuantizeOptions { recipe: args.quantize.into(), ..Default::default() },
        calibration: calibration.or(caller.calibration),
        monitor: caller.monitor,
        statistics: tensmith::read_statistics(statistics)?,
        ..Default::default()
    };
    let statistics = tensmith::calibrate(&args.parts.source.model, &options, caller.progress)?;
    tensmith::write_statistics(&statistics, &args.output)?;
    let samples = show::counted(statistics.samples() as usize, "sample");
    let text = format!("Wrote {}: the statistics of {samples}.\n", args.output.display());
    Ok(Output { text, data: json!({"samples": statistics.samples()}) })
}

fn run(args: Run) -> Result<Output> {
    if args.inputs.len() != args.outputs.len() {
        return Err(Error::Usage("give one `-o` for each `--inputs`".into()));
    }
    check_outputs(&args.outputs, &args.inputs)?;
    args.outputs.iter().try_for_each(|output| spare_source(&args.model.source.model, output))?;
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

fn bench(args: Bench, caller: Caller) -> Result<Output> {
    let inputs = args.inputs.as_deref().map(Arrays::read).transpose()?;
    let mut runner = args.model.runner(Reuse::Repeated)?;
    (caller.progress)("timing");
    let latency = runner.bench(inputs.as_ref(), args.seconds)?;
    let (mut text, mut data) = (show::latency(&latency, args.model.threads()), json!(latency));
    if args.profile {
        let layers = runner.profile(inputs.as_ref(), args.seconds)?;
        (text, data["layers"]) = (format!("{}\n{text}", show::profile(&layers)), json!(layers));
    }
    Ok(Output { text, data })
}

fn inspect(Inspect { parts, targets }: Inspect) -> Result<Output> {
    let (format, summary) = Summary::read(&parts.source.model, &parts.options())?;
    let (mut text, mut data) = (show::summary(format, &summary), json!(summary));
    data["format"] = json!(format);
    if !targets.names.is_empty() {
        let (fit, arena_bytes) = Fit::read(&parts.source.model, &parts.options(), targets.devices()?)?;
        let nothing = if fit.devices.is_empty() && fit.left.is_empty() { "LiteRT takes every op.\n" } else { "" };
        text += &format!("\n{nothing}{}", devices::show(&fit, arena_bytes));
        (data["fit"], data["arena_bytes"]) = (json!(fit), json!(arena_bytes));
    }
    Ok(Output { text, data })
}

fn ops() -> Output {
    let support = Support::current();
    Output { text: show::support(&support), data: json!(support) }
}

fn opt(args: Opt) -> Result<Output> {
    args.output.iter().try_for_each(|output| spare_source(&args.model, output))?;
    let (text, timings) = tensmith::opt(
        &args.model,
        &OptOptions { passes: args.passes.0, locations: args.locations, after_each: args.print_after_each },
    )?;
    if args.timings {
        eprint!("{}", show::timings(&timings));
    }
    let Some(path) = &args.output else { return Ok(Output { data: json!({"mlir": text, "timings": timings}), text }) };
    tensmith::write_bytes(path, text.as_bytes())?;
    Ok(Output { text: String::new(), data: json!({"timings": timings}) })
}

impl args::Runnable {
    fn runner(&self, reuse: Reuse) -> Result<tensmith::Runner> {
        let options = self.source.options(self.signature.iter().cloned().collect());
        Model::open(&self.source.model, &options)?.into_runner(self.signature.as_deref(), self.threads(), reuse)
    }
}
