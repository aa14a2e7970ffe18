//! Tensors: the constants of a model, and the values that evaluating it gives.
//!
//! A tensor is a view of shared bytes, which may be mapped from a file and need not be aligned. Transposing, slicing,
//! broadcasting and scaling only describe the result, so a weight's bytes are first touched where they are written out.

mod copy;
mod layout;
mod numbers;
mod spill;

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;
pub use layout::Layout;
pub use numbers::{Element, truncated};

use crate::{DType, OpResult, TensorType, ensure};

/// A tensor up to this size is hashed whole.
const HASHED_WHOLE: usize = 4096;
/// How many elements of a larger one are hashed.
const HASHED_SAMPLES: usize = 32;

/// How many elements are compared at a time, since a view may have to be copied for that.
const COMPARED: usize = 1 << 20;

/// An immutable n-dimensional array. Cloning it is cheap. Two are equal if their types, shapes and bits are.
#[derive(Clone)]
pub struct Tensor(Arc<View>);

#[derive(Clone)]
struct View {
    dtype: DType,
    storage: Bytes,
    layout: Layout,
    /// What each stored `f32` is yet to be multiplied by, in order.
    scales: Vec<(Arc<[f32]>, Layout)>,
    /// What the elements of a string tensor index, so that moving strings is moving numbers.
    strings: Option<Arc<[Bytes]>>,
}

/// Making.
impl Tensor {
    /// A tensor of little-endian, row-major `bytes`, which are not copied.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Bytes) -> OpResult<Self> {
        ensure!(dtype != DType::String, "strings have no fixed width");
        let fits = Layout::dense(shape).count().checked_mul(dtype.width()) == Some(bytes.len());
        ensure!(fits, "{} bytes do not make a {dtype} tensor of shape {shape:?}", bytes.len());
        Ok(Self::dense(dtype, shape, bytes, None))
    }

    /// A tensor as MLIR stores it: the bytes of all elements, or of one that repeats. Booleans may be packed as bits.
    pub fn from_mlir_bytes(dtype: DType, shape: &[usize], mut bytes: Bytes) -> OpResult<Self> {
        ensure!(Self::can_have(shape), "this shape has too many elements");
        let count = Layout::dense(shape).count();
        match dtype {
            DType::Bool if bytes.len() == count.div_ceil(8) => {
                bytes = (0..count).map(|index| bytes[index / 8] >> (index % 8) & 1).collect();
            }
            DType::Bool => bytes = bytes.iter().map(|&byte| u8::from(byte != 0)).collect(),
            DType::I4 => bytes = bytes.iter().map(|&byte| ((byte << 4) as i8 >> 4) as u8).collect(),
            _ => {}
        }
        let (found, needed) = (bytes.len(), count * dtype.width());
        ensure!(found == needed || found == dtype.width(), "this has {found} bytes, but its type needs {needed}");
        Ok(if found == needed {
            Self::from_bytes(dtype, shape, bytes)?
        } else {
            Self::from_bytes(dtype, &[], bytes)?.broadcast(shape)
        })
    }

    /// Whether a shape is small enough that arithmetic on its sizes cannot overflow. A splat can claim any.
    pub fn can_have(shape: &[usize]) -> bool {
        shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size.max(1))) <= 1 << 40
    }

    /// A tensor of row-major `values`, of which there must be as many as `shape` has elements.
    pub fn from_vec<T: Element>(shape: &[usize], values: Vec<T>) -> Self {
        Self::dense(T::DTYPE, shape, owned(values), None)
    }

    /// Weights whose row-major bytes `fill` writes. Those of a huge model are kept in temporary files.
    pub fn weights(dtype: DType, shape: &[usize], fill: impl FnOnce(&mut [u8])) -> Self {
        Self::dense(dtype, shape, spill::filled(Layout::dense(shape).count() * dtype.width(), fill), None)
    }

    /// A tensor with one axis.
    pub fn vector<T: Element>(values: impl IntoIterator<Item = T>) -> Self {
        let values: Vec<T> = values.into_iter().collect();
        Self::from_vec(&[values.len()], values)
    }

    /// A tensor with no axes.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::from_vec(&[], vec![value])
    }

    /// A tensor of row-major strings.
    pub fn from_strings(shape: &[usize], strings: Vec<Bytes>) -> Self {
        Self::dense(DType::String, shape, owned((0..strings.len() as u32).collect()), Some(strings.into()))
    }

    /// Zeros, falses or empty strings, of which one is stored.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Self {
        let strings = (dtype == DType::String).then(|| [Bytes::new()].into());
        Self::dense(dtype, &[], Bytes::from_static(&[0; 16][..dtype.width()]), strings).broadcast(shape)
    }

    fn dense(dtype: DType, shape: &[usize], storage: Bytes, strings: Option<Arc<[Bytes]>>) -> Self {
        let layout = Layout::dense(shape);
        assert_eq!(layout.count() * dtype.width(), storage.len(), "the data does not fit the shape {shape:?}");
        Self(Arc::new(View { dtype, storage, layout, scales: Vec::new(), strings }))
    }

    /// A tensor of numbers whose row-major bytes `fill` writes. They are aligned for any element.
    pub fn written(dtype: DType, shape: &[usize], fill: impl FnOnce(&mut [u8])) -> Self {
        Self::dense(dtype, shape, aligned(dtype, shape, fill), None)
    }

    /// A tensor with elements like this one's, whose bytes `fill` writes.
    fn like(&self, shape: &[usize], fill: impl FnOnce(&mut [u8])) -> Self {
        Self::dense(self.dtype(), shape, aligned(self.dtype(), shape, fill), self.0.strings.clone())
    }
}

