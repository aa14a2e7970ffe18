//! The ops on tensor lists, and on TensorFlow 1's tensor arrays.
//!
//! An array's ops pass a handle and a "flow" that orders them. Here the flow is the list itself, and the handle only
//! says whether a write may lengthen it.

use tensmith_ir::{Attribute, DType, Dim, OpResult, Tensor, Value, ensure, op_error};
use tensmith_ops::{BinaryKind, Emit, Fill, Range, ReduceKind, Scatter, ScatterKind, holds};

use super::Lowered::{self, Tensor as Plain};
use super::list::List;
use super::node::Node;
use super::table::Lowering::Listed;
use super::table::Row;

pub const ROWS: &[Row] = &[
    (&["EmptyTensorList"], Listed(empty)),
    (&["TensorListReserve"], Listed(|n, operands| reserve(n, tensor(operands, 0)?, tensor(operands, 1)?))),
    (&["TensorListFromTensor"], Listed(|n, operands| listed(List::of(n, tensor(operands, 0)?)))),
    (&["TensorListLength"], Listed(|n, operands| plain(list(operands, 0)?.len(n)))),
    (&["TensorListElementShape"], Listed(element_shape)),
    (&["TensorListGetItem", "TensorListGather"], Listed(get)),
    (&["TensorListStack"], Listed(|n, operands| plain(list(operands, 0)?.items(n, Some(tensor(operands, 1)?))))),
    (&["TensorListConcat", "TensorListConcatV2"], Listed(|n, operands| concat(n, list(operands, 0)?))),
    (&["TensorListSetItem"], Listed(set)),
    (&["TensorListPushBack"], Listed(|n, operands| listed(list(operands, 0)?.push(n, tensor(operands, 1)?)))),
    (&["TensorListPopBack"], Listed(pop)),
    (&["TensorListResize"], Listed(|n, operands| listed(list(operands, 0)?.resized(n, tensor(operands, 1)?)))),
    (&["TensorListScatter", "TensorListScatterV2"], Listed(scatter_anew)),
    (
        &["TensorListScatterIntoExistingList"],
        Listed(|n, all| listed(scatter(n, list(all, 0)?, tensor(all, 2)?, tensor(all, 1)?))),
    ),
    (&["TensorListSplit"], Listed(|n, operands| listed(split(n, tensor(operands, 0)?, tensor(operands, 2)?)))),
    (&["TensorArrayV3"], Listed(array)),
    (&["TensorArraySizeV3"], Listed(|n, operands| plain(list(operands, 1)?.len(n)))),
    (
        &["TensorArrayReadV3", "TensorArrayGatherV3"],
        Listed(|n, all| plain(list(all, 2)?.get(n, tensor(all, 1)?, None))),
    ),
    (&["TensorArrayWriteV3"], Listed(write)),
    (&["TensorArrayScatterV3"], Listed(|n, all| listed(scatter(n, list(all, 3)?, tensor(all, 1)?, tensor(all, 2)?)))),
    (&["TensorArraySplitV3"], Listed(|n, operands| listed(split(n, tensor(operands, 1)?, tensor(operands, 2)?)))),
    (&["TensorArrayConcatV3"], Listed(|n, operands| concat(n, list(operands, 1)?))),
    (&["TensorArrayCloseV3"], Listed(|_, _| Ok(Vec::new()))),
];

fn tensor(operands: &[Lowered], index: usize) -> OpResult<Value> {
    operands.get(index).ok_or_else(|| op_error!("it has too few operands"))?.tensor()
}

fn list(operands: &[Lowered], index: usize) -> OpResult<List> {
    if let Some(&Lowered::List(list)) = operands.get(index) {
        Ok(list)
    } else {
        Err(op_error!("its operand is not a list"))
    }
}

fn plain(value: OpResult<Value>) -> OpResult<Vec<Lowered>> {
    Ok(vec![Plain(value?)])
}

fn listed(list: OpResult<List>) -> OpResult<Vec<Lowered>> {
    Ok(vec![Lowered::List(list?)])
}

fn empty(n: &mut Node, operands: &[Lowered]) -> OpResult<Vec<Lowered>> {
    let len = n.int(0);
    reserve(n, tensor(operands, 0)?, len)
}

fn reserve(n: &mut Node, item_shape: Value, len: Value) -> OpResult<Vec<Lowered>> {
    listed(n.attr("element_dtype").map(|dtype| List::blank(len, dtype, item_shape)))
}

fn element_shape(n: &mut Node, operands: &[Lowered]) -> OpResult<Vec<Lowered>> {
    let (shape, dtype) = (list(operands, 0)?.item_shape(n)?, n.attr("shape_type")?);
    plain(n.cast(shape, dtype))
}

fn get(n: &mut Node, operands: &[Lowered]) -> OpResult<Vec<Lowered>> {
    plain(list(operands, 0)?.get(n, tensor(operands, 1)?, Some(tensor(operands, 2)?)))
}

fn set(n: &mut Node, operands: &[Lowered]) -> OpResult<Vec<Lowered>> {
    let grows = n.attr_or("resize_if_index_out_of_bounds", false)?;
    listed(put(n, list(operands, 0)?, tensor(operands, 1)?, tensor(operands, 2)?, grows))
}

