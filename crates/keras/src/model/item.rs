//! The Python values that a layer is configured and called with.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;
use std::rc::Rc;

use smol_str::SmolStr;
use tensmith_ir::{DType, Tensor, Value};

/// Sorted by key, which is the order in which Keras flattens one.
pub type Dict = BTreeMap<SmolStr, Item>;

/// A Python value.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Item {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    Real(f64),
    Text(SmolStr),
    /// A list or a tuple.
    List(Vec<Item>),
    /// A dictionary, an object, or a slice, which has a `start`, a `stop` and a `step`.
    Dict(Dict),
    Ellipsis,
    /// A constant with a type of its own.
    Array(Tensor),
    /// Another layer's output, as the file names it.
    Link(Link),
    /// Such an output, once that layer is lowered.
    Flow(Flow),
}

/// One output of one call of a layer.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub layer: SmolStr,
    pub call: usize,
    pub output: usize,
}

/// A tensor on its way between layers. As in Keras, the mask hangs on the tensor, so all that hold it see a change.
#[derive(Clone, Debug, PartialEq)]
pub struct Flow {
    pub value: Value,
    pub mask: Rc<Cell<Option<Value>>>,
}

impl Flow {
    pub fn new(value: Value, mask: Option<Value>) -> Self {
        Self { value, mask: Rc::new(Cell::new(mask)) }
    }
}

impl Item {
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_link(&self) -> Option<&Link> {
        if let Self::Link(link) = self { Some(link) } else { None }
    }

    /// The entries of a list. `None` has none, and anything else is its own only entry.
    pub fn entries(&self) -> &[Self] {
        match self {
            Self::None => &[],
            Self::List(entries) => entries,
            _ => std::slice::from_ref(self),
        }
    }

    /// All that is neither a list nor a dictionary, at any depth.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::List(entries) => entries.iter().flat_map(Self::leaves).collect(),
            Self::Dict(entries) => entries.values().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    /// Whether it holds anything that has an element type of its own.
    pub fn has_tensors(&self) -> bool {
        self.leaves().iter().any(|leaf| matches!(leaf, Self::Flow(_) | Self::Array(_)))
    }

    /// A copy in which each outermost part that `change` answers for is replaced.
    pub fn replacing(&self, change: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        change(self).unwrap_or_else(|| match self {
            Self::List(entries) => Self::List(entries.iter().map(|entry| entry.replacing(change)).collect()),
            Self::Dict(entries) => {
                Self::Dict(entries.iter().map(|(key, entry)| (key.clone(), entry.replacing(change))).collect())
            }
            _ => self.clone(),
        })
    }

    /// The type that Keras gives a number, or nested lists of them.
    pub fn natural_dtype(&self) -> DType {
        let dtype = |leaf: &Self| match leaf {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::I32,
            _ => DType::F32,
        };
        self.leaves().into_iter().map(dtype).max().unwrap_or(DType::I32)
    }

    /// A number or a string, or evenly nested lists of them, as a tensor.
    pub fn to_tensor(&self, dtype: DType) -> Option<Tensor> {
        let leaves = self.leaves().into_iter();
        let shape = self.shape()?;
        if dtype == DType::String {
            let bytes = |leaf: &Self| Some(leaf.as_text()?.as_bytes().to_vec().into());
            Some(Tensor::from_strings(&shape, leaves.map(bytes).collect::<Option<_>>()?))
        } else if dtype.is_integer() {
            let ints: Vec<i64> = leaves.map(i64::from_item).collect::<Option<_>>()?;
            Some(Tensor::from_ints(dtype, &shape, ints.into_iter().map(i128::from)))
        } else {
            Some(Tensor::from_reals(dtype, &shape, leaves.map(f64::from_item).collect::<Option<Vec<_>>>()?))
        }
    }

    fn shape(&self) -> Option<Vec<usize>> {
        let Self::List(entries) = self else { return (!matches!(self, Self::Dict(_))).then(Vec::new) };
        let inner = entries.first().map_or(Some(Vec::new()), Self::shape)?;
        let is_even = entries.iter().skip(1).all(|entry| entry.shape().as_ref() == Some(&inner));
        is_even.then(|| [vec![entries.len()], inner].concat())
    }
}

/// A dictionary's entry, or `None`.
impl Index<&str> for Item {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        let Self::Dict(entries) = self else { return &Self::None };
        entries.get(key).unwrap_or(&Self::None)
    }
}

/// Much as Python would print it.
impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Self::Int(int) => int.fmt(f),
            Self::Real(real) => real.fmt(f),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::List(entries) if entries.len() <= 8 => {
                write!(f, "[{}]", entries.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::List(_) => f.write_str("[...]"),
            Self::Dict(_) => f.write_str("{...}"),
            Self::Ellipsis => f.write_str("..."),
            Self::Array(_) | Self::Link(_) | Self::Flow(_) => f.write_str("<tensor>"),
        }
    }
}

/// What an option can be read as.
pub trait FromItem: Sized {
    fn from_item(item: &Item) -> Option<Self>;
}

impl FromItem for bool {
    fn from_item(item: &Item) -> Option<Self> {
        i64::from_item(item).map(|int| int != 0)
    }
}

impl FromItem for i64 {
    fn from_item(item: &Item) -> Option<Self> {
        match item {
            Item::Int(int) => Some(*int),
            _ => f64::from_item(item).filter(|real| real.fract() == 0.0).map(|real| real as i64),
        }
    }
}

impl FromItem for i32 {
    fn from_item(item: &Item) -> Option<Self> {
        i64::from_item(item)?.try_into().ok()
    }
}

impl FromItem for usize {
    fn from_item(item: &Item) -> Option<Self> {
        i32::from_item(item)?.try_into().ok()
    }
}

impl FromItem for f64 {
    fn from_item(item: &Item) -> Option<Self> {
        match item {
            Item::Bool(flag) => Some(u8::from(*flag).into()),
            Item::Int(int) => Some(*int as f64),
            Item::Real(real) => Some(*real),
            Item::Array(array) if array.count() == 1 && array.dtype() != DType::String => Some(array.to_reals()[0]),
            _ => None,
        }
    }
}

impl FromItem for SmolStr {
    fn from_item(item: &Item) -> Option<Self> {
        item.as_text().map(Self::from)
    }
}

impl FromItem for DType {
    fn from_item(item: &Item) -> Option<Self> {
        use DType::*;
        let all = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128, String];
        all.into_iter().find(|dtype| item.as_text() == Some(&dtype.to_string()))
    }
}

impl<T: FromItem> FromItem for Option<T> {
    fn from_item(item: &Item) -> Option<Self> {
        if *item == Item::None { Some(None) } else { T::from_item(item).map(Some) }
    }
}

/// From a list, or from its only entry.
impl<T: FromItem> FromItem for Vec<T> {
    fn from_item(item: &Item) -> Option<Self> {
        match item {
            Item::None => None,
            Item::Array(array) if array.shape().len() == 1 => {
                (0..array.count()).map(|index| T::from_item(&Item::Array(array.element(index)))).collect()
            }
            _ => item.entries().iter().map(T::from_item).collect(),
        }
    }
}
