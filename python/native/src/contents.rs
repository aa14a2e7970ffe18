//! The tables of a .tflite file, as dictionaries.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensmith::ir::{ElementType, TensorType};
use tensmith::{SubgraphEntry, TensorEntry};

use crate::session::Value;

pub fn subgraph<'py>(py: Python<'py>, entry: &SubgraphEntry) -> PyResult<Bound<'py, PyDict>> {
    let (table, operators) = (PyDict::new(py), entry.operators.iter().map(|it| (&it.name, &it.inputs, &it.outputs)));
    table.set_item("name", &entry.name)?;
    table.set_item("signatures", &entry.signatures)?;
    table.set_item("inputs", &entry.inputs)?;
    table.set_item("outputs", &entry.outputs)?;
    table.set_item("tensors", entry.tensors.len())?;
    table.set_item("operators", Vec::from_iter(operators))?;
    Ok(table)
}

pub fn tensor<'py>(py: Python<'py>, entry: &TensorEntry) -> PyResult<Bound<'py, PyDict>> {
    let (table, grid) = (PyDict::new(py), entry.ty.element.quantized());
    table.set_item("name", &entry.name)?;
    table.set_item("dtype", dtype_name(Some(&entry.ty.element)))?;
    table.set_item("shape", &entry.shape)?;
    table.set_item("sizes", sizes(&entry.ty))?;
    table.set_item("scales", grid.map_or(&[][..], |grid| &grid.scales))?;
    table.set_item("zero_points", grid.map_or(&[][..], |grid| &grid.zero_points))?;
    table.set_item("axis", grid.and_then(|grid| grid.axis).unwrap_or(0))?;
    table.set_item("stored_bytes", entry.stored_bytes)?;
    table.set_item("value", entry.value.map(Value))?;
    Ok(table)
}

pub fn dtype_name(element: Option<&ElementType>) -> String {
    element.and_then(ElementType::storage).map_or("other".into(), |dtype| dtype.to_string())
}

pub fn sizes(ty: &TensorType) -> Vec<Option<i64>> {
    ty.shape.iter().map(|size| size.fixed()).collect()
}
