//! Conditions that a device's file can set on an op, each with the rewrite that meets it, if there is one.

use serde::Deserialize;
use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter};
use tensmith_ir::{Infer, Module, OpId};
use tensmith_ops::{Conv2D, Emit, Gather, Mirror, MirrorPad, Softmax, StridedSlice};

use crate::need::narrow_indices;
use crate::repair::replace_by;
use crate::{Need, decompose};

/// A condition on an op. It holds of any op that it says nothing about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Condition {
    EqualRanks,
    FlatIndices,
    Int32Indices,
    KeptAxes,
    OneGroup,
    OneScale,
    Reflection,
    UnitBeta,
}

impl Condition {
    /// What is needed, as it reads after "only with".
    pub fn describe(self) -> &'static str {
        match self {
            Self::EqualRanks => "operands of one rank, or of at most one axis",
            Self::FlatIndices => "a vector of indices",
            Self::Int32Indices => "int32 indices",
            Self::KeptAxes => "every axis kept",
            Self::OneGroup => "one group of channels",
            Self::OneScale => "one scale for its input and its result",
            Self::Reflection => "a reflection",
            Self::UnitBeta => "a beta of 1",
        }
    }

    pub(crate) fn holds(self, module: &Module, op: OpId) -> bool {
        let facts = Infer::new(module);
        match self {
            Self::EqualRanks => {
                let ranks = module[op].operands().iter().filter_map(|&operand| Some(facts.shape(operand).ok()?.rank()));
                let ranks = ranks.filter(|&rank| rank > 1);
                ranks.clone().min() == ranks.max()
            }
            Self::FlatIndices => module.view(op).is_none_or(|it: Gather| facts.dims::<1>(it.indices).is_ok()),
            Self::Int32Indices => Need::Int32(1).is_met(module, op),
            Self::KeptAxes => module.view(op).is_none_or(|it: StridedSlice| it.shrink_axis_mask == 0),
            Self::OneGroup => module.view(op).is_none_or(|it: Conv2D| {
                facts.dims::<4>(it.input).map(|sizes| sizes[3]) == facts.dims::<4>(it.filter).map(|sizes| sizes[3])
            }),
            Self::OneScale => {
                let [input, result] = [module[op].operands(), module[op].results()]
                    .map(|values| module.ty(*values.first()?).element()?.quantized());
                input == result
            }
            Self::Reflection => module.view(op).is_none_or(|it: MirrorPad| it.mode == Mirror::Reflect),
            Self::UnitBeta => module.view(op).is_none_or(|it: Softmax| it.beta == 1.0),
        }
    }

    pub(crate) fn meet(self, rw: &mut Rewriter) -> Rewrite {
        let root = rw.root();
        match self {
            Self::EqualRanks => equalize_ranks(rw),
            Self::FlatIndices => {
                let op: Gather = rw.view(root).filter(|it: &Gather| it.batch_dims == 0).ok_or(Decline::NoMatch)?;
                replace_by(rw, [op.input, op.indices], |[input, indices]| {
                    let along = input.axis(op.axis)?;
                    Ok(input.take(along, indices.flatten()).regroup(along..along + 1, &indices.sizes()?))
                })
            }
            Self::Int32Indices => narrow_indices(rw, 1),
            Self::KeptAxes => decompose::strided_slice(rw, rw.view(root).ok_or(Decline::NoMatch)?),
            Self::UnitBeta => {
                let Softmax { input, beta } = rw.view(root).ok_or(Decline::NoMatch)?;
                let input = rw.mul(input, f64::from(beta))?;
                rw.replace_root_with(Softmax { input, beta: 1.0 })
            }
            Self::OneGroup | Self::OneScale | Self::Reflection => Err(Decline::NoMatch),
        }
    }
}

fn equalize_ranks(rw: &mut Rewriter) -> Rewrite {
    let (root, rank) = (rw.root(), rw.facts().shape(rw.result())?.rank());
    let mut changes = Vec::new();
    for (at, operand) in rw[root].operands().to_vec().into_iter().enumerate() {
        let own = rw.facts().shape(operand)?;
        rw.require(own.iter().filter(|size| size.fixed().is_none()).count() < 2, "its sizes are open")?;
        changes.push((at, rw.reshape(operand, &own.padded_to(rank))?));
    }
    Ok(rw.emit_like(root, &changes)?)
}
