//! Running an op on data of another type.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter};
use tensmith_ir::{DType, Module, OpResult, Value, Values};
use tensmith_ops::{Bitcast, Concat, Dequantize, Emit, MatrixDiag, Pad, Quantize, SpaceToBatch};

use crate::Support;

/// Runs the op in a type that holds every value of `narrow`, between casts. Integers wrap on the way back, as they
/// would have.
pub fn widen(rw: &mut Rewriter, support: &Support, narrow: DType) -> Rewrite {
    let wider: &[DType] = match narrow {
        DType::Bool | DType::I8 | DType::U8 | DType::I16 | DType::U16 if support.moves => {
            &[DType::I32, DType::I64, DType::F32]
        }
        DType::Bool | DType::I8 | DType::U8 | DType::I16 | DType::U16 => &[DType::I32, DType::I64],
        DType::I32 | DType::U32 => &[DType::I64],
        DType::F16 | DType::BF16 => &[DType::F32],
        _ => &[],
    };
    // Where the op lacks `int64`, it has a decomposition for it.
    let decomposed = (narrow == DType::U32).then_some(&DType::I64);
    let wide = *wider.iter().find(|wide| support.types.contains(wide)).or(decomposed).ok_or(Decline::NoMatch)?;
    run_as(rw, support, [narrow, wide], |rw, value, to| rw.cast(value, to))
}

/// Runs a quantized op on the floats that its operands stand for, and rounds its results.
pub fn dequantize(rw: &mut Rewriter) -> Rewrite {
    let (root, mut changes) = (rw.root(), Vec::new());
    let is_quantized =
        |rw: &Rewriter, value| rw.ty(value).element().is_some_and(|element| element.quantized().is_some());
    rw.matches(rw[root].def().semantics.is_some() && rw[root].regions().is_empty())?;
    for (index, input) in rw[root].operands().to_vec().into_iter().enumerate() {
        if is_quantized(rw, input) {
            changes.push((index, rw.emit(Dequantize { input })?));
        }
    }
    let mut results = rw.emit_like(root, &changes)?;
    for (new, old) in results.iter_mut().zip(Values::from_slice(rw[root].results())) {
        if is_quantized(rw, old) {
            let to = rw.facts().element(old)?;
            *new = rw.emit(Quantize { input: *new, to })?;
        }
    }
    Ok(results)
}

/// Runs an op that only moves elements on their bits, as another type of the same width.
pub fn reinterpret(rw: &mut Rewriter, support: &Support, own: DType) -> Rewrite {
    rw.matches(support.moves && own != DType::String)?;
    let fits = |other: &DType| other.width() == own.width() && support.types.contains(other);
    let other = [DType::I64, DType::I32, DType::F32].into_iter().find(fits).ok_or(Decline::NoMatch)?;
    run_as(rw, support, [own, other], |rw, input, to| rw.emit(Bitcast { input, to: to.into() }))
}

fn run_as(
    rw: &mut Rewriter,
    support: &Support,
    [own, other]: [DType; 2],
    convert: fn(&mut Rewriter, Value, DType) -> OpResult<Value>,
) -> Rewrite {
    let (root, mut changes) = (rw.root(), Vec::new());
    for (index, operand) in rw[root].operands().to_vec().into_iter().enumerate() {
        if support.data.holds(index) && rw.facts().dtype(operand) == Ok(own) {
            changes.push((index, convert(rw, operand, other)?));
        }
    }
    let mut results = rw.emit_like(root, &changes)?;
    for (new, old) in results.iter_mut().zip(Values::from_slice(rw[root].results())) {
        let wanted = rw.facts().dtype(old)?;
        if rw.facts().dtype(*new)? != wanted {
            *new = convert(rw, *new, wanted)?;
        }
    }
    Ok(results)
}

/// Runs an op that only moves elements on their indices, and then picks the elements from one list.
pub fn move_indices(rw: &mut Rewriter, support: &Support) -> Rewrite {
    let pads_with_zeros = rw.view::<Pad>(rw.root()).is_some_and(|pad| pad.value.is_none());
    let makes_elements = pads_with_zeros || rw.is::<MatrixDiag>(rw.root()) || rw.is::<SpaceToBatch>(rw.root());
    rw.matches(support.moves && !makes_elements)?;
    let (root, mut changes, mut lists) = (rw.root(), Vec::new(), Vec::new());
    let mut taken = rw.int(0);
    for (index, operand) in rw[root].operands().to_vec().into_iter().enumerate() {
        if support.data.holds(index) {
            let list = rw.compute([operand], |[operand]| Ok(operand.flatten()))?;
            let count = rw.size_of(list, [0])?;
            let indices = rw.compute([operand, count, taken], |[operand, count, taken]| {
                Ok((count.iota() + taken).reshape_to(operand.shape_vector()))
            })?;
            changes.push((index, indices));
            lists.push(list);
            taken = rw.add(taken, count)?;
        }
    }
    let list = rw.concat(lists, 0)?;
    let is_joined = Module::producer(rw, list).is_some_and(|op| rw.is::<Concat>(op));
    rw.require(!is_joined, "it would have to join strings that are not constant")?;
    let moved = rw.emit_like(root, &changes)?;
    moved
        .into_iter()
        .map(|indices| Ok(rw.compute([list, indices], |[list, indices]| Ok(list.take(0, indices)))?))
        .collect()
}
