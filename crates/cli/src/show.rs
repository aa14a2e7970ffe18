//! Results as text for people.

use std::path::Path;
use std::time::Duration;

use indicatif::{DecimalBytes, HumanCount};
use serde_json::json;
use tensmith::{Arrays, Edge, Error, Format, KernelCost, Latency, Report, Summary, Support, Timing};

pub fn conversion(path: &Path, report: &Report, elapsed: Duration) -> String {
    let (size, ops, seconds) =
        (DecimalBytes(report.bytes), counted(report.model.op_count(), "op"), elapsed.as_secs_f64());
    let quantization = report.quantization.as_ref().map(crate::quantize::show).unwrap_or_default();
    let fit = report.fit.as_ref().map(|fit| crate::devices::show(fit, report.arena_bytes)).unwrap_or_default();
    let host = report.host.as_ref().map_or(String::new(), |path| format!("Its host's part is {}.\n", path.display()));
    let (path, verification) = (path.display(), &report.verification);
    format!("Wrote {path}: {size}, {ops}, in {seconds:.2} s.\n{host}{quantization}{fit}{verification}\n")
}

pub fn timings(timings: &[Timing]) -> String {
    timings.iter().map(|Timing { stage, ms }| format!("{stage:<20}{ms:>9.2} ms\n")).collect()
}

pub fn results(path: &Path, arrays: &Arrays) -> String {
    let arrays: Vec<String> = arrays.0.iter().map(|(name, array)| format!("{name} {}", array.ty())).collect();
    format!("Wrote {}: {}.\n", path.display(), arrays.join(", "))
}

pub fn latency(&Latency { median_ms, min_ms, max_ms, runs, isa }: &Latency, threads: usize) -> String {
    format!(
        "{median_ms:.3} ms: the median of {runs} runs ({min_ms:.3} to {max_ms:.3}) on {} with {isa}.\n",
        counted(threads, "thread")
    )
}

pub fn profile(layers: &[KernelCost]) -> String {
    let whole: f64 = layers.iter().map(|layer| layer.ms).sum();
    let row = |KernelCost { layer, ops, kernel, calls, ms, multiply_adds, share_of_peak, .. }: &KernelCost| {
        let repeats = if *calls > 1 { format!(" x{calls}") } else { String::new() };
        let work = if *multiply_adds > 0 { HumanCount(*multiply_adds).to_string() } else { String::new() };
        let peak = share_of_peak.map_or(String::new(), |share| format!("{:.0}%", 100.0 * share));
        [
            layer.clone(),
            ops.join("+"),
            format!("{kernel}{repeats}"),
            format!("{ms:.3}"),
            format!("{:.1}%", 100.0 * ms / whole),
            work,
            peak,
        ]
    };
    table(["<Layer", "<Ops", "<Kernel", "ms", "Time", "Multiply-adds", "Of peak"], layers.iter().map(row))
}

/// Columns that are as wide as their cells. They are aligned to the right, unless their heading begins with `<`.
pub fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = Vec::from_iter([headings.map(|heading| heading.trim_start_matches('<').into())].into_iter().chain(rows));
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let cell = |((text, width), heading): ((&String, usize), &str)| {
        if heading.starts_with('<') { format!("{text:<width$}") } else { format!("{text:>width$}") }
    };
    let line = |row: &[String; N]| Vec::from_iter(row.iter().zip(widths).zip(headings).map(cell)).join("  ");
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

pub fn summary(format: Format, summary: &Summary) -> String {
    let (ops, parameters, size) =
        (counted(summary.op_count(), "op"), HumanCount(summary.parameters), DecimalBytes(summary.weight_bytes));
    let mut text = format!("{format}: {ops}, {parameters} parameters in {size}\n");
    for signature in &summary.signatures {
        text += &format!("\nSignature {}: {} multiply-adds\n", signature.key, HumanCount(signature.multiply_adds));
        let width = signature.inputs.iter().chain(&signature.outputs).map(|edge| edge.name.len()).max().unwrap_or(0);
        for (direction, edges) in [("input", &signature.inputs), ("output", &signature.outputs)] {
            for (index, Edge { name, dtype, shape }) in edges.iter().enumerate() {
                let sizes: Vec<String> =
                    shape.iter().map(|size| size.map_or("?".into(), |size| size.to_string())).collect();
                text += &format!("  {direction:<6} {index:<2} {name:<width$}  {dtype}[{}]\n", sizes.join(", "));
            }
        }
    }
    text += &format!("\n{:<32}{:>7}{:>18}\n", "Op", "Count", "Multiply-adds");
    for ops in &summary.ops {
        let work = if ops.multiply_adds == 0 {
            String::new()
        } else {
            format!("{:>18}", HumanCount(ops.multiply_adds).to_string())
        };
        text += &format!("{:<32}{:>7}{work}\n", ops.name, ops.count);
    }
    text
}

pub fn support(support: &Support) -> String {
    let mut text = String::new();
    for (source, names) in [("TensorFlow", &support.tensorflow), ("StableHLO", &support.stablehlo)] {
        text += &format!("{source} ops ({})\n  {}\n\n", names.len(), names.join("\n  "));
    }
    text += &format!("{:<38}{:<6}Types in LiteRT\n", "Core op", "Axes");
    for op in &support.core {
        let axes = op.max_rank.map_or(String::new(), |limit| limit.to_string());
        let types = if op.types.is_empty() { "none: it is decomposed".into() } else { op.types.join(" ") };
        text += &format!("  {:<36}{axes:<6}{types}\n", op.name);
    }
    text
}

/// An error for scripts. Unlike the message, it names every layer at fault.
pub fn error_data(error: &Error) -> serde_json::Value {
    let faults = if let Error::Ops(faults) | Error::NotInteger(faults) = error { &faults[..] } else { &[] };
    let faults = faults
        .iter()
        .map(|fault| json!({"op": fault.op.as_str(), "layer": fault.location.to_string(), "cause": fault.cause.0}));
    json!({"error": error.to_string(), "ops": faults.collect::<Vec<_>>()})
}

/// The first few of some layers.
pub fn some_of(layers: &[String]) -> String {
    let (named, others) = layers.split_at(layers.len().min(3));
    named.join(", ") + &if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
