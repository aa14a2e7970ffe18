//! What an op's own logic sees of its operands, and the drivers that call that logic.
//!
//! Evaluating first infers from the actual operands. So shapes are worked out and checked in one place, and an op's
//! `eval` may trust whatever its `infer` checks.

use std::ops::Deref;

use crate::view::Types;
use crate::{
    DType, Dim, Effects, ElementType, Module, OpDef, OpId, OpResult, Shape, Tensor, TensorType, Value, ensure, op_error,
};

/// The most axes that a tensor may have, and so the longest tensor that is followed as a list of sizes.
const MAX_RANK: usize = 32;
/// The most elements that evaluating may give in one tensor.
const MAX_ELEMENTS: i64 = 1 << 31;
/// How many elements folding one op may add to a model.
const FOLD_BUDGET: i64 = 1 << 16;

/// What is known of an op's operands: their types, and the contents of some.
#[derive(Clone, Copy)]
pub struct Infer<'a> {
    module: &'a Module,
    operands: &'a [Value],
    actual: &'a [Tensor],
}

impl<'a> Infer<'a> {
    /// What the module itself says.
    pub fn new(module: &'a Module) -> Self {
        Self { module, operands: &[], actual: &[] }
    }

    /// What the module says, and the `actual` operands of `op` besides, unless that is empty.
    pub fn with_operands(module: &'a Module, op: OpId, actual: &'a [Tensor]) -> Self {
        Self { module, operands: module[op].operands(), actual }
    }

    /// The module that the op is in.
    pub fn module(&self) -> &'a Module {
        self.module
    }

    /// A value's content, if it is known.
    pub fn constant(&self, value: Value) -> Option<&'a Tensor> {
        self.actual(value).or_else(|| self.module.constant(value))
    }

    /// A value's content as integers, if it is known.
    pub fn ints(&self, value: Value) -> Option<Vec<i64>> {
        self.constant(value).filter(|tensor| tensor.dtype().is_integer()).map(Tensor::to_i64s)
    }

    /// The content of a value that holds one integer, if it is known.
    pub fn int(&self, value: Value) -> Option<i64> {
        self.constant(value).filter(|tensor| tensor.count() == 1).and_then(|_| Some(self.ints(value)?[0]))
    }

    /// A value's type.
    pub fn ty(&self, value: Value) -> OpResult<TensorType> {
        Ok(TensorType::new(self.element(value)?, self.shape(value)?))
    }

    /// A value's element type.
    pub fn element(&self, value: Value) -> OpResult<ElementType> {
        self.module.ty(value).element().cloned().ok_or_else(|| op_error!("an operand is not a tensor"))
    }

    /// How a value's elements are stored.
    pub fn dtype(&self, value: Value) -> OpResult<DType> {
        self.element(value)?.storage().ok_or_else(|| op_error!("an operand does not hold numbers or strings"))
    }

    /// A value's shape.
    pub fn shape(&self, value: Value) -> OpResult<Shape> {
        match (self.actual(value), self.module.tensor_type(value)) {
            (Some(tensor), _) => Ok(tensor.shape().into()),
            (_, Some(ty)) => Ok(ty.shape.clone()),
            _ => Err(op_error!("the rank of an operand is not known")),
        }
    }

    /// The sizes of a value that must have `N` axes.
    pub fn dims<const N: usize>(&self, value: Value) -> OpResult<[Dim; N]> {
        let shape = self.shape(value)?;
        (*shape).try_into().map_err(|_| op_error!("it needs an operand with {N} axes, but has one of shape {shape}"))
    }

    /// What is known of each element of a short integer tensor, such as a reshape's target.
    pub fn sizes(&self, value: Value) -> OpResult<Shape> {
        let ty = self.ty(value)?;
        let is_integer = ty.element.plain().is_some_and(DType::is_integer);
        let count = ty.shape.count().fixed().filter(|&count| is_integer && count <= 2 * MAX_RANK as i64);
        let count = count.ok_or_else(|| op_error!("it needs a short list of integers of known length, not {ty}"))?;
        Ok(match self.ints(value) {
            Some(ints) => ints.into_iter().map(Dim::Fixed).collect(),
            None => self.module.sizes(value).cloned().unwrap_or_else(|| Shape::unknown(count as usize)),
        })
    }

    fn actual(&self, value: Value) -> Option<&'a Tensor> {
        self.actual.get(self.operands.iter().position(|&operand| operand == value)?)
    }
}

/// The actual operands of an op, and the types that its results must have.
pub struct Eval<'a> {
    operands: Infer<'a>,
    results: &'a [TensorType],
}

impl<'a> Eval<'a> {
    /// The evaluation of an op that inference has accepted. Floats may stand in for its quantized operands and results.
    pub fn new(module: &'a Module, op: OpId, operands: &'a [Tensor], results: &'a [TensorType]) -> Self {
        Self { operands: Infer::with_operands(module, op, operands), results }
    }

    /// Computes the results with the op's own `eval`.
    pub fn run(&self, op: OpId) -> OpResult<Vec<Tensor>> {
        (self.module[op].def().semantics.as_ref().expect("inference needs them too").eval)(self, op)
    }

