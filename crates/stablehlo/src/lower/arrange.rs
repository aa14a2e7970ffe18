//! Ops that measure, repeat, cut and join. Most have a twin that takes its sizes as operands.

use tensmith_ir::{DType, Dim, OpResult, ensure, op_error};
use tensmith_ops::{Binary, BinaryKind, FourierKind, StridedSlice, Term, UpdateSlice, imaginary};

use super::array::Array;
use super::call::Call;
use super::indexing::{clamped, spans};
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "broadcast_in_dim" | "dynamic_broadcast_in_dim" | "broadcast" => Lazy(broadcast),
    "iota" | "dynamic_iota" => Lazy(iota),
    "reshape" | "dynamic_reshape" => Lazy(reshape),
    "get_dimension_size" => One(|call| {
        let array = call.array(0)?;
        let axis = call.axis("dimension", array.rank)?;
        Ok(match array.repeats {
            Some(shape) => call.graph.term(shape).at(0, axis as f64),
            None => array.term(call.graph)?.size(axis),
        })
    }),
    "shape.shape_of" => One(|call| call.input().map(Term::shape_vector)),
    "transpose" => One(|call| call.input().and_then(|x| Ok(x.transpose(&call.axes("permutation", x.rank()?)?)))),
    "reverse" => One(|call| call.input().and_then(|x| Ok(call.axes("dimensions", x.rank()?)?.into_iter().fold(x, Term::reverse)))),
    "concatenate" => One(|call| Ok(call.graph.concat(&call.terms()?, call.axis("dimension", call.array(0)?.rank)?))),
    "slice" => One(|call| {
        let [begin, end, strides] = ["start_indices", "limit_indices", "strides"].map(|name| Ok(call.graph.ints(call.ints(name)?)));
        slice(call.input()?, [begin?, end?, strides?])
    }),
    "real_dynamic_slice" => One(|call| call.inputs().and_then(|[x, begin, end, strides]| slice(x, [begin, end, strides]))),
    "dynamic_slice" => One(dynamic_slice),
    "dynamic_update_slice" => One(update_slice),
    "pad" => One(|call| {
        let [before, after] = ["edge_padding_low", "edge_padding_high"].map(|name| Ok(call.graph.ints(call.ints(name)?)));
        pad(call.inputs()?, before?, after?, &call.ints("interior_padding")?)
    }),
    "dynamic_pad" => One(|call| {
        let [x, fill, before, after, gaps] = call.inputs()?;
        let gaps = gaps.known().filter(|gaps| gaps.dtype().is_integer());
        pad([x, fill], before, after, &gaps.ok_or_else(|| op_error!("its interior padding must be constant"))?.to_i64s())
    }),
    "fft" => One(fourier),
};

/// The vector of the result's sizes, which a dynamic op has as its last operand.
fn result_shape(call: Call) -> OpResult<Term> {
    match call.operands.last().filter(|_| call.name.starts_with("dynamic_")) {
        Some(shape) => Ok(shape.term(call.graph)?.to_index()),
        None => call.result_shape(),
    }
}

fn broadcast(call: Call) -> OpResult<Vec<Array>> {
    let (array, shape) = (call.array(0)?, result_shape(call)?);
    let sizes = call.graph.ask(|cx| cx.sizes(shape.value))?;
    let places = match call.name {
        "broadcast" => (sizes.rank().saturating_sub(array.rank)..sizes.rank()).collect(),
        _ => call.axes("broadcast_dimensions", sizes.rank())?,
    };
    let own = array.shape(call.graph)?;
    let fits = |(&size, &place): (&Dim, &usize)| size == Dim::Fixed(1) || size.unify(sizes[place]).is_some();
    ensure!(places.len() == array.rank && own.iter().zip(&places).all(fits), "cannot broadcast {own} to {sizes}");
    Ok(vec![array.broadcast(&places, shape)?])
}

fn iota(call: Call) -> OpResult<Vec<Array>> {
    let shape = result_shape(call)?;
    let sizes = shape.entries()?;
    let axis = call.axis("iota_dimension", sizes.len())?;
    Ok(vec![Array::whole(sizes[axis].iota().cast(call.result_dtype()?))?.broadcast(&[axis], shape)?])
}

fn reshape(call: Call) -> OpResult<Vec<Array>> {
    let (array, shape) = (call.array(0)?, result_shape(call)?);
    let is_one_number = array.axes.is_empty() && array.repeats.is_some();
    Ok(vec![if is_one_number {
        array.broadcast(&[], shape)?
    } else {
        Array::whole(array.term(call.graph)?.reshape_to(shape))?
    }])
}

fn slice<'f>(x: Term<'f>, bounds: [Term<'f>; 3]) -> OpResult<Term<'f>> {
    let [begin, end, strides] = bounds.map(Term::to_index);
    if strides.entries()?.into_iter().any(|stride| stride.known_int() != Some(1)) {
        return Ok(x.graph.emit(StridedSlice::new(x.value, begin.value, end.value, strides.value)));
    }
    // With symbolic sizes, JAX writes a dynamic slice so. Its sizes are known, which its end does not show.
    if let Some(Binary { kind: BinaryKind::Add, lhs, rhs, .. }) = end.producer()
        && lhs == begin.value
        && x.graph.term(rhs).shape()? == begin.shape()?
    {
        return fitted_slice(x, &begin.entries()?, &x.graph.term(rhs).entries()?);
    }
    let (begin, end) = (begin.entries()?, end.entries()?);
    let len = |(&begin, end): (&Term<'f>, Term<'f>)| if begin.known_int() == Some(0) { end } else { end - begin };
    Ok(if begin.is_empty() { x } else { x.crop(&begin, &begin.iter().zip(end).map(len).collect::<Vec<_>>()) })
}

/// The operands from `first` on, of which there must be one for each axis of the first operand.
fn starts<'f>(terms: &[Term<'f>], first: usize) -> OpResult<Vec<Term<'f>>> {
    ensure!(terms.len() >= first && terms.len() - first == terms[0].rank()?, "it needs a start for each axis");
    Ok(terms[first..].to_vec())
}

