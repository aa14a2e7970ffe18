//! Compilation to a `no_std` crate with a C header.

use std::path::{Path, PathBuf};

use serde::Serialize;
use tensmith_codegen::{DEVICE, Name, Program};
use tensmith_ir::{Function, Module};
use tensmith_target::order_for_memory;

use crate::convert::convert_in;
use crate::error::quoted;
use crate::folder::Draft;
use crate::model::has_quantized_ops;
use crate::pipeline::Pipeline;
use crate::verify::{Reference, amplifies_rounding};
use crate::{
    Check, Checked, ConvertOptions, Data, DeviceOptions, Error, Escapes, Format, Model, Monitor, OpenOptions, Outcome,
    Progress, QuantizeOptions, Report, Result, Statistics, Summary,
};

/// The file in the crate that a source was converted to.
const CONVERTED: &str = "model.tflite";
/// Rounding in floats leaves far more.
const LEAST_FLOAT_DB: f64 = 40.0;

/// How to compile. All but the name are as in [`ConvertOptions`].
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct CompileOptions {
    /// That of the crate, which its symbols in C begin with. By default it is like the folder's.
    pub name: Option<String>,
    pub open: OpenOptions,
    pub quantize: QuantizeOptions,
    pub calibration: Option<Data>,
    pub statistics: Option<Statistics>,
    pub allow_noisy: bool,
    pub check: Check,
    pub monitor: Monitor,
}

/// What was compiled.
#[derive(Clone, Debug, Serialize)]
pub struct Compilation {
    /// That of the crate.
    pub name: String,
    /// The C header.
    pub header: PathBuf,
    /// All the RAM that an instance needs, but for the stack.
    pub memory_bytes: usize,
    /// The flash that its weights and tables take.
    pub constant_bytes: usize,
    /// What it takes.
    pub inputs: Vec<Port>,
    /// What it gives.
    pub outputs: Vec<Port>,
    /// The ops that were compiled.
    pub model: Summary,
    /// How the source became those, unless it was compiled as it is.
    pub conversion: Option<Report>,
    /// The least SQNR of an output beside tensmith's runtime on drawn inputs, if any could be measured.
    pub sqnr_db: Option<f64>,
    /// The inputs whose batch was open, and has been given one row.
    pub fixed_batches: Vec<String>,
}

/// An input or an output of a compiled model.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Port {
    pub name: String,
    /// Its method in Rust. In C, the crate's name comes first.
    pub identifier: String,
    pub dtype: String,
    pub shape: Vec<usize>,
    pub scale: Option<f32>,
    pub zero_point: Option<i32>,
}

/// Compiles the model at `source` to a crate in the folder `output`, which is written only if everything succeeds.
///
/// A quantized .tflite file is compiled as it is. Any other source is first converted and checked, as by
/// [`convert`](crate::convert).
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let output = folder.path().join("digits");
/// let compiled = tensmith::compile("../../examples/digits".as_ref(), &output, &Default::default(), &mut |_| {})?;
/// assert_eq!(compiled.inputs[0].identifier, "input_image");
/// assert!(output.join("c/digits.h").exists());
/// # Ok::<(), tensmith::Error>(())
/// ```
pub fn compile(source: &Path, output: &Path, options: &CompileOptions, progress: &mut Progress) -> Result<Compilation> {
    let (name, converting) = (options.name_for(output)?, options.for_converting()?);
    let (draft, mut pipeline) = (Draft::new(output, source)?, Pipeline::new(progress));
    let mut model = Model::open_in(&mut pipeline, source.into(), &options.open)?;
    if let keys @ [_, _, ..] = &Vec::from_iter(model.module.entry_points().map(|(_, signature)| signature.key))[..] {
        return Err(Error::Usage(format!(
            "a crate has one signature; choose among {} with `--signature`",
            quoted(keys)
        )));
    }
    let fixed_batches = converting.devices.fix_batches(&mut pipeline, &mut model.module)?;
    let (mut module, conversion) =
        if model.format == Format::Tflite && has_quantized_ops(&model.module) && !options.quantize.quantizes() {
            converting.check_quantization()?;
            if matches!(options.check, Check::Given(_)) {
                let cause = "a quantized .tflite file is compiled as it is, so there is no conversion to check";
                return Err(Error::Usage(format!("{cause}; leave out `--check-inputs`")));
            }
            // Only its floats can be rewritten. Whatever is left without a kernel is refused below, all at once.
            tensmith_target::legalize(&mut model.module, &converting.target(true)).ok();
            pipeline.tidy(&mut model.module)?;
            (model.module, None)
        } else {
            let file = draft.path().join(CONVERTED);
            let failed = |cause| Error::Write { path: output.join(CONVERTED), cause };
            let report = convert_in(pipeline, model, &file, &converting).map_err(|error| match error {
                Error::Write { cause, .. } => failed(cause),
                other => other,
            })?;
            // From memory, since a mapped file would keep its folder from being renamed on Windows.
            let bytes = std::fs::read(&file).map_err(failed)?;
            (Model::read(bytes::Bytes::from(bytes), &Default::default())?.module, Some(report))
        };
    progress("compile");
    order_for_memory(&mut module);
    let (function, signature) = crate::model::find_signature(&module, None)?;
    let program = Program::new(&module, function, &signature)?;
    let sqnr_db = if matches!(options.check, Check::Skip) { None } else { check(&program, &module, function)? };
    program.files(&name).into_iter().try_for_each(|(path, contents)| draft.write(&path, &contents))?;
    options.monitor.check()?;
    draft.commit()?;
    let mut ports =
        program.inputs.iter().chain(&program.outputs).zip(program.identifiers()).map(|(edge, identifier)| {
            let (scale, zero_point) = edge.quantization.unzip();
            Port {
                name: edge.name.clone(),
                identifier,
                dtype: edge.dtype.to_string(),
                shape: edge.shape.clone(),
                scale,
                zero_point,
            }
        });
    Ok(Compilation {
        name: name.to_string(),
        header: output.join(name.header()),
        memory_bytes: program.memory_bytes(),
        constant_bytes: program.constant_bytes(),
        inputs: ports.by_ref().take(program.inputs.len()).collect(),
        outputs: ports.collect(),
        model: Summary::of(&module),
        conversion,
        sqnr_db,
        fixed_batches,
    })
}

