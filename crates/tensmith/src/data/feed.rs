//! Data bound to a model: which arrays feed which signature, call by call.

use tensmith_ir::{Function, Module, Signature, Tensor};

use super::Data;
use super::column::Column;
use crate::error::quoted;
use crate::{Error, Result};

/// The inputs of each call of each entry point. Calls can be read in any order, and from several threads.
#[derive(Debug)]
pub struct Feed {
    /// A column for each input of the entry points that are fed.
    entries: Vec<Option<Vec<Column>>>,
    reading: Reading,
}

/// What is made of data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// Samples to measure on. They must be finite, and a batch of open size is fed a row at a time.
    Samples,
    /// Calls to reproduce. Arrays that fit the inputs are one call, whatever their values.
    AsGiven,
}

impl Data {
    /// The samples for calibrating a model, which must not be constant.
    pub(crate) fn bind(&self, module: &Module) -> Result<Feed> {
        let feed = self.bind_as(module, Reading::Samples)?;
        for column in feed.entries.iter().flatten().flatten() {
            if column.varies()? {
                return Ok(feed);
            }
        }
        Err(Error::Usage(
            "every input is constant in the data, which so shows nothing of the ranges that the model meets; \
             give real samples that differ"
                .into(),
        ))
    }

    /// Gives each entry point the arrays that fit it. Every array must serve some entry point.
    pub(crate) fn bind_as(&self, module: &Module, reading: Reading) -> Result<Feed> {
        let names: Vec<&str> = self.series.iter().map(|series| series.name.as_str()).collect();
        let (mut entries, mut unused, mut misfits) = (Vec::new(), vec![true; names.len()], Vec::new());
        for (function, signature) in module.entry_points() {
            entries.push(None);
            let Some(chosen) = choose(&names, &function.signatures(module)) else { continue };
            match self.columns(module, function, &signature, &chosen, reading) {
                Ok(columns) => {
                    chosen.iter().for_each(|&index| unused[index] = false);
                    *entries.last_mut().expect("it was pushed") = Some(columns);
                }
                Err(error) => misfits.push((chosen, error)),
            }
        }
        if let Some((_, error)) = misfits.into_iter().find(|(chosen, _)| chosen.iter().any(|&index| unused[index])) {
            return Err(error);
        }
        if unused.contains(&true) || entries.iter().all(Option::is_none) {
            let is_single = entries.len() == 1;
            let inputs = |(_, Signature { key, inputs, .. })| {
                inputs.into_iter().map(move |name| if is_single { name.into() } else { format!("{key}/{name}") })
            };
            return Err(misnamed(&names, &module.entry_points().flat_map(inputs).collect::<Vec<String>>()));
        }
        Ok(Feed { entries, reading })
    }

    /// The columns that the `chosen` series make for a function's inputs.
    fn columns(
        &self,
        module: &Module,
        function: Function,
        signature: &Signature,
        chosen: &[usize],
        reading: Reading,
    ) -> Result<Vec<Column>> {
        let types: Vec<_> =
            module.arguments(function.body).iter().filter_map(|&input| module.tensor_type(input)).collect();
        let columns = |splits| {
            let inputs = chosen.iter().zip(&signature.inputs).zip(&types);
            let columns =
                inputs.map(|((&index, name), ty)| Column::new(&self.series[index], name, ty, &self.images, splits));
            let columns: Vec<Column> = columns.collect::<Result<_>>()?;
            let Some(other) = columns.iter().position(|column| column.calls() != columns[0].calls()) else {
                return Ok(columns);
            };
            let [first, other] = [0, other].map(|at| format!("{} for `{}`", columns[at].calls(), signature.inputs[at]));
            Err(Error::Usage(format!(
                "the inputs differ in their number of samples, with {first} and {other}; give each input one for every call"
            )))
        };
        // An open vector alone is more likely a waveform or a text than a batch of numbers.
        let has_batch = types.iter().any(|ty| ty.shape.rank() > 1 && ty.shape[0].fixed().is_none());
        let splits = reading == Reading::Samples && has_batch && !self.holds_calls;
        columns(splits).or_else(|error| columns(!splits).map_err(|_| error))
    }
}

impl Feed {
    /// How many calls there are of the entry point with that index: none if the data does not feed it, and one if it
    /// has no inputs.
    pub fn count(&self, entry: usize) -> usize {
        self.entries[entry].as_ref().map_or(0, |columns| columns.first().map_or(1, Column::calls))
    }

    /// The inputs of one call, in the types and shapes of the entry point's arguments.
    pub fn get(&self, entry: usize, index: usize) -> Result<Vec<Tensor>> {
        self.entries[entry]
            .iter()
            .flatten()
            .map(|column| column.call(index, self.reading == Reading::Samples))
            .collect()
    }
}

/// For each input of a function that has these `signatures`, which of `names` feeds it, if there is one for all.
pub fn choose(names: &[&str], signatures: &[Signature]) -> Option<Vec<usize>> {
    let choose = |index: usize| {
        let plain = |signature: &Signature| [signature.inputs[index].to_string(), format!("arr_{index}")];
        let qualified = signatures.iter().flat_map(|own| plain(own).map(|name| format!("{}/{name}", own.key)));
        let mut candidates = qualified.chain(signatures.iter().flat_map(plain));
        candidates.find_map(|candidate| names.iter().position(|name| *name == candidate))
    };
    (0..signatures.first()?.inputs.len()).map(choose).collect()
}

/// The error for arrays that are not named for the inputs.
pub fn misnamed(names: &[&str], inputs: &[impl AsRef<str>]) -> Error {
    let by_position = names.len() > inputs.len() && names.iter().all(|name| name.starts_with("arr_"));
    let advice = if by_position { "leave out any labels" } else { "name one for each input, and no others" };
    let (names, inputs) = (quoted(names), quoted(inputs));
    Error::Usage(format!("the arrays are named {names}, but the model's inputs are {inputs}; {advice}"))
}
