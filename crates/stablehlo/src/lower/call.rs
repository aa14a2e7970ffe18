//! An op as its lowering sees it, and what is done with the results.

use std::ops::Deref;

use tensmith_ir::{DType, Op, OpResult, Region, Shape, Type, Value, ensure, op_error};
use tensmith_ops::{Graph, Term};

use super::array::{self, Array};
use super::table::Lowering;
use super::{Lowerer, Scope, precision};
use crate::attributes::Attrs;

/// An op's attributes, and its operands as they have been lowered.
#[derive(Clone, Copy)]
pub struct Call<'f> {
    pub(super) lowerer: &'f Lowerer<'f>,
    pub(super) scope: &'f Scope,
    pub op: &'f Op,
    /// As the table of lowerings has it.
    pub name: &'static str,
    pub attrs: Attrs<'f>,
    pub graph: Graph<'f>,
    pub operands: &'f [Array],
}

impl<'f> Call<'f> {
    /// The operands, spelt out.
    pub fn terms(self) -> OpResult<Vec<Term<'f>>> {
        self.operands.iter().map(|operand| operand.term(self.graph)).collect()
    }

    /// The operands, of which there must be `N`.
    pub fn inputs<const N: usize>(self) -> OpResult<[Term<'f>; N]> {
        self.terms()?.try_into().map_err(|_| op_error!("it has {} operands, not {N}", self.operands.len()))
    }

    /// The one operand.
    pub fn input(self) -> OpResult<Term<'f>> {
        self.inputs().map(|[input]| input)
    }

    /// An operand as it is.
    pub fn array(self, index: usize) -> OpResult<&'f Array> {
        self.operands.get(index).ok_or_else(|| op_error!("it has too few operands"))
    }

    /// The declared type of one of the source's values.
    pub fn declared(self, value: Option<&Value>) -> OpResult<&'f Type> {
        value.map(|&value| self.lowerer.source.ty(value)).ok_or_else(|| op_error!("it has too few operands or results"))
    }

    /// The declared type of the first result.
    pub fn result_type(self) -> OpResult<&'f Type> {
        self.declared(self.op.results().first())
    }

    /// The type in which the first result is computed.
    pub fn result_dtype(self) -> OpResult<DType> {
        precision::computed(self.result_type()?)
    }

    /// The declared sizes of the first result, as a vector.
    pub fn result_shape(self) -> OpResult<Term<'f>> {
        let sizes = self.result_type()?.as_tensor().and_then(|ty| ty.shape.fixed());
        let sizes = sizes.filter(|sizes| sizes.iter().all(|&size| i32::try_from(size).is_ok()));
        let sizes = sizes.ok_or_else(|| op_error!("its result must have a fixed shape, with sizes that fit int32"))?;
        Ok(self.graph.ints(sizes.into_iter().map(|size| size as i64)))
    }

    /// One of the op's regions.
    pub fn region(self, index: usize) -> OpResult<Region> {
        self.op.regions().get(index).copied().ok_or_else(|| op_error!("it has too few regions"))
    }

    /// Lowers a region in place.
    pub fn enter(self, region: Region, inputs: &[Array]) -> OpResult<Vec<Array>> {
        self.lowerer.region(self.graph, region, inputs, self.scope)
    }

    /// The op's results.
    pub(super) fn lower(self, lowering: Lowering) -> OpResult<Vec<Array>> {
        let first_new = self.graph.ask(|cx| Ok(cx.module().value_bound()))?;
        let is_lifted = self.scope.is_for_scalars && self.operands.iter().any(|operand| operand.rank > 0);
        let results = match lowering {
            Lowering::Each(lower) => vec![array::map(self, lower)?],
            _ if is_lifted && matches!(self.name, "broadcast_in_dim" | "reshape") => self.operands.to_vec(),
            _ if is_lifted && !matches!(self.name, "func.call" | "composite") => {
                return Err(op_error!("only elementwise ops can combine, compare or map elements"));
            }
            Lowering::One(lower) => vec![Array::whole(lower(self)?)?],
            Lowering::Many(lower) => lower(self)?.into_iter().map(Array::whole).collect::<OpResult<_>>()?,
            Lowering::Lazy(lower) => lower(self)?,
            Lowering::Nothing => Vec::new(),
        };
        let declared = self.op.results();
        ensure!(results.len() == declared.len(), "it has {} results, but gives {}", declared.len(), results.len());
        let settle = |(result, declared): (Array, &Value)| {
            let declared = self.declared(Some(declared))?;
            let (found, wanted) = (self.graph.term(result.stored).dtype()?, precision::computed(declared)?);
            ensure!(found == wanted, "it gives {found}, where {wanted} is declared");
            if let Some(declared) = declared.as_tensor().filter(|_| !is_lifted) {
                self.check_shape(&result, &declared.shape, result.stored.index() >= first_new)?;
            }
            precision::rounded(self, result, declared)
        };
        results.into_iter().zip(declared).map(settle).collect()
    }

    /// A declared shape may say more than inference finds. That holds of a value that this op has made.
    fn check_shape(self, result: &Array, declared: &Shape, is_new: bool) -> OpResult<()> {
        let (found, stored) = (result.shape(self.graph)?, self.graph.term(result.stored));
        let shape = found.unify(&declared.iter().map(|size| size.map(Some)).collect());
        let shape = shape.ok_or_else(|| op_error!("it gives the shape {found}, where {declared} is declared"))?;
        if is_new && result.is_whole() { array::assume_shape(stored, &shape) } else { Ok(()) }
    }
}

impl<'f> Deref for Call<'f> {
    type Target = Attrs<'f>;

    fn deref(&self) -> &Attrs<'f> {
        &self.attrs
    }
}

/// An integer scalar with the element type of `like`. Unlike a float, it is exact at any width.
pub fn integer(like: Term, int: i128) -> OpResult<Term> {
    Ok(like.graph.constant(tensmith_ir::Tensor::from_ints(like.dtype()?, &[], [int])))
}

/// The transpose that undoes the one by `order`.
pub fn untransposed<'f>(term: Term<'f>, order: &[usize]) -> OpResult<Term<'f>> {
    let inverse: Option<Vec<usize>> = (0..order.len()).map(|axis| order.iter().position(|&own| own == axis)).collect();
    Ok(term.transpose(&inverse.ok_or_else(|| op_error!("its axes do not fit its result"))?))
}
