//! The order in which the author of a model declared its inputs and outputs, which a signature's maps do not keep.

use std::cmp::Ordering;

use crate::error::Fault;
use crate::proto::{Entry, Signature, Structure, StructureKind};

/// A signature with its inputs and outputs sorted by name.
pub fn sorted_signature(entry: &Entry) -> Result<Signature, Fault> {
    let mut signature: Signature = crate::proto::decode(&entry.value)?;
    if let Some(composite) =
        signature.inputs.iter().chain(&signature.outputs).find(|tensor| tensor.info.edge.is_empty())
    {
        return Err(Fault::Unsupported(format!("the sparse or ragged tensor `{}`", composite.name)));
    }
    for tensors in [&mut signature.inputs, &mut signature.outputs] {
        tensors.sort_by(|a, b| natural(&a.name, &b.name));
    }
    Ok(signature)
}

/// Compares names with their numbers by value, so that `output_2` comes before `output_10`.
pub fn natural(a: &str, b: &str) -> Ordering {
    fn key(name: &str) -> impl Iterator<Item = (bool, usize, &[u8])> {
        name.as_bytes().chunk_by(|x, y| x.is_ascii_digit() == y.is_ascii_digit()).map(|run| {
            let is_number = run[0].is_ascii_digit();
            let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
            (!is_number, if is_number { run.len() - zeros } else { 0 }, &run[zeros..])
        })
    }
    key(a).cmp(key(b)).then_with(|| a.cmp(b))
}

/// The tensors of a function's `arguments` in declared order, each as its position among the flattened arguments.
///
/// The two orders differ only inside dictionaries, which TensorFlow flattens in the plain order of their keys.
pub fn declared_positions(arguments: &Structure) -> Vec<usize> {
    positions(arguments, &mut 0)
}

fn positions(structure: &Structure, next: &mut usize) -> Vec<usize> {
    match &structure.kind {
        None => Vec::new(),
        Some(StructureKind::Tensor(_)) => vec![std::mem::replace(next, *next + 1)],
        Some(StructureKind::List(sequence) | StructureKind::Tuple(sequence)) => {
            sequence.items.iter().flat_map(|item| positions(item, next)).collect()
        }
        Some(StructureKind::NamedTuple(tuple)) => {
            tuple.fields.iter().flat_map(|field| positions(&field.value, next)).collect()
        }
        Some(StructureKind::Dict(dict)) => {
            let mut fields: Vec<_> = dict.fields.iter().collect();
            fields.sort_by_key(|field| &field.key);
            let mut fields: Vec<_> = fields.iter().map(|field| (&field.key, positions(&field.value, next))).collect();
            fields.sort_by(|a, b| natural(a.0, b.0));
            fields.into_iter().flat_map(|(_, positions)| positions).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::{Dict, Field, Sequence};

    #[test]
    fn numbers_sort_by_value() {
        let mut names = ["output_10", "b", "output_2", "output_02", "a_1_10", "a_1_9", "output"];
        names.sort_by(|a, b| natural(a, b));
        assert_eq!(names, ["a_1_9", "a_1_10", "b", "output", "output_02", "output_2", "output_10"]);
    }

    #[test]
    fn only_dictionaries_are_reordered() {
        let tensor = || Structure { kind: Some(StructureKind::Tensor(Default::default())) };
        let fields = ["x2", "x10"].map(|key| Field { key: key.into(), value: tensor() }).into();
        let items =
            vec![tensor(), Structure { kind: None }, Structure { kind: Some(StructureKind::Dict(Dict { fields })) }];
        assert_eq!(declared_positions(&Structure { kind: Some(StructureKind::Tuple(Sequence { items })) }), [0, 2, 1]);
    }
}
