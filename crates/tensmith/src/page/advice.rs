//! What to try next, derived from the figures on the page.

use serde::Serialize;

use super::Contents;
use super::graph::Node;
use crate::{ConvertOptions, Edge, Effort, Inputs, Mode, Outcome, Reason, Rule};

/// From this SQNR on, a model's decisions seldom change.
const SOUND_DB: f64 = 30.0;
/// From this one on, a narrower mode may still be sound.
const AMPLE_DB: f64 = 40.0;
/// How many layers a suggested recipe widens at most, and how much quieter than the noisiest they may be.
const WIDENED: usize = 3;
const WITHIN_DB: f64 = 10.0;
/// The share of the time from which one op is worth a mention, among at least so many.
const HOT: (f64, usize) = (0.3, 10);

#[derive(Serialize)]
pub struct Advice {
    title: &'static str,
    /// Code stands in backticks.
    text: String,
    /// Flags to add, or to put in place of those of the same name.
    flags: Option<String>,
    recipe: Option<String>,
}

impl Advice {
    fn new(title: &'static str, text: impl Into<String>) -> Self {
        Self { title, text: text.into(), flags: None, recipe: None }
    }

    fn with(self, flags: impl Into<String>) -> Self {
        Self { flags: Some(flags.into()), ..self }
    }
}

/// The most pressing first.
pub fn derive(contents: &Contents, options: &ConvertOptions) -> Vec<Advice> {
    let sqnr = contents.verification.worst(|_| true).map(|(.., db)| db);
    let case = Case { contents, options, mode: options.quantize.recipe.mode, sqnr };
    let rules = [
        Case::check_scaling,
        Case::measure,
        Case::cover_branches,
        Case::search,
        Case::widen_noisiest,
        Case::scale_by_channel,
        Case::round_better,
        Case::shrink,
        Case::compute_in_integers,
        Case::fix_shapes,
        Case::integer_edges,
        Case::relieve_hot_layer,
    ];
    rules.iter().filter_map(|rule| rule(&case)).collect()
}

struct Case<'a> {
    contents: &'a Contents<'a>,
    options: &'a ConvertOptions,
    mode: Mode,
    /// Of the worst output, on the user's own inputs.
    sqnr: Option<f64>,
}

