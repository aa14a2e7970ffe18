//! What the quantizer did, where that is not just what was asked.

use std::fmt;

use serde::Serialize;
use tensmith_ir::DType;

use crate::draft::Draft;
use crate::flow::Kind;
use crate::modes::Modes;
use crate::product::Product;
use crate::weights::Weights;
use crate::{Mode, Recipe};

/// What came of quantizing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The mode of the model as a whole.
    pub mode: Mode,
    /// The share of the multiplications that each mode has.
    pub work: Vec<(Mode, f64)>,
    /// The ops that are wider than was asked.
    pub wider: Vec<WideLayer>,
    /// What else to know.
    pub notes: Vec<String>,
    /// The recipe that was followed, with the rules that a search has added.
    #[serde(skip)]
    pub recipe: Recipe,
}

/// An op that is wider than was asked.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct WideLayer {
    pub layer: String,
    pub op: String,
    /// `float` or `16x8`. The weights of a float op may still be integers.
    pub mode: Mode,
    pub reason: Reason,
}

/// Why an op is wider than was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Reason {
    NoKernel,
    NoRange,
    FloatInput,
    Discrete,
    Steep,
    Recurrent,
    Accumulates,
    Mask,
    Attention,
    Outliers,
    MixedRanges,
    Coarse,
    Saturates,
    BesideWider,
}

impl Reason {
    /// Whether integers are impossible, and not just unwise.
    pub(crate) fn is_binding(self) -> bool {
        matches!(self, Self::NoKernel | Self::NoRange)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoKernel => "LiteRT has no integer kernel for it in this form",
            Self::NoRange => "no calibration sample gives it a finite range",
            Self::FloatInput => "it reads an input that the recipe does not list",
            Self::Discrete => "it decides a size, an index or a condition",
            Self::Steep => "a root, logarithm or division magnifies its small values",
            Self::Recurrent => "its errors add up from turn to turn of a loop",
            Self::Accumulates => "it updates a variable, which may outgrow its range",
            Self::MixedRanges => "one tensor holds values of very different sizes",
            Self::Mask => "a huge constant makes a mask",
            Self::Attention => "attention spreads its weights too thin for int8",
            Self::Outliers => "a few channels would take the whole range",
            Self::Coarse => "its values are mostly smaller than a step",
            Self::Saturates => "its values pass the fixed range of its integer kernel",
            Self::BesideWider => "it lies beside wider ops",
        })
    }
}

impl Report {
    pub(crate) fn new(draft: &Draft, modes: &Modes, weights: &Weights) -> Self {
        let mut report = Self { mode: draft.recipe.mode, recipe: draft.recipe.clone(), ..Self::default() };
        let whole: f64 = draft.flow.ids().map(|id| draft.work(id)).sum();
        for (id, node) in draft.flow.nodes.iter().enumerate().filter(|(_, node)| node.kind == Kind::Op) {
            let (op, mode) = (&draft.module[node.op], modes.of(id));
            if draft.work(id) > 0.0 {
                match report.work.iter_mut().find(|(own, _)| *own == mode) {
                    Some((_, share)) => *share += draft.work(id) / whole,
                    None => report.work.push((mode, draft.work(id) / whole)),
                }
            }
            if let Some(reason) = modes.reason(id).filter(|_| mode != modes.asked(id)) {
                let (layer, op) = (op.location().to_string(), op.name().trim_start_matches("tfl.").into());
                report.wider.push(WideLayer { layer, op, mode: mode.integers().map_or(Mode::Float, |_| mode), reason });
            }
            if modes.integers(id).is_some() && weights.get(node.op, 1).is_some_and(|it| it.leaves_trained_grid) {
                report.notes.push(format!(
                    "The weights of {} were trained on levels that LiteRT cannot hold, so they are rounded again; \
                     train them with a symmetric, narrow range.",
                    op.location()
                ));
            }
        }
        report.notes.extend(shortfalls(draft, modes, weights).map(String::from));
        report
    }
}

/// Where an option could not have all of its effect.
fn shortfalls(draft: &Draft, modes: &Modes, weights: &Weights) -> impl Iterator<Item = &'static str> {
    let (options, types) = (draft.options, Vec::from_iter(weights.all().filter_map(|it| it.element.quantized())));
    let has_int4 = types.iter().any(|ty| ty.storage == DType::I4);
    let keeps_wide_bias = |id| {
        let product = Product::of(&draft.module, &draft.flow[id]);
        modes.of(id) == Mode::Int16 && product.is_some_and(|product| !product.takes_int32_bias_in_16x8())
    };
    let is_untouched = weights.all().next().is_none() && draft.flow.ids().all(|id| modes.integers(id).is_none());
    let notes = [
        (is_untouched, "Nothing changed: the model has no weights large enough to narrow, and no op became integer."),
        (
            !is_untouched && !has_int4 && draft.recipe.modes().any(|mode| mode == Mode::Int4),
            "The weights are int8: int4 needs a convolution, or a matrix with rows of even length.",
        ),
        (
            has_int4
                && options.block_size.is_some()
                && types.iter().any(|ty| ty.storage == DType::I4 && ty.blocks.is_none()),
            "Some int4 weights have a scale for each channel: LiteRT has blocks only for matrices whose rows they divide.",
        ),
        (
            options.int32_bias && draft.flow.ids().any(keeps_wide_bias),
            "Depthwise convolutions keep an int64 bias: LiteRT runs them with no other in 16x8.",
        ),
    ];
    notes.into_iter().filter_map(|(holds, note)| holds.then_some(note))
}
