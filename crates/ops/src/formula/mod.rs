//! Emitting ops by writing expressions: `(x * x + 1.0).sqrt()`.
//!
//! A [`Term`] is a value that knows its builder, so operators and methods can emit. They cannot return an error, so the
//! first one is kept: nothing is emitted after it, and every question and the formula as a whole give it back.

mod arithmetic;
mod arrange;
pub mod imaginary;
mod repeat;
mod resample;
pub mod special;
mod sweep;

use std::cell::{OnceCell, RefCell};

use tensmith_ir::{Builder, DType, Infer, Location, OpError, OpResult, OpView, Shape, Tensor, Value, Values};

pub use resample::Resampling;
pub use sweep::Sweep;

use crate::{Emit, Fill, Operand};

/// Emits what `write` makes of a [`Graph`], and gives the values of the terms that it returns.
pub fn formula(builder: &mut Builder, write: impl FnOnce(Graph) -> OpResult<Vec<Term>>) -> OpResult<Values> {
    let draft = Draft { builder: RefCell::new(builder), failure: OnceCell::new() };
    let results = write(Graph(&draft)).map(|terms| terms.iter().map(|term| term.value).collect());
    draft.failure.get().map_or(results, |(error, _)| Err(error.clone()))
}

/// A builder, shared among terms.
struct Draft<'a, 'm> {
    builder: RefCell<&'a mut Builder<'m>>,
    /// The first error, and the value that stands in for all results since.
    failure: OnceCell<(OpError, Value)>,
}

/// A [`Draft`] without its lifetimes.
trait Steps {
    fn run(&self, step: &mut dyn FnMut(&mut Builder) -> OpResult<()>) -> Result<(), &(OpError, Value)>;
}

impl Steps for Draft<'_, '_> {
    fn run(&self, step: &mut dyn FnMut(&mut Builder) -> OpResult<()>) -> Result<(), &(OpError, Value)> {
        if let Some(failure) = self.failure.get() {
            return Err(failure);
        }
        let mut builder = self.builder.borrow_mut();
        step(&mut builder).map_err(|error| self.failure.get_or_init(|| (error, builder.int(0))))
    }
}

/// Where a formula's ops go.
#[derive(Clone, Copy)]
pub struct Graph<'f>(&'f dyn Steps);

