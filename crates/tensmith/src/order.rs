//! Puts a model's signatures, inputs and outputs in the order of an older file, for apps that go by position.

use std::path::Path;

use tensmith_ir::{Function, Module, Position, Signature, SmolStr};

use crate::error::quoted;
use crate::{Error, Format, Result, source};

pub(crate) fn order_like(module: &mut Module, path: &Path) -> Result<()> {
    let refuse = |cause: String| Error::Usage(format!("cannot keep the order of {}: {cause}", path.display()));
    let (Format::Tflite, old) = source::read(path, &Default::default())? else {
        return Err(refuse("it is not a .tflite file".into()));
    };
    let mut ordered: Vec<(Function, Signature)> = Vec::new();
    for (_, wanted) in old.entry_points() {
        let has_key = |function: &Function| function.signatures(module).iter().any(|own| own.key == wanted.key);
        let Some(mut function) = module.functions().find(has_key) else { continue };
        let is_taken = |(taken, order): &(Function, Signature)| {
            *taken == function && (&order.inputs, &order.outputs) != (&wanted.inputs, &wanted.outputs)
        };
        if ordered.iter().any(is_taken) {
            function = split_off(module, function, &wanted.key);
        }
        reorder(module, function, &wanted).map_err(refuse)?;
        ordered.push((function, wanted));
    }
    if ordered.is_empty() {
        let keys = quoted(old.entry_points().map(|(_, signature)| signature.key));
        return Err(refuse(format!("the model has none of its signatures, which are {keys}")));
    }
    for (function, _) in ordered.into_iter().rev() {
        let first = module.ops(module.body()).next().filter(|&first| first != function.op);
        first.into_iter().for_each(|first| module.move_op(function.op, Position::Before(first)));
    }
    Ok(())
}

/// Gives the signature `key` a copy of the function that it shares with others.
fn split_off(module: &mut Module, shared: Function, key: &str) -> Function {
    let op = module.clone_op(shared.op, Position::End(module.body()), &mut Default::default());
    let copy = Function { op, body: module[op].regions()[0] };
    let (own, others): (Vec<_>, Vec<_>) = shared.signatures(module).into_iter().partition(|own| own.key == key);
    copy.set_signatures(module, &own);
    shared.set_signatures(module, &others);
    copy
}

fn reorder(module: &mut Module, function: Function, wanted: &Signature) -> std::result::Result<(), String> {
    let mut signatures = function.signatures(module);
    let inputs = positions(&signatures[0].inputs, &wanted.inputs, "inputs")?;
    let outputs = positions(&signatures[0].outputs, &wanted.outputs, "outputs")?;
    for &index in &inputs {
        let old = module.arguments(function.body)[index];
        let new = module.add_argument(function.body, module.ty(old).clone());
        module.replace_uses(old, new);
    }
    (0..inputs.len()).rev().for_each(|index| module.remove_argument(function.body, index));
    let results: Vec<_> = outputs.into_iter().map(|index| module.yielded(function.body)[index]).collect();
    module.set_operands(module.terminator(function.body).expect("an entry point has a body"), results);
    for signature in &mut signatures {
        (signature.inputs, signature.outputs) = (wanted.inputs.clone(), wanted.outputs.clone());
    }
    function.set_signatures(module, &signatures);
    Ok(())
}

/// Where each of the `wanted` names stands among a model's `own`.
fn positions(own: &[SmolStr], wanted: &[SmolStr], what: &str) -> std::result::Result<Vec<usize>, String> {
    let found: Option<Vec<_>> = wanted.iter().map(|name| own.iter().position(|own| own == name)).collect();
    let found = found.filter(|found| found.len() == own.len());
    found.ok_or_else(|| format!("its {what} are {}, but the model's are {}", quoted(wanted), quoted(own)))
}
