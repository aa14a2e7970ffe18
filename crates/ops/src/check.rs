//! Checks that the inference of many ops shares.

use tensmith_ir::{DType, Dim, ElementType, Infer, OpResult, Shape, TensorType, Value, ensure, op_error};

/// An axis that may count from the end, as one that counts from the start.
pub fn axis(axis: impl Into<i64>, rank: usize) -> OpResult<usize> {
    let axis = axis.into();
    let from_start = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    from_start.filter(|&axis| axis < rank).ok_or_else(|| op_error!("a tensor with {rank} axes has no axis {axis}"))
}

/// The axis that an operand of one integer names, if its content is known.
pub(crate) fn axis_operand(cx: &Infer, operand: Value, rank: usize) -> OpResult<Option<usize>> {
    let [named] = sizes(cx, operand)?;
    named.fixed().map(|named| axis(named, rank)).transpose()
}

/// What is known of the elements of an operand that holds `N` integers.
pub(crate) fn sizes<const N: usize>(cx: &Infer, operand: Value) -> OpResult<[Dim; N]> {
    Ok((*sizes_of_len(cx, operand, N)?).try_into().expect("the length was checked"))
}

/// What is known of the elements of an operand that holds `len` integers.
pub(crate) fn sizes_of_len(cx: &Infer, operand: Value, len: usize) -> OpResult<Shape> {
    let sizes = cx.sizes(operand)?;
    ensure!(sizes.rank() == len, "it needs {len} integers, but has {sizes}");
    Ok(sizes)
}

/// One size that two operands both have.
pub(crate) fn unify(what: &str, a: Dim, b: Dim) -> OpResult<Dim> {
    a.unify(b).ok_or_else(|| op_error!("its operands disagree on {what}: {a} and {b}"))
}

/// One shape that two operands both have.
pub(crate) fn same_shape(a: &Shape, b: &Shape) -> OpResult<Shape> {
    a.unify(b).ok_or_else(|| op_error!("the shapes {a} and {b} should be the same"))
}

/// The shape that two broadcast to.
pub(crate) fn broadcast(a: &Shape, b: &Shape) -> OpResult<Shape> {
    a.broadcast(b).ok_or_else(|| op_error!("the shapes {a} and {b} do not broadcast"))
}

/// The first operand's element type, which the others must be stored like.
pub(crate) fn common_element(cx: &Infer, operands: &[Value]) -> OpResult<ElementType> {
    let first = *operands.first().ok_or_else(|| op_error!("it has no operands"))?;
    for &operand in operands {
        let (a, b) = (cx.dtype(first)?, cx.dtype(operand)?);
        ensure!(a == b, "its operands are {a} and {b}");
    }
    cx.element(first)
}

/// The type of an operand that must hold numbers or booleans.
pub(crate) fn numbers(cx: &Infer, operand: Value) -> OpResult<TensorType> {
    ensure!(cx.dtype(operand)? != DType::String, "it does not take strings");
    cx.ty(operand)
}

/// The type of an operand that must hold floats, or integers that stand for them.
pub(crate) fn reals(cx: &Infer, operand: Value) -> OpResult<TensorType> {
    let ty = cx.ty(operand)?;
    ensure!(
        ty.element.plain().is_some_and(DType::is_float) || ty.element.quantized().is_some(),
        "it does not take {ty}"
    );
    Ok(ty)
}

/// The shape of an operand that must hold integers.
pub(crate) fn indices(cx: &Infer, operand: Value) -> OpResult<Shape> {
    let dtype = cx.dtype(operand)?;
    ensure!(dtype.is_integer(), "its indices are {dtype}");
    cx.shape(operand)
}

/// Checks that an operand holds one element.
pub(crate) fn single(cx: &Infer, operand: Value) -> OpResult<()> {
    let shape = cx.shape(operand)?;
    ensure!(shape.count().unify(Dim::Fixed(1)).is_some(), "it needs one element, but has the shape {shape}");
    Ok(())
}

/// A result type that an op names, which must be `int32` or `int64`.
pub(crate) fn index_type(element: &ElementType, shape: impl Into<Shape>) -> OpResult<TensorType> {
    ensure!(matches!(element.plain(), Some(DType::I32 | DType::I64)), "its result must be int32 or int64");
    Ok(TensorType::new(element.clone(), shape))
}
