//! How a model fits its devices.

use std::path::Path;

use serde::Serialize;
use tensmith_ir::{Module, OpId};
use tensmith_ops::multiply_adds;
use tensmith_target::{Placement, Target};

use super::{DeviceOptions, micro};
use crate::pipeline::Pipeline;
use crate::{Device, Format, Model, OpenOptions, Result};

/// Which device takes which ops, and why the rest are left.
#[derive(Clone, Debug, Serialize)]
pub struct Fit {
    /// One for each device.
    pub devices: Vec<Share>,
    /// The ops that no device has. Beside delegates they run on LiteRT's own kernels, and beside XLA on its host.
    pub left: Vec<LeftOp>,
    /// The inputs whose batch was open, and has been given one row.
    pub fixed_batches: Vec<String>,
}

/// What one device takes.
#[derive(Clone, Debug, Serialize)]
pub struct Share {
    /// The device's name.
    pub device: String,
    /// The layer of each of its ops.
    pub layers: Vec<String>,
    /// Its share of the model's multiply-adds.
    pub work: f64,
    /// How many runs of ops those make, if it is a delegate. Tensors move before and after each.
    pub parts: Option<usize>,
}

/// An op that no device has.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct LeftOp {
    pub layer: String,
    pub op: String,
    pub cause: String,
}

impl Fit {
    /// That of a .tflite file as it is, or of any other model once it has been rewritten for the devices in float. With
    /// it comes the size of a file's arena, if it is for TFLite Micro and fits.
    pub fn read(path: &Path, open: &OpenOptions, devices: Vec<Device>) -> Result<(Self, Option<usize>)> {
        let (options, mut quiet) = (DeviceOptions { devices, ..Default::default() }, |_: &str| {});
        options.check()?;
        let (pipeline, target) = (&mut Pipeline::new(&mut quiet), options.target(tensmith_target::litert, false));
        let Model { format, source, mut module, .. } = Model::open(path, open)?;
        let fixed_batches = options.fix_batches(pipeline, &mut module)?;
        if format != Format::Tflite {
            pipeline.optimize(&mut module, &target)?;
            // What it cannot rewrite is what is to be told.
            tensmith_target::legalize(&mut module, &target).ok();
            pipeline.tidy(&mut module)?;
        }
        let fit = Self::of(&module, &target, &options, fixed_batches);
        let has_arena = format == Format::Tflite && options.is_micro() && fit.left.is_empty();
        let arena = has_arena.then(|| micro::arena_of(source.bytes()?, path)).transpose()?;
        Ok((fit, arena))
    }

    pub(crate) fn of(module: &Module, target: &Target, options: &DeviceOptions, fixed_batches: Vec<String>) -> Self {
        let has_delegates = options.runtime().is_none() && !options.devices.is_empty();
        let placement = Placement::new(module, target);
        let refusal = |op| target.misfit(module, op).map(|misfit| format!("{} {misfit}", target.name));
        let site = |(op, delegate): (OpId, Option<usize>)| match (delegate, refusal(op)) {
            (_, Some(refusal)) => (op, Err(refusal)),
            (None, _) if has_delegates => (op, Err(placement.why_left(module, op))),
            _ => (op, Ok(delegate.unwrap_or(0))),
        };
        let sites = Vec::from_iter(placement.ops(module).into_iter().map(site));
        let names = options.devices.iter().map(|device| device.name.as_str());
        Self { fixed_batches, ..Self::of_sites(module, names, &sites, &placement.parts(module)) }
    }

    /// For one device, from each op and why it is on the host if it is.
    pub(crate) fn beside_host(module: &Module, device: &str, sites: &[(OpId, Option<String>)]) -> Self {
        let sites = Vec::from_iter(sites.iter().map(|(op, cause)| (*op, cause.clone().map_or(Ok(0), Err))));
        Self::of_sites(module, [device].into_iter(), &sites, &[])
    }

    fn of_sites<'a>(module: &Module, devices: impl Iterator<Item = &'a str>, sites: &[Site], parts: &[usize]) -> Self {
        let (layer, work) = (|op: OpId| module[op].location().to_string(), |op| multiply_adds(module, op) as f64);
        let whole: f64 = sites.iter().map(|&(op, _)| work(op)).sum();
        let share = |(at, device): (usize, &str)| {
            let ops = sites.iter().filter(|(_, site)| *site == Ok(at)).map(|&(op, _)| op);
            let (layers, work) = (ops.clone().map(layer).collect(), ops.map(work).sum::<f64>() / whole.max(1.0));
            Share { device: device.into(), layers, work, parts: parts.get(at).copied() }
        };
        let left = |(op, site): &Site| {
            let name = module[*op].name().trim_start_matches("tfl.").into();
            Some(LeftOp { layer: layer(*op), op: name, cause: site.clone().err()? })
        };
        let devices = devices.enumerate().map(share).collect();
        Self { devices, left: sites.iter().filter_map(left).collect(), fixed_batches: Vec::new() }
    }
}

/// An op, with the index of its device or why it has none.
type Site = (OpId, std::result::Result<usize, String>);
