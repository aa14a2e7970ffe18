//! Devices, as files: which of LiteRT's ops each takes, in which forms, and at what cost.

mod condition;

use std::str::FromStr;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use tensmith_ir::{DType, Module, OpId, Value};
use tensmith_ops::Dequantize;

pub use self::condition::Condition;
use crate::Misfit;

/// The version of the format, and the latest that is read.
const VERSION: u32 = 1;
const BUILT_IN: &[(&str, &str)] = &[
    ("gpu", include_str!("gpu.toml")),
    ("micro", include_str!("micro.toml")),
    ("xnnpack", include_str!("xnnpack.toml")),
];
const PLAIN: &str = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 string";
const QUANTIZED: &str = "int8 int16 uint8 weights";

/// A runtime or an accelerator that takes some of what LiteRT does. It parses from TOML.
#[derive(Clone, Debug)]
pub struct Device {
    /// Its name, for messages.
    pub name: String,
    /// How it stands to LiteRT.
    pub kind: Kind,
    /// Whether every size must be known before the model runs.
    pub needs_fixed_sizes: bool,
    pub(crate) costs: Costs,
    rows: Arc<FxHashMap<String, Row>>,
}

/// How a device stands to LiteRT.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// What it does not take stays on LiteRT's own kernels.
    #[default]
    Delegate,
    /// It must take every op.
    Runtime,
    /// The same, and it is TFLite Micro, whose memory is planned.
    Micro,
}

/// In the time that LiteRT's own kernels take for one multiply-add, or to write one element.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Costs {
    /// Of one of those.
    pub work: f64,
    /// Of moving a tensor to or from the device, whatever its size.
    pub transfer: f64,
    /// Of each byte that is moved.
    pub byte: f64,
}

impl Default for Costs {
    fn default() -> Self {
        Self { work: 0.1, transfer: 0.0, byte: 0.0 }
    }
}

/// The forms in which a device takes some ops.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Row {
    names: String,
    types: String,
    quantized: String,
    /// The plain types that results may have, where not all.
    results: Option<String>,
    min_rank: usize,
    pub max_rank: Option<usize>,
    /// The operands that must be constants.
    constant: Vec<usize>,
    needs: Vec<Condition>,
    /// In place of the device's own.
    pub work: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: u32,
    name: String,
    base: Option<String>,
    kind: Option<Kind>,
    fixed_sizes: Option<bool>,
    max_rank: Option<usize>,
    costs: Option<Costs>,
    #[serde(default)]
    without: String,
    #[serde(default)]
    op: Vec<Row>,
}

impl Row {
    pub fn takes_plain(&self, dtype: DType) -> bool {
        lists(&self.types, &dtype.to_string())
    }

    pub fn takes_quantized(&self, storage: DType) -> bool {
        lists(&self.quantized, &storage.to_string())
    }

    pub fn needs_one_scale(&self) -> bool {
        self.needs.contains(&Condition::OneScale)
    }

    pub fn takes_integers(&self) -> bool {
        [DType::I8, DType::I16].into_iter().any(|storage| self.takes_quantized(storage))
    }

    /// Why it does not take an op's quantized tensors or its results, if it does not.
    fn lacking_type(&self, module: &Module, op: OpId) -> Option<String> {
        let results = || module[op].results().iter().copied();
        let storage = |value| Some(module.ty(value).element()?.quantized()?.storage);
        // Later operands follow the first, but for an LSTM's cell, which is wider on every device.
        let first = values(module, op).filter(|&value| !is_known(module, value)).find_map(storage);
        let storages = Vec::from_iter(first.into_iter().chain(results().filter_map(storage)));
        let has_floats = values(module, op).any(|value| module.ty(value).element() == Some(&DType::F32.into()));
        if storages.is_empty() && has_floats && module.is_quantized(op) && !lists(&self.quantized, "weights") {
            return Some("does not run this op on floats with quantized weights; use `--quantize int8`".into());
        } else if let Some(storage) = storages.into_iter().find(|&storage| !self.takes_quantized(storage)) {
            return Some(format!("does not run this op on quantized {storage}"));
        }
        let listed = self.results.as_ref()?;
        let mut dtypes = results().filter_map(|result| module.ty(result).element()?.plain());
        dtypes
            .find(|dtype| !lists(listed, &dtype.to_string()))
            .map(|dtype| format!("does not give {dtype} from this op"))
    }

