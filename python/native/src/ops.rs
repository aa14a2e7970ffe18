//! Core ops by name, from the fields that their views declare.

use numpy::PyArrayDescr;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensmith::ir::{Attribute, ElementType, FieldDef, NewOp, OpResult, Type, Values};
use tensmith::ops::{Activation, all_ops, dialect};
use tensmith::{Builder, DType};

use crate::arrays::{Life, dtype, tensor};
use crate::session::Value;

/// A field's name and Rust type, and whether it may be left out.
type Field = (&'static str, &'static str, bool);

/// Each op that has a view, with its fields.
#[pyfunction]
pub fn op_table() -> Vec<(&'static str, Vec<Field>)> {
    let field =
        |it: &FieldDef| (it.name, it.ty, it.has_default || it.ty.starts_with("Option") || it.ty == "Activation");
    all_ops().filter_map(|def| Some((def.name, def.semantics.as_ref()?.fields.iter().map(field).collect()))).collect()
}

/// An op with one result, of which at most the element type is declared.
pub fn new_op(name: &str, given: &Bound<PyDict>) -> PyResult<NewOp> {
    let def = dialect(name).ok_or_else(|| PyValueError::new_err(format!("there is no op {name}")))?;
    let mut op = NewOp::new(def).results([Type::UNKNOWN]);
    for FieldDef { name, key, ty, .. } in def.semantics.iter().flat_map(|semantics| semantics.fields) {
        let Some(given) = given.get_item(name)?.filter(|given| !given.is_none()) else { continue };
        match ty.strip_prefix("Option<").and_then(|inner| inner.strip_suffix('>')).unwrap_or(ty) {
            "Value" => op.operands.push(given.extract::<Value>()?.0),
            "Vec<Value>" => op.operands.extend(given.extract::<Vec<Value>>()?.iter().map(|value| value.0)),
            "ElementType" => op = op.results([Type::Unranked(element(&given)?)]),
            "Activation" => op.attributes.set(Activation::KEY, attribute(ty, &given)?),
            ty if ty.starts_with('[') => {
                let (keys, ints) = (Vec::from_iter(key.split(' ')), given.extract::<Vec<i64>>()?);
                if ints.len() != keys.len() {
                    return Err(PyValueError::new_err(format!("`{name}` takes {} numbers", keys.len())));
                }
                keys.into_iter()
                    .zip(ints)
                    .for_each(|(key, int)| op.attributes.set(key, Attribute::Int(int, DType::I32)));
            }
            ty => op.attributes.set(*key, attribute(ty, &given)?),
        }
    }
    Ok(op)
}

fn attribute(ty: &str, given: &Bound<PyAny>) -> PyResult<Attribute> {
    if let Some(entry) = ty.strip_prefix("Vec<").and_then(|inner| inner.strip_suffix('>')) {
        return Ok(Attribute::List(given.try_iter()?.map(|item| attribute(entry, &item?)).collect::<PyResult<_>>()?));
    }
    Ok(match ty {
        "bool" => Attribute::Bool(given.extract()?),
        "i32" => Attribute::Int(given.extract::<i32>()?.into(), DType::I32),
        "i64" => Attribute::Int(given.extract()?, DType::I64),
        "f32" => Attribute::float(given.extract()?, DType::F32),
        "Tensor" => Attribute::Dense(tensor(given, Life::Longer)?),
        "DType" => Attribute::Type(Type::Scalar(element(given)?).into()),
        "SmolStr" => Attribute::String(given.extract::<String>()?.into()),
        // The rest are choices, which LiteRT spells in capitals.
        _ => Attribute::String(given.extract::<String>()?.to_uppercase().into()),
    })
}

fn element(given: &Bound<PyAny>) -> PyResult<ElementType> {
    Ok(dtype(&PyArrayDescr::new(given.py(), given)?)?.unwrap_or(DType::String).into())
}

/// Inserts an op of [`new_op`], with as many results as it turns out to have.
pub fn emit(builder: &mut Builder, op: NewOp) -> OpResult<Values> {
    let trial = builder.insert(op.clone());
    let infer = builder[trial].def().semantics.as_ref().expect("only ops with a view are made").infer;
    let types = infer(&builder.facts(), trial);
    builder.module_mut().erase(trial);
    builder.emit_generic(op.results(types?.into_iter().map(Type::from)))
}
