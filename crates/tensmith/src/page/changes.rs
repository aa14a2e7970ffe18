//! What was fused, decomposed or left wide, and why, in plain words.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::Serialize;
use tensmith_ir::Role;
use tensmith_ir::rewrite::{Decline, Remark};
use tensmith_target::{Misfit, Repair};

use super::Conversion;
use crate::summary::bare;
use crate::{Fit, LeftOp, Mode, Share, WideLayer};

/// How the names of rules start, what they do, and what is left if they decline, where that is worth telling. The first
/// row that fits a name counts.
const WORDINGS: &[(&str, &str, Option<&str>)] = &[
    ("fuse_bias", "A bias or a shift went into the product before it", Some("A sum stays an op of its own")),
    (
        "fuse_scale_before",
        "A scale went into the weights of the product after it",
        Some("A scale stays ahead of its product"),
    ),
    ("fuse_scale_of_scores", "The scale of attention's scores went into the queries", None),
    ("fuse_scale", "A scale or a batch norm went into the weights before it", Some("A scale stays an op of its own")),
    ("fuse_relu", "A ReLU went into the op before it", Some("A ReLU stays an op of its own")),
    ("fuse_pad", "Padding went into the convolution after it", Some("Padding stays an op of its own")),
    ("fuse_dilation", "Three ops became one dilated convolution", Some("A dilation stays three ops")),
    ("fuse_lstm", "A loop became one LSTM op", Some("An LSTM stays a loop")),
    ("recover_relu", "Clamps became a ReLU", None),
    ("recover_prelu", "The formula of a PReLU became one op", None),
    ("recover_hard_swish", "The formula of hard-swish became one op", None),
    ("recover_gelu", "The formula of GELU became one op", None),
    ("recover_leaky_relu", "The formula of a leaky ReLU became one op", None),
    ("recover_elu", "The formula of ELU became one op", None),
    ("recover_softplus", "The formula of softplus was recognized", None),
    ("recover_erfc", "The polynomials of erfc were recognized", None),
    ("recover_logistic", "The formula of a sigmoid became one op", None),
    ("recover_softmax", "The formula of a softmax became one op", None),
    ("recover_mean", "A sum and a division became a mean", None),
    ("recover_average_pool", "A sum over windows became an average pool", None),
    ("absorb_into_matmul", "A transpose went into a matrix product", None),
    ("matmul_to_fully_connected", "A product with a constant matrix became a fully-connected op", None),
    ("grouped_to_depthwise", "A grouped convolution became a depthwise one", None),
    ("drop_", "An op that changes nothing was dropped", None),
    ("merge_reshapes", "Reshapes in a row became one", None),
    ("merge_transposes", "Transposes in a row became one, or cancelled", None),
    ("sink_past_", "A transpose moved past an op, to meet another", None),
    ("fix_reshape_target", "A computed shape became a constant", None),
    ("move_constant_right", "A constant operand moved to the right", None),
];

/// The same thing, done at several layers.
#[derive(Serialize)]
pub struct Change {
    kind: Kind,
    what: String,
    why: Option<String>,
    layers: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Placed,
    Wide,
    Decomposed,
    Fused,
    Unfused,
    Simplified,
}

/// A change's kind, what it is, and why.
type Wording = (Kind, String, Option<String>);

