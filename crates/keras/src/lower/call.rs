//! One call of a layer, as its lowering sees it.
//!
//! The call's arguments and the layer's config are read alike, by key. A key such as `"1|y"` lists the names that one
//! thing goes by, of which a number is a position. A call notes what is read, and fails if anything else is set.

use std::cell::RefCell;

use smol_str::SmolStr;
use tensmith_ir::{Dim, Location, OpError, OpResult, ensure, op_error};
use tensmith_ops::{Graph, Term};

use super::table;
use crate::Version;
use crate::model::{Dict, Flow, FromItem, Item, Layer};

/// Options of any layer that have no bearing on what it computes at inference.
const HARMLESS: &[&str] =
    &["name", "trainable", "seed", "rng_type", "batch_input_shape", "input_shape", "build_input_shape"];
const HARMLESS_ENDINGS: &[&str] = &["_initializer", "_regularizer", "_constraint"];

pub struct Call<'f> {
    pub graph: Graph<'f>,
    pub version: Version,
    pub layer: &'f Layer,
    arguments: Dict,
    read: RefCell<Vec<&'f str>>,
}

/// The arguments of a call that is given just these tensors.
pub fn first_argument(flows: Vec<Flow>) -> Dict {
    Dict::from([("0".into(), Item::List(flows.into_iter().map(Item::Flow).collect()))])
}

/// Running.
impl<'f> Call<'f> {
    pub fn new(graph: Graph<'f>, version: Version, layer: &'f Layer, arguments: Dict) -> Self {
        Self { graph, version, layer, arguments, read: RefCell::default() }
    }

    /// A call of another layer.
    pub fn of(&self, layer: &'f Layer, arguments: Dict) -> Self {
        Self::new(self.graph, self.version, layer, arguments)
    }

    /// Emits the layer's ops, and gives its outputs.
    pub fn run(&self) -> OpResult<Vec<Flow>> {
        self.graph.located(Location::named(self.layer.path.clone()), || {
            let class = &self.layer.class;
            let lower = table::find(class).ok_or_else(|| op_error!("a `{class}` is not supported in this place"))?;
            self.require("training", false)?;
            let outputs = lower(self)?;
            self.finish()?;
            Ok(outputs)
        })
    }

    /// Fails if something is set that was neither read nor declared harmless.
    pub fn finish(&self) -> OpResult<()> {
        let read = self.read.borrow();
        let is_harmless = |key: &str| {
            let is_policy = key == "dtype" && !self.layer.is_function();
            is_policy || HARMLESS.contains(&key) || HARMLESS_ENDINGS.iter().any(|ending| key.ends_with(ending))
        };
        let mut entries = self.arguments.iter().chain(&self.layer.config);
        let unread =
            entries.find(|&(key, item)| *item != Item::None && !read.contains(&key.as_str()) && !is_harmless(key));
        unread.map_or(Ok(()), |(key, item)| Err(op_error!("its option `{key}={item}` is not supported")))
    }

    pub fn is_keras2(&self) -> bool {
        self.version == Version::Keras2
    }

    /// The layer that this one wraps.
    pub fn wrapped(&self) -> OpResult<&'f Layer> {
        let [only] = &self.layer.sublayers[..] else { return Err(op_error!("it does not wrap one layer")) };
        Ok(only)
    }
}

/// Options.
impl<'f> Call<'f> {
    /// The argument or the option, or `None`.
    pub fn item(&self, key: &'f str) -> &Item {
        self.read.borrow_mut().extend(key.split('|'));
        let entries = [&self.arguments, &self.layer.config].into_iter();
        let mut found = entries.flat_map(|entries| key.split('|').filter_map(|name| entries.get(name)));
        found.find(|item| **item != Item::None).unwrap_or(&Item::None)
    }

    pub fn has(&self, key: &'f str) -> bool {
        *self.item(key) != Item::None
    }

    pub fn get<T: FromItem>(&self, key: &'f str) -> OpResult<T> {
        T::from_item(self.item(key)).ok_or_else(|| self.unsupported(key))
    }

    pub fn get_or<T: FromItem>(&self, key: &'f str, default: T) -> OpResult<T> {
        Ok(self.get::<Option<T>>(key)?.unwrap_or(default))
    }

    /// A flag that is off unless it is set.
    pub fn flag(&self, key: &'f str) -> OpResult<bool> {
        self.get_or(key, false)
    }

    /// What the name in an option stands for. The first choice is the default.
    pub fn choice<T: Copy>(&self, key: &'f str, choices: &[(&str, T)]) -> OpResult<T> {
        let name = self.get_or(key, SmolStr::from(choices[0].0))?;
        let found = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(&name));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| self.unsupported(key))
    }

    /// An entry for each of `count` axes, from as many or from one for all.
    pub fn per_axis<T: FromItem + Clone>(&self, key: &'f str, count: usize) -> OpResult<Option<Vec<T>>> {
        match self.get::<Option<Vec<T>>>(key)? {
            Some(entries) if entries.len() == 1 => Ok(Some(vec![entries[0].clone(); count])),
            Some(entries) if entries.len() != count => Err(self.unsupported(key)),
            entries => Ok(entries),
        }
    }

    /// The distinct axes of `x` that an option names, counted from the start and sorted.
    pub fn axes(&self, key: &'f str, x: Term, default: &[i32]) -> OpResult<Vec<usize>> {
        let named = self.get_or(key, default.to_vec())?;
        let mut axes: Vec<usize> = named.into_iter().map(|axis| x.axis(axis)).collect::<OpResult<_>>()?;
        axes.sort_unstable();
        axes.dedup();
        Ok(axes)
    }

    /// Fails if an option is set to anything but the one value that is supported.
    pub fn require<T: FromItem + PartialEq>(&self, key: &'f str, supported: T) -> OpResult<()> {
        if self.get::<Option<T>>(key)?.is_none_or(|found| found == supported) {
            Ok(())
        } else {
            Err(self.unsupported(key))
        }
    }

    /// Fails unless the sizes in an option are those of `weight`, from `axis` on.
    pub fn confirm(&self, key: &'f str, weight: Term, axis: i32) -> OpResult<()> {
        let (sizes, shape) = (self.get_or::<Vec<usize>>(key, Vec::new())?, weight.shape()?);
        let sizes: Vec<Dim> = sizes.into_iter().map(Dim::from).collect();
        ensure!(shape[weight.axis(axis)?..].starts_with(&sizes), "its `{key}` does not fit a weight of shape {shape}");
        Ok(())
    }

    /// Declares options harmless: they act only in training, or say what the weights show.
    pub fn ignore(&self, keys: &[&'f str]) {
        self.read.borrow_mut().extend(keys);
    }

    /// Declares the whole config harmless.
    pub fn ignore_config(&self) {
        self.read.borrow_mut().extend(self.layer.config.keys().map(SmolStr::as_str));
    }

    /// The error for an option whose value cannot be converted.
    pub fn unsupported(&self, key: &'f str) -> OpError {
        let is_set = |name: &&str| self.arguments.contains_key(*name) || self.layer.config.contains_key(*name);
        let name = key.split('|').find(is_set).unwrap_or(key);
        op_error!("its option `{name}={}` is not supported", self.item(key))
    }
}
