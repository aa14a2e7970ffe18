//! The types of values.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smol_str::SmolStr;

use crate::{DType, Dim, Shape};

/// The type of a value, or a type held in an attribute.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A tensor of known rank. Core ops take no other kind.
    Tensor(TensorType),
    /// A tensor of unknown rank.
    Unranked(ElementType),
    /// A bare element, such as `f32`.
    Scalar(ElementType),
    /// The type of an operand that is left out.
    None,
    /// A function's arguments and results.
    Function(Arc<FunctionType>),
    /// A type that only its dialect understands, as MLIR spells it.
    Opaque(SmolStr),
}

/// The element type and shape of a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct TensorType {
    pub element: ElementType,
    pub shape: Shape,
}

/// What a tensor's elements are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ElementType {
    /// Plain numbers, booleans or strings.
    Plain(DType),
    /// Integers that stand for real numbers.
    Quantized(Arc<QuantType>),
    /// A handle to state, with the type of the tensor behind it if that is known.
    Resource(Option<Arc<TensorType>>),
    /// An element that only its dialect understands, as MLIR spells it.
    Opaque(SmolStr),
    /// Not inferred yet.
    Unknown,
}

/// Uniform quantization: `real = scale * (stored - zero_point)`.
#[derive(Clone, Debug)]
pub struct QuantType {
    /// The integer type that is stored.
    pub storage: DType,
    /// The least and greatest stored value, which may be narrower than the storage type's.
    pub range: (i64, i64),
    /// The float type that the integers stand for.
    pub expressed: DType,
    /// The axis that `scales` and `zero_points` run along, or `None` if each holds one entry for the whole tensor.
    pub axis: Option<usize>,
    /// How each row of a matrix is cut further, into blocks that have an entry each. `axis` is then 0.
    pub blocks: Option<Blocks>,
    /// The size of a step.
    pub scales: Vec<f64>,
    /// The stored value that stands for zero.
    pub zero_points: Vec<i64>,
}

/// Runs of equal length along the rows of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blocks {
    /// The number of elements in each.
    pub size: usize,
    /// How many make a row.
    pub per_row: usize,
}

/// The arguments and results of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct FunctionType {
    pub inputs: Vec<Type>,
    pub results: Vec<Type>,
}

impl Type {
    /// A tensor of which nothing is known yet.
    pub const UNKNOWN: Self = Self::Unranked(ElementType::Unknown);

    /// The tensor type, if this is a tensor of known rank.
    pub fn as_tensor(&self) -> Option<&TensorType> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The element type of a tensor or a scalar.
    pub fn element(&self) -> Option<&ElementType> {
        match self {
            Self::Tensor(TensorType { element, .. }) | Self::Unranked(element) | Self::Scalar(element) => Some(element),
            _ => None,
        }
    }

    /// This declared type made as exact as `inferred` allows, or `None` if they contradict each other.
    ///
    /// Quantization parameters are chosen rather than inferred, so the declared ones stay.
    pub fn refined_by(&self, inferred: &TensorType) -> Option<TensorType> {
        let element = match (self.element()?, &inferred.element) {
            (ElementType::Unknown, found) | (ElementType::Resource(None), found @ ElementType::Resource(_)) => found,
            (declared @ ElementType::Resource(_), ElementType::Resource(_))
            | (declared @ ElementType::Quantized(_), _)
            | (declared, ElementType::Quantized(_)) => declared,
            (declared, found) => (declared == found).then_some(declared)?,
        };
        let shape = match self {
            Self::Tensor(declared) => inferred.shape.unify(&declared.shape)?,
            _ => inferred.shape.clone(),
        };
        Some(TensorType { element: element.clone(), shape })
    }

    /// This type as another function sees it: symbols mean something only within their own.
    pub fn without_symbols(&self) -> Self {
        let Self::Tensor(tensor) = self else { return self.clone() };
        tensor.with_shape(tensor.shape.iter().map(|dim| dim.map(Some)).collect::<Shape>()).into()
    }
}

impl TensorType {
    /// A tensor type.
    pub fn new(element: impl Into<ElementType>, shape: impl Into<Shape>) -> Self {
        Self { element: element.into(), shape: shape.into() }
    }