/// By kind, and the commonest first.
pub fn list(conversion: &Conversion, remarks: &[Remark], repairs: &[Repair]) -> Vec<Change> {
    let module = conversion.module;
    let computed = module.walk(module.body()).into_iter().filter(|&op| module[op].def().role != Role::Constant);
    let standing = FxHashSet::from_iter(computed.map(|op| module[op].location()));
    let (successes, declines): (Vec<_>, Vec<_>) = remarks.iter().partition(|remark| remark.declined.is_none());
    let mut found = Vec::from_iter(successes.iter().map(|remark| (applied(remark.rule), remark.location.to_string())));
    // A rule is tried again as its surroundings change. Its last reason counts, unless it got its way in the end.
    let mut settled = FxHashSet::from_iter(successes.iter().map(|remark| (wording(remark.rule), &remark.location)));
    for remark in declines.into_iter().rev().filter(|remark| standing.contains(&remark.location)) {
        let last = declined(remark).filter(|_| settled.insert((wording(remark.rule), &remark.location)));
        found.extend(last.map(|wording| (wording, remark.location.to_string())));
    }
    found.extend(repairs.iter().map(|repair| (repaired(repair), repair.location.to_string())));
    let wider = conversion.quantization.iter().flat_map(|quantization| &quantization.wider);
    found.extend(wider.map(|wide| (widened(wide), wide.layer.clone())));
    if let Some(Fit { devices, left, .. }) = conversion.fit {
        let placed = |share: &Share| (Kind::Placed, format!("Runs on {}", share.device), None);
        found.extend(
            devices.iter().flat_map(|share| share.layers.iter().map(move |layer| (placed(share), layer.clone()))),
        );
        let stays = |left: &LeftOp| (Kind::Placed, format!("`{}` stays on the CPU", left.op), Some(left.cause.clone()));
        found.extend(left.iter().map(|left| (stays(left), left.layer.clone())));
    }

    let (mut groups, mut seen) = (BTreeMap::<_, Vec<_>>::new(), FxHashSet::default());
    for (wording, layer) in found.iter().filter(|&entry| seen.insert(entry)) {
        groups.entry(wording.clone()).or_default().push(layer.clone());
    }
    let mut changes =
        Vec::from_iter(groups.into_iter().map(|((kind, what, why), layers)| Change { kind, what, why, layers }));
    changes.sort_by_key(|change| (change.kind, std::cmp::Reverse(change.layers.len())));
    changes
}

fn wording(rule: &str) -> Option<&(&str, &str, Option<&str>)> {
    WORDINGS.iter().find(|(start, ..)| rule.starts_with(start))
}

fn applied(rule: &str) -> Wording {
    let is_fusion = ["fuse_", "recover_", "absorb_"].iter().any(|start| rule.starts_with(start));
    let what = wording(rule).map_or("An op took a simpler form", |&(_, what, _)| what);
    (if is_fusion { Kind::Fused } else { Kind::Simplified }, what.into(), None)
}

fn declined(remark: &Remark) -> Option<Wording> {
    let Some(Decline::Because(why)) = remark.declined else { return None };
    Some((Kind::Unfused, wording(remark.rule)?.2?.into(), Some(why.into())))
}

fn repaired(Repair { op, misfit, replacements, .. }: &Repair) -> Wording {
    let mut seen = FxHashSet::default();
    let parts = Vec::from_iter(replacements.iter().filter(|&op| seen.insert(op)).map(|op| format!("`{}`", bare(op))));
    let what = if parts.is_empty() { "was not needed".into() } else { format!("became {}", parts.join(", ")) };
    let why = match misfit {
        Misfit::Type(dtype) => format!("does not run this op in {dtype}"),
        Misfit::Rank(limit) => format!("runs this op on at most {limit} axes"),
        other => other.to_string(),
    };
    (Kind::Decomposed, format!("`{}` {what}", bare(op)), Some(format!("the target runtime {why}")))
}

fn widened(WideLayer { mode, reason, .. }: &WideLayer) -> Wording {
    let what = if *mode == Mode::Float { "Computes in floats".into() } else { format!("Computes in {mode}") };
    (Kind::Wide, what, Some(reason.to_string()))
}

#[cfg(test)]
mod tests {
    use tensmith_passes::{ALL, Work};

    use super::*;

    #[test]
    fn wordings_and_rules_fit_each_other() {
        let sets = ALL.iter().flat_map(|pass| if let Work::Rules(sets) = pass.work { sets } else { &[] });
        let rules = Vec::from_iter(sets.copied().flatten().map(|rule| rule.name));
        for row in WORDINGS {
            assert!(rules.iter().any(|rule| wording(rule) == Some(row)), "no rule has the wording of {}", row.0);
        }
        for rule in rules.iter().filter(|rule| applied(rule).0 == Kind::Fused) {
            assert!(wording(rule).is_some(), "{rule} has no wording");
        }
    }
}
