//! Repairs that serve whole families of ops: computing in a wider type, and on fewer axes.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter};
use tensmith_ir::{DType, Dim, OpResult, Value, Values};
use tensmith_ops::{Binary, BinaryKind, BroadcastTo, Emit, Reshape, Select};

use crate::Support;

/// Runs the op in a type that holds every value of `narrow`, between casts. Integers wrap on the way back, as they
/// would have.
pub fn widen(rw: &mut Rewriter, support: &Support, narrow: DType) -> Rewrite {
    let wider: &[DType] = match narrow {
        DType::Bool | DType::I8 | DType::U8 | DType::I16 | DType::U16 => &[DType::I32, DType::I64],
        DType::I32 | DType::U32 => &[DType::I64],
        DType::F16 | DType::BF16 => &[DType::F32],
        _ => &[],
    };
    let wide = *wider.iter().find(|wide| support.types.contains(wide)).ok_or(Decline::NoMatch)?;
    let (root, mut changes) = (rw.root(), Vec::new());
    for (index, operand) in rw[root].operands().to_vec().into_iter().enumerate().skip(support.data) {
        if rw.facts().dtype(operand) == Ok(narrow) {
            changes.push((index, rw.cast(operand, wide)?));
        }
    }
    let (new, old) = (rw.emit_like(root, &changes)?, Values::from_slice(rw[root].results()));
    new.into_iter()
        .zip(old)
        .map(|(new, old)| Ok(rw.facts().dtype(old).and_then(|dtype| rw.cast(new, dtype))?))
        .collect()
}

/// Runs an elementwise op on flat operands, which are broadcast beforehand.
pub fn flatten(rw: &mut Rewriter) -> Rewrite {
    let root = rw.root();
    rw.matches(rw.is::<Binary>(root) || rw.is::<Select>(root))?;
    let (operands, whole) = (rw[root].operands().to_vec(), rw.facts().shape(rw.result())?);
    let (shape, mut changes) = (broadcast_shape(rw, &operands)?, Vec::new());
    for (index, input) in operands.into_iter().enumerate() {
        let own = rw.facts().shape(input)?;
        let is_ready = own.count() == Dim::Fixed(1) || own.padded_to(whole.rank()).same(&whole);
        let full = if is_ready { input } else { rw.emit(BroadcastTo { input, shape })? };
        changes.push((index, rw.reshape(full, &[Dim::Unknown])?));
    }
    let input = rw.emit_like(root, &changes)?[0];
    rw.replace_root_with(Reshape { input, shape })
}

/// The shape that operands broadcast to, as an `int32` vector.
pub fn broadcast_shape(rw: &mut Rewriter, operands: &[Value]) -> OpResult<Value> {
    let ranks: Vec<usize> =
        operands.iter().map(|&operand| Ok(rw.facts().shape(operand)?.rank())).collect::<OpResult<_>>()?;
    let rank = ranks.iter().copied().max().unwrap_or(0);
    let mut shape = rw.ints(vec![1; rank]);
    for (&operand, own_rank) in operands.iter().zip(ranks) {
        let parts = vec![rw.ints(vec![1; rank - own_rank]), rw.shape_of(operand)?];
        let own = rw.concat(parts, 0)?;
        let is_one = rw.binary(BinaryKind::Equal, own, 1.0)?;
        shape = rw.select(is_one, shape, own)?;
    }
    Ok(shape)
}
