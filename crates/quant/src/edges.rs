//! Gives a model's float inputs and outputs an integer type.

use tensmith_ir::{DType, Module, OpId, Use, Value};
use tensmith_ops::{Dequantize, Quantize};

use crate::draft::Draft;
use crate::flow::{Kind, Node};
use crate::interval::Grid;
use crate::materialize::{converted, retype as set_element};
use crate::{Error, Result, clip};

pub fn retype(module: &mut Module, draft: &Draft) -> Result<()> {
    for node in &draft.flow.nodes {
        match (&node.kind, draft.options.input_type, draft.options.output_type) {
            (Kind::Input(name), Some(storage), _)
                if draft.recipe.inputs.as_ref().is_none_or(|inputs| inputs.contains(&name.to_string())) =>
            {
                retype_input(module, draft, node, storage)?;
            }
            (Kind::Output, _, Some(storage)) => retype_output(module, draft, node, storage)?,
            _ => {}
        }
    }
    Ok(())
}

fn retype_input(module: &mut Module, draft: &Draft, node: &Node, storage: DType) -> Result<()> {
    let (input, body) = (node.gives[0], module[node.op].regions()[0]);
    let uses = module.uses(input).to_vec();
    let rounded = uses.iter().filter_map(|at| Grid::of(&module.view::<Quantize>(at.op)?.to));
    let grid = signed_grid(draft, node, input, rounded.collect(), storage)?;
    let first: OpId = module.ops(body).next().expect("a function has a terminator");
    set_element(module, input, as_stored(grid, storage).element());
    let signed = converted(module, first, input, &grid.element());
    let restored = converted(module, first, signed, &DType::F32.into());
    for at in uses {
        module.set_operand(at, restored);
        if let Some(Quantize { to, .. }) = module.view(at.op) {
            let direct = converted(module, at.op, restored, &to);
            module.replace(at.op, &[direct]);
        }
    }
    Ok(())
}

fn retype_output(module: &mut Module, draft: &Draft, node: &Node, storage: DType) -> Result<()> {
    let (at @ Use { op, operand }, original) = node.reads[0];
    let output = module[op].operands()[operand as usize];
    let restored = module.producer(output).and_then(|op| module.view::<Dequantize>(op));
    let own = restored.and_then(|restored| Grid::of(module.ty(restored.input).element()?));
    let grid = signed_grid(draft, node, original, Vec::from_iter(own), storage)?;
    let signed = converted(module, op, output, &grid.element());
    let stored = converted(module, op, signed, &as_stored(grid, storage).element());
    module.set_operand(at, stored);
    Ok(())
}

/// The grid for an edge: one that the model has for it already if that is as wide, or else one for its range.
fn signed_grid(draft: &Draft, node: &Node, value: Value, own: Vec<Grid>, storage: DType) -> Result<Grid> {
    let signed = if storage == DType::U8 { DType::I8 } else { storage };
    let range = own.first().map(|grid| grid.range());
    let seen = draft.spreads.get(&value).map(|spread| clip::with_margin(spread.range(), &[spread]));
    let spanning = seen
        .or(range)
        .or(draft.range(value))
        .filter(|range| range.is_finite())
        .map(|range| Grid::spanning(range, signed));
    let is_only = own.len() == 1 && draft.flow.readers(value).len() == 1;
    let alike = own.into_iter().find(|grid| grid.storage == signed);
    (if is_only { alike.or(spanning) } else { spanning.or(alike) }).ok_or_else(|| {
        let edge = if let Kind::Input(name) = &node.kind { format!("input `{name}`") } else { "an output".into() };
        Error::Usage(format!("{edge} has no finite range, so it cannot be {storage}; give `--calibration` data for it"))
    })
}

/// `uint8` has the levels of `int8`, counted from the least.
fn as_stored(grid: Grid, storage: DType) -> Grid {
    Grid { storage, zero_point: grid.zero_point + if storage == DType::U8 { 128 } else { 0 }, ..grid }
}