    /// An operand's content.
    pub fn tensor(&self, operand: Value) -> &'a Tensor {
        self.operands.constant(operand).expect("an op evaluates only its own operands")
    }

    /// The types of the results.
    pub fn results(&self) -> &'a [TensorType] {
        self.results
    }

    /// The shape of the first result, of an op whose `infer` finds it from actual operands.
    pub fn result_shape(&self) -> Vec<usize> {
        self.results[0].shape.fixed().expect("actual operands fix the shape")
    }

    /// How the first result is stored.
    pub fn result_dtype(&self) -> DType {
        self.results[0].element.storage().expect("evaluated results are stored")
    }
}

impl<'a> Deref for Eval<'a> {
    type Target = Infer<'a>;

    fn deref(&self) -> &Infer<'a> {
        &self.operands
    }
}

/// Refuses shapes that no tensor can have.
pub(crate) fn check_results(types: Types) -> OpResult<Types> {
    for TensorType { shape, .. } in &types {
        ensure!(shape.rank() <= MAX_RANK, "its result would have {} axes; the limit is {MAX_RANK}", shape.rank());
        let negative = shape.iter().any(|dim| dim.fixed().is_some_and(|size| size < 0));
        ensure!(!negative, "its result would have the shape {shape}");
    }
    Ok(types)
}

/// What is known of the elements of an op's result, if that may be a list of sizes. Each wraps as its type would.
pub(crate) fn held_sizes(types: &[TensorType], sizes: impl FnOnce() -> Option<Shape>) -> Option<Shape> {
    let [TensorType { element, shape }] = types else { return None };
    let wrapped = |size: &Dim| size.fixed().map_or(*size, |size| Dim::Fixed((size as i32).into()));
    // An op that is bound to fail, such as a reshape of nothing to something, may give too many or too few.
    let sizes = || sizes().filter(|sizes| shape.count().fixed().is_none_or(|count| count == sizes.rank() as i64));
    match element.plain().filter(|_| shape.rank() <= 2)? {
        DType::I32 => Some(sizes()?.iter().map(wrapped).collect()),
        DType::I64 => sizes(),
        _ => None,
    }
}

/// The results of an op, where they are known while compiling and storing them would not bloat the model.
///
/// An op that fails is left to fail when it runs, which it may never do.
pub(crate) fn fold(
    module: &Module,
    def: &OpDef,
    operands: &[Value],
    results: &[TensorType],
    sizes: Option<&Shape>,
    eval: impl FnOnce(&Eval) -> OpResult<Vec<Tensor>>,
) -> Option<Vec<Tensor>> {
    if let Some(sizes) = sizes.filter(|sizes| sizes.is_fixed()) {
        let ints = sizes.iter().filter_map(|size| size.fixed().map(i128::from));
        return Some(vec![Tensor::from_ints(results[0].element.plain()?, &results[0].shape.fixed()?, ints)]);
    }
    if !def.folds || def.effects != Effects::Pure {
        return None;
    }
    let mut budget = FOLD_BUDGET;
    for &operand in operands {
        module.ty(operand).element()?.plain()?;
        budget = budget.saturating_add(module.constant(operand)?.count() as i64);
    }
    for result in results {
        result.element.plain()?;
        budget = budget.saturating_sub(result.shape.count().fixed().or((!result.shape.is_fixed()).then_some(0))?);
    }
    (budget >= 0).then(|| eval(&Eval { operands: Infer::new(module), results }).ok())?
}

impl Module {
    /// Checks an op, and gives the most exact result types that its operands and declared types allow. `operands`
    /// holds the actual operands, or is empty.
    pub fn infer(&self, op: OpId, operands: &[Tensor]) -> OpResult<Types> {
        let semantics = self[op].def().semantics.as_ref().ok_or_else(|| op_error!("tensmith does not know this op"))?;
        let cx = Infer::with_operands(self, op, operands);
        let (inferred, results) = (check_results((semantics.infer)(&cx, op)?)?, self[op].results());
        ensure!(inferred.len() == results.len(), "it has {} results, but gives {}", results.len(), inferred.len());
        let refine = |(&result, found): (&Value, &TensorType)| {
            self.ty(result).refined_by(found).ok_or_else(|| match self.tensor_type(result) {
                Some(declared) => op_error!("it gives {found}, where {declared} is declared"),
                None => op_error!("it gives {found}, which is not its declared type"),
            })
        };
        results.iter().zip(&inferred).map(refine).collect()
    }

    /// Computes an op's results from its operands with the op's own `eval`.
    pub fn evaluate(&self, op: OpId, operands: &[Tensor]) -> OpResult<Vec<Tensor>> {
        Eval::new(self, op, operands, &self.actual_results(op, operands)?).run(op)
    }

    /// The types of an op's results for actual operands, unless they are too large to compute.
    pub fn actual_results(&self, op: OpId, operands: &[Tensor]) -> OpResult<Types> {
        let results = self.infer(op, operands)?;
        for TensorType { shape, .. } in results.iter().filter(|ty| ty.shape.is_fixed()) {
            let fits = shape.count().fixed().is_some_and(|count| count <= MAX_ELEMENTS);
            ensure!(fits, "its result of shape {shape} is past the limit of {MAX_ELEMENTS} elements");
        }
        Ok(results)
    }
}
