//! `.h5` files: HDF5 with the description in an attribute.
//!
//! Each of the model's own layers has one list of weights, which includes those of all layers within it: first the ones
//! that training changes, then the others. Their names are not reliable, so they are matched by position.

use std::ptr;

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::hdf5::Hdf5;
use super::{ModelFile, Weights, parse_version};
use crate::error::damaged;
use crate::model::{Item, Layer, Role, Saved, Variable};
use crate::{ReadError, Version};

pub fn open(bytes: Bytes) -> Result<ModelFile, ReadError> {
    let root = Hdf5::open(bytes)?;
    let description = Item::from_json(root.texts("model_config")?.first().ok_or(ReadError::WeightsOnly)?.as_bytes())?;
    let weights = root.group("model_weights")?;
    let versions = [root.texts("keras_version")?, weights.texts("keras_version")?].concat();
    let version = parse_version(versions.first().ok_or_else(|| damaged!("it has no version"))?)?;
    Ok(ModelFile { version, description, weights: Weights::Legacy(weights) })
}

pub fn load(file: &Hdf5, model: &Layer, version: Version) -> Result<(), ReadError> {
    let stored: FxHashSet<String> = file.texts("layer_names")?.into_iter().collect();
    for layer in &model.sublayers {
        let slots = stored_order(layer, version);
        if stored.contains(&*layer.name) && !layer.is_function() {
            load_layer(&file.group(&layer.name)?, layer, &slots)?;
        } else if !slots.is_empty() {
            return Err(layer.misfit(0, slots.len()));
        }
    }
    Ok(())
}

fn load_layer(group: &Hdf5, layer: &Layer, slots: &[Slot]) -> Result<(), ReadError> {
    let names = group.texts("weight_names")?;
    if names.len() != slots.len() {
        return Err(layer.misfit(names.len(), slots.len()));
    }
    let labels: FxHashSet<_> = slots.iter().map(|slot| (&*slot.owner.name, slot.variable.name)).collect();
    let mut saved: FxHashMap<*const Layer, Saved> = FxHashMap::default();
    for (name, &Slot { owner, variable, .. }) in names.iter().zip(slots) {
        // Keras 2 does not record every frozen model, so the order can be another. A name may show that.
        let mut parts = name.trim_end_matches(":0").rsplit('/');
        let (short, holder) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        if (holder, short) != (&owner.name, variable.name) && labels.contains(&(holder, short)) {
            return Err(owner.fault(format!("the file has `{name}` where its `{}` should be", variable.name)));
        }
        let tensor = group.array(name)?.tensor()?.ok_or_else(|| owner.unreadable(variable))?;
        saved.entry(owner).or_default().weights.push((variable, tensor));
    }
    for slot in slots {
        saved.remove(&ptr::from_ref(slot.owner)).into_iter().for_each(|saved| slot.owner.restore(saved));
    }
    Ok(())
}

/// A place in a list of weights.
#[derive(Clone, Copy)]
struct Slot<'m> {
    owner: &'m Layer,
    variable: Variable,
    is_trained: bool,
}

fn stored_order(layer: &Layer, version: Version) -> Vec<Slot<'_>> {
    let mut slots = slots(layer, version);
    if layer.is_trainable() {
        slots.sort_by_key(|slot| !slot.is_trained);
    }
    let mut seen = FxHashSet::default();
    slots.retain(|slot| seen.insert((ptr::from_ref(slot.owner), slot.variable)));
    slots
}

/// The variables of a layer, and then those of the layers within it.
fn slots(layer: &Layer, version: Version) -> Vec<Slot<'_>> {
    let own = layer.variables().into_iter().filter(|variable| variable.role != Role::Alias);
    let slot = |variable: Variable| Slot {
        owner: layer,
        variable,
        is_trained: variable.role == Role::Parameter && layer.is_trainable(),
    };
    let mut all: Vec<Slot> = own.map(slot).collect();
    all.extend(layer.sublayers.iter().flat_map(|sublayer| slots(sublayer, version)));
    // In Keras 2, a frozen layer overrules those within it, but still lists first what they would train.
    if version == Version::Keras2 && !layer.is_trainable() {
        all.sort_by_key(|slot| !slot.is_trained);
        all.iter_mut().for_each(|slot| slot.is_trained = false);
    }
    all
}