impl<'f> Graph<'f> {
    fn run<T>(self, step: impl FnOnce(&mut Builder) -> OpResult<T>) -> Result<T, &'f (OpError, Value)> {
        let (mut step, mut outcome) = (Some(step), None);
        self.0
            .run(&mut |builder| step.take().expect("a step runs once")(builder).map(|found| outcome = Some(found)))?;
        Ok(outcome.expect("the step succeeded"))
    }

    /// What `step` gives with the builder itself. It must not compute with terms.
    pub fn checked<T>(self, step: impl FnOnce(&mut Builder) -> OpResult<T>) -> OpResult<T> {
        self.run(step).map_err(|(error, _)| error.clone())
    }

    /// The term for a value.
    pub fn term(self, value: Value) -> Term<'f> {
        Term { graph: self, value }
    }

    /// What `step` emits with the builder itself. It must not compute with terms.
    pub fn build(self, step: impl FnOnce(&mut Builder) -> OpResult<Value>) -> Term<'f> {
        self.term(self.run(step).unwrap_or_else(|&(_, stand_in)| stand_in))
    }

    /// Asks what is known of values.
    pub fn ask<T>(self, question: impl FnOnce(&Infer) -> OpResult<T>) -> OpResult<T> {
        self.checked(|builder| Ok(question(&builder.facts())))?
    }

    /// Gives the ops that `write` emits a location. If it fails, the builder keeps that, to tell where.
    pub fn located<T>(self, location: Location, write: impl FnOnce() -> OpResult<T>) -> OpResult<T> {
        let outer = self.checked(|builder| Ok(std::mem::replace(&mut builder.location, location)))?;
        let written = write()?;
        self.checked(|builder| Ok(std::mem::replace(&mut builder.location, outer)))?;
        Ok(written)
    }

    /// An op with one result.
    pub fn emit(self, view: impl OpView) -> Term<'f> {
        self.build(|builder| builder.emit(view))
    }

    /// An op with any number of results.
    pub fn emit_all(self, view: impl OpView) -> OpResult<Vec<Term<'f>>> {
        let results = self.checked(|builder| builder.emit_all(view))?;
        Ok(results.into_iter().map(|value| self.term(value)).collect())
    }

    /// A constant.
    pub fn constant(self, tensor: Tensor) -> Term<'f> {
        self.build(|builder| Ok(builder.constant(tensor)))
    }

    /// A constant `float32` scalar.
    pub fn real(self, number: f64) -> Term<'f> {
        self.constant(Tensor::scalar(number as f32))
    }

    /// A constant `float32` vector.
    pub fn reals(self, numbers: impl IntoIterator<Item = f64>) -> Term<'f> {
        self.constant(Tensor::vector(numbers.into_iter().map(|number| number as f32)))
    }

    /// A constant `int32` scalar, which saturates.
    pub fn int(self, int: i64) -> Term<'f> {
        self.constant(Tensor::scalar(int.clamp(i32::MIN.into(), i32::MAX.into()) as i32))
    }

    /// A constant `int32` vector.
    pub fn ints(self, ints: impl IntoIterator<Item = i64>) -> Term<'f> {
        self.build(|builder| Ok(builder.ints(ints)))
    }

    /// A vector of `int32` scalars, of which there may be none.
    pub fn vector(self, entries: &[Term<'f>]) -> Term<'f> {
        if entries.is_empty() { self.ints([]) } else { self.stack(entries, 0) }
    }

    /// An [Einstein summation](crate::einsum) of one or two operands.
    pub fn einsum(self, equation: &str, operands: &[Term<'f>]) -> Term<'f> {
        let operands: Values = operands.iter().map(|operand| operand.value).collect();
        self.build(|builder| crate::einsum(builder, equation, &operands))
    }

    /// Joins tensors along a new axis.
    pub fn stack(self, parts: &[Term<'f>], axis: impl Axis) -> Term<'f> {
        self.build(|builder| builder.pack(parts.iter().map(|part| part.value).collect(), axis.signed()))
    }

    /// Joins tensors along an axis that they have.
    pub fn concat(self, parts: &[Term<'f>], axis: impl Axis) -> Term<'f> {
        self.build(|builder| builder.concat(parts.iter().map(|part| part.value).collect(), axis.signed()))
    }
}

/// An axis: a `usize`, or an `i32` that may count from the end.
pub trait Axis: Copy {
    /// As an attribute holds it.
    fn signed(self) -> i32;
}

impl Axis for i32 {
    fn signed(self) -> i32 {
        self
    }
}

impl Axis for usize {
    fn signed(self) -> i32 {
        self.try_into().unwrap_or(i32::MAX)
    }
}

/// A value in a formula.
#[derive(Clone, Copy)]
pub struct Term<'f> {
    /// The graph that it is in.
    pub graph: Graph<'f>,
    /// The value.
    pub value: Value,
}

impl Term<'_> {
    /// Its shape.
    pub fn shape(self) -> OpResult<Shape> {
        self.graph.ask(|cx| cx.shape(self.value))
    }

    /// Its number of axes.
    pub fn rank(self) -> OpResult<usize> {
        Ok(self.shape()?.rank())
    }

    /// How its elements are stored.
    pub fn dtype(self) -> OpResult<DType> {
        self.graph.ask(|cx| cx.dtype(self.value))
    }

    /// One of its axes, counted from the start.
    pub fn axis(self, axis: impl Axis) -> OpResult<usize> {
        crate::axis(axis.signed(), self.rank()?)
    }

    /// Its content, if that is known.
    pub fn known(self) -> Option<Tensor> {
        self.graph.ask(|cx| Ok(cx.constant(self.value).cloned())).ok()?
    }

    /// Its one integer, if that is known.
    pub fn known_int(self) -> Option<i64> {
        self.graph.ask(|cx| Ok(cx.int(self.value))).ok()?
    }

    /// Whether this one boolean holds, if that is known.
    pub fn known_bool(self) -> Option<bool> {
        self.known().map(|known| known.to_bools() == [true])
    }

    /// The op that has made it, if that is a `V`.
    pub fn producer<V: OpView>(self) -> Option<V> {
        self.graph.ask(|cx| Ok(cx.module().producer(self.value).and_then(|op| cx.module().view(op)))).ok()?
    }

    /// A constant scalar with its element type.
    pub fn number(self, number: f64) -> Self {
        self.graph.build(|builder| builder.scalar_like(self.value, number))
    }

    /// A scalar zero, false or empty string with its element type.
    pub fn zero(self) -> Self {
        self.graph.build(|builder| Ok(builder.constant(Tensor::zeros(builder.facts().dtype(self.value)?, &[]))))
    }

    /// A tensor of the shape in the vector `shape`, with this one element throughout.
    pub fn fill(self, shape: Self) -> Self {
        self.graph.emit(Fill { shape: shape.value, value: self.value })
    }

    /// An operand as a term. A number takes this term's element type.
    fn beside(self, operand: impl Into<Operand>) -> Self {
        match operand.into() {
            Operand::Value(value) => self.graph.term(value),
            Operand::Number(number) => self.number(number),
        }
    }
}

impl From<Term<'_>> for Operand {
    fn from(term: Term) -> Self {
        Self::Value(term.value)
    }
}
