//! Recognizes a model's format from its content, and reads it as it is.

use std::fmt;
use std::path::Path;

use serde::Serialize;
use tensmith_ir::{Dialect, Module, map_file};
use tensmith_tensorflow::{GraphDef, ReadOptions, read_saved_model};

use crate::{Error, OpenOptions, Result};

const DIALECTS: &[Dialect] = &[tensmith_ops::dialect, tensmith_tensorflow::dialect];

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
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["SavedModel", "GraphDef", "Keras model", "LiteRT model", "MLIR text"][*self as usize])
    }
}

/// Reads a model in its own dialect. Of `options`, it takes those that choose what is loaded.
pub(crate) fn read(path: &Path, options: &OpenOptions) -> Result<(Format, Module)> {
    let (format, module) = recognize(path, options)?;
    if format != Format::SavedModel && !options.tags.is_empty() {
        return Err(Error::Usage(format!("only a SavedModel has tags, and {} is none", path.display())));
    } else if format != Format::GraphDef && !(options.inputs.is_empty() && options.outputs.is_empty()) {
        return Err(Error::Usage(format!(
            "only a GraphDef's inputs and outputs can be chosen, and {} is none",
            path.display()
        )));
    }
    Ok((format, module))
}

fn recognize(path: &Path, options: &OpenOptions) -> Result<(Format, Module)> {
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
    if path.is_dir() {
        return saved_model(path);
    }
    let bytes = map_file(path)?;
    if tensmith_tflite::is_tflite(&bytes) {
        let module = tensmith_tflite::read(bytes).map_err(|cause| Error::Tflite { path: path.into(), cause })?;
        Ok((Format::Tflite, module))
    } else if tensmith_keras::is_container(&bytes) {
        let module = tensmith_keras::read(bytes).map_err(|cause| Error::Keras { path: path.into(), cause })?;
        Ok((Format::Keras, module))
    } else if let Some(graph) = GraphDef::from_binary(&bytes) {
        graph_def(graph)
    } else if let Some(folder) = path.parent().filter(|_| path.ends_with("saved_model.pb")) {
        saved_model(folder)
    } else if let Some(text) = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')) {
        let text = text.trim_start_matches('\u{feff}');
        if let Some(graph) = GraphDef::from_text(text) {
            return graph_def(graph?);
        }
        let module = tensmith_ir::text::parse(text, DIALECTS);
        Ok((Format::Mlir, module.map_err(|cause| Error::Syntax { path: path.into(), cause })?))
    } else {
        unknown("this is not a SavedModel, a GraphDef, a Keras file, a .tflite file or MLIR text, or it is cut short")
    }
}
