//! A `tf` op as a formula sees it.

use std::ops::Deref;

use tensmith_ir::view::AttributeValue;
use tensmith_ir::{Attribute, Op, OpResult, SmolStr, Value, op_error};
use tensmith_ops::{Graph, Term};

/// The attributes of a `tf` op.
#[derive(Clone, Copy)]
pub struct Attrs<'a>(pub &'a Op);

impl<'a> Attrs<'a> {
    /// The op's name, without `tf.`.
    pub fn name(self) -> &'a str {
        self.0.name().strip_prefix("tf.").unwrap_or_default()
    }

    /// An attribute that has no default.
    pub fn attr<A: AttributeValue>(self, name: &str) -> OpResult<A> {
        self.optional(name)?.ok_or_else(|| op_error!("it has no `{name}`"))
    }

    /// An attribute with its default, which a file leaves out.
    pub fn attr_or<A: AttributeValue>(self, name: &str, default: A) -> OpResult<A> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// An attribute that may be absent.
    pub fn optional<A: AttributeValue>(self, name: &str) -> OpResult<Option<A>> {
        let parse =
            |found| A::from_attribute(found).ok_or_else(|| op_error!("this value of `{name}` is not supported"));
        self.0.attributes().get(name).map(parse).transpose()
    }

    /// A flag that is off by default.
    pub fn flag(self, name: &str) -> OpResult<bool> {
        self.attr_or(name, false)
    }

    /// A float attribute with its default.
    pub fn real_or(self, name: &str, default: f32) -> OpResult<f64> {
        self.attr_or(name, default).map(f64::from)
    }

    /// A string attribute with its default.
    pub fn text_or(self, name: &str, default: &'static str) -> OpResult<SmolStr> {
        self.attr_or(name, SmolStr::new_static(default))
    }

    /// An attribute that holds a serialized message.
    pub fn message<M: prost::Message + Default>(self, name: &str) -> OpResult<M> {
        let bytes = self.0.attributes().get(name).and_then(Attribute::as_bytes);
        let bytes = bytes.ok_or_else(|| op_error!("it has no `{name}`"))?;
        M::decode(bytes).map_err(|_| op_error!("its `{name}` is damaged"))
    }

    /// Whether `data_format` puts the channels ahead of the spatial axes.
    pub fn is_channels_first(self) -> OpResult<bool> {
        match self.text_or("data_format", "NHWC")?.as_str() {
            "NHWC" | "NDHWC" | "CHANNELS_LAST" => Ok(false),
            "NCHW" | "NCDHW" | "CHANNELS_FIRST" => Ok(true),
            other => Err(op_error!("the data format {other} is not supported")),
        }
    }
}

/// An op's attributes, and its operands as terms.
#[derive(Clone, Copy)]
pub struct Call<'f> {
    pub attrs: Attrs<'f>,
    pub graph: Graph<'f>,
    pub values: &'f [Value],
}

impl<'f> Call<'f> {
    pub fn operands(self) -> Vec<Term<'f>> {
        self.values.iter().map(|&value| self.graph.term(value)).collect()
    }

    /// The operands, of which there must be `N`.
    pub fn inputs<const N: usize>(self) -> OpResult<[Term<'f>; N]> {
        self.operands().try_into().map_err(|_| op_error!("it has {} operands, not {N}", self.values.len()))
    }

    /// The first `N` operands, for an op whose later versions have more.
    pub fn leading<const N: usize>(self) -> OpResult<[Term<'f>; N]> {
        Self { values: &self.values[..N.min(self.values.len())], ..self }.inputs()
    }

    /// An operand that only some versions of the op have.
    pub fn operand(self, index: usize) -> Option<Term<'f>> {
        self.values.get(index).map(|&value| self.graph.term(value))
    }
}

impl<'f> Deref for Call<'f> {
    type Target = Attrs<'f>;

    fn deref(&self) -> &Attrs<'f> {
        &self.attrs
    }
}

/// The integers of an operand that must be constant, which is called `what`.
pub fn known_ints(term: Term, what: &str) -> OpResult<Vec<i64>> {
    term.graph.ask(|cx| cx.ints(term.value).ok_or_else(|| op_error!("its {what} must be constant")))
}

/// The one integer of an operand that must be constant, which is called `what`.
pub fn known_int(term: Term, what: &str) -> OpResult<i32> {
    let known = term.known_int().and_then(|int| int.try_into().ok());
    known.ok_or_else(|| op_error!("its {what} must be one constant integer"))
}

/// The size of an axis that ops are emitted for one by one, so that it must be fixed and at most `limit`.
pub fn unrolled_size(term: Term, axis: i32, what: &str, limit: usize) -> OpResult<usize> {
    let size = term.shape()?[term.axis(axis)?];
    let fitting = size.fixed().map(|size| size as usize).filter(|size| (1..=limit).contains(size));
    fitting.ok_or_else(|| op_error!("its {what} is {size}, but must be fixed, and from 1 to {limit}"))
}
