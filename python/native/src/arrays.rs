//! NumPy's arrays as tensors, and back.

use bytes::Bytes;
use numpy::npyffi::_PyArray_GET_ITEM_DATA;
use numpy::{
    Complex32, Complex64, Element, PyArrayDescr, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};
use tensmith::{Arrays, DType, Tensor};

/// A smaller array is copied sooner than it is borrowed.
const LEAST_BORROWED: usize = 4096;

/// Whether a tensor may outlast the call that it is given to.
#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    /// It is read during the call alone, so it can share the array's memory.
    Call,
    /// It may be kept, and must not change with the array.
    Longer,
}

/// The elements of a contiguous array, which this keeps alive.
struct Borrowed {
    _array: Py<PyUntypedArray>,
    address: usize,
    len: usize,
}

impl AsRef<[u8]> for Borrowed {
    #[allow(unsafe_code)]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: NumPy neither moves nor frees the elements of an array that is referred to. As with its own
        // functions, the caller must not write to an array while a call reads it.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.len) }
    }
}

/// Anything that `numpy.asarray` takes.
pub fn tensor(object: &Bound<'_, PyAny>, life: Life) -> PyResult<Tensor> {
    let array = plain_array(object)?;
    let Some(dtype) = dtype(&array.dtype())? else { return strings(&array) };
    if array.is_empty() {
        return Ok(Tensor::zeros(dtype, array.shape()));
    }
    #[allow(unsafe_code)]
    // SAFETY: the pointer is to the array's own header.
    let address = unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data } as usize;
    let borrowed = Borrowed { _array: array.clone().unbind(), address, len: array.len() * dtype.width() };
    let is_borrowed = life == Life::Call && borrowed.len >= LEAST_BORROWED;
    let bytes = if is_borrowed { Bytes::from_owner(borrowed) } else { Bytes::copy_from_slice(borrowed.as_ref()) };
    Tensor::from_bytes(dtype, array.shape(), bytes).map_err(|cause| PyValueError::new_err(cause.0))
}

/// Pairs of a name and an array.
pub fn arrays(pairs: &[(String, Bound<'_, PyAny>)], life: Life) -> PyResult<Arrays> {
    pairs.iter().map(|(name, array)| Ok((name.clone(), tensor(array, life)?))).collect()
}

/// An array in row-major order and the machine's byte order.
fn plain_array<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyUntypedArray>> {
    let is_plain =
        |array: &&Bound<PyUntypedArray>| array.is_c_contiguous() && array.dtype().is_native_byteorder() != Some(false);
    if let Some(array) = object.cast().ok().filter(is_plain) {
        return Ok(array.clone());
    }
    let asarray = object.py().import("numpy")?.getattr("asarray")?;
    let array = asarray.call1((object,))?;
    let native = array.getattr("dtype")?.call_method1("newbyteorder", ("=",))?;
    Ok(asarray.call1((array, native, "C"))?.cast_into()?)
}

/// The type of a NumPy type's elements, unless they are strings.
pub fn dtype(descr: &Bound<'_, PyArrayDescr>) -> PyResult<Option<DType>> {
    use DType::*;
    let of_kind: &[DType] = match descr.kind() {
        b'S' | b'U' | b'O' => return Ok(None),
        b'b' => &[Bool],
        b'i' => &[I8, I16, I32, I64],
        b'u' => &[U8, U16, U32, U64],
        b'f' => &[F16, F32, F64],
        b'c' => &[C64, C128],
        _ if descr.to_string() == "bfloat16" => &[BF16],
        _ => &[],
    };
    let found = of_kind.iter().find(|dtype| dtype.width() == descr.itemsize());
    found.map(|&dtype| Some(dtype)).ok_or_else(|| PyTypeError::new_err(format!("no tensor holds {descr} values")))
}

fn strings(array: &Bound<'_, PyUntypedArray>) -> PyResult<Tensor> {
    let string = |item: PyResult<Bound<PyAny>>| {
        let item = item?;
        match (item.cast::<PyBytes>(), item.cast::<PyString>()) {
            (Ok(bytes), _) => Ok(Bytes::copy_from_slice(bytes.as_bytes())),
            (_, Ok(text)) => Ok(text.to_cow()?.into_owned().into()),
            _ => Err(PyTypeError::new_err(format!("expected numbers or strings, but found {}", item.get_type()))),
        }
    };
    let items = array.call_method0("ravel")?.call_method0("tolist")?.try_iter()?;
    Ok(Tensor::from_strings(array.shape(), items.map(string).collect::<PyResult<_>>()?))
}

/// A new array. Strings become `bytes` objects, and `bfloat16` becomes `float32`.
pub fn array<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    Ok(match tensor.dtype() {
        DType::Bool => filled::<u8>(py, &tensor.cast(DType::U8)).call_method1("view", ("bool",))?,
        DType::I4 | DType::I8 => filled::<i8>(py, tensor),
        DType::I16 => filled::<i16>(py, tensor),
        DType::I32 => filled::<i32>(py, tensor),
        DType::I64 => filled::<i64>(py, tensor),
        DType::U8 => filled::<u8>(py, tensor),
        DType::U16 => filled::<u16>(py, tensor),
        DType::U32 => filled::<u32>(py, tensor),
        DType::U64 => filled::<u64>(py, tensor),
        DType::F16 => filled::<half::f16>(py, tensor),
        DType::BF16 => filled::<f32>(py, &tensor.cast(DType::F32)),
        DType::F32 => filled::<f32>(py, tensor),
        DType::F64 => filled::<f64>(py, tensor),
        DType::C64 => filled::<Complex32>(py, tensor),
        DType::C128 => filled::<Complex64>(py, tensor),
        DType::String => {
            let strings = PyList::new(py, tensor.strings().iter().map(|string| PyBytes::new(py, string)))?;
            py.import("numpy")?.call_method1("array", (strings, "O"))?.call_method1("reshape", (tensor.shape(),))?
        }
    })
}

#[allow(unsafe_code)]
fn filled<'py, T: Element + bytemuck::Pod>(py: Python<'py>, tensor: &Tensor) -> Bound<'py, PyAny> {
    let array = PyArrayDyn::<T>::zeros(py, tensor.shape(), false);
    // SAFETY: nothing else refers to the new array.
    let elements = unsafe { array.as_slice_mut() }.expect("a new array is contiguous");
    tensor.write_bytes(bytemuck::cast_slice_mut(elements));
    array.into_any()
}
