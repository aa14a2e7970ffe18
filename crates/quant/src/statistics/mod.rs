//! Calibration: running a model on samples, and keeping how each tensor's elements are spread.

mod profile;
mod spread;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tensmith_ir::{Module, OpId, Signature, Value};
use tensmith_ops::{Lstm, LstmOperands, Softmax};
use tensmith_runtime::Session;

use self::profile::Profile;
pub(crate) use self::spread::{ChannelSpread, Spread, Spreads};
use crate::flow::{has_state, is_float};
use crate::{Error, Result, Samples};

const FORMAT: &str = "tensmith calibration statistics";
/// The version of the format that is written, and the latest that is read.
const VERSION: u32 = 1;

/// What calibration found. It holds no sample, and those of several shards merge to the same bits in any order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    #[serde(flatten, skip_deserializing)]
    header: Header,
    samples: u64,
    tensors: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

impl Default for Header {
    fn default() -> Self {
        Self { format: FORMAT.into(), version: VERSION }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// One of the weights that the tensor is computed with, which tells a model from its retrained twin.
    witness: f32,
    profile: Profile,
}

impl Statistics {
    /// Those of a [prepared](crate::prepare) module, on no samples.
    pub fn blank(module: &Module) -> Self {
        Self {
            header: Header::default(),
            samples: 0,
            tensors: entries(module).into_iter().map(|(_, named)| named).collect(),
        }
    }

    /// Runs their module on more samples: on all cores, unless it has state to carry along.
    pub fn gather(&mut self, module: &Module, samples: &dyn Samples) -> Result<()> {
        let (values, blank): (Vec<Value>, Vec<(String, Entry)>) = entries(module).into_iter().unzip();
        let places: FxHashMap<Value, usize> = values.into_iter().zip(0..).collect();
        let first = Session::for_calls(module, 1, samples.count())?;
        let workers = if has_state(module) { 1 } else { rayon::current_num_threads().min(samples.count()) };
        let (next, failures) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
        let work = |mut session: Session| {
            let mut profiles: Vec<Profile> = blank.iter().map(|(_, entry)| entry.profile.clone()).collect();
            let mut scratch = Vec::new();
            let mut observe = |value, shape: &[usize], floats: &[f32]| {
                if let Some(&place) = places.get(&value) {
                    profiles[place].observe(shape, floats, &mut scratch);
                }
            };
            while let Some(index) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < samples.count())
            {
                let run = samples.get(index).and_then(|(function, inputs)| {
                    session.run_watched(function, &inputs, &mut observe).map_err(|cause| Error::Sample { index, cause })
                });
                if let Err(error) = run {
                    next.store(samples.count(), Ordering::Relaxed);
                    failures.lock().expect("no holder panics").insert(index, error);
                }
            }
            profiles
        };
        let sessions: Vec<Session> = (0..workers).map(|_| first.fork()).collect();
        let shards: Vec<Vec<Profile>> = sessions.into_par_iter().with_max_len(1).map(work).collect();
        if let Some((_, first)) = failures.into_inner().expect("no holder panics").pop_first() {
            return Err(first);
        }
        for ((name, _), profile) in shards.iter().flat_map(|shard| blank.iter().zip(shard)) {
            self.tensors.get_mut(name).expect("they are of this module").profile.merge(profile);
        }
        self.samples += samples.count() as u64;
        Ok(())
    }

    /// How many samples they come from.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// Takes in those of another shard of the data, or of other signatures.
    pub fn merge(&mut self, other: &Self) -> std::result::Result<(), String> {
        let (own, others) = (self.signatures(), other.signatures());
        for (name, entry) in self.tensors.iter().filter(|(name, _)| others.contains(signature_of(name))) {
            other.twin(name, entry)?;
        }
        for (name, entry) in &other.tensors {
            if own.contains(signature_of(name)) {
                self.twin(name, entry)?;
            }
        }
        for (name, entry) in &other.tensors {
            self.tensors
                .entry(name.clone())
                .and_modify(|own| own.profile.merge(&entry.profile))
                .or_insert_with(|| entry.clone());
        }
        self.samples = self.samples.saturating_add(other.samples);
        Ok(())
    }

