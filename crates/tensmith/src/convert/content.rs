//! The last steps of a conversion, which differ between a .tflite file and StableHLO.

use std::fs::File;
use std::io;
use std::path::Path;

use bytes::Bytes;
use tensmith_ir::{Module, map_file};
use tensmith_target::Target;
use tensmith_tflite::{ModelFile, WriteOptions};

use crate::devices::micro;
use crate::model::has_quantized_ops;
use crate::output::{reserve, write_bytes};
use crate::pipeline::Pipeline;
use crate::stablehlo::{self, Raised};
use crate::{ConvertOptions, Fit, Model, Result, Source, host_path};

/// What kind of file is asked for.
pub enum Form {
    Tflite { written_as: WriteOptions, fixed_batches: Vec<String> },
    StableHlo,
}

/// What is about to be written.
pub struct Content {
    body: Body,
    pub fit: Option<Fit>,
    pub arena_bytes: Option<usize>,
    pub host: Option<Bytes>,
}

enum Body {
    Tflite(ModelFile),
    StableHlo(Module),
}

impl Form {
    /// It fixes the model's open batches, if a device needs that.
    pub fn of(pipeline: &mut Pipeline, model: &mut Model, output: &Path, options: &ConvertOptions) -> Result<Self> {
        if stablehlo::is_wanted(output) {
            return Ok(Self::StableHlo);
        }
        let fixed_batches = options.devices.fix_batches(pipeline, &mut model.module)?;
        Ok(Self::Tflite { written_as: options.written_as(model)?, fixed_batches })
    }

    /// What the model is optimized and quantized for.
    pub fn target(&self, options: &ConvertOptions) -> Target {
        match self {
            Self::Tflite { .. } => options.target(false),
            Self::StableHlo => stablehlo::target(options),
        }
    }

    /// Whether the file cannot match a source exactly. StableHLO defines its quantized ops in floats, so they are a step
    /// off LiteRT's here and there.
    pub fn rounds_otherwise(&self, source: &Module) -> bool {
        matches!(self, Self::StableHlo) && has_quantized_ops(source)
    }

    /// Makes a module legal, and lays it out.
    pub fn content(self, pipeline: &mut Pipeline, module: &mut Module, options: &ConvertOptions) -> Result<Content> {
        let Self::Tflite { written_as, fixed_batches } = self else {
            let Raised { cluster, host, fit } = stablehlo::raise(pipeline, module, &stablehlo::target(options))?;
            return Ok(Content { body: Body::StableHlo(cluster), fit, arena_bytes: None, host });
        };
        let (devices, target) = (&options.devices, options.target(true));
        pipeline.legalize(module, &target)?;
        let (layout, arena_bytes) = devices.lay_out(pipeline, module, &target, written_as)?;
        let fit = (!devices.devices.is_empty()).then(|| Fit::of(module, &target, devices, fixed_batches));
        Ok(Content { body: Body::Tflite(layout), fit, arena_bytes, host: None })
    }
}

impl Content {
    /// Gives the size of the file.
    pub fn write_to(&self, file: &mut File) -> io::Result<u64> {
        match &self.body {
            Body::Tflite(layout) => reserve(file, layout.size()).and_then(|()| layout.write_to(file))?,
            Body::StableHlo(raised) => stablehlo::write(raised, &mut *file)?,
        }
        Ok(file.metadata()?.len())
    }

    /// What the file at `draft` holds, in core ops.
    pub fn read_back(&self, draft: &Path) -> Result<Module> {
        let (_, written) = crate::model::read(&Source::from(draft).with_host(self.host.clone()), &Default::default())?;
        match self.body {
            Body::Tflite(_) => Ok(written),
            Body::StableHlo(_) => Pipeline::new(&mut |_| {}).import(written, Default::default()),
        }
    }

    /// Writes the files that go with the one at `draft`, which is about to become `output`.
    pub fn write_companions(&self, draft: &Path, output: &Path, options: &ConvertOptions) -> Result<()> {
        if let Some((path, arena_bytes)) = options.devices.c_source.as_ref().zip(self.arena_bytes) {
            micro::write_c(map_file(draft)?, arena_bytes, path)?;
        }
        self.host.iter().try_for_each(|host| write_bytes(&host_path(output), host))
    }
}
