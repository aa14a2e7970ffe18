//! Calibration on its own, and the files that keep statistics and recipes.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use tensmith_ir::{Function, Module, Tensor};
use tensmith_quant::Samples;

use crate::data::Feed;
use crate::pipeline::Pipeline;
use crate::source::read_text;
use crate::{
    ConvertOptions, Error, Model, Monitor, Progress, Recipe, Result, Statistics, write_atomically, write_bytes,
};

/// Runs the model at `source` on the calibration data of `options`, as converting it with those would. The result
/// includes the statistics of `options`, if it has any.
pub fn calibrate(source: &Path, options: &ConvertOptions, progress: &mut Progress) -> Result<Statistics> {
    if options.report.is_some() {
        return Err(Error::Usage("only a conversion has a report".into()));
    }
    let mut pipeline = Pipeline::new(progress);
    let Model { mut module, .. } = Model::open_in(&mut pipeline, source.into(), &options.open)?;
    options.devices.check()?;
    options.devices.fix_batches(&mut pipeline, &mut module)?;
    let feed = options.calibration.as_ref().map(|data| data.bind(&module)).transpose()?;
    pipeline.prepare(&mut module, &options.target(false), &options.quantize)?;
    let calls = feed.as_ref().map(|feed| Calls::new(feed, &module, &options.monitor, |_| Vec::new()));
    let statistics = statistics_of(&mut pipeline, &module, calls.as_ref(), options.statistics.as_ref())?;
    statistics.ok_or_else(|| Error::Usage("there is nothing to calibrate on; give `--calibration`".into()))
}

/// Those of some calls and the `earlier` ones together, if there are either.
pub(crate) fn statistics_of(
    pipeline: &mut Pipeline,
    module: &Module,
    calls: Option<&Calls>,
    earlier: Option<&Statistics>,
) -> Result<Option<Statistics>> {
    if calls.is_none() && earlier.is_none() {
        return Ok(None);
    }
    let mut statistics = Statistics::blank(module);
    earlier.map(|earlier| statistics.merge(earlier)).transpose().map_err(Error::Usage)?;
    calls.map(|calls| pipeline.stage("calibrate", || statistics.gather(module, calls))).transpose()?;
    Ok(Some(statistics))
}

/// The samples of all signatures, which take turns since they may share state.
pub(crate) struct Calls<'a> {
    feed: &'a Feed,
    monitor: &'a Monitor,
    functions: Vec<Function>,
    /// Each call's index among its entry point's, and that entry point.
    order: Vec<(usize, usize)>,
}

impl<'a> Calls<'a> {
    /// All of a feed's, but for the ones that are `left_out` of so many.
    pub fn new(feed: &'a Feed, module: &Module, monitor: &'a Monitor, left_out: impl Fn(usize) -> Vec<usize>) -> Self {
        let functions = Vec::from_iter(module.entry_points().map(|(function, _)| function));
        let of_entry = |entry: usize| {
            let left_out = left_out(feed.count(entry));
            (0..feed.count(entry)).filter(move |index| !left_out.contains(index)).map(move |index| (index, entry))
        };
        let mut order = Vec::from_iter((0..functions.len()).flat_map(of_entry));
        order.sort_unstable();
        Self { feed, monitor, functions, order }
    }
}

impl Samples for Calls<'_> {
    fn count(&self) -> usize {
        self.order.len()
    }

    fn get(&self, call: usize) -> tensmith_quant::Result<(Function, Vec<Tensor>)> {
        self.monitor.reach(call, self.count())?;
        let (index, entry) = self.order[call];
        Ok((self.functions[entry], self.feed.get(entry, index)?))
    }
}

/// Reads files of statistics, and merges them. With no file there are none.
pub fn read_statistics(paths: &[PathBuf]) -> Result<Option<Statistics>> {
    let mut merged: Option<Statistics> = None;
    for path in paths {
        let invalid = |cause| Error::Format { path: path.clone(), cause };
        let shard = read_text(path, |text| Statistics::read(text.as_bytes()))?;
        match &mut merged {
            Some(merged) => merged.merge(&shard).map_err(invalid)?,
            None => merged = Some(shard),
        }
    }
    Ok(merged)
}

/// Writes statistics as JSON.
pub fn write_statistics(statistics: &Statistics, path: &Path) -> Result<()> {
    write_atomically(path, |file, _| {
        let mut out = BufWriter::new(file);
        statistics.write(&mut out).and_then(|()| out.flush()).map_err(|cause| Error::Write { path: path.into(), cause })
    })
}

/// Reads a recipe from a TOML file.
pub fn read_recipe(path: &Path) -> Result<Recipe> {
    read_text(path, str::parse)
}

/// Writes a recipe as TOML.
pub fn write_recipe(recipe: &Recipe, path: &Path) -> Result<()> {
    write_bytes(path, recipe.to_string().as_bytes())
}