    fn signatures(&self) -> BTreeSet<String> {
        self.tensors.keys().map(|name| signature_of(name).into()).collect()
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(json: &[u8]) -> std::result::Result<Self, String> {
        let invalid = |cause| format!("it does not hold statistics from `tensmith calibrate`: {cause}");
        let Header { version, .. } = serde_json::from_slice(json).map_err(invalid)?;
        if version != VERSION {
            return Err(format!("its format is version {version}, and this tensmith reads version {VERSION}"));
        }
        let read: Self = serde_json::from_slice(json).map_err(invalid)?;
        match read.tensors.iter().find(|(_, entry)| !entry.profile.is_possible()) {
            Some((name, _)) => Err(format!("it is damaged: no samples could give the figures of `{name}`")),
            None => Ok(read),
        }
    }

    /// Writes them as JSON.
    pub fn write(&self, out: impl io::Write) -> io::Result<()> {
        Ok(serde_json::to_writer(out, self)?)
    }

    pub(crate) fn spreads(&self, module: &Module) -> Result<Spreads> {
        let spread = |(value, (name, entry)): (Value, (String, Entry))| {
            Ok(Spread::of(self.twin(&name, &entry).map_err(Error::Usage)?).map(|spread| (value, spread)))
        };
        let wanted = entries(module);
        let is_unseen = |name: &str| self.tensors.get(name).is_none_or(|entry| entry.profile.views == 0);
        match wanted.first().filter(|_| wanted.iter().all(|(_, (name, _))| is_unseen(name))) {
            Some((_, (name, _))) if self.tensors.len() > wanted.len() => Err(Error::Usage(of_another_model(name))),
            _ => wanted.into_iter().filter_map(|entry| spread(entry).transpose()).collect(),
        }
    }

    /// Their profile of the tensor that `wanted` is for.
    fn twin(&self, name: &str, wanted: &Entry) -> std::result::Result<&Profile, String> {
        let is_alike = |own: &&Entry| {
            own.profile.channels.len() == wanted.profile.channels.len()
                && (own.witness - wanted.witness).abs() <= 1e-3 * wanted.witness.abs()
        };
        self.tensors.get(name).filter(is_alike).map(|entry| &entry.profile).ok_or_else(|| of_another_model(name))
    }
}

fn of_another_model(tensor: &str) -> String {
    format!(
        "the statistics are of another model, or were made with other options: they differ at `{tensor}`; run \
         `tensmith calibrate` again, with the model and the options of the conversion"
    )
}

fn signature_of(tensor: &str) -> &str {
    tensor.split_once(": ").map_or(tensor, |(key, _)| key)
}

/// Each float that a module takes or computes, with a name that is the same wherever it is converted, and a blank entry.
fn entries(module: &Module) -> Vec<(Value, (String, Entry))> {
    let (mut found, mut counts) = (Vec::new(), FxHashMap::<String, usize>::default());
    let mut add = |value: Value, name: String, witness: f32| {
        let count = counts.entry(name.clone()).and_modify(|count| *count += 1).or_default();
        let size = module.tensor_type(value).and_then(|ty| ty.shape.last()?.fixed()).map(|size| size as usize);
        let profile = Profile::new(size, module.uses(value).iter().any(|at| module.is::<Softmax>(at.op)));
        found.push((value, (format!("{name} {count}"), Entry { witness, profile })));
    };
    for (function, Signature { key, inputs, .. }) in module.entry_points() {
        for (name, &input) in inputs.iter().zip(module.arguments(function.body)).filter(|it| is_float(module, *it.1)) {
            add(input, format!("{key}: {name} input"), 0.0);
        }
        for op in module.walk(function.body) {
            let arguments = module[op].regions().iter().flat_map(|&region| module.arguments(region));
            let computed =
                module[op].results().iter().chain(arguments).filter(|&&value| module.constant(value).is_none());
            // A fused LSTM shows its cell in place of the one that it starts from.
            let cell = module[op].operands().get(LstmOperands::STATE[1]).filter(|_| module.is::<Lstm>(op));
            let layer = module[op].location().name().unwrap_or_default();
            for &value in computed.chain(cell).filter(|&&value| is_float(module, value)) {
                add(value, format!("{key}: {layer} {}", module[op].name()), witness(module, op));
            }
        }
    }
    found
}

fn witness(module: &Module, op: OpId) -> f32 {
    let weights = module[op].operands().get(1).filter(|&&value| is_float(module, value));
    let weights = weights.and_then(|&value| module.constant(value)).filter(|weights| weights.count() > 0);
    // Pruning leaves zeros in both twins.
    let from_middle = weights.into_iter().flat_map(|all| (all.count() / 2..all.count()).map(|at| all.element(at)));
    from_middle.take(256).map(|weight| weight.values::<f32>()[0]).find(|weight| weight.is_normal()).unwrap_or(0.0)
}