/// Reading.
impl Tensor {
    /// How the elements are stored.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.layout.shape
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.0.layout.count()
    }

    /// The number of bytes that the elements take side by side.
    pub fn byte_len(&self) -> usize {
        self.count().saturating_mul(self.dtype().width())
    }

    /// The type of a value that is this tensor.
    pub fn ty(&self) -> TensorType {
        TensorType::new(self.dtype(), self.shape())
    }

    /// The stored bytes and where the elements lie in them, unless they are yet to be scaled.
    pub fn strided(&self) -> Option<(&[u8], &Layout)> {
        self.0.scales.is_empty().then_some((&self.0.storage, &self.0.layout))
    }

    /// The row-major bytes, if they are stored so.
    pub fn dense_bytes(&self) -> Option<&[u8]> {
        let (storage, layout) = self.strided().filter(|(_, layout)| layout.is_dense())?;
        Some(if self.count() == 0 { &[] } else { &storage[layout.offset * self.dtype().width()..][..self.byte_len()] })
    }

    /// Writes the row-major bytes to `out`, which must be [`byte_len`](Self::byte_len) long.
    pub fn write_bytes(&self, out: &mut [u8]) {
        assert_eq!(out.len(), self.byte_len(), "the buffer does not fit the tensor");
        self.0.layout.copy(self.dtype().width(), &self.0.storage, out);
        for (factors, layout) in &self.0.scales {
            copy::scale(layout, factors, out);
        }
    }

    /// The row-major bytes.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        self.elements()
    }

    /// The row-major elements, which must be of type `T`. They are borrowed where they are stored so, and aligned.
    pub fn values<T: Element>(&self) -> Cow<'_, [T]> {
        assert_eq!(self.dtype(), T::DTYPE, "the tensor has another element type");
        self.elements()
    }

    /// The row-major elements of a string tensor.
    pub fn strings(&self) -> Vec<Bytes> {
        let table = self.0.strings.as_ref().expect("the tensor holds strings");
        self.elements::<u32>().iter().map(|&index| table[index as usize].clone()).collect()
    }

    fn elements<T: bytemuck::Pod>(&self) -> Cow<'_, [T]> {
        if let Some(Ok(stored)) = self.dense_bytes().map(bytemuck::try_cast_slice) {
            return Cow::Borrowed(stored);
        }
        let mut elements = bytemuck::zeroed_vec(self.byte_len() / size_of::<T>());
        self.write_bytes(bytemuck::cast_slice_mut(&mut elements));
        Cow::Owned(elements)
    }

    /// The first element as a scalar, if all elements have its bits.
    pub fn splat(&self) -> Option<Self> {
        let first = (self.count() > 0).then(|| self.element(0))?;
        let repeats = self.strided().is_some_and(|(_, layout)| layout.coalesced().strides[..] == [0]);
        // The last element tells most weights from a splat without reading the rest.
        (repeats || (self.element(self.count() - 1) == first && first.broadcast(self.shape()) == *self))
            .then_some(first)
    }

    /// The element that is `index`th in row-major order, as a scalar.
    pub fn element(&self, index: usize) -> Self {
        self.viewed(|layout| Layout { offset: layout.position(index), ..Layout::dense(&[]) })
    }
}

