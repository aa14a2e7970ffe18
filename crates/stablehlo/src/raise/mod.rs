//! Raises core ops to StableHLO, one by one. The module must be legal for XLA, so nothing is decomposed here.

mod arrange;
mod control;
mod elementwise;
mod linear;
mod reduce;
mod transfer;
mod writer;

use tensmith_ir::{Attribute, Diagnostic, Module, OpId, OpResult, Value};

use self::writer::Writer;

/// Raises an op, if it is of the right view.
type Form = fn(&mut Writer, OpId) -> Option<OpResult<Vec<Value>>>;

/// Functions from a view to its one result, and after `;` to all its results.
macro_rules! forms {
    ($($one:ident),*; $($many:ident),*) => {
        &[
            $(|w, op| w.core.view(op).map(|view| $one(w, view).map(|result| vec![result])),)*
            $(|w, op| w.core.view(op).map(|view| $many(w, view)),)*
        ]
    };
}
use forms;

const FORMS: &[&[Form]] =
    &[arrange::FORMS, control::FORMS, elementwise::FORMS, linear::FORMS, reduce::FORMS, transfer::FORMS];

/// The entry points of a module in StableHLO. XLA runs `main`, which is that of the signature `key`, or else the first.
///
/// # Errors
///
/// Names the first op that has an open size, or an operand that must be constant and is not.
pub fn raise(core: &Module, key: &str) -> Result<Module, Diagnostic> {
    let mut functions: Vec<_> = core.functions().filter(|function| !function.is_private(core)).collect();
    functions.sort_by_key(|function| !function.signatures(core).iter().any(|signature| signature.key == key));
    let mut writer = Writer::new(core);
    for (index, &function) in functions.iter().enumerate() {
        let name = match function.signature(core).map_or(function.name(core).into(), |signature| signature.key) {
            _ if index == 0 => "main".into(),
            taken if taken == "main" => "main_".into(),
            own => own,
        };
        let raised = writer.function(function, &name)?;
        let mut attributes = core[function.op].attributes().clone();
        attributes.set("sym_name", Attribute::String(name));
        *writer.out.attributes_mut(raised.op) = attributes;
    }
    // What only steers an op, as a shape does, has become an attribute.
    let mut raised = writer.out;
    for op in raised.walk(raised.body()) {
        if raised[op].name() == "stablehlo.constant" && raised.is_unused(op) {
            raised.erase(op);
        }
    }
    Ok(raised)
}
