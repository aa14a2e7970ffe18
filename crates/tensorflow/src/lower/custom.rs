//! Ops that stay whole in the file: composites, and on request the ops that have no lowering.

use bytes::Bytes;
use tensmith_ir::{Attribute, Attributes, NewOp, OpId, OpResult, OpView, Region, Type, Value, op_error};
use tensmith_ops::{Detect, custom, encode_options};

use super::table::Lowering::Structural;
use super::table::Row;
use super::{Lowered, Lowerer, tensors};
use crate::import::{NODE_DEF, is_tensorflows};

pub const ROWS: &[Row] = &[
    (&["Composite"], Structural(composite)),
    (
        &[Detect::CODE],
        Structural(|lowerer, op, operands, into| detect(lowerer, op, lowerer.source[op].attributes(), operands, into)),
    ),
];

/// Which ops may be left to kernels that the app brings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Escapes {
    /// TensorFlow's own, for LiteRT's Flex delegate.
    pub flex: bool,
    /// All others, and the functions that are marked `tfl_fusable_op`.
    pub custom: bool,
}

/// A call of a function that says what it `implements`. Its body means the same, but for a detector's, which is a dummy.
fn composite(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let attributes = lowerer.source[op].attributes();
    let name = attributes.get("implements").and_then(Attribute::as_str).unwrap_or_default();
    let mut options = attributes.get("options").and_then(Attribute::as_dict).cloned().unwrap_or_default();
    if name == Detect::CODE {
        return detect(lowerer, op, &options, operands, into);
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
        let declared = |&result: &Value| match source.ty(result) {
            ty if ty.element().is_some_and(|element| element.plain().is_some()) => Ok(ty.clone()),
            _ => Err(op_error!("the model does not say that its results are plain tensors")),
        };
        let types: OpResult<Vec<Type>> = source[op].results().iter().map(declared).collect();
        Some(whole.and_then(|whole| self.insert(op, whole, tensors(operands)?, types?, into)))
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
