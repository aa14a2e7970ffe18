//! The ops that dialect-independent passes must understand. All others are foreign until they are lowered.

use tensmith_ir::{Effects, Module, OpDef, Role};

/// The type of what orders ops and holds nothing.
pub const TOKEN: &str = "!stablehlo.token";

pub static RETURN: OpDef = OpDef::new("stablehlo.return", Role::Terminator, Effects::Pure);
static OLDER_RETURN: OpDef = OpDef::new("mhlo.return", Role::Terminator, Effects::Pure);

/// The definition of the op called `name`, if it has one.
pub fn dialect(name: &str) -> Option<&'static OpDef> {
    [&RETURN, &OLDER_RETURN].into_iter().find(|def| def.name == name)
}

/// An op's name without its dialect, if that is StableHLO or its kin.
pub fn bare_name(name: &str) -> Option<&str> {
    ["stablehlo.", "mhlo.", "chlo."].iter().find_map(|dialect| name.strip_prefix(dialect))
}

/// Whether a module is one of StableHLO: it has ops of that or its kin, and no core ops.
pub fn is_hlo(module: &Module) -> bool {
    let ops = module.walk(module.body());
    ops.iter().any(|&op| bare_name(module[op].name()).is_some())
        && ops.iter().all(|&op| module[op].def().semantics.is_none())
}