/// Runs a program beside the runtime, and gives the least SQNR. Integers round otherwise there, which a deep model can make
/// much of, so only floats are held to a limit, and not those of a chaotic model.
fn check(program: &Program, module: &Module, function: Function) -> Result<Option<f64>> {
    let reference = Reference::prepare(module.clone(), None)?;
    let calls = Vec::from_iter(reference.calls().into_iter().map(|(_, inputs)| inputs));
    let Some(found) = program.run(&calls).into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
    let Some(Checked { signatures, outcome: Outcome::Measured { outputs, .. } }) =
        reference.measure_results(module, &found)?.functions.pop()
    else {
        return Ok(None);
    };
    let figures = outputs.into_iter().filter_map(|it| Some((it.sqnr_db.filter(|_| !it.follows_choice)?, it.name)));
    match figures.min_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((db, layer))
            if db < LEAST_FLOAT_DB
                && !has_quantized_ops(module)
                && !amplifies_rounding(module, function, &calls[0])? =>
        {
            let cause = format!("its compiled code has an SQNR of {db:.0} dB");
            Err(Error::Mismatch { signature: signatures.concat(), layer, cause })
        }
        least => Ok(least.map(|(db, _)| db)),
    }
}

impl CompileOptions {
    fn name_for(&self, output: &Path) -> Result<Name> {
        let Some(given) = &self.name else {
            return Ok(Name::like(&output.file_name().unwrap_or_default().to_string_lossy()));
        };
        Some(Name::like(given)).filter(|name| name.to_string() == *given).ok_or_else(|| {
            Error::Usage(format!("`{given}` cannot name a crate and its symbols; try `--name {}`", Name::like(given)))
        })
    }

    fn for_converting(&self) -> Result<ConvertOptions> {
        let Self { name: _, open, quantize, calibration, statistics, allow_noisy, check, monitor } = self.clone();
        let cause = if open.escapes != Escapes::default() {
            "compiled code links no other kernels; leave out `--allow-flex`, `--allow-custom` and `--keep-tensor-lists`"
        } else if quantize
            .recipe
            .modes()
            .any(|mode| !matches!(mode, crate::Mode::Float | crate::Mode::Int8 | crate::Mode::Int16))
        {
            "compiled code computes in float, int8 or 16x8; use `--quantize int8` or `--quantize 16x8`"
        } else {
            let devices =
                DeviceOptions { devices: vec![DEVICE.parse().expect("the file is valid")], ..Default::default() };
            return Ok(ConvertOptions {
                devices,
                quantize,
                calibration,
                statistics,
                allow_noisy,
                check,
                monitor,
                ..Default::default()
            });
        };
        Err(Error::Usage(cause.into()))
    }
}
