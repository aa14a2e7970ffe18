//! Shorthand for the ops that lowerings and decompositions emit most.

use tensmith_ir::{Builder, DType, Dim, OpResult, Shape, Tensor, Value, op_error};

use crate::*;

/// Shorthand on a [`Builder`]. Like [`Builder::emit`], each method folds what it can.
#[allow(missing_docs)]
pub trait Emit<'m> {
    /// The builder to emit with.
    fn builder(&mut self) -> &mut Builder<'m>;

    /// A constant `int32` vector.
    fn ints(&mut self, values: impl IntoIterator<Item = i64>) -> Value {
        let narrow = |value: i64| value.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        self.builder().constant(Tensor::vector(values.into_iter().map(narrow)))
    }

    /// A constant `int32` scalar.
    fn int(&mut self, value: i32) -> Value {
        self.builder().constant(Tensor::scalar(value))
    }

    /// A constant scalar with the element type of `like`.
    fn scalar_like(&mut self, like: Value, value: f64) -> OpResult<Value> {
        let dtype = self.builder().facts().dtype(like)?;
        tensmith_ir::ensure!(dtype != DType::String, "it does not take strings");
        Ok(self.builder().constant(Tensor::from_reals(dtype, &[], [value])))
    }

    /// Emits an expression of `inputs`, as in `b.compute([x, y], |[x, y]| Ok(x * y + 1.0))`.
    fn compute<const N: usize>(
        &mut self,
        inputs: [Value; N],
        write: impl FnOnce([Term; N]) -> OpResult<Term>,
    ) -> OpResult<Value> {
        Ok(formula(self.builder(), |graph| Ok(vec![write(inputs.map(|input| graph.term(input)))?]))?[0])
    }

    fn unary(&mut self, kind: UnaryKind, input: Value) -> OpResult<Value> {
        self.builder().emit(Unary { kind, input })
    }

    /// A binary op, of which either operand may be a number.
    fn binary(&mut self, kind: BinaryKind, lhs: impl Into<Operand>, rhs: impl Into<Operand>) -> OpResult<Value> {
        let (lhs, rhs) = match (lhs.into(), rhs.into()) {
            (Operand::Value(lhs), Operand::Value(rhs)) => (lhs, rhs),
            (Operand::Value(lhs), Operand::Number(rhs)) => (lhs, self.scalar_like(lhs, rhs)?),
            (Operand::Number(lhs), Operand::Value(rhs)) => (self.scalar_like(rhs, lhs)?, rhs),
            (Operand::Number(_), Operand::Number(_)) => panic!("two numbers have no element type"),
        };
        self.builder().emit(Binary::new(kind, lhs, rhs))
    }

    fn add(&mut self, lhs: impl Into<Operand>, rhs: impl Into<Operand>) -> OpResult<Value> {
        self.binary(BinaryKind::Add, lhs, rhs)
    }

    fn sub(&mut self, lhs: impl Into<Operand>, rhs: impl Into<Operand>) -> OpResult<Value> {
        self.binary(BinaryKind::Sub, lhs, rhs)
    }

    fn mul(&mut self, lhs: impl Into<Operand>, rhs: impl Into<Operand>) -> OpResult<Value> {
        self.binary(BinaryKind::Mul, lhs, rhs)
    }

    fn div(&mut self, lhs: impl Into<Operand>, rhs: impl Into<Operand>) -> OpResult<Value> {
        self.binary(BinaryKind::Div, lhs, rhs)
    }

    fn select(&mut self, condition: Value, on_true: Value, on_false: Value) -> OpResult<Value> {
        self.builder().emit(Select { condition, on_true, on_false })
    }

    /// The input in another element type, or the input itself if it has that type.
    fn cast(&mut self, input: Value, to: DType) -> OpResult<Value> {
        let builder = self.builder();
        if builder.facts().dtype(input)? == to { Ok(input) } else { builder.emit(Cast { input, to: to.into() }) }
    }

    fn reduce(&mut self, kind: ReduceKind, input: Value, axes: &[usize], keep_dims: bool) -> OpResult<Value> {
        let axes = self.ints(axes.iter().map(|&axis| axis as i64));
        self.builder().emit(Reduce { kind, input, axes, keep_dims })
    }

    /// The input with its axes in `order`, or the input itself if they are.
    fn transpose(&mut self, input: Value, order: &[usize]) -> OpResult<Value> {
        if order.is_sorted() && order.len() == self.builder().facts().shape(input)?.rank() {
            return Ok(input);
        }
        let order = self.ints(order.iter().map(|&axis| axis as i64));
        self.builder().emit(Transpose { input, order })
    }

    /// The input in a shape of which at most one size is open.
    fn reshape(&mut self, input: Value, shape: &[Dim]) -> OpResult<Value> {
        if self.builder().facts().shape(input)?.same(&shape.into()) {
            return Ok(input);
        }
        let shape = self.ints(shape.iter().map(|size| size.fixed().unwrap_or(-1)));
        self.builder().emit(Reshape { input, shape })
    }

    fn expand_dims(&mut self, input: Value, axis: i32) -> OpResult<Value> {
        let axis = self.int(axis);
        self.builder().emit(ExpandDims { input, axis })
    }

    fn concat(&mut self, inputs: Vec<Value>, axis: i32) -> OpResult<Value> {
        match inputs[..] {
            [only] => Ok(only),
            _ => self.builder().emit(Concat { inputs, axis, activation: Activation::None }),
        }
    }

    fn pack(&mut self, inputs: Vec<Value>, axis: i32) -> OpResult<Value> {
        self.builder().emit(Pack { count: inputs.len() as i32, inputs, axis })
    }

    /// `input[index]`
    fn index(&mut self, input: Value, index: i64) -> OpResult<Value> {
        let [begin, end, strides] = [index, index + 1, 1].map(|bound| self.ints([bound]));
        self.builder().emit(StridedSlice { shrink_axis_mask: 1, ..StridedSlice::new(input, begin, end, strides) })
    }

    /// The input surrounded by zeros or by `value`, with an amount before and after each axis.
    fn pad(&mut self, input: Value, amounts: &[[i64; 2]], value: Option<Value>) -> OpResult<Value> {
        let flat = self.ints(amounts.iter().flatten().copied());
        let amounts = self.reshape(flat, &[amounts.len().into(), Dim::Fixed(2)])?;
        let kind = if value.is_some() { PadKind::Value } else { PadKind::Zeros };
        self.builder().emit(Pad { kind, input, amounts, value })
    }

    /// The sizes of the input's axes, as an `int32` vector.
    fn shape_of(&mut self, input: Value) -> OpResult<Value> {
        self.builder().emit(ShapeOf { input, index: DType::I32.into() })
    }

    /// The number of elements that some axes of the input span, as an `int32` scalar.
    fn size_of(&mut self, input: Value, axes: impl IntoIterator<Item = usize>) -> OpResult<Value> {
        let (shape, mut size): (Shape, _) = (self.builder().facts().shape(input)?, None);
        let (fixed, open): (Vec<usize>, Vec<usize>) = axes.into_iter().partition(|&axis| shape[axis].fixed().is_some());
        for axis in open {
            let sizes = self.shape_of(input)?;
            let factor = self.index(sizes, axis as i64)?;
            size = Some(size.map_or(Ok(factor), |size: Value| self.mul(size, factor))?);
        }
        let known = fixed.iter().map(|&axis| shape[axis]).collect::<Shape>().count().fixed();
        match (size, known.and_then(|known| i32::try_from(known).ok())) {
            (_, None) => Err(op_error!("a tensor of shape {shape} is too large")),
            (None, Some(known)) => Ok(self.int(known)),
            (Some(size), Some(1)) => Ok(size),
            (Some(size), Some(known)) => self.mul(size, f64::from(known)),
        }
    }

    /// The input in the shape that `sizes`, each an `int32` scalar, give when the model runs.
    fn reshape_to(&mut self, input: Value, sizes: Vec<Value>) -> OpResult<Value> {
        let shape = self.sizes(sizes)?;
        self.builder().emit(Reshape { input, shape })
    }

    /// `int32` scalars as a vector.
    fn sizes(&mut self, sizes: Vec<Value>) -> OpResult<Value> {
        if sizes.is_empty() { Ok(self.ints([])) } else { self.pack(sizes, 0) }
    }
}

impl<'m> Emit<'m> for Builder<'m> {
    fn builder(&mut self) -> &mut Builder<'m> {
        self
    }
}

/// A value, or a number that takes the other operand's element type.
#[allow(missing_docs)]
pub enum Operand {
    Value(Value),
    Number(f64),
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<f64> for Operand {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}
