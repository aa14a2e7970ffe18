//! The `compare` command.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tensmith::{DataSource, Fidelity, LayerError, Model, OpenOptions, Result, SignatureComparison};

use crate::args::Source;
use crate::data_args::Images;
use crate::{Caller, Output, show};

#[derive(Args)]
pub struct Compare {
    #[command(flatten)]
    reference: Source,
    /// The model to measure against it, usually its quantized file
    other: PathBuf,
    /// The samples: an .npz or .npy file, or a folder of arrays or images (repeatable) [default: one drawn input]
    #[arg(long, value_name = "[NAME=]PATH")]
    inputs: Vec<DataSource>,
    /// Compare only this signature (repeatable) [default: all that both have]
    #[arg(long = "signature", value_name = "KEY")]
    signatures: Vec<String>,
    #[command(flatten)]
    images: Images,
}

pub fn compare(args: Compare, caller: Caller) -> Result<Output> {
    let [inputs] = args.images.open([&args.inputs])?;
    let inputs = inputs.or(caller.inputs);
    (caller.progress)("comparing");
    let reference = Model::open(&args.reference.model, &args.reference.options(args.signatures))?;
    let other = Model::open(&args.other, &OpenOptions::default())?;
    let comparison = tensmith::compare_watched(&reference, &other, inputs.as_ref(), &caller.monitor, None)?;
    let signatures: Vec<String> = comparison.signatures.iter().map(|own| signature(own, inputs.is_some())).collect();
    Ok(Output { text: signatures.join("\n"), data: json!(comparison) })
}

fn signature(SignatureComparison { key, calls, outputs, layers }: &SignatureComparison, is_given: bool) -> String {
    let mut text = match calls {
        _ if !is_given => format!("Signature {key}, on a drawn input; `--inputs` gives figures for real ones\n"),
        1 => format!("Signature {key}, on 1 sample\n"),
        _ => format!("Signature {key}, on {calls} samples\n"),
    };
    let width = outputs.iter().map(|output| output.name.chars().count()).max().unwrap_or(0);
    for output in outputs {
        let top1 = output.top1.map_or(String::new(), |share| format!(", top-1 agreement {:.1}%", 100.0 * share));
        text += &format!("  {:<width$}  SQNR {}{top1}\n", output.name, decibels(output.sqnr));
    }
    if layers.is_empty() { text } else { text + "\n" + &table(layers) }
}

fn table(layers: &[LayerError]) -> String {
    let row = |layer: &LayerError| {
        let marks = [(layer.worst, "worst"), (layer.rescaled, "rescaled")];
        let marks: Vec<&str> = marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)).collect();
        let (own, accumulated) = (decibels(layer.own_sqnr), decibels(layer.accumulated_sqnr));
        [layer.layer.clone(), layer.op.clone(), layer.dtype.clone(), own, accumulated, marks.join(", ")]
    };
    show::table(["<Layer", "<Op", "<Type", "Own", "Accumulated", "<"], layers.iter().map(row))
}

fn decibels(sqnr: f64) -> String {
    if sqnr >= Fidelity::EXACT { "exact".into() } else { format!("{sqnr:.1} dB") }
}