impl Case<'_> {
    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.contents.graphs.iter().flat_map(|graph| &graph.nodes)
    }

    fn inputs(&self) -> impl Iterator<Item = &Edge> {
        self.contents.model.signatures.iter().flat_map(|signature| &signature.inputs)
    }

    /// The SQNR, if it is less than the user has asked for, or than is sound.
    fn shortfall(&self) -> Option<f64> {
        self.sqnr.filter(|&db| db < self.options.quantize.min_sqnr.unwrap_or(SOUND_DB))
    }

    /// `flags`, with samples to calibrate on unless there are some.
    fn calibrated(&self, flags: &str) -> String {
        format!("{flags}{}", if self.options.calibration.is_some() { "" } else { " --calibration samples.npz" })
    }

    fn check_scaling(&self) -> Option<Advice> {
        self.contents.refusal.as_ref()?;
        let text = "Noise often comes of samples that are not scaled as the model expects, such as pixels from 0 to \
                    255 where it was trained on -1 to 1. The histograms under Error show what each layer was given.";
        Some(Advice::new("Check the samples", text))
    }

    fn measure(&self) -> Option<Advice> {
        self.contents.quantization?;
        let functions = &self.contents.verification.functions;
        let is_drawn = |outcome: &Outcome| matches!(outcome, Outcome::Measured { inputs: Inputs::Drawn, .. });
        (self.sqnr.is_none() || functions.iter().any(|checked| is_drawn(&checked.outcome))).then_some(())?;
        let text = "Only real inputs tell what quantization has cost, and not every signature was checked on some.";
        let text = format!("{text}{}", if functions.is_empty() { " Leave out `--no-verify`." } else { "" });
        Some(Advice::new("Measure it on your own data", text).with("--check-inputs samples.npz"))
    }

    fn cover_branches(&self) -> Option<Advice> {
        let count = self.contents.quantization?.wider.iter().filter(|wide| wide.reason == Reason::NoRange).count();
        let text = format!(
            "No sample gives a finite range to {count} of the ops, so they stay in float. Add samples that reach them."
        );
        (count > 0).then(|| Advice::new("Calibrate on more kinds of input", text))
    }

    fn search(&self) -> Option<Advice> {
        let db =
            self.shortfall().filter(|_| self.mode.integers().is_some() && self.options.quantize.min_sqnr.is_none())?;
        let text = format!(
            "The worst output has {db:.1} dB, and decisions seldom change from {SOUND_DB} dB on. The search widens the \
             layers that lose the most for their cost, until it gets there."
        );
        let flags = self.calibrated(&format!("--min-sqnr {SOUND_DB} --save-recipe found.toml"));
        Some(Advice::new("Search for a mix of precisions", text).with(flags))
    }

    fn widen_noisiest(&self) -> Option<Advice> {
        self.shortfall()?;
        let mode = match (self.mode, self.options.quantize.integer_only) {
            (Mode::Int16, true) => return None,
            (_, true) => Mode::Int16,
            (Mode::Int4, _) => Mode::Dynamic,
            _ => Mode::Float,
        };
        let nodes = self.contents.graphs.iter().flat_map(|graph| graph.nodes.iter().map(move |node| (graph, node)));
        let mut noisy = Vec::from_iter(nodes.filter_map(|(graph, node)| Some((node.error.as_ref()?.own, graph, node))));
        noisy.sort_by(|a, b| a.0.total_cmp(&b.0));
        let least = noisy.first()?.0;
        let noisiest = noisy.into_iter().take(WIDENED).filter(|&(db, ..)| db < least + WITHIN_DB);
        // A layer's own error includes the rounding of its inputs, which the ops before it decide.
        let layers = noisiest.flat_map(|(_, graph, node)| graph.sources(node).into_iter().chain([node]));
        let mut recipe = self.contents.quantization?.recipe.clone();
        for Node { layer, .. } in layers {
            // A pattern cannot escape a `*`, but `?` matches one.
            let rule = Rule { layer: Some(layer.replace('*', "?")), op: None, mode };
            recipe.rules.retain(|own| *own != rule);
            recipe.rules.push(rule);
        }
        let text = format!(
            "The layers that add the most error, down to {least:.1} dB, and those that feed them. Save this as \
             `recipe.toml`, and give it in place of `--quantize`."
        );
        let advice = Advice::new("Widen the noisiest layers", text).with("--recipe recipe.toml");
        Some(Advice { recipe: Some(recipe.to_string()), ..advice })
    }

    fn scale_by_channel(&self) -> Option<Advice> {
        self.shortfall().filter(|_| self.options.quantize.per_tensor)?;
        let text = "With one scale for all of a layer's weights, its small channels get few levels. Leave out \
                    `--per-tensor` if the device allows.";
        Some(Advice::new("Give each channel a scale", text))
    }

    fn round_better(&self) -> Option<Advice> {
        let rounds = !matches!(self.mode, Mode::Float | Mode::F16);
        self.shortfall().filter(|_| rounds && self.options.quantize.effort == Effort::Normal)?;
        let text =
            "Weights are rounded so that their errors cancel. Converting takes longer, and the model is no larger.";
        Some(Advice::new("Round the weights with more care", text).with(self.calibrated("--effort high")))
    }

    fn shrink(&self) -> Option<Advice> {
        let weights: u64 = self.nodes().map(|node| node.weight_bytes).sum();
        let share = (100 * weights / self.contents.bytes).min(100);
        let (parameters, bytes) = (self.contents.model.parameters, self.contents.model.weight_bytes);
        let is_ample = self.sqnr.is_some_and(|db| db >= AMPLE_DB);
        let (effect, flags) = match self.mode {
            // A source may have narrow weights already.
            Mode::Float if self.contents.quantization.is_none() && bytes > 3 * parameters => {
                ("In int8 the large ones take a quarter of the room, and no samples are needed", "--quantize dynamic")
            }
            Mode::F16 if is_ample => {
                ("There is accuracy to spare, and int8 halves the large ones", "--quantize dynamic")
            }
            Mode::Dynamic if is_ample => {
                ("There is accuracy to spare, and int4 halves the large ones", "--quantize int4")
            }
            _ => return None,
        };
        let text = format!("Weights are {share}% of the file. {effect}.");
        (share >= 50).then(|| Advice::new("Make it smaller", text).with(flags))
    }

    fn compute_in_integers(&self) -> Option<Advice> {
        let model = &self.contents.model;
        let has_products = model.signatures.iter().any(|signature| signature.multiply_adds > 0);
        let is_float = self.contents.quantization.is_none() && model.weight_bytes > 3 * model.parameters;
        let text = match self.mode {
            Mode::Float if is_float && has_products => {
                "Its products compute in floats. In int8 they are usually faster, and many accelerators take nothing \
                 else. A hundred typical inputs are enough to calibrate on."
            }
            Mode::Int16 if self.sqnr.is_some_and(|db| db >= AMPLE_DB) => {
                "There is accuracy to spare, and XNNPACK runs no 16x8 op, so int8 is much faster on a CPU."
            }
            _ => return None,
        };
        Some(Advice::new("Compute in int8", text).with(self.calibrated("--quantize int8")))
    }

    fn fix_shapes(&self) -> Option<Advice> {
        let is_batched = |input: &&Edge| matches!(&input.shape[..], [None, rest @ ..] if !rest.contains(&None));
        let flag = |input: &Edge| {
            let sizes = Vec::from_iter(input.shape.iter().map(|size| size.unwrap_or(1).to_string()));
            format!("--input-shape {}", shell_word(&format!("{}={}", input.name, sizes.join(","))))
        };
        let flags = std::collections::BTreeSet::from_iter(self.inputs().filter(is_batched).map(flag));
        let text = "The batch size is open. If the app feeds one sample at a time, fix it: whatever computes shapes is \
                    then folded away, and delegates that need fixed sizes can take the model.";
        (!flags.is_empty()).then(|| Advice::new("Fix the batch size", text).with(Vec::from_iter(flags).join(" ")))
    }

    fn integer_edges(&self) -> Option<Advice> {
        let quantize = &self.options.quantize;
        let converts =
            self.inputs().any(|input| input.dtype == "float32") && self.nodes().any(|it| it.op == "quantize");
        let is_settled = self.mode == Mode::Int8 && self.sqnr.is_some() && self.shortfall().is_none();
        let text = "The model takes floats, and rounds them on each call. An app that can feed and read integers saves \
                    those conversions.";
        (is_settled && converts && quantize.input_type.or(quantize.output_type).is_none())
            .then(|| Advice::new("Give it integer inputs and outputs", text).with("--io-type int8"))
    }

    fn relieve_hot_layer(&self) -> Option<Advice> {
        let timed = Vec::from_iter(self.nodes().filter_map(|node| Some((node.ms?, node))));
        let (ms, node) = timed.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        let share = ms / timed.iter().map(|(ms, _)| ms).sum::<f64>();
        let text = format!(
            "Layer `{}` (`{}`) takes {:.0}% of the time here. If the device agrees, make it smaller first.",
            node.layer,
            node.op,
            100.0 * share
        );
        (share >= HOT.0 && timed.len() >= HOT.1).then(|| Advice::new("Look at the slowest layer", text))
    }
}

/// Text that a POSIX shell takes as one argument, and does nothing else with.
fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:=,".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
