//! `.keras` files: a zip archive of a description, weights and assets.
//!
//! A layer's weights are not stored under its name, but under the Python attributes that lead to it. The members of a
//! list are named for their classes and numbered, as in `layers/dense_1/vars/0`.

use std::path::PathBuf;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::hdf5::{Array, Hdf5};
use super::zip::Zip;
use super::{ModelFile, WEIGHTS, Weights, parse_version};
use crate::error::damaged;
use crate::model::{Item, Layer, Saved};
use crate::{ReadError, Version};

/// What some releases of Keras 2 call a model's `layers`.
const OLD_LAYERS: &str = "_layer_checkpoint_dependencies";
/// Deeper groups can only be a cycle.
const DEEPEST: usize = 64;

pub struct Archive {
    members: Members,
    /// Every array of the model's layers, by its path.
    arrays: FxHashMap<String, Array>,
}

/// Where the parts are.
pub enum Members {
    Zip(Zip),
    Folder(PathBuf),
}

impl Members {
    fn get(&self, name: &str) -> Result<Option<Bytes>, ReadError> {
        match self {
            Self::Zip(zip) => zip.member(name),
            Self::Folder(folder) => {
                let path = Some(folder.join(name)).filter(|path| path.is_file() && !name.contains(".."));
                Ok(path.map(|path| tensmith_ir::map_file(&path)).transpose()?)
            }
        }
    }
}

pub fn open(members: Members) -> Result<ModelFile, ReadError> {
    let member = |name| members.get(name)?.ok_or(ReadError::NotKeras { missing: name });
    let description = member("config.json")?;
    let metadata = Item::from_json(&member("metadata.json")?)?;
    let version = parse_version(metadata["keras_version"].as_text().ok_or_else(|| damaged!("it has no version"))?)?;

    // Checking and indexing the weights takes about as long as parsing the description.
    let mut arrays = FxHashMap::default();
    let mut indexed = Ok(());
    let description = rayon::in_place_scope(|scope| {
        scope.spawn(|_| indexed = member(WEIGHTS).and_then(|file| index(&Hdf5::open(file)?, "", &mut arrays)));
        Item::from_json(&description)
    })?;
    indexed?;
    Ok(ModelFile { version, description, weights: Weights::Archive(Archive { members, arrays }) })
}

fn index(group: &Hdf5, path: &str, arrays: &mut FxHashMap<String, Array>) -> Result<(), ReadError> {
    if path.ends_with("/vars") {
        arrays.extend(group.arrays()?.into_iter().map(|(name, array)| (format!("{path}/{name}"), array)));
        return Ok(());
    } else if path.matches('/').count() > DEEPEST {
        return Err(damaged!("its groups contain each other"));
    }
    for (name, inner) in group.groups()?.into_iter().filter(|(name, _)| name != "optimizer") {
        // On Windows, Keras has joined paths with backslashes.
        let name = name.replace('\\', "/").replace(OLD_LAYERS, "layers");
        index(&inner, &format!("{path}/{name}"), arrays)?;
    }
    Ok(())
}

impl Archive {
    /// Loads the layer that is stored at `path`, and all within it.
    pub fn load(&self, layer: &Layer, path: &str, version: Version) -> Result<(), ReadError> {
        let vocabulary = self.members.get(&format!("assets{path}/vocabulary.txt"))?;
        let mut saved = Saved { weights: Vec::new(), vocabulary };
        for variables in layer.variables().chunk_by(|a, b| a.part == b.part) {
            let arrays = self.arrays_of(path, variables[0].part);
            if arrays.len() != variables.len() {
                return Err(layer.misfit(arrays.len(), variables.len()));
            }
            for (&variable, array) in variables.iter().zip(arrays) {
                saved.weights.push((variable, array.tensor()?.ok_or_else(|| layer.unreadable(variable))?));
            }
        }
        layer.restore(saved);

        let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
        for (index, sublayer) in layer.sublayers.iter().enumerate() {
            // A shared layer is stored where it is first met. Only Keras 3 spends a number on it elsewhere.
            if sublayer.is_restored() && version == Version::Keras2 {
                continue;
            }
            let count = counts.entry(&sublayer.class).or_default();
            let place = place(layer, index, *count);
            *count += 1;
            if !sublayer.is_restored() {
                self.load(sublayer, &format!("{path}/{place}"), version)?;
            }
        }
        Ok(())
    }

    /// The arrays of the layer at `path`, or of a part of it, whose attribute may be private.
    fn arrays_of(&self, path: &str, part: Option<&str>) -> Vec<&Array> {
        let numbered = |group: String| (0..).map_while(move |index| self.arrays.get(&format!("{group}/vars/{index}")));
        match part {
            None => numbered(path.into()).collect(),
            Some(part) => numbered(format!("{path}/{part}")).chain(numbered(format!("{path}/_{part}"))).collect(),
        }
    }
}

/// Where a layer keeps one of its sublayers, ahead of which stand `earlier` ones of the same class.
fn place(layer: &Layer, index: usize, earlier: usize) -> String {
    let list = match &*layer.class {
        "Bidirectional" => return ["forward_layer", "backward_layer"][index].into(),
        "RNN" => return "cell".into(),
        "SpectralNormalization" | "TimeDistributed" => return "layer".into(),
        "StackedRNNCells" => "cells",
        _ => "layers",
    };
    let class = snake_case(layer.sublayers[index].class.rsplit('.').next().unwrap_or_default());
    if earlier == 0 { format!("{list}/{class}") } else { format!("{list}/{class}_{earlier}") }
}

/// `Conv2DTranspose` is `conv2d_transpose`, and `PReLU` is `p_re_lu`.
fn snake_case(name: &str) -> String {
    let is_lowercase = |index: usize| name.as_bytes().get(index).is_some_and(u8::is_ascii_lowercase);
    let mut snake = String::new();
    for (index, letter) in name.char_indices() {
        if index > 0 && letter.is_ascii_uppercase() && (is_lowercase(index - 1) || is_lowercase(index + 1)) {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
