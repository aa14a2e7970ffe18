//! Ops that stay whole in the file: composites, and on request the ops that have no lowering.

use bytes::Bytes;
use tensmith_ir::{
    Attribute, Attributes, DType, NewOp, OpId, OpResult, OpView, Region, Shape, TensorType, Type, Value, op_error,
};
use tensmith_ops::{Detect, Emit, custom, encode_options};

use super::lstm_cell::Cell;
use super::table::Lowering::Structural;
use super::table::Row;
use super::{Lowered, Lowerer, tensors};
use crate::import::{NODE_DEF, is_tensorflows};
use crate::tensor::element_type;

pub const ROWS: &[Row] = &[
    (&["Composite"], Structural(composite)),
    (
        &[Detect::CODE],
        Structural(|lowerer, op, operands, into| detect(lowerer, op, lowerer.source[op].attributes(), operands, into)),
    ),
];

/// TensorFlow's number for the type of a list.
const VARIANT: i32 = 21;
/// LiteRT's numbers for the types that its lists hold.
const LIST_TYPES: &[(DType, u8)] = &[(DType::F32, 0), (DType::I32, 2), (DType::I64, 4), (DType::Bool, 6)];
/// LiteRT's list ops that take just TensorFlow's operands.
#[rustfmt::skip]
const LIST_OPS: &[&str] = &[
    "TensorListElementShape", "TensorListFromTensor", "TensorListGetItem", "TensorListLength", "TensorListPopBack",
    "TensorListPushBack", "TensorListSetItem", "TensorListStack",
];

/// Which ops may be left to kernels that the app brings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Escapes {
    /// TensorFlow's own, for LiteRT's Flex delegate.
    pub flex: bool,
    /// All others, and the functions that are marked `tfl_fusable_op`.
    pub custom: bool,
    /// Those on tensor lists, although they can be lowered: as Flex ops if those are allowed, and else as LiteRT's own.
    pub lists: bool,
}

/// A call of a function that says what it `implements`. Its body means the same, but for a detector's or a cell's.
fn composite(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let attributes = lowerer.source[op].attributes();
    let name = attributes.get("implements").and_then(Attribute::as_str).unwrap_or_default();
    let mut options = attributes.get("options").and_then(Attribute::as_dict).cloned().unwrap_or_default();
    if name == Detect::CODE {
        return detect(lowerer, op, &options, operands, into);
    } else if let Some(cell) = Cell::named(name) {
        return Ok(vec![Lowered::Tensor(cell.emit(&mut lowerer.builder(op, into), &tensors(operands)?)?)]);
    }
    let results = lowerer.call(op, lowerer.callee(attributes.get("f"), operands.len())?, operands, into);
    if !lowerer.escapes.custom || options.remove("tfl_fusable_op") != Some(Attribute::Bool(true)) {
        return Ok(results);
    }
    let types = tensors(&results)?.into_iter().map(|result| lowerer.core.ty(result).clone()).collect();
    lowerer.insert(op, custom(name, encode_options(&options)?), tensors(operands)?, types, into)
}

fn detect(
    lowerer: &mut Lowerer,
    op: OpId,
    options: &Attributes,
    operands: &[Lowered],
    into: Region,
) -> OpResult<Vec<Lowered>> {
    let generic = NewOp { attributes: options.clone(), ..NewOp::new(&Detect::defs()[0]) }.operands(tensors(operands)?);
    let mut b = lowerer.builder(op, into);
    let generic = b.insert(generic);
    let view = Detect::read(&b, generic);
    b.module_mut().erase(generic);
    Ok(b.emit_all(view?)?.into_iter().map(Lowered::Tensor).collect())
}