/// Views. Each takes time in proportion to the rank alone, unless it says otherwise.
impl Tensor {
    /// Axis `i` of the result is axis `order[i]` of this tensor.
    pub fn permuted(&self, order: &[usize]) -> Self {
        self.viewed(|layout| layout.permuted(order))
    }

    /// `len` indices of one axis, from `start` on, `step` apart.
    pub fn sliced(&self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        self.viewed(|layout| layout.sliced(axis, start, len, step))
    }

    /// Repeated to `shape`, by NumPy's rules.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        self.viewed(|layout| layout.broadcast(shape))
    }

    /// The same elements in another shape. They are copied if strides cannot describe that.
    pub fn reshaped(&self, shape: &[usize]) -> Self {
        assert_eq!(self.count(), Layout::dense(shape).count(), "cannot reshape {:?} to {shape:?}", self.shape());
        let mut layouts = self.0.scales.iter().map(|(_, layout)| layout).chain([&self.0.layout]);
        if layouts.all(|layout| layout.reshaped(shape).is_some()) {
            self.viewed(|layout| layout.reshaped(shape).expect("it was checked"))
        } else {
            self.like(shape, |out| self.write_bytes(out))
        }
    }

    /// This `f32` tensor times `factors`, which broadcast to its shape and are read now.
    pub fn scaled(&self, factors: &Self) -> Self {
        assert_eq!(self.dtype(), DType::F32, "only f32 is scaled lazily");
        let mut view = View::clone(&self.0);
        view.scales.push((factors.values::<f32>().into(), Layout::dense(factors.shape()).broadcast(self.shape())));
        Self(Arc::new(view))
    }

    /// Views that hold the elements in order, each of at most `limit` elements.
    pub fn pieces(&self, limit: usize) -> Vec<Self> {
        let Some(axis) = self.shape().iter().position(|&size| size > 1).filter(|_| self.count() > limit) else {
            return vec![self.clone()];
        };
        let size = self.shape()[axis];
        let step = (limit / (self.count() / size)).max(1);
        (0..size).step_by(step).flat_map(|at| self.sliced(axis, at, step.min(size - at), 1).pieces(limit)).collect()
    }

    fn viewed(&self, change: impl Fn(&Layout) -> Layout) -> Self {
        let View { dtype, storage, layout, scales, strings } = &*self.0;
        let scales = scales.iter().map(|(factors, layout)| (factors.clone(), change(layout))).collect();
        let (storage, strings) = (storage.clone(), strings.clone());
        Self(Arc::new(View { dtype: *dtype, storage, layout: change(layout), scales, strings }))
    }
}

/// Copies.
impl Tensor {
    /// This tensor with its elements stored in row-major order.
    pub fn materialized(&self) -> Self {
        if self.dense_bytes().is_some() { self.clone() } else { self.like(self.shape(), |out| self.write_bytes(out)) }
    }

