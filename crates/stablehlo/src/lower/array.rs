//! A value of the source, in the least form that describes it.
//!
//! StableHLO spells out each broadcast, and drops each reduced axis only to put it back. Core broadcasts by itself and
//! can keep those axes. So both are merely noted, and are carried out only for an op that needs all elements in place.

use tensmith_ir::{OpResult, Shape, Value};
use tensmith_ops::{Graph, Squeeze, Term};

use super::call::Call;

#[derive(Clone, Debug)]
pub struct Array {
    /// Its distinct elements.
    pub stored: Value,
    /// Which of its axes each stored one is. One of size 1 may be none of them.
    pub axes: Vec<Option<usize>>,
    pub rank: usize,
    /// The vector of its sizes, if the stored elements repeat to fill those.
    pub repeats: Option<Value>,
}

impl Array {
    /// A tensor as it is.
    pub fn whole(term: Term) -> OpResult<Self> {
        let rank = term.rank()?;
        Ok(Self { stored: term.value, axes: (0..rank).map(Some).collect(), rank, repeats: None })
    }

    /// The result of a reduction that has kept the `reduced` axes.
    pub fn reduced(term: Term, reduced: &[usize]) -> OpResult<Self> {
        let place = |axis: usize| axis - reduced.iter().filter(|&&earlier| earlier < axis).count();
        let axes: Vec<_> = (0..term.rank()?).map(|axis| (!reduced.contains(&axis)).then(|| place(axis))).collect();
        Ok(Self { stored: term.value, rank: axes.iter().flatten().count(), axes, repeats: None })
    }

    /// Repeated to the sizes in the vector `shape`, among which its own axes are at `places`.
    pub fn broadcast(&self, places: &[usize], shape: Term) -> OpResult<Self> {
        let axes = self.axes.iter().map(|axis| axis.map(|axis| places[axis])).collect();
        let rank = shape.graph.ask(|cx| cx.sizes(shape.value))?.rank();
        Ok(Self { stored: self.stored, axes, rank, repeats: Some(shape.value) })
    }

    pub fn is_whole(&self) -> bool {
        self.repeats.is_none() && self.axes.iter().copied().eq((0..self.rank).map(Some))
    }

    pub fn shape(&self, graph: Graph) -> OpResult<Shape> {
        if let Some(shape) = self.repeats {
            return graph.ask(|cx| cx.sizes(shape));
        }
        let stored = graph.term(self.stored).shape()?;
        Ok(stored.iter().zip(&self.axes).filter(|(_, axis)| axis.is_some()).map(|(&size, _)| size).collect())
    }

    /// With every element in its place.
    pub fn term<'f>(&self, graph: Graph<'f>) -> OpResult<Term<'f>> {
        let aligned = self.aligned(graph);
        let Some(shape) = self.repeats.map(|shape| graph.term(shape)) else { return Ok(aligned) };
        let own = aligned.shape()?;
        Ok(match own.rank() {
            rank if own.padded_to(self.rank).same(&self.shape(graph)?) => {
                (rank..self.rank).fold(aligned, |term, _| term.expand(0))
            }
            0 => aligned.fill(shape),
            _ => aligned.broadcast_to(shape),
        })
    }

    /// The stored elements, in a shape that broadcasts to its own by NumPy's rules.
    fn aligned<'f>(&self, graph: Graph<'f>) -> Term<'f> {
        let stored = graph.term(self.stored);
        let is_aligned =
            |first: usize| self.axes.iter().zip(first..).all(|(axis, place)| axis.is_none_or(|axis| axis == place));
        if self.rank.checked_sub(self.axes.len()).is_some_and(is_aligned) {
            return stored;
        }
        let gone: Vec<i64> = (0..).zip(&self.axes).filter(|(_, axis)| axis.is_none()).map(|(at, _)| at).collect();
        let squeezed = if gone.is_empty() { stored } else { graph.emit(Squeeze { input: self.stored, axes: gone }) };
        let kept: Vec<usize> = self.axes.iter().copied().flatten().collect();
        let mut order: Vec<usize> = (0..kept.len()).collect();
        order.sort_by_key(|&at| kept[at]);
        let first = order.first().map_or(self.rank, |&at| kept[at]);
        let missing = (first..self.rank).filter(|axis| !kept.contains(axis));
        missing.fold(squeezed.transpose(&order), |term, axis| term.expand(axis - first))
    }

    /// With a constant whose elements are all equal as one of them.
    fn compacted(&self, graph: Graph) -> OpResult<Self> {
        let splat = graph.term(self.stored).known().filter(|_| !self.axes.is_empty()).and_then(|tensor| tensor.splat());
        let Some(splat) = splat else { return Ok(self.clone()) };
        let repeats = match self.repeats {
            Some(shape) => shape,
            None => graph.ints(self.shape(graph)?.iter().filter_map(|size| size.fixed())).value,
        };
        Ok(Self { stored: graph.constant(splat).value, axes: Vec::new(), rank: self.rank, repeats: Some(repeats) })
    }
}

/// Lowers an elementwise op on the distinct elements of its operands.
pub fn map(call: Call, lower: fn(Call) -> OpResult<Term>) -> OpResult<Array> {
    let graph = call.graph;
    let arrays: Vec<Array> = call.operands.iter().map(|operand| operand.compacted(graph)).collect::<OpResult<_>>()?;
    let rank = arrays.iter().map(|array| array.rank).max().unwrap_or(0);
    let mut shaped = arrays.iter().filter(|array| !array.axes.is_empty());
    let shared = shaped.next().filter(|first| first.rank == rank && shaped.all(|other| other.axes == first.axes));
    let terms: Vec<Term> = arrays
        .iter()
        .map(|array| if shared.is_some() { graph.term(array.stored) } else { array.aligned(graph) })
        .collect();
    let operands: Vec<Array> = terms.iter().copied().map(Array::whole).collect::<OpResult<_>>()?;
    let result = graph.term(lower(Call { operands: &operands, ..call })?.value);

    let full = arrays.iter().position(|array| array.rank == rank && array.repeats.is_none());
    if let Some(full) = full.filter(|_| terms.iter().all(|term| term.value != result.value)) {
        assume_shape(result, &terms[full].shape()?)?;
    }
    let trailing = (rank.saturating_sub(result.rank()?)..rank).map(Some);
    let repeats = arrays.iter().filter(|array| full.is_none() && array.rank == rank).find_map(|array| array.repeats);
    Ok(Array {
        stored: result.value,
        axes: shared.map_or_else(|| trailing.collect(), |first| first.axes.clone()),
        rank,
        repeats,
    })
}

/// Tells a term's type what StableHLO guarantees of its open sizes.
pub fn assume_shape(term: Term, shape: &Shape) -> OpResult<()> {
    term.graph.checked(|builder| {
        let ty = builder.facts().ty(term.value)?;
        if let Some(shape) = ty.shape.unify(shape) {
            builder.module_mut().set_type(term.value, ty.with_shape(shape));
        }
        Ok(())
    })
}
