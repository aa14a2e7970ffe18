//! The options that name devices, and how a model fits them as text.

use std::path::PathBuf;

use clap::Args;
use tensmith::{Device, Fit, LeftOp, Result, Share};

use crate::show::{counted, some_of};

#[derive(Args)]
pub struct Targets {
    /// The device that the model is for: litert, xnnpack, gpu, micro, or a file of your own (repeatable for delegates)
    #[arg(long = "target", value_name = "NAME|FILE.toml", help_heading = "Devices")]
    pub names: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Deployment {
    /// Give each op to the delegate where it is cheapest, transfers included, and make each part a subgraph
    #[arg(long, help_heading = "Devices")]
    pub partition: bool,
    /// With -o FILE.mlir, write the ops that XLA lacks to FILE.host.tflite, for its host to run
    #[arg(long, help_heading = "Devices")]
    pub host_fallback: bool,
    /// With --target micro, refuse a model whose arena takes more bytes
    #[arg(long, value_name = "BYTES", help_heading = "Devices")]
    pub max_arena: Option<usize>,
    /// With --target micro, also write the file as a C array, and beside it a header that registers its ops
    #[arg(long, value_name = "FILE.cc", help_heading = "Devices")]
    pub c_source: Option<PathBuf>,
}

impl Targets {
    pub fn devices(&self) -> Result<Vec<Device>> {
        self.names.iter().filter_map(|name| tensmith::read_device(name).transpose()).collect()
    }
}

pub fn show(Fit { devices, left, fixed_batches }: &Fit, arena_bytes: Option<usize>) -> String {
    let mut text = String::from_iter(fixed_batches.iter().map(|name| format!("Input {name} has a batch of 1.\n")));
    let all = left.len() + devices.iter().map(|share| share.layers.len()).sum::<usize>();
    for Share { device, layers, work, parts } in devices {
        let parts =
            parts.filter(|&parts| parts > 0).map_or(String::new(), |parts| format!(", in {}", counted(parts, "part")));
        let (taken, work) = (layers.len(), 100.0 * work);
        text += &format!(
            "On {device}: {taken} of {}, with {work:.0}% of the multiplications{parts}.\n",
            counted(all, "op")
        );
    }
    let mut groups: Vec<(&LeftOp, Vec<String>)> = Vec::new();
    for op in left {
        match groups.iter_mut().find(|(first, _)| (&first.op, &first.cause) == (&op.op, &op.cause)) {
            Some((_, layers)) => layers.push(op.layer.clone()),
            None => groups.push((op, vec![op.layer.clone()])),
        }
    }
    for (LeftOp { op, cause, .. }, layers) in groups {
        text += &format!("  Not {op}, because {cause}:\n    {}\n", some_of(&layers));
    }
    text + &arena_bytes.map_or(String::new(), |bytes| format!("Its arena takes {bytes} bytes.\n"))
}