fn dynamic_slice(call: Call) -> OpResult<Term> {
    let terms = call.terms()?;
    let starts = starts(&terms, 1)?;
    fitted_slice(terms[0], &starts, &call.graph.ints(call.ints("slice_sizes")?).entries()?)
}

/// The box with sizes `lens` at `starts`, moved as far as it must be to fit. A step of a scan takes one row, which is a
/// gather, as in the loops of the other front ends.
fn fitted_slice<'f>(x: Term<'f>, starts: &[Term<'f>], lens: &[Term<'f>]) -> OpResult<Term<'f>> {
    ensure!([starts.len(), lens.len()] == [x.rank()?; 2], "it needs a size for each axis");
    let cut: Vec<usize> = (0..lens.len()).filter(|&axis| !spans(lens[axis], x, axis)).collect();
    let begin = |axis: usize| clamped(starts[axis], x.size(axis) - lens[axis]);
    Ok(match cut[..] {
        [] => x,
        [axis] if lens[axis].known_int() == Some(1) => x.take(axis, begin(axis)?).expand(axis),
        _ => {
            let begins = (0..lens.len()).map(|axis| if cut.contains(&axis) { begin(axis) } else { Ok(x.graph.int(0)) });
            x.crop(&begins.collect::<OpResult<Vec<_>>>()?, lens)
        }
    })
}

fn update_slice(call: Call) -> OpResult<Term> {
    let terms = call.terms()?;
    let (starts, x, update) = (starts(&terms, 2)?, terms[0], terms[1]);
    // Core moves the update to where it fits, once the start is an `int32`.
    let begin = |(axis, start): (usize, &Term<'_>)| {
        let start = call.graph.term(start.value);
        Ok(if start.dtype()? == DType::I32 { start } else { clamped(start, x.size(axis))? }.expand(0))
    };
    let begin: Vec<Term> = starts.iter().enumerate().map(begin).collect::<OpResult<_>>()?;
    if begin.is_empty() {
        return Ok(update);
    }
    Ok(call.graph.emit(UpdateSlice { input: x.value, update: update.value, begin: call.graph.concat(&begin, 0).value }))
}

fn pad<'f>([x, fill]: [Term<'f>; 2], before: Term<'f>, after: Term<'f>, gaps: &[i64]) -> OpResult<Term<'f>> {
    let ends: Vec<_> = before.entries()?.into_iter().zip(after.entries()?).map(Into::into).collect();
    padded(x, &ends, gaps, fill)
}

/// A tensor with `fill` in the `gaps` between its elements and at the `ends` of each axis, where a negative amount cuts.
pub fn padded<'f>(mut x: Term<'f>, ends: &[[Term<'f>; 2]], gaps: &[i64], fill: Term<'f>) -> OpResult<Term<'f>> {
    let (graph, shape) = (x.graph, x.shape()?);
    let fits =
        [ends.len(), gaps.len()] == [shape.rank(); 2] && gaps.iter().all(|gap| (0..=i32::MAX.into()).contains(gap));
    ensure!(fits, "its padding does not fit the shape {shape}");
    for (axis, &gap) in gaps.iter().enumerate().filter(|&(axis, _)| shape[axis].fixed().is_none_or(|size| size > 1)) {
        x = x.spread(axis, gap, fill);
    }
    let amounts = ends.as_flattened();
    if amounts.iter().any(|&amount| amount.known_int().is_none_or(|amount| amount > 0)) {
        let added: Vec<Term> = amounts.iter().map(|amount| amount.max(0.0)).collect();
        x = x.pad_by(graph.vector(&added).reshape_to(graph.ints([ends.len() as i64, 2])), fill);
    }
    if amounts.iter().any(|&amount| amount.known_int().is_none_or(|amount| amount < 0)) {
        let len = |(axis, [before, after]): (usize, &[Term<'f>; 2])| x.size(axis) + (before.min(0.0) + after.min(0.0));
        let begin: Vec<Term> = ends.iter().map(|[before, _]| -before.min(0.0)).collect();
        x = x.crop(&begin, &ends.iter().enumerate().map(len).collect::<Vec<_>>());
    }
    Ok(x)
}

/// Axis by axis. The last one is the first to leave the reals, and the last to return to them.
fn fourier(call: Call) -> OpResult<Term> {
    use FourierKind::*;
    let (last, others) = match call.member("fft_type")? {
        "FFT" => (Forward, Forward),
        "IFFT" => (Inverse, Inverse),
        "RFFT" => (FromReal, Forward),
        "IRFFT" => (ToReal, Inverse),
        other => return Err(op_error!("there is no transform {other}")),
    };
    let mut axes: Vec<(i32, i64)> = (1..).map(|place| -place).zip(call.ints("fft_length")?.into_iter().rev()).collect();
    if last == ToReal {
        axes.reverse();
    }
    let along = |x, (axis, length)| imaginary::fourier(x, axis, if axis == -1 { last } else { others }, length as i32);
    Ok(axes.into_iter().fold(call.input()?, along))
}