fn put(n: &mut Node, mut list: List, index: Value, item: Value, grows: bool) -> OpResult<List> {
    if grows {
        let len = n.add(index, 1.0)?;
        list = list.at_least(n, len)?;
    }
    list.set(n, index, item)
}

fn pop(n: &mut Node, operands: &[Lowered]) -> OpResult<Vec<Lowered>> {
    let list = list(operands, 0)?;
    let len = list.len(n)?;
    let last = n.sub(len, 1.0)?;
    Ok(vec![Lowered::List(list.resized(n, last)?), Plain(list.get(n, last, Some(tensor(operands, 1)?))?)])
}

/// The items joined along their own first axis, and how much each adds to it.
fn concat(n: &mut Node, list: List) -> OpResult<Vec<Lowered>> {
    list.require_even()?;
    let items = list.items(n, None)?;
    let rank = n.rank(items)?;
    ensure!(rank >= 2, "scalars cannot be concatenated");
    let sizes = std::iter::once(0..2).chain((2..rank).map(|axis| axis..axis + 1));
    let sizes = sizes.map(|axes| n.size_of(items, axes)).collect::<OpResult<_>>()?;
    let (len, each) = (list.len(n)?, n.size_of(items, [1])?);
    let (shape, value) = (n.sizes(vec![len])?, n.cast(each, DType::I64)?);
    Ok(vec![Plain(n.reshape_to(items, sizes)?), Plain(n.emit(Fill { shape, value })?)])
}

fn split(n: &mut Node, joined: Value, lengths: Value) -> OpResult<List> {
    let lengths = n.known_ints(lengths, "lengths")?;
    ensure!(lengths.windows(2).all(|pair| pair[0] == pair[1]), "the items of a list must have one shape");
    let mut sizes = vec![n.int(lengths.len() as i32), n.int(lengths.first().map_or(0, |&len| len as i32))];
    for axis in 1..n.rank(joined)? {
        sizes.push(n.size_of(joined, [axis])?);
    }
    let items = n.reshape_to(joined, sizes)?;
    List::of(n, items)
}

fn scatter_anew(n: &mut Node, operands: &[Lowered]) -> OpResult<Vec<Lowered>> {
    let (items, indices, item_shape) = (tensor(operands, 0)?, tensor(operands, 1)?, tensor(operands, 2)?);
    let asked = if operands.len() > 3 { tensor(operands, 3)? } else { n.int(0) };
    let len = n.binary(BinaryKind::Maximum, asked, 0.0)?;
    listed(scatter(n, List::blank(len, n.dtype(items)?, item_shape), indices, items))
}

/// Writes each of `items` at its index, lengthening the list as far as that takes.
fn scatter(n: &mut Node, list: List, indices: Value, items: Value) -> OpResult<List> {
    let ([count], len) = (n.facts().dims(indices)?, list.len(n)?);

    // Unstacking a tensor into a list of its own length, or an empty one, is the common case.
    if counts_up(n, indices) && n.facts().sizes(len).is_ok_and(|len| len[0].same(count) || len[0] == Dim::Fixed(0)) {
        return List::of(n, items);
    }
    let last = n.reduce(ReduceKind::Max, indices, &[0], false)?;
    let (needed, first) = (n.add(last, 1.0)?, n.index(items, 0)?);
    let old = list.at_least(n, needed)?.with_room_for(n, first)?;
    let indices = n.expand_dims(indices, 1)?;
    let items = n.emit(Scatter { kind: ScatterKind::Replace, input: old.tensor, indices, updates: items })?;
    Ok(old.carried_by(items))
}

/// Whether a vector is known to be 0, 1, 2 and so on.
fn counts_up(n: &Node, indices: Value) -> bool {
    if let Some(known) = n.facts().ints(indices) {
        return known.iter().copied().eq(0..known.len() as i64);
    }
    let range = n.producer(indices).and_then(|op| n.view::<Range>(op));
    range.is_some_and(|range| [range.start, range.step].map(|bound| n.facts().int(bound)) == [Some(0), Some(1)])
}

fn array(n: &mut Node, operands: &[Lowered]) -> OpResult<Vec<Lowered>> {
    let item_shape = match n.raw_attr("element_shape").cloned() {
        Some(Attribute::Shape(Some(shape))) => n.ints(shape.iter().map(|size| size.fixed().unwrap_or(-1))),
        _ => n.int(-1),
    };
    let grows = Tensor::from_bools(&[], [n.attr_or("dynamic_size", false)?]);
    Ok(vec![
        Plain(n.builder().constant(grows)),
        Lowered::List(List::blank(tensor(operands, 0)?, n.attr("dtype")?, item_shape)),
    ])
}

fn write(n: &mut Node, operands: &[Lowered]) -> OpResult<Vec<Lowered>> {
    let grows = n.facts().constant(tensor(operands, 0)?).and_then(|grows| holds(std::slice::from_ref(grows)).ok());
    let grows = grows.ok_or_else(|| op_error!("it does not always write to the same array"))?;
    listed(put(n, list(operands, 3)?, tensor(operands, 1)?, tensor(operands, 2)?, grows))
}
