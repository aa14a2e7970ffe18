//! Takes out of loops what need not be done turn by turn.

use tensmith_ir::{Attribute, Builder, Dim, Module, OpId, OpView, Position, Region, Role, TensorType, Use, Value};
use tensmith_ops::{FullyConnected, Gather, While};

use super::counted::{Counted, Slot, integer};

/// The most elements that a product may give for all turns at once.
const MAX_HOISTED: i64 = 1 << 24;

/// Rewrites the loops of a region, at any depth.
pub(crate) fn hoist(module: &mut Module, region: Region) {
    for op in module.walk(region).into_iter().rev() {
        if let Some(While { condition, body, .. }) = module.view(op).filter(|_| module.infer(op, &[]).is_ok()) {
            drop_invariants(module, op, [condition, body]);
            for product in module.ops(body).filter(|&it| module.is::<FullyConnected>(it)).collect::<Vec<_>>() {
                hoist_product(module, op, body, product);
            }
        }
    }
}

/// A value that the body hands on as it is need not be carried.
fn drop_invariants(module: &mut Module, op: OpId, regions @ [_, body]: [Region; 2]) {
    let Some(end) = module.terminator(body).filter(|_| module[op].results().len() == module[op].operands().len())
    else {
        return;
    };
    for slot in (0..module[op].operands().len()).rev() {
        let (outer, inner) = (module[op].operands()[slot], module.arguments(body)[slot]);
        if module.yielded(body)[slot] != inner || module.ty(outer) != module.ty(inner) {
            continue;
        }
        for owner in [op, end] {
            let mut operands = module[owner].operands().to_vec();
            operands.remove(slot);
            module.set_operands(owner, operands);
        }
        for region in regions {
            module.replace_uses(module.arguments(region)[slot], outer);
            module.remove_argument(region, slot);
        }
        module.replace_uses(module[op].results()[slot], outer);
        module.remove_result(op, slot);
    }
}

/// A recurrent layer multiplies a row of its input on each turn. One product of all rows reads the weights just once.
fn hoist_product(module: &mut Module, op: OpId, body: Region, product: OpId) -> Option<()> {
    let FullyConnected { input: item, weights, bias, keep_dims, .. } = module.view(product)?;
    let gather = module.producer(item).filter(|_| module.infer(product, &[]).is_ok())?;
    let Gather { input: sequence, indices, axis: 0, batch_dims: 0 } = module.view(gather)? else { return None };
    let (counted, result) = (Counted::of(module, op)?, module[product].results()[0]);
    let start = |slot: usize| module.constant(module[op].operands()[slot]);
    let slot = module.arguments(body).iter().position(|&it| it == indices)?;
    let (items, ty) = (module.tensor_type(sequence)?, module.tensor_type(result)?);
    let steps = items.shape.first()?.fixed()?;

    let reads_all = counted.slots[slot] == Slot::Counter
        && integer(start(slot)?) == Some(0)
        && counted.turns(|bound| module.constant(bound), start) == Some(steps.cast_unsigned());
    let keeps_axes = module.tensor_type(indices)?.shape.rank() == 0
        && (keep_dims || (items.shape.rank() == 3 && items.shape[2].same(*module.tensor_type(weights)?.shape.last()?)));
    let parameters: Vec<Value> = [weights].into_iter().chain(bias).collect();
    let is_invariant = module.home(sequence) != Some(body)
        && module.ty(item).element() == module.ty(sequence).element()
        && parameters.iter().all(|&it| module.producer(it).is_some_and(|it| module[it].def().role == Role::Constant));
    let all = TensorType::new(ty.element.clone(), ty.shape.spliced(0..0, [Dim::Fixed(steps)]));
    let is_modest = all.shape.count().fixed().is_some_and(|count| count <= MAX_HOISTED);
    (reads_all && keeps_axes && is_invariant && is_modest).then_some(())?;

    let (ty, location) = (module.ty(result).clone(), module[product].location().clone());
    let row = Gather { input: result, indices, axis: 0, batch_dims: 0 }.write().results([ty]).at(location);
    let readers = module.uses(result).to_vec();
    let row = Builder::before(module, product).insert(row);
    readers.into_iter().for_each(|reader| module.set_operand(reader, module[row].results()[0]));
    for parameter in parameters {
        if module.home(parameter) == Some(body) {
            module.move_op(module.producer(parameter)?, Position::Before(op));
        }
    }
    module.move_op(product, Position::Before(op));
    module.set_operand(Use { op: product, operand: 0 }, sequence);
    module.attributes_mut(product).set("keep_num_dims", Attribute::Bool(true));
    module.set_type(result, all);
    module.is_unused(gather).then(|| module.erase(gather))
}
