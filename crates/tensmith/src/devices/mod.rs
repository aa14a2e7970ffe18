//! Converting for devices: the table that a model is held to, and what is told of how it fits.

mod fit;
pub(crate) mod micro;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use tensmith_ir::{Dim, Module};
use tensmith_passes::{DCE, INFER};
use tensmith_target::{Kind, Placement, Target, order_for_memory};
use tensmith_tflite::{ModelFile, WriteOptions};

pub use self::fit::{Fit, LeftOp, Share};
use crate::error::quoted;
use crate::pipeline::Pipeline;
use crate::source::read_text;
use crate::{Device, Error, Result};

/// Which devices a model is for. By default it is for LiteRT's own kernels.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    /// One runtime that must take every op, or any number of delegates.
    pub devices: Vec<Device>,
    /// Whether ops go to the delegates by cost, and each part becomes a subgraph. With several delegates they do.
    pub partition: bool,
    /// The most bytes that TFLite Micro's arena may have.
    pub max_arena: Option<usize>,
    /// Where to write the file for TFLite Micro as C source too. Its header goes beside it.
    pub c_source: Option<PathBuf>,
}

/// A device that tensmith knows by that name, or else the one in that TOML file. `litert` is none.
pub fn read_device(name: &Path) -> Result<Option<Device>> {
    let built_in = name.to_str().and_then(Device::built_in);
    if built_in.is_some() || name == Path::new("litert") {
        return Ok(built_in);
    } else if !name.exists() {
        let known = quoted(["litert"].into_iter().chain(Device::built_in_names()));
        return Err(Error::Usage(format!("a target is one of {known}, or a file, and {} is neither", name.display())));
    }
    read_text(name, str::parse).map(Some)
}

impl DeviceOptions {
    /// Refuses an option that would have no effect.
    pub(crate) fn check(&self) -> Result<()> {
        let cause = match (self.runtime(), self.devices.len()) {
            (Some(runtime), 2..) => format!("{} must take every op, so it cannot share a model", runtime.name),
            (Some(_), _) | (None, 0) if self.partition => "`--partition` needs a `--target` that is a delegate".into(),
            _ if !self.is_micro() && (self.max_arena.is_some() || self.c_source.is_some()) => {
                "`--max-arena` and `--c-source` apply only with `--target micro`".into()
            }
            _ => return Ok(()),
        };
        Err(Error::Usage(cause))
    }

    /// The device that must take every op, if there is one.
    pub(crate) fn runtime(&self) -> Option<&Device> {
        self.devices.iter().find(|device| device.kind != Kind::Delegate)
    }

    pub(crate) fn is_micro(&self) -> bool {
        self.runtime().is_some_and(|device| device.kind == Kind::Micro)
    }

    pub(crate) fn partitions(&self) -> bool {
        self.partition || self.devices.len() > 1
    }

    /// The table that `litert` gives, for these devices.
    pub(crate) fn target(&self, litert: impl Fn() -> Target, ahead_of_quantizing: bool) -> Target {
        let table = |device| litert().on(device, ahead_of_quantizing);
        match self.runtime() {
            Some(runtime) => table(runtime),
            None => litert().delegating(&self.devices, self.devices.iter().map(table).collect(), self.partitions()),
        }
    }

    /// The file of a legal module: in parts, or with a plan of its memory and the size of its arena, as its devices want.
    pub(crate) fn lay_out(
        &self,
        pipeline: &mut Pipeline,
        module: &mut Module,
        target: &Target,
        mut written_as: WriteOptions,
    ) -> Result<(ModelFile, Option<usize>)> {
        let mut arena_bytes = None;
        if self.is_micro() {
            pipeline.stage("order", || order_for_memory(module));
            arena_bytes = Some(micro::plan(module, &mut written_as, self)?);
        }
        let mut parted = Cow::Borrowed(&*module);
        if self.partitions() {
            pipeline.stage("partition", || Placement::new(module, target).outline(parted.to_mut()));
        }
        Ok((pipeline.stage("lay out", || tensmith_tflite::lay_out(&parted, &written_as))?, arena_bytes))
    }

    /// Gives each input that is a batch of any size one row, if a device needs that. Tells which those are.
    pub(crate) fn fix_batches(&self, pipeline: &mut Pipeline, module: &mut Module) -> Result<Vec<String>> {
        let mut fixed = Vec::new();
        let needy = self.devices.iter().find(|device| device.needs_fixed_sizes);
        for (function, signature) in Vec::from_iter(module.entry_points().filter(|_| needy.is_some())) {
            for (name, input) in signature.inputs.into_iter().zip(module.arguments(function.body).to_vec()) {
                let Some(mut ty) = module.tensor_type(input).cloned() else { continue };
                if ty.shape.rank() > 1 && ty.shape[0].fixed().is_none() {
                    ty.shape[0] = Dim::Fixed(1);
                    fixed.push(name.to_string());
                }
                if let Some(runtime) = self.runtime().filter(|_| !ty.shape.is_fixed()) {
                    let (runtime, shape) = (&runtime.name, &ty.shape);
                    let advice = "give its sizes with `--input-shape`";
                    return Err(Error::Usage(format!(
                        "{runtime} needs fixed sizes, and `{name}` is {shape}; {advice}"
                    )));
                }
                module.set_type(input, ty);
            }
        }
        if !fixed.is_empty() {
            pipeline.passes(module, &[INFER, DCE])?;
        }
        Ok(fixed)
    }
}
