//! From `tfl` ops as upstream's MLIR has them to the core ops of the same names.

use tensmith_ir::{Attribute, Builder, Module, NewOp, OpId, OpView, Position, Use, ValueMap, Values, builtin};
use tensmith_ops::{Composite, INTERMEDIATES, Lstm, LstmOperands, STATE_TENSOR, Yield, encode_options};

/// What MLIR says a second time, or only of where an op came from.
const IDLE: [&str; 7] = ["is_stateless", "qtype", "device", "name", "volatile", "T", "output_type"];
/// The types of the tensors inside a quantized LSTM, in the order in which a file has them.
const INNER_TYPES: [&str; 5] = [
    "input_to_input_intermediate",
    "input_to_forget_intermediate",
    "input_to_cell_intermediate",
    "input_to_output_intermediate",
    "effective_hidden_scale_intermediate",
];

/// Rewrites the `tfl` ops of a module into the form that reading a file gives.
pub fn adopt_mlir(module: &mut Module) {
    let ops = module.walk(module.body());
    if !ops.iter().any(|&op| module[op].name().starts_with("tfl.")) {
        return;
    }
    // A composite copies its function, so those come last, and the later ones, which they call, first.
    let (composites, others) = ops.into_iter().partition::<Vec<_>, _>(|&op| module[op].name() == "stablehlo.composite");
    for op in others.into_iter().chain(composites.into_iter().rev()) {
        if module[op].parent().is_none() {
            continue;
        }
        match (module[op].name(), module[op].regions(), module[op].operands(), module[op].results()) {
            ("tfl.pseudo_const" | "tfl.pseudo_qconst" | "stablehlo.constant", [], [], &[result]) => {
                let Some(value) = module[op].attributes().get("value").and_then(Attribute::as_tensor) else { continue };
                // MLIR has no unsigned storage, only unsigned readings of it.
                let storage =
                    module.ty(result).element().and_then(|element| element.quantized()).map(|quant| quant.storage);
                let value = storage
                    .filter(|_| value.dtype().is_integer())
                    .map_or_else(|| value.clone(), |storage| value.cast(storage));
                substitute(module, op, builtin::constant(value, module.ty(result).clone()));
            }
            ("tfl.control_node", &[body], ..) => module.dissolve(op, body),
            // Ranges for a calibration that has yet to happen.
            ("quantfork.stats" | "quantization.stats" | "quant.stats", [], &[input], [_]) => {
                module.replace(op, &[input])
            }
            ("stablehlo.composite", [], ..) => adopt_composite(module, op),
            (name, ..) if name.starts_with("tfl.") => respell(module, op),
            _ => {}
        }
    }
}

fn substitute(module: &mut Module, op: OpId, new: NewOp) {
    let new = Builder::before(module, op).insert(new);
    let results = Values::from_slice(module[new].results());
    module.replace(op, &results);
}

/// A copy of an op, but for its regions.
fn copy(module: &Module, op: OpId) -> NewOp {
    let results = module[op].results().iter().map(|&result| module.ty(result).clone());
    let copy =
        NewOp::new(module[op].op_name().clone()).operands(module[op].operands().iter().copied()).results(results);
    NewOp { attributes: module[op].attributes().clone(), ..copy }
}

/// The member of `mirror_pad_attr REFLECT`, or the bytes of `const_bytes : "0x..."`.
fn plain_attribute(body: &str) -> Option<Attribute> {
    match body.split('"').nth(1) {
        Some(digits) => const_hex::decode(digits).ok().map(|bytes| Attribute::Bytes(bytes.into())),
        None => body.rsplit(' ').next().map(|member| Attribute::String(member.into())),
    }
}

/// Whether an attribute has no bearing on what its op computes.
fn is_idle(module: &Module, op: OpId, name: &str, value: &Attribute) -> bool {
    let is_note = name.starts_with('_') || name.starts_with("tac.");
    is_note
        || (IDLE.contains(&name) && !module.is::<Composite>(op))
        || (name, value) == ("narrow_range", &Attribute::Bool(false))
}

/// Gives an op the attributes that a file would.
fn respell(module: &mut Module, op: OpId) {
    let mut attributes = module[op].attributes().clone();
    for (name, value) in module[op].attributes().iter() {
        if let Attribute::Opaque(text) = value
            && let Some(body) = text.strip_prefix("#tfl<").and_then(|text| text.strip_suffix('>'))
        {
            attributes.set(name, plain_attribute(body).unwrap_or_else(|| value.clone()));
        } else if is_idle(module, op, name, value) {
            attributes.remove(name);
        }
    }
    let inner: Vec<Attribute> = INNER_TYPES.iter().filter_map(|name| attributes.remove(name)).collect();
    if inner.len() == INNER_TYPES.len() {
        attributes.set(INTERMEDIATES, Attribute::List(inner.into()));
    }
    *module.attributes_mut(op) = attributes;
    if module.is::<Lstm>(op) {
        adopt_lstm(module, op);
    }
}

/// In MLIR, a constant stands for the state that an LSTM keeps from call to call, and an empty region for its inside.
fn adopt_lstm(module: &mut Module, op: OpId) {
    for at in LstmOperands::STATE {
        if let Some(&state) = module[op].operands().get(at).filter(|&&state| module.constant(state).is_some()) {
            let kept = NewOp::new(&STATE_TENSOR).results([module.ty(state).clone()]);
            let kept = Builder::before(module, op).insert(kept);
            module.set_operand(Use { op, operand: at as u32 }, module[kept].results()[0]);
        }
    }
    if !module[op].regions().is_empty() {
        substitute(module, op, copy(module, op));
    }
}

/// Among `tfl` ops, a composite is meant for an accelerator. It stays whole, with its function as its region.
fn adopt_composite(module: &mut Module, op: OpId) {
    let mut whole = NewOp { name: (&Composite::defs()[0]).into(), ..copy(module, op) };
    let function = whole.attributes.remove("decomposition").and_then(|name| module.function(name.as_str()?));
    let options =
        whole.attributes.get("composite_attributes").and_then(Attribute::as_dict).cloned().unwrap_or_default();
    let (Some(function), Ok(options)) = (function, encode_options(&options)) else { return };
    let is_inside = std::iter::successors(Some(op), |&op| module.parent_op(op)).any(|outer| outer == function.op);
    if is_inside || module.terminator(function.body).is_none() {
        return;
    }
    let body = module.clone_region(function.body, &mut ValueMap::default());
    let (end, values) = (module.terminator(body).expect("it was checked"), module.yielded(body).to_vec());
    module.erase(end);
    module.insert(Position::End(body), Yield { values }.write());
    substitute(module, op, whole.attribute("composite_attributes", Attribute::Bytes(options)).regions([body]));
}