    /// The same elements in another shape.
    pub fn with_shape(&self, shape: impl Into<Shape>) -> Self {
        Self::new(self.element.clone(), shape)
    }

    /// What is known of a tensor that may be either, or `None` if the elements or the ranks differ.
    pub fn join(&self, other: &Self) -> Option<Self> {
        (self.element == other.element).then_some(self.with_shape(self.shape.join(&other.shape)?))
    }

    /// This type with a new symbol, counted by `next`, for each size that is not known.
    pub fn with_fresh_symbols(&self, next: &mut u32) -> Self {
        let mut named = self.clone();
        for dim in named.shape.iter_mut().filter(|dim| dim.fixed().is_none()) {
            *dim = Dim::Symbol(*next);
            *next += 1;
        }
        named
    }
}

impl ElementType {
    /// The type, if the elements are plain.
    pub fn plain(&self) -> Option<DType> {
        match self {
            Self::Plain(dtype) => Some(*dtype),
            _ => None,
        }
    }

    /// How plain or quantized elements are stored.
    pub fn storage(&self) -> Option<DType> {
        self.plain().or(self.quantized().map(|quant| quant.storage))
    }

    /// The parameters, if the elements are quantized.
    pub fn quantized(&self) -> Option<&QuantType> {
        match self {
            Self::Quantized(quant) => Some(quant),
            _ => None,
        }
    }
}

impl QuantType {
    /// All the values of an integer type, which stand for `float32`.
    pub fn new(storage: DType, axis: Option<usize>, scales: Vec<f64>, zero_points: Vec<i64>) -> Self {
        let (least, greatest) = storage.integer_range().expect("the storage is an integer type");
        let range = (least as i64, greatest as i64);
        Self { storage, range, expressed: DType::F32, axis, blocks: None, scales, zero_points }
    }

    /// Symmetric steps for each block of a matrix, in row-major order.
    pub fn blockwise(storage: DType, blocks: Blocks, scales: Vec<f64>) -> Self {
        let zero_points = vec![0; scales.len()];
        Self { blocks: Some(blocks), ..Self::new(storage, Some(0), scales, zero_points) }
    }

    /// How many elements in a row-major tensor of `shape` share a step before the next entry applies, if the entries
    /// fit that shape. After the last entry, the first applies again.
    pub fn run_length(&self, shape: &[usize]) -> Option<usize> {
        let (entries, run) = match (self.axis, self.blocks, shape) {
            (None, None, _) => (1, shape.iter().product()),
            (Some(axis), None, _) => (*shape.get(axis)?, shape[axis + 1..].iter().product()),
            (Some(0), Some(Blocks { size, per_row }), &[rows, depth]) if size.checked_mul(per_row) == Some(depth) => {
                (rows.checked_mul(per_row)?, size)
            }
            _ => return None,
        };
        (self.scales.len() == entries && self.zero_points.len() == entries).then_some(run)
    }

    fn key(&self) -> impl Eq + Hash {
        let scales: Vec<u64> = self.scales.iter().map(|scale| scale.to_bits()).collect();
        (self.storage, self.range, self.expressed, self.axis, self.blocks, scales, &self.zero_points)
    }
}

impl PartialEq for QuantType {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for QuantType {}

impl Hash for QuantType {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl From<DType> for ElementType {
    fn from(dtype: DType) -> Self {
        Self::Plain(dtype)
    }
}

impl From<TensorType> for Type {
    fn from(tensor: TensorType) -> Self {
        Self::Tensor(tensor)
    }
}

/// For messages, as in `float32[1, ?, 3]`.
impl std::fmt::Display for TensorType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.element {
            ElementType::Plain(dtype) => write!(f, "{dtype}"),
            ElementType::Quantized(quant) => write!(f, "quantized {}", quant.storage),
            ElementType::Resource(_) => write!(f, "resource"),
            ElementType::Opaque(name) => write!(f, "{name}"),
            ElementType::Unknown => write!(f, "unknown"),
        }?;
        self.shape.fmt(f)
    }
}
