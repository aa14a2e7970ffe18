//! Which function lowers which op. Each family of ops lists its own rows.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tensmith_ir::{Op, OpResult, Role, SmolStr, op_error};
use tensmith_ops::Term;

use super::*;
use crate::attributes::Attrs;
use crate::dialect::bare_name;

const FAMILIES: &[&[Row]] = &[
    arrange::ROWS,
    bits::ROWS,
    control::ROWS,
    convolution::ROWS,
    elementwise::ROWS,
    indexing::ROWS,
    precision::ROWS,
    product::ROWS,
    reduce::ROWS,
    sliding::ROWS,
    sort::ROWS,
    transfer::ROWS,
];

/// The names of some ops without their dialect, or of custom calls behind `@`, and how they are lowered.
pub type Row = (&'static [&'static str], Lowering);

#[derive(Clone, Copy)]
pub enum Lowering {
    /// To a function of each element. The operands may be smaller than they are declared, and broadcast.
    Each(fn(Call) -> OpResult<Term>),
    /// To one tensor.
    One(fn(Call) -> OpResult<Term>),
    /// To any number of tensors.
    Many(fn(Call) -> OpResult<Vec<Term>>),
    /// From arrays to arrays, which need not be spelt out.
    Lazy(fn(Call) -> OpResult<Vec<Array>>),
    /// To no op.
    Nothing,
}

/// `"name" | "other" => lowering,`
macro_rules! rows {
    ($($($name:literal)|+ => $lowering:expr,)+) => {{
        #[allow(unused_imports)]
        use $crate::lower::table::Lowering::*;
        &[$((&[$($name),+], $lowering)),+]
    }};
}
pub(super) use rows;

/// The name of every op that can be lowered, without its dialect.
pub fn supported_ops() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name).filter(|name| !name.contains(['@', '.']))
}

fn all() -> impl Iterator<Item = (&'static str, Lowering)> {
    FAMILIES.iter().copied().flatten().flat_map(|&(names, lowering)| names.iter().map(move |&name| (name, lowering)))
}

/// What an op amounts to.
pub struct Resolved<'s> {
    pub name: &'static str,
    pub attrs: Attrs<'s>,
    pub lowering: Lowering,
}

/// The `chlo` ops travel in a portable artifact as composites, or in an older one as custom calls.
pub fn resolve(op: &Op) -> OpResult<Resolved<'_>> {
    static BY_NAME: LazyLock<FxHashMap<&str, Lowering>> = LazyLock::new(|| all().collect());
    let own = Attrs(op.attributes());
    let find =
        |name: &str, attrs| BY_NAME.get_key_value(name).map(|(&name, &lowering)| Resolved { name, attrs, lowering });
    let found = match bare_name(op.name()).unwrap_or(op.name()) {
        _ if op.def().role == Role::Constant => find("constant", own),
        _ if op.name().starts_with("check.") => find("tuple", own),
        "composite" => {
            let name: SmolStr = own.get("name")?;
            let whole = name.strip_prefix("chlo.").and_then(|name| find(name, own.nested("composite_attributes")));
            whole.or_else(|| find("composite", own))
        }
        "custom_call" => {
            let target: SmolStr = own.get("call_target_name")?;
            let found = match target.split_once('.') {
                Some(("check", _)) => find("tuple", own),
                Some(("mhlo", name)) => find(name, own.nested("mhlo.attributes")),
                _ => find(&format!("@{target}"), own),
            };
            return found.ok_or_else(|| op_error!("it calls `{target}`, which is native code that only XLA has"));
        }
        name => find(name, own),
    };
    found.ok_or_else(|| op_error!("tensmith does not support this op"))
}
