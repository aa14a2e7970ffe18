//! The values that live outside the arenas, as tensors.

use tensmith_ir::{DType, Dim, ElementType, Module, OpResult, Tensor, Type, Value, ensure, op_error};

/// The tensors that values hold. Each has its value's type, so kernels can trust the types.
pub(crate) struct Registers(Vec<Option<Tensor>>);

impl Registers {
    pub fn new(module: &Module) -> Registers {
        Registers(vec![None; module.value_bound()])
    }

    pub fn get(&self, value: Value) -> Option<&Tensor> {
        self.0[value.index()].as_ref()
    }

    pub fn set(&mut self, module: &Module, value: Value, tensor: Tensor) -> OpResult<()> {
        check_type(module.ty(value), &tensor)?;
        self.replace(value, Some(tensor));
        Ok(())
    }

    /// Empties a register, or fills it with a tensor that is known to have its type.
    pub fn replace(&mut self, value: Value, tensor: Option<Tensor>) {
        self.0[value.index()] = tensor;
    }

    pub fn tensor(&self, module: &Module, value: Value) -> OpResult<Tensor> {
        match self.get(value) {
            Some(tensor) => Ok(tensor.clone()),
            // An operand that is left out has no tensor, and no op asks for one.
            None if *module.ty(value) == Type::None => Ok(Tensor::zeros(DType::Bool, &[0])),
            None => Err(op_error!("it reads a value that has not been computed")),
        }
    }

    pub fn read(&self, module: &Module, values: &[Value]) -> OpResult<Vec<Tensor>> {
        values.iter().map(|&value| self.tensor(module, value)).collect()
    }

    /// Stores a value densely, which is how nodes read it.
    pub fn make_readable(&mut self, value: Value, alignment: Alignment) {
        let Some(tensor) = &mut self.0[value.index()] else { return };
        let unit = if alignment == Alignment::Any { 1 } else { tensor.dtype().width().min(align_of::<u64>()) };
        if tensor.dense_bytes().is_none_or(|bytes| bytes.as_ptr().addr() % unit != 0) {
            *tensor = Tensor::written(tensor.dtype(), tensor.shape(), |bytes| tensor.write_bytes(bytes));
        }
    }
}

/// What a node needs of its inputs' addresses. Most weights in a mapped file are not aligned, and a table can be huge.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Alignment {
    Any,
    OfElements,
}

/// Checks that a value of type `ty` may hold `tensor`.
pub(crate) fn check_type(ty: &Type, tensor: &Tensor) -> OpResult<()> {
    let Some(dtype) = ty.element().and_then(ElementType::storage) else { return Ok(()) };
    match ty.as_tensor() {
        Some(declared) => {
            let fits = |(dim, &size): (&Dim, &usize)| dim.unify(size.into()).is_some();
            let has_shape =
                declared.shape.rank() == tensor.shape().len() && declared.shape.iter().zip(tensor.shape()).all(fits);
            ensure!(has_shape && dtype == tensor.dtype(), "expected {declared}, but found {}", tensor.ty());
        }
        None => ensure!(dtype == tensor.dtype(), "expected {dtype}, but found {}", tensor.ty()),
    }
    Ok(())
}