impl Lowerer<'_> {
    pub(super) fn may_escape(&self, op: OpId) -> bool {
        let name = self.source[op].name().trim_start_matches("tf.");
        let is_node = self.source[op].attributes().get(NODE_DEF).is_some();
        is_node && if is_tensorflows(name) { self.escapes.flex } else { self.escapes.custom }
    }

    /// An op as the custom op that TensorFlow's converter would make of it, if that is allowed.
    pub(super) fn escape(&mut self, op: OpId, operands: &[Lowered], into: Region) -> Option<OpResult<Vec<Lowered>>> {
        let source = self.source;
        let (name, mut options) = (source[op].name().trim_start_matches("tf."), source[op].attributes().clone());
        let Attribute::Bytes(node) = options.remove(NODE_DEF).filter(|_| self.may_escape(op))? else { return None };
        let whole = if is_tensorflows(name) {
            Ok(custom(&format!("Flex{name}"), flex_options(name, &node)))
        } else {
            // A kernel sees the types of its tensors.
            let options = options.iter().filter(|(_, option)| option.as_type().is_none());
            encode_options(&options.map(|(name, option)| (name, option.clone())).collect())
                .map(|options| custom(name, options))
        };
        Some(whole.and_then(|whole| self.insert(op, whole, tensors(operands)?, self.declared_types(op)?, into)))
    }

    /// An op on tensor lists as one that the app runs, on lists that stay opaque.
    pub(super) fn keep_list_op(&mut self, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
        if let Some(flex) = self.escape(op, operands, into) {
            return flex;
        }
        let source = self.source;
        let (mut n, name) = (self.node(op, tensors(operands)?, into), source[op].name().trim_start_matches("tf."));
        let whole = match name {
            "EmptyTensorList" | "TensorListReserve" => {
                if name == "EmptyTensorList" {
                    n.operands = vec![n.inputs::<2>()?[0], n.int(0)];
                }
                let dtype: DType = n.attr("element_dtype")?;
                let code = LIST_TYPES
                    .iter()
                    .find(|entry| entry.0 == dtype)
                    .ok_or_else(|| op_error!("LiteRT has no lists of {dtype}"))?;
                custom("TensorListReserve", vec![code.1].into())
            }
            _ if LIST_OPS.contains(&name) && !n.attr_or("resize_if_index_out_of_bounds", false)? => {
                custom(name, Bytes::new())
            }
            _ => return Err(op_error!("LiteRT has no custom op for it; leave out `--keep-tensor-lists`")),
        };
        let operands = std::mem::take(&mut n.operands);
        self.insert(op, whole, operands, self.declared_types(op)?, into)
    }

    fn declared_types(&self, op: OpId) -> OpResult<Vec<Type>> {
        let declared = |&result: &Value| match self.source.ty(result) {
            ty if ty.element().is_some_and(|element| element.plain().is_some()) => Ok(ty.clone()),
            ty if ty.element() == Some(&element_type(VARIANT)) => {
                Ok(TensorType::new(element_type(VARIANT), Shape::scalar()).into())
            }
            _ => Err(op_error!("the model does not say that its results are tensors or lists")),
        };
        self.source[op].results().iter().map(declared).collect()
    }

    fn insert(
        &mut self,
        op: OpId,
        whole: NewOp,
        operands: Vec<Value>,
        types: Vec<Type>,
        into: Region,
    ) -> OpResult<Vec<Lowered>> {
        let whole = self.builder(op, into).insert(whole.operands(operands).results(types));
        Ok(self.core[whole].results().iter().copied().map(Lowered::Tensor).collect())
    }
}

/// A FlexBuffer vector of two strings: the op's name and its node. The crate for FlexBuffers takes only UTF-8.
fn flex_options(name: &str, node: &[u8]) -> Bytes {
    // Each type is followed by two bits that say "four bytes wide".
    const STRING: u8 = 5 << 2 | 2;
    const VECTOR: u8 = 10 << 2 | 2;
    fn push_word(out: &mut Vec<u8>, word: usize) -> usize {
        out.resize(out.len().next_multiple_of(4), 0);
        out.extend((word as u32).to_le_bytes());
        out.len()
    }
    let mut out = Vec::new();
    let strings = [name.as_bytes(), node].map(|string| {
        let start = push_word(&mut out, string.len());
        out.extend(string.iter().chain(&[0]));
        start
    });
    let vector = push_word(&mut out, strings.len());
    for (index, start) in strings.into_iter().enumerate() {
        push_word(&mut out, vector + 4 * index - start);
    }
    out.extend([STRING; 2]);
    let root = out.len().next_multiple_of(4);
    push_word(&mut out, root - vector);
    out.extend([VECTOR, 4]);
    out.into()
}
