//! What can be converted, read from the tables that do the converting.

use serde::Serialize;

/// The ops that can be read, and how LiteRT takes each core op.
#[derive(Clone, Debug, Serialize)]
pub struct Support {
    /// The TensorFlow ops that can be lowered, by name.
    pub tensorflow: Vec<&'static str>,
    /// The StableHLO and CHLO ops that can be lowered, by name.
    pub stablehlo: Vec<&'static str>,
    /// The core ops, by name.
    pub core: Vec<CoreOp>,
}

/// One core op. In other types or on more axes than LiteRT takes, it is rewritten where that can be done.
#[derive(Clone, Debug, Serialize)]
pub struct CoreOp {
    /// With its dialect.
    pub name: &'static str,
    /// The types in which LiteRT runs it. With none, it is always decomposed.
    pub types: Vec<String>,
    /// The most axes on which LiteRT runs it, if there is a limit.
    pub max_rank: Option<usize>,
}

impl Support {
    /// The tables of this build.
    pub fn current() -> Self {
        let target = tensmith_target::litert();
        let describe = |name| {
            let support = target.support(name);
            CoreOp {
                name,
                types: support.map_or(&[][..], |support| &support.types).iter().map(ToString::to_string).collect(),
                max_rank: support.map(|support| support.max_rank).filter(|&limit| limit != usize::MAX),
            }
        };
        let mut tensorflow: Vec<_> = tensmith_tensorflow::supported_ops().collect();
        let mut core: Vec<_> = tensmith_ops::all_ops()
            .filter(|def| def.role != tensmith_ir::Role::Terminator)
            .map(|def| describe(def.name))
            .collect();
        let mut stablehlo: Vec<_> = tensmith_stablehlo::supported_ops().collect();
        tensorflow.sort_unstable();
        stablehlo.sort_unstable();
        core.sort_by_key(|op| op.name);
        Self { tensorflow, stablehlo, core }
    }
}
