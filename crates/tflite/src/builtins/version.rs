//! What calls for a later version of an operator.
//!
//! A runtime refuses a version that it does not know. So the lowest that is right lets the most runtimes load a file,
//! and those that would get it wrong say so.

use tensmith_ir::{DType, ElementType, Module, Op, Shape, Value};

/// A property of one use of an operator.
pub enum Need {
    Always,
    /// That operand is stored as that type.
    Operand(usize, DType),
    /// The first result is stored as that type.
    Gives(DType),
    /// The first operand is of that type, and not quantized.
    Plain(DType),
    /// Floats go in and come out, but the second operand is `int8`.
    Hybrid,
    /// An operand or a result has a scale for each channel.
    PerChannel,
    /// The first operand has more axes than this.
    RankAbove(usize),
    /// That field of the options differs from the schema's default.
    Sets(&'static str),
    Both(&'static Need, &'static Need),
    When(fn(&Usage) -> bool),
}

/// One use of an operator.
pub struct Usage<'a> {
    pub module: &'a Module,
    pub op: &'a Op,
    /// The fields of the options that differ from the schema's defaults.
    pub set_fields: &'a [&'static str],
}

impl Need {
    /// Floats go in, and the second operand is `int4`.
    pub const HYBRID_INT4: Self = Self::Both(&Self::Plain(DType::F32), &Self::Operand(1, DType::I4));

    pub fn holds(&self, usage: &Usage) -> bool {
        let (operands, results) = (usage.op.operands(), usage.op.results());
        match *self {
            Self::Always => true,
            Self::Operand(index, dtype) => usage.element(operands.get(index)).storage() == Some(dtype),
            Self::Gives(dtype) => usage.element(results.first()).storage() == Some(dtype),
            Self::Plain(dtype) => usage.element(operands.first()).plain() == Some(dtype),
            Self::Hybrid => Self::Plain(DType::F32).holds(usage) && Self::Operand(1, DType::I8).holds(usage),
            Self::PerChannel => (operands.iter().chain(results))
                .any(|value| usage.element(Some(value)).quantized().is_some_and(|quant| quant.scales.len() > 1)),
            Self::RankAbove(rank) => usage.shape(0).is_some_and(|shape| shape.rank() > rank),
            Self::Sets(field) => usage.set_fields.contains(&field),
            Self::Both(first, second) => first.holds(usage) && second.holds(usage),
            Self::When(test) => test(usage),
        }
    }
}

impl Usage<'_> {
    fn element(&self, value: Option<&Value>) -> &ElementType {
        value.and_then(|&value| self.module.ty(value).element()).unwrap_or(&ElementType::Unknown)
    }

    fn shape(&self, operand: usize) -> Option<&Shape> {
        Some(&self.module.tensor_type(*self.op.operands().get(operand)?)?.shape)
    }
}

pub fn broadcasts_beyond_4d(usage: &Usage) -> bool {
    usage.shape(0).zip(usage.shape(1)).is_some_and(|(a, b)| a.rank().max(b.rank()) > 4 && !a.same(b))
}

pub fn is_not_4d(usage: &Usage) -> bool {
    usage.shape(0).is_some_and(|shape| shape.rank() != 4)
}

pub fn takes_numbers(usage: &Usage) -> bool {
    !Need::Plain(DType::Bool).holds(usage)
}

/// Whether a convolution's filter sees only some of the input's channels.
pub fn is_grouped(usage: &Usage) -> bool {
    let channels = |operand| usage.shape(operand)?.last()?.fixed();
    channels(0).zip(channels(1)).is_some_and(|(input, filter)| input != filter)
}

/// Whether a transposed convolution has its fourth operand.
pub fn has_bias(usage: &Usage) -> bool {
    usage.shape(3).is_some()
}

/// Whether a quantized product is rescaled by 1 or more.
pub fn scales_up(usage: &Usage) -> bool {
    let values = usage.op.operands().iter().chain(usage.op.results());
    let scales: Vec<_> = values.filter_map(|value| usage.element(Some(value)).quantized()?.scales.first()).collect();
    matches!(scales[..], [lhs, rhs, result] if lhs * rhs >= *result)
}