    /// A tensor of `shape`, made of runs of `run` elements of this one that begin at the row-major indices `starts`.
    pub fn take(&self, starts: impl IntoIterator<Item = usize>, run: usize, shape: &[usize]) -> Self {
        let (source, width) = (self.bytes(), self.dtype().width());
        self.like(shape, |out| {
            for (to, start) in out.chunks_exact_mut((run * width).max(1)).zip(starts) {
                match to.len() {
                    // A copy of a known length is no call.
                    4 => to[..4].copy_from_slice(&source[start * width..][..4]),
                    len => to.copy_from_slice(&source[start * width..][..len]),
                }
            }
        })
    }

    /// Joins tensors that have one element type, and the same sizes on every axis but `axis`.
    pub fn concat(parts: &[Self], axis: usize) -> Self {
        let mut shape = parts[0].shape().to_vec();
        shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
        let rows: usize = shape[..axis].iter().product();
        if parts[0].dtype() == DType::String {
            let strings: Vec<_> = parts.iter().map(Self::strings).collect();
            return Self::from_strings(&shape, interleaved(&strings, rows).flatten().cloned().collect());
        }
        let bytes: Vec<_> = parts.iter().map(Self::bytes).collect();
        parts[0].like(&shape, |mut out| {
            for run in interleaved(&bytes, rows) {
                out.split_off_mut(..run.len()).expect("the runs fill the shape").copy_from_slice(run);
            }
        })
    }
}

/// The first row of each part, then the second of each, and so on.
fn interleaved<'a, T: 'a>(parts: &'a [impl AsRef<[T]>], rows: usize) -> impl Iterator<Item = &'a [T]> {
    (0..rows).flat_map(move |row| {
        parts.iter().map(AsRef::as_ref).map(move |part| &part[part.len() / rows * row..][..part.len() / rows])
    })
}

fn aligned(dtype: DType, shape: &[usize], fill: impl FnOnce(&mut [u8])) -> Bytes {
    let len = shape.iter().product::<usize>() * dtype.width();
    let mut words = vec![0u64; len.div_ceil(8)];
    fill(&mut bytemuck::cast_slice_mut(&mut words)[..len]);
    let mut bytes = owned(words);
    bytes.truncate(len);
    bytes
}

fn owned<T: bytemuck::Pod + Send>(values: Vec<T>) -> Bytes {
    struct Owner<T>(Vec<T>);
    impl<T: bytemuck::Pod> AsRef<[u8]> for Owner<T> {
        fn as_ref(&self) -> &[u8] {
            bytemuck::cast_slice(&self.0)
        }
    }
    Bytes::from_owner(Owner(values))
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (&self.0, &other.0);
        let same_view = a.storage.as_ptr() == b.storage.as_ptr() && a.layout == b.layout && a.scales == b.scales;
        match self.dtype() {
            dtype if dtype != other.dtype() || self.shape() != other.shape() => false,
            DType::String => self.strings() == other.strings(),
            _ if same_view => true,
            _ => self.pieces(COMPARED).iter().zip(other.pieces(COMPARED)).all(|(a, b)| a.bytes() == b.bytes()),
        }
    }
}

impl Eq for Tensor {}

impl Hash for Tensor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.dtype(), self.shape()).hash(state);
        match self.count() {
            _ if self.dtype() == DType::String => self.strings().hash(state),
            count if count <= HASHED_WHOLE => self.bytes().hash(state),
            // An odd step does not keep to one row or column of a matrix.
            count => {
                (0..count).step_by((count / HASHED_SAMPLES) | 1).for_each(|at| self.element(at).bytes().hash(state))
            }
        }
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.dtype() {
            _ if self.count() > 64 => write!(f, "{}", self.ty()),
            DType::String => write!(f, "{} {:?}", self.ty(), self.strings()),
            dtype if dtype.is_complex() => write!(f, "{} {:?}", self.ty(), self.to_complexes()),
            _ => write!(f, "{} {:?}", self.ty(), self.to_reals()),
        }
    }
}
