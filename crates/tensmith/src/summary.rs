//! What a model takes, gives and consists of.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use tensmith_ir::{ConstantPool, Module, Role, SmolStr, Value};

use crate::pipeline::Pipeline;
use crate::{Format, OpenOptions, Result};

/// The signatures, ops and weights of a model.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// In the model's order.
    pub signatures: Vec<SignatureSummary>,
    /// The commonest first.
    pub ops: Vec<OpCount>,
    /// The elements of all distinct constants.
    pub parameters: u64,
    /// Their size.
    pub weight_bytes: u64,
}

/// One way to call a model.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct SignatureSummary {
    pub key: String,
    pub inputs: Vec<Edge>,
    pub outputs: Vec<Edge>,
    /// In convolutions and matrix products, for one call. An open size counts as 1, and so does a loop's length.
    pub multiply_adds: u64,
}

/// An input or an output.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Edge {
    pub name: String,
    pub dtype: String,
    /// `None` for an open size.
    pub shape: Vec<Option<i64>>,
}

/// The ops of one kind.
#[derive(Clone, Debug, Default, Serialize)]
#[allow(missing_docs)]
pub struct OpCount {
    pub name: String,
    pub count: usize,
    pub multiply_adds: u64,
}

impl Summary {
    /// Describes a .tflite file as it is, and any other model as imported.
    pub fn read(path: &Path, options: &OpenOptions) -> Result<(Format, Self)> {
        let (format, module) = crate::model::read(&path.into(), options)?;
        // A .tflite file is shown as it is stored, unless new input shapes have to reach its ops.
        let is_final = format == Format::Tflite && options.input_shapes.is_empty();
        let module = if is_final { module } else { Pipeline::new(&mut |_| {}).import(module, options.escapes)? };
        Ok((format, Self::of(&module)))
    }

    /// The number of ops.
    pub fn op_count(&self) -> usize {
        self.ops.iter().map(|ops| ops.count).sum()
    }

    pub(crate) fn of(module: &Module) -> Self {
        let (mut kinds, mut pool, mut signatures) =
            (BTreeMap::<&str, OpCount>::new(), ConstantPool::default(), Vec::new());
        for function in module.functions() {
            let mut multiply_adds = 0u64;
            for op in module.walk(function.body) {
                for tensor in module[op].attributes().iter().filter_map(|(_, attribute)| attribute.as_tensor()) {
                    pool.intern(tensor);
                }
                if !matches!(module[op].def().role, Role::Constant | Role::Terminator) {
                    let (name, work) = (module[op].name(), tensmith_ops::multiply_adds(module, op));
                    let kind = kinds.entry(name).or_insert_with(|| OpCount { name: name.into(), ..OpCount::default() });
                    kind.count += 1;
                    kind.multiply_adds = kind.multiply_adds.saturating_add(work);
                    multiply_adds = multiply_adds.saturating_add(work);
                }
            }
            signatures.extend(function.signatures(module).into_iter().map(|signature| SignatureSummary {
                key: signature.key.into(),
                inputs: edges(module, signature.inputs, module.arguments(function.body)),
                outputs: edges(module, signature.outputs, module.yielded(function.body)),
                multiply_adds,
            }));
        }
        let mut ops: Vec<OpCount> = kinds.into_values().collect();
        ops.sort_by_key(|ops| std::cmp::Reverse(ops.count));
        let total = |size: fn(&tensmith_ir::Tensor) -> usize| {
            pool.constants().iter().map(|constant| size(constant) as u64).sum()
        };
        Self {
            signatures,
            ops,
            parameters: total(|constant| constant.count()),
            weight_bytes: total(|constant| constant.byte_len()),
        }
    }
}

fn edges(module: &Module, names: Vec<SmolStr>, values: &[Value]) -> Vec<Edge> {
    let edge = |(name, &value): (SmolStr, &Value)| Edge {
        name: name.into(),
        dtype: dtype_name(module, value),
        shape: sizes(module, value).unwrap_or_default(),
    };
    names.into_iter().zip(values).map(edge).collect()
}

/// How a value is stored, as reports spell it.
pub(crate) fn dtype_name(module: &Module, value: Value) -> String {
    module.element_type(value).storage().map_or("other".into(), |dtype| dtype.to_string())
}

/// The shape of a value of known rank, with `None` for an open size.
pub(crate) fn sizes(module: &Module, value: Value) -> Option<Vec<Option<i64>>> {
    Some(module.tensor_type(value)?.shape.iter().map(|size| size.fixed()).collect())
}

/// An op's name without its dialect.
pub(crate) fn bare(op: &str) -> &str {
    op.split_once('.').map_or(op, |(_, bare)| bare)
}
