//! Which result of a node an edge means.
//!
//! Inside a function an edge is `node:output:i`, element `i` of the output with that name. Turning it into a position
//! takes the op's list of outputs, which comes from a table of TensorFlow's own ops or else from the model.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::error::{Fault, malformed};
use crate::proto::{Attr, Node, OpDef};

/// The most results that an op is believed to have, if nothing describes it.
const MAX_OBSERVED: usize = 256;

/// An output as its op declares it.
struct Declared<'a> {
    name: &'a [u8],
    /// For a list, the attribute that gives its length. Otherwise empty.
    length_attr: &'a [u8],
}

/// The declared outputs of ops, by the ops' names.
pub struct Registry<'a> {
    builtin: FxHashMap<&'a [u8], &'static str>,
    from_model: FxHashMap<&'a [u8], &'a OpDef>,
}

impl<'a> Registry<'a> {
    /// TensorFlow's ops, and those that the model describes.
    pub fn new(model_ops: &'a [OpDef]) -> Self {
        let rows = include_str!("outputs.txt").lines().filter(|line| !line.starts_with('#'));
        let rows = rows.map(|row| row.split_once(' ').unwrap_or((row, "")));
        Self {
            builtin: rows.map(|(op, outputs)| (op.as_bytes(), outputs)).collect(),
            from_model: model_ops.iter().map(|op| (&op.name[..], op)).collect(),
        }
    }

    /// What the model says of an op.
    pub fn described(&self, op: &[u8]) -> Option<&'a OpDef> {
        self.from_model.get(op).copied()
    }

    /// The results of `node`.
    pub fn results_of(&self, node: &Node) -> Result<Results<'a>, Fault> {
        if let Some(row) = self.builtin.get(&node.op[..]) {
            let outputs = row.split_ascii_whitespace().map(|output| output.split_once('*').unwrap_or((output, "")));
            Results::declared(
                node,
                outputs.map(|(name, attr)| Declared { name: name.as_bytes(), length_attr: attr.as_bytes() }),
            )
        } else if let Some(op) = self.from_model.get(&node.op[..]) {
            Results::of_op(node, op)
        } else {
            Ok(Results::Observed(SmallVec::new()))
        }
    }
}

/// The results of one node.
pub enum Results<'a> {
    /// The name and the length of each output.
    Declared(SmallVec<[(&'a [u8], usize); 1]>),
    /// Nothing describes the op, so it has the results that edges have named so far, and at least one. That is
    /// exact for TensorFlow's own ops, since the table has all those with another number of results.
    Observed(SmallVec<[(&'a [u8], usize); 1]>),
}

impl<'a> Results<'a> {
    fn of_op(node: &Node, op: &'a OpDef) -> Result<Self, Fault> {
        let outputs = op.outputs.iter().map(|output| Declared {
            name: &output.name,
            length_attr: if output.number_attr.is_empty() { &output.type_list_attr } else { &output.number_attr },
        });
        Self::declared(node, outputs)
    }

    fn declared(node: &Node, outputs: impl Iterator<Item = Declared<'a>>) -> Result<Self, Fault> {
        let length = |attr: &[u8]| match attr {
            [] => Ok(1),
            _ => match node.attr(attr)? {
                None => Ok(0),
                Some(Attr::List(list)) => Ok(list.types.len()),
                Some(Attr::Int(length @ 0..=0xffff_ffff)) => Ok(length as usize),
                Some(_) => Err(malformed!("`{}` is not a length", attr.escape_ascii())),
            },
        };
        outputs
            .map(|output| Ok((output.name, length(output.length_attr)?)))
            .collect::<Result<_, _>>()
            .map(Self::Declared)
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Declared(outputs) => outputs.iter().map(|&(_, length)| length).sum(),
            Self::Observed(seen) => seen.len().max(1),
        }
    }

    /// Whether there is a result at `position`. An op that nothing describes is taken at its edges' word.
    pub fn has(&mut self, position: usize) -> bool {
        if let Self::Observed(seen) = self
            && (seen.len()..MAX_OBSERVED).contains(&position)
        {
            seen.resize(position + 1, (&[], 0));
        }
        position < self.count()
    }

    /// The position of element `index` of the output called `name`.
    pub fn position(&mut self, name: &'a [u8], index: usize) -> Option<usize> {
        match self {
            Self::Declared(outputs) => {
                let output = outputs.iter().position(|output| output.0 == name)?;
                let start: usize = outputs[..output].iter().map(|&(_, length)| length).sum();
                (index < outputs[output].1).then(|| start + index)
            }
            Self::Observed(seen) => Some(seen.iter().position(|&edge| edge == (name, index)).unwrap_or_else(|| {
                seen.push((name, index));
                seen.len() - 1
            })),
        }
    }
}