    fn check_types(&self) -> Result<(), String> {
        let results = self.results.as_ref().unwrap_or(&self.types);
        for (words, known) in [(&self.types, PLAIN), (&self.quantized, QUANTIZED), (results, PLAIN)] {
            if let Some(word) = words.split_whitespace().find(|word| !lists(known, word)) {
                return Err(format!("`{}` has the type `{word}`, where there are: {known}", self.names));
            }
        }
        Ok(())
    }
}

impl Device {
    /// The names of the devices that tensmith knows.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|&(name, _)| name)
    }

    /// One of those.
    pub fn built_in(name: &str) -> Option<Self> {
        BUILT_IN.iter().find(|(own, _)| *own == name).map(|(_, text)| text.parse().expect("a built-in file is valid"))
    }

    pub(crate) fn row(&self, op: &str) -> Option<&Row> {
        self.rows.get(op.trim_start_matches("tfl."))
    }

    /// What keeps it from an op that its [table](crate::Target::on) has.
    pub(crate) fn misfit(&self, module: &Module, op: OpId) -> Option<Misfit> {
        let row = self.row(module[op].name())?;
        let lacking = row.lacking_type(module, op).or_else(|| self.lacking_form(row, module, op));
        let broken = || row.needs.iter().copied().find(|condition| !condition.holds(module, op));
        lacking.map(Misfit::Lacking).or_else(|| broken().map(Misfit::Breaks))
    }

    /// Why an op's constants or shapes do not fit its row, if they do not.
    fn lacking_form(&self, row: &Row, module: &Module, op: OpId) -> Option<String> {
        let is_computed = |&&at: &&usize| module[op].operands().get(at).is_some_and(|&it| !is_known(module, it));
        let shape = |value| Some(&module.tensor_type(value)?.shape);
        let first_computed = values(module, op).find(|&value| !is_known(module, value));
        if let Some(at) = row.constant.iter().find(is_computed) {
            Some(format!("runs this op only with a constant as operand {at}"))
        } else if self.needs_fixed_sizes && values(module, op).filter_map(shape).any(|shape| !shape.is_fixed()) {
            Some("needs every size to be fixed before the model runs".into())
        } else if first_computed.and_then(shape).is_some_and(|shape| shape.rank() < row.min_rank) {
            Some(format!("runs this op on at least {} axes", row.min_rank))
        } else {
            None
        }
    }
}

/// An op's operands, and then its results.
fn values(module: &Module, op: OpId) -> impl Iterator<Item = Value> {
    module[op].operands().iter().chain(module[op].results()).copied()
}

/// Whether a value is a constant, or is just one in a wider type, or stands for no operand.
fn is_known(module: &Module, value: Value) -> bool {
    let narrow = module.producer(value).and_then(|op| module.view::<Dequantize>(op));
    module.tensor_type(value).is_none() || module.constant(narrow.map_or(value, |it| it.input)).is_some()
}

fn lists(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|own| own == word)
}

impl FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let file: File = crate::from_versioned_toml(text, "target", VERSION)?;
        let unknown_base =
            |name| format!("its base is `{name}`, but can be {:?}", Vec::from_iter(Self::built_in_names()));
        let base = file.base.map(|name| Self::built_in(&name).ok_or_else(|| unknown_base(name))).transpose()?;
        let mut rows = base.as_ref().map(|base| FxHashMap::clone(&base.rows)).unwrap_or_default();
        for name in file.without.to_lowercase().split_whitespace() {
            rows.remove(name).ok_or_else(|| format!("it is `without` `{name}`, which its base does not have"))?;
        }
        let (litert, costs) =
            (crate::litert(), file.costs.or(base.as_ref().map(|base| base.costs)).unwrap_or_default());
        let all_costs = file.op.iter().filter_map(|row| row.work).chain([costs.work, costs.transfer, costs.byte]);
        if let Some(cost) = all_costs.into_iter().find(|cost| !(0.0..1e30).contains(cost)) {
            return Err(format!("a cost must be a number from 0 up, but one is {cost}"));
        }
        for row in file.op {
            row.check_types()?;
            for name in row.names.to_lowercase().split_whitespace() {
                litert
                    .support(&format!("tfl.{name}"))
                    .ok_or_else(|| format!("LiteRT has no op `{name}`; see `tensmith ops`"))?;
                rows.insert(name.into(), row.clone());
            }
        }
        rows.values_mut().for_each(|row| row.max_rank = row.max_rank.into_iter().chain(file.max_rank).min());
        Ok(Self {
            name: file.name,
            kind: file.kind.or(base.as_ref().map(|base| base.kind)).unwrap_or_default(),
            needs_fixed_sizes: file.fixed_sizes.or(base.map(|base| base.needs_fixed_sizes)).unwrap_or(false),
            costs,
            rows: rows.into(),
        })
    }
}
