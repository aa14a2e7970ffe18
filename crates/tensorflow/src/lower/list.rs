//! Tensor lists as dense tensors, with the items along a new first axis.
//!
//! A list often does not know the shape of its items until one is written. Until then it is blank: only a length.

use tensmith_ir::{Builder, DType, Dim, OpResult, Shape, Tensor, Value, ensure, op_error};
use tensmith_ops::{BinaryKind, Emit, Fill, Gather, Pad, PadKind, Slice, UpdateSlice};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct List {
    /// The items, or the length of a blank list as an `int32` scalar.
    pub tensor: Value,
    /// For a blank list, what is declared of its items.
    blank: Option<Declared>,
    /// Whether the items may differ in size, and so be padded. Stacking them is right only if they do not.
    is_uneven: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Declared {
    dtype: DType,
    /// Sizes with -1 for those that are open, or a scalar if the rank is.
    item_shape: Value,
}

impl List {
    /// A list of `len` items that are zero until they are written.
    pub fn blank(len: Value, dtype: DType, item_shape: Value) -> Self {
        Self { tensor: len, blank: Some(Declared { dtype, item_shape }), is_uneven: false }
    }

    /// The list of the slices of `items` along its first axis.
    pub fn of(b: &Builder, items: Value) -> OpResult<Self> {
        ensure!(b.facts().shape(items)?.rank() > 0, "a scalar is no list");
        Ok(Self { tensor: items, blank: None, is_uneven: false })
    }

    /// The same kind of list, with another tensor.
    pub fn carried_by(self, tensor: Value) -> Self {
        Self { tensor, ..self }
    }

    pub fn is_blank(self) -> bool {
        self.blank.is_some()
    }

    pub fn len(self, b: &mut Builder) -> OpResult<Value> {
        if self.is_blank() { Ok(self.tensor) } else { b.size_of(self.tensor, [0]) }
    }

    /// The shape of an item, as far as it is known.
    pub fn item_shape(self, b: &mut Builder) -> OpResult<Value> {
        let Some(declared) = self.blank else {
            self.require_even()?;
            let (input, begin, size) = (b.shape_of(self.tensor)?, b.ints([1]), b.ints([-1]));
            return b.emit(Slice { input, begin, size });
        };
        Ok(declared.item_shape)
    }

    /// The items as one tensor. A blank list takes their shape from `asked` or from its own declaration.
    pub fn items(self, b: &mut Builder, asked: Option<Value>) -> OpResult<Value> {
        let Some(Declared { dtype, item_shape }) = self.blank else { return Ok(self.tensor) };
        let is_whole = |&shape: &Value| {
            b.facts().dims::<1>(shape).is_ok()
                && b.facts().sizes(shape).is_ok_and(|sizes| !sizes.contains(&Dim::Fixed(-1)))
        };
        let shape = asked.into_iter().chain([item_shape]).find(is_whole);
        let shape = shape.ok_or_else(|| {
            op_error!("it reads a list before any item has a shape; give the list an `element_shape`")
        })?;
        let shape = b.cast(shape, DType::I32)?;
        self.zeros(b, dtype, shape)
    }

    /// This list, with items like `other`'s if only that has any. Symbols are those of the function's `arguments`.
    pub fn formed_like(self, b: &mut Builder, other: Self, arguments: &[Value]) -> OpResult<Self> {
        if !self.is_blank() || other.is_blank() {
            return Ok(Self { is_uneven: self.is_uneven || other.is_uneven, ..self });
        }
        let shape = b.facts().shape(other.tensor)?;
        let size = |&size: &Dim| {
            let axis_of =
                |&input: &Value| Some((input, b.tensor_type(input)?.shape.iter().position(|own| own.same(size))?));
            match arguments.iter().find_map(axis_of) {
                Some((input, axis)) => b.size_of(input, [axis]),
                // A size that only the first item tells starts as 0, and grows when that is written.
                None => Ok(b.int(size.fixed().map_or(0, |size| size as i32))),
            }
        };
        let sizes = shape[1..].iter().map(size).collect::<OpResult<_>>()?;
        let (shape, dtype) = (b.sizes(sizes)?, b.facts().dtype(other.tensor)?);
        Ok(other.carried_by(self.zeros(b, dtype, shape)?))
    }

    /// For ops that would give an item with its padding.
    pub fn require_even(self) -> OpResult<()> {
        ensure!(!self.is_uneven, "the items of its list may differ in size; give them one size, or only stack them");
        Ok(())
    }

    pub fn get(self, b: &mut Builder, indices: Value, item_shape: Option<Value>) -> OpResult<Value> {
        self.require_even()?;
        let input = self.items(b, item_shape)?;
        b.emit(Gather { input, indices, axis: 0, batch_dims: 0 })
    }

    pub fn set(self, b: &mut Builder, index: Value, item: Value) -> OpResult<Self> {
        let (list, update) = (self.with_room_for(b, item)?, b.expand_dims(item, 0)?);
        let (index, rank) = (b.reshape(index, &[Dim::Fixed(1)])?, b.facts().shape(item)?.rank());
        let origin = b.ints(vec![0; rank]);
        let begin = if rank == 0 { index } else { b.concat(vec![index, origin], 0)? };
        Ok(list.carried_by(b.emit(UpdateSlice { input: list.tensor, update, begin })?))
    }

    pub fn push(self, b: &mut Builder, item: Value) -> OpResult<Self> {
        let (list, last) = (self.with_room_for(b, item)?, b.expand_dims(item, 0)?);
        Ok(list.carried_by(b.concat(vec![list.tensor, last], 0)?))
    }

    /// Cut, or filled up with zeros, to `len` items.
    pub fn resized(self, b: &mut Builder, len: Value) -> OpResult<Self> {
        let longer = self.at_least(b, len)?;
        if self.is_blank() {
            return Ok(Self { tensor: len, ..self });
        }
        let rank = b.facts().shape(self.tensor)?.rank();
        let sizes = [len].into_iter().chain((1..rank).map(|_| b.int(-1))).collect();
        let (begin, size) = (b.ints(vec![0; rank]), b.sizes(sizes)?);
        Ok(self.carried_by(b.emit(Slice { input: longer.tensor, begin, size })?))
    }

    /// Filled up with zeros, if it has fewer than `len` items.
    pub fn at_least(self, b: &mut Builder, len: Value) -> OpResult<Self> {
        let tensor = if self.is_blank() {
            b.binary(BinaryKind::Maximum, self.tensor, len)?
        } else {
            grown(b, self.tensor, &[(0, len)])?
        };
        Ok(Self { tensor, ..self })
    }

    /// This list, with items at least as large as `item`.
    pub fn with_room_for(self, b: &mut Builder, item: Value) -> OpResult<Self> {
        let (shape, dtype) = (b.facts().shape(item)?, b.facts().dtype(item)?);
        if self.is_blank() {
            let shape = b.shape_of(item)?;
            return self.zeros(b, dtype, shape).and_then(|items| Self::of(b, items));
        }
        let own = Shape::from(&b.facts().shape(self.tensor)?[1..]);
        let may_grow = |(own, new): (&Dim, &Dim)| own.unify(*new).is_some() || *own == Dim::Fixed(0);
        ensure!(
            own.rank() == shape.rank() && own.iter().zip(shape.iter()).all(may_grow),
            "it puts an item of shape {shape} among those of {own}"
        );
        let open = (0..own.rank()).filter(|&axis| !own[axis].same(shape[axis]));
        let sizes: Vec<_> = open.map(|axis| Ok((axis + 1, b.size_of(item, [axis])?))).collect::<OpResult<_>>()?;
        Ok(Self { tensor: grown(b, self.tensor, &sizes)?, blank: None, is_uneven: self.is_uneven || !sizes.is_empty() })
    }

    fn zeros(self, b: &mut Builder, dtype: DType, item_shape: Value) -> OpResult<Value> {
        let len = b.reshape(self.tensor, &[Dim::Fixed(1)])?;
        let (shape, value) = (b.concat(vec![len, item_shape], 0)?, b.constant(Tensor::zeros(dtype, &[])));
        b.emit(Fill { shape, value })
    }
}

/// A tensor padded with zeros until some of its axes have at least some sizes.
fn grown(b: &mut Builder, input: Value, sizes: &[(usize, Value)]) -> OpResult<Value> {
    if sizes.is_empty() {
        return Ok(input);
    }
    let rank = b.facts().shape(input)?.rank();
    let mut amounts = vec![b.int(0); 2 * rank];
    for &(axis, size) in sizes {
        let own = b.size_of(input, [axis])?;
        let lack = b.sub(size, own)?;
        amounts[2 * axis + 1] = b.binary(BinaryKind::Maximum, lack, 0.0)?;
    }
    let amounts = b.sizes(amounts)?;
    let amounts = b.reshape(amounts, &[rank.into(), Dim::Fixed(2)])?;
    b.emit(Pad { kind: PadKind::Zeros, input, amounts, value: None })
}
