//! The compile-time parameters of ops.

use std::sync::Arc;

use bytes::Bytes;
use smol_str::SmolStr;

use crate::{DType, Shape, Tensor, Type};

/// The most elements of a constant that is read as a list. A splat can claim any number.
const MAX_INTS: usize = 1 << 16;

/// A compile-time parameter. Cloning one is cheap, and equal ones hash alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    /// Present, with no value.
    Unit,
    /// True or false.
    Bool(bool),
    /// An integer and its type.
    Int(i64, DType),
    /// The bits of an `f64`, and the type that it came from. See [`Attribute::float`].
    Float(u64, DType),
    /// Text.
    String(SmolStr),
    /// A string that is not UTF-8.
    Bytes(Bytes),
    /// A type.
    Type(Arc<Type>),
    /// A shape, or `None` for an unknown rank.
    Shape(Option<Arc<Shape>>),
    /// The name of a function of the module.
    Symbol(SmolStr),
    /// Attributes in order.
    List(Arc<[Attribute]>),
    /// Integers or booleans of one type.
    Array(DType, Arc<[i64]>),
    /// Attributes by name.
    Dict(Attributes),
    /// A handle to a constant, whose bytes lie outside the IR.
    Dense(Tensor),
    /// An attribute that only its dialect understands, as MLIR spells it.
    Opaque(SmolStr),
}

impl Attribute {
    /// A float attribute.
    pub fn float(value: f64, dtype: DType) -> Self {
        Self::Float(value.to_bits(), dtype)
    }

    /// A string attribute: text if `bytes` are UTF-8, and otherwise the bytes themselves.
    pub fn string(bytes: Bytes) -> Self {
        match str::from_utf8(&bytes) {
            Ok(text) => Self::String(text.into()),
            Err(_) => Self::Bytes(bytes),
        }
    }

    /// The value of a boolean.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    /// The value of an integer.
    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(value, _) = self { Some(*value) } else { None }
    }

    /// The value of a float.
    pub fn as_float(&self) -> Option<f64> {
        if let Self::Float(bits, _) = self { Some(f64::from_bits(*bits)) } else { None }
    }

    /// The text of a string, or the name of a symbol.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) | Self::Symbol(text) = self { Some(text) } else { None }
    }

    /// The bytes of a [string](Self::string), whether or not they are text.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { self.as_str().map(str::as_bytes) }
    }

    /// The type that it holds.
    pub fn as_type(&self) -> Option<&Type> {
        if let Self::Type(ty) = self { Some(ty) } else { None }
    }

    /// The entries of a list.
    pub fn as_list(&self) -> Option<&[Attribute]> {
        if let Self::List(entries) = self { Some(entries) } else { None }
    }

    /// Integers or booleans, in whichever of its three ways MLIR spells them: an array, a list or a short constant.
    pub fn as_ints(&self) -> Option<Vec<i64>> {
        match self {
            Self::Array(_, ints) => Some(ints.to_vec()),
            Self::List(entries) => entries.iter().map(Self::as_int).collect(),
            Self::Dense(tensor) if tensor.dtype() != DType::String && tensor.count() <= MAX_INTS => {
                Some(tensor.to_i64s())
            }
            _ => None,
        }
    }

    /// The entries of a dictionary.
    pub fn as_dict(&self) -> Option<&Attributes> {
        if let Self::Dict(entries) = self { Some(entries) } else { None }
    }

    /// The constant that it holds.
    pub fn as_tensor(&self) -> Option<&Tensor> {
        if let Self::Dense(tensor) = self { Some(tensor) } else { None }
    }
}

/// Attributes by name, in the order of their names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes(Vec<(SmolStr, Attribute)>);

impl Attributes {
    /// None at all.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// The attribute of that name.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.position(name).ok().map(|at| &self.0[at].1)
    }

    /// Adds an attribute, or replaces the one of that name.
    pub fn set(&mut self, name: impl Into<SmolStr>, attribute: Attribute) {
        let name = name.into();
        match self.position(&name) {
            Ok(at) => self.0[at].1 = attribute,
            Err(at) => self.0.insert(at, (name, attribute)),
        }
    }

    /// Takes out the attribute of that name.
    pub fn remove(&mut self, name: &str) -> Option<Attribute> {
        self.position(name).ok().map(|at| self.0.remove(at).1)
    }

    /// Each name and attribute.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attribute)> {
        self.0.iter().map(|(name, attribute)| (name.as_str(), attribute))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(key, _)| key.as_str().cmp(name))
    }
}

impl<Name: Into<SmolStr>> FromIterator<(Name, Attribute)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (Name, Attribute)>>(entries: I) -> Self {
        let mut attributes = Self::default();
        for (name, attribute) in entries {
            attributes.set(name, attribute);
        }
        attributes
    }
}
