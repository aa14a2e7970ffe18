//! Puts a model's signatures, inputs and outputs in the order of an older file, for apps that go by position.

use std::path::Path;

use tensmith_ir::{Function, Module, Position, Signature, SmolStr};

use crate::error::quoted;
use crate::{Error, Format, Result, source};

pub(crate) fn order_like(module: &mut Module, path: &Path) -> Result<()> {
    let refuse = |cause: String| Error::Usage(format!("cannot keep the order of {}: {cause}", path.display()));
    let (Format::Tflite, old) = source::read(&path.into(), &Default::default())? else {
        return Err(refuse("it is not a .tflite file".into()));
    };
    let mut ordered: Vec<(Function, Signature)> = Vec::new();
    for (_, wanted) in old.entry_points() {
        let has_key = |function: &Function| function.signatures(module).iter().any(|own| own.key == wanted.key);
        let Some(mut function) = module.functions().find(has_key) else { continue };
        let wanted = in_own_names(wanted, &function.signatures(module)[0]);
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
        let start = module.start(module.body());
        if start != Position::Before(function.op) {
            module.move_op(function.op, start);
        }
    }
    Ok(())
}

/// A file without signatures has only the names that TensorFlow gave its tensors. These are read as the model's own.
fn in_own_names(mut old: Signature, own: &Signature) -> Signature {
    for name in old.inputs.iter_mut().filter(|name| !own.inputs.contains(name)) {
        let bare = name.trim_start_matches("serving_default_").trim_end_matches(":0");
        *name = if own.inputs.iter().any(|own| own == bare) { bare.into() } else { name.clone() };
    }
    // A call's results are sorted as text. So are a function's if they have names, but not if they are a list.
    let mut sorted = own.outputs.clone();
    sorted.sort();
    for name in old.outputs.iter_mut().filter(|name| !own.outputs.contains(name)) {
        let index = match name.strip_prefix("Identity").filter(|_| sorted == own.outputs) {
            Some("") => Some(0),
            Some(suffix) => suffix.strip_prefix('_').and_then(|index| index.parse().ok()),
            None => name
                .rsplit_once(':')
                .filter(|(call, _)| call.contains("PartitionedCall"))
                .and_then(|(_, index)| index.parse().ok()),
        };
        *name = index.and_then(|index: usize| sorted.get(index)).unwrap_or(name).clone();
    }
    old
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
