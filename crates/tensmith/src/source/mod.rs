//! Recognizes a model's format from its content, and reads it as it is.

mod archive;
mod locate;
mod text;

use std::fmt;
use std::path::Path;

use serde::Serialize;
use tensmith_ir::{Dialect, Module, map_file};
use tensmith_tensorflow::{GraphDef, ReadOptions, read_saved_model};

use self::locate::SAVED_MODEL;
pub use self::locate::{Source, spare_source};
pub(crate) use self::locate::{has_extension, visible};
pub(crate) use self::text::read_text;
use crate::{Error, OpenOptions, Result};

const DIALECTS: &[Dialect] = &[tensmith_ops::dialect, tensmith_tensorflow::dialect, tensmith_stablehlo::dialect];

/// A kind of model file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Format {
    SavedModel,
    GraphDef,
    Keras,
    Tflite,
    Mlir,
    Bytecode,
    JaxExport,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            ["SavedModel", "GraphDef", "Keras model", "LiteRT model", "MLIR text", "StableHLO bytecode", "JAX export"]
                [*self as usize],
        )
    }
}

/// Refuses the options that choose among parts which a format does not have.
pub(crate) fn check_options(format: Format, path: &Path, options: &OpenOptions) -> Result<()> {
    let only = if format != Format::SavedModel && !options.tags.is_empty() {
        "only a SavedModel has tags"
    } else if format != Format::GraphDef && !(options.inputs.is_empty() && options.outputs.is_empty()) {
        "only a GraphDef's inputs and outputs can be chosen"
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!("{only}, and {} is none", path.display())))
}

/// The whole model, if `module` is the cluster of a pair.
fn with_host(module: Module, source: &Source) -> Result<Module> {
    if tensmith_stablehlo::host_checksum(&module).is_none() {
        return Ok(module);
    }
    let path = crate::host_path(&source.place);
    let missing =
        |cause| Error::Format { path: source.path.clone(), cause: format!("it needs its host's part: {cause}") };
    crate::pair::join(&module, source.host.clone().map_or_else(|| map_file(&path), Ok).map_err(missing)?, &path)
}

/// Reads a model in its own dialect. Of `options`, it takes those that choose what is loaded.
pub(crate) fn read(source: &Source, options: &OpenOptions) -> Result<(Format, Module)> {
    let source = &source.clone().located()?;
    let path = source.place.as_path();
    let saved_model = |folder| {
        let chosen = ReadOptions {
            tags: options.tags.clone(),
            signatures: options.signatures.clone(),
            escapes: options.escapes,
        };
        Ok((Format::SavedModel, read_saved_model(folder, &chosen)?))
    };
    let graph_def =
        |graph: GraphDef| Ok((Format::GraphDef, graph.import(&options.inputs, &options.outputs, options.escapes)?));
    let unknown = |cause: &str| Err(Error::Format { path: path.into(), cause: cause.into() });
    let keras = |read: std::result::Result<_, _>| {
        Ok((Format::Keras, read.map_err(|cause| Error::Keras { path: path.into(), cause })?))
    };
    if path.join(tensmith_keras::WEIGHTS).is_file() && !path.join(SAVED_MODEL).exists() {
        return keras(tensmith_keras::read_folder(path));
    } else if path.is_dir() {
        return saved_model(path);
    }
    let bytes = source.bytes()?;
    if tensmith_tflite::is_tflite(&bytes) {
        let module = tensmith_tflite::read(bytes).map_err(|cause| Error::Tflite { path: path.into(), cause })?;
        Ok((Format::Tflite, module))
    } else if tensmith_keras::is_container(&bytes) {
        keras(tensmith_keras::read(bytes))
    } else if tensmith_stablehlo::is_bytecode(&bytes) {
        tensmith_stablehlo::read_bytecode(bytes)
            .map_or_else(|cause| unknown(&cause.to_string()), |module| Ok((Format::Bytecode, module)))
    } else if tensmith_stablehlo::is_export(&bytes) {
        tensmith_stablehlo::read_export(bytes)
            .map_or_else(|cause| unknown(&cause.to_string()), |module| Ok((Format::JaxExport, module)))
    } else if let Some(graph) = GraphDef::from_binary(&bytes) {
        graph_def(graph)
    } else if let Some(folder) = path.parent().filter(|_| path.ends_with(SAVED_MODEL)) {
        saved_model(folder)
    } else if let Some(text) = text::decode(&bytes) {
        if let Some(graph) = GraphDef::from_text(&text) {
            return graph_def(graph?);
        }
        let module = tensmith_ir::text::parse(&text, DIALECTS);
        Ok((Format::Mlir, with_host(module.map_err(|cause| Error::Syntax { path: path.into(), cause })?, source)?))
    } else {
        unknown(
            "this is not a SavedModel, a GraphDef, a Keras file, a .tflite file, a JAX export, MLIR, or a zip or tar archive of one, or it is cut short",
        )
    }
}
