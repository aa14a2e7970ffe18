//! Turns a signature into a public function.
//!
//! A signature's outputs are results of one call in the top-level graph. That call passes the signature's
//! placeholders, and then the captured objects, to a wrapper, which sorts the arguments back for the user's function.

use bytes::Bytes;
use rustc_hash::FxHashMap;
use tensmith_ir::{Location, Position, Signature, Values};

use super::capture::Captures;
use super::{Program, order};
use crate::error::{Fault, malformed};
use crate::flat::{self, Edge, Graph};
use crate::import::{Importer, Library};
use crate::proto::{self, Attr, Entry, NamedTensor, Node, text};
use crate::tensor;

/// A signature, traced to the call behind it.
pub struct EntryPoint<'a> {
    key: String,
    call: &'a Node,
    /// In declared order, each with its position among the call's operands.
    inputs: Vec<(NamedTensor, usize)>,
    /// In declared order.
    outputs: Vec<NamedTensor>,
    /// The ids of the objects that follow the inputs.
    pub captures: Vec<u32>,
    /// The function that gives the captures which are neither variables nor constants, and how many those are.
    resources: Option<(Bytes, usize)>,
}

impl<'a> EntryPoint<'a> {
    pub fn new(program: &Program<'a, '_>, entry: &Entry) -> Result<Self, Fault> {
        let proto::Signature { inputs, outputs } = order::sorted_signature(entry)?;
        let first = outputs.first().ok_or_else(|| Fault::Unsupported("a signature without outputs".into()))?;
        let call = program.node(split_edge(&first.info.edge).0.as_bytes())?;
        let wrapper = callee(call)?.ok_or_else(|| malformed!("its outputs are not those of a call"))?;
        let captures = program.concrete_function(&wrapper)?.unwrap_or_default().captures;
        if inputs.len() + captures.len() != call.inputs.len() {
            return Err(malformed!("its inputs and captures are not the operands of `{}`", text(&call.name)));
        }

        let operands: FxHashMap<_, _> = call.inputs[..inputs.len()].iter().map(|edge| &edge[..]).zip(0..).collect();
        let with_operand = |input: NamedTensor| match operands.get(split_edge(&input.info.edge).0.as_bytes()) {
            Some(&operand) => Ok((input, operand)),
            None => Err(malformed!("the input `{}` is not passed on", input.name)),
        };
        let mut inputs: Vec<_> = inputs.into_iter().map(with_operand).collect::<Result<_, _>>()?;
        if let Some(ranks) = declared_ranks(program, &wrapper, inputs.len())? {
            inputs.sort_by_key(|&(_, operand)| ranks[operand]);
        }

        Ok(Self { key: text(&entry.key).into(), call, inputs, outputs, captures, resources: None })
    }

    /// The edges of the top-level graph that give its captures.
    fn capture_edges(&self) -> impl Iterator<Item = (u32, &'a Bytes)> {
        self.captures.iter().copied().zip(&self.call.inputs[self.inputs.len()..])
    }

    /// Defines the function that gives those of its captures that only the graph can make, such as tables.
    pub fn define_resources(
        &mut self,
        graph: &Graph,
        library: &mut Library,
        captures: &Captures,
        init: Option<&Edge>,
    ) -> Result<(), Fault> {
        let made = self.capture_edges().filter(|&(id, _)| captures.op(id).is_none());
        let made: Vec<Edge> = made.map(|(_, edge)| Edge::parse(edge)).collect();
        if !made.is_empty() {
            self.resources = Some((flat::define_resources(graph, library, &made, init)?, made.len()));
        }
        Ok(())
    }

    pub fn import(&self, importer: &mut Importer, captures: &Captures) -> Result<(), Fault> {
        let signature = Signature {
            key: self.key.as_str().into(),
            inputs: self.inputs.iter().map(|(input, _)| input.name.as_str().into()).collect(),
            outputs: self.outputs.iter().map(|output| output.name.as_str().into()).collect(),
        };
        let types = self.inputs.iter().map(|(input, _)| tensor::declared_type(&input.info));
        let function = importer.entry_point(&signature, types.collect());
        let made =
            self.resources.clone().map(|(callee, count)| importer.call(function.body, callee, Values::new(), count));
        let (module, mut made) = (&mut importer.module, made.into_iter().flatten());

        let mut arguments: Vec<_> = module.arguments(function.body).iter().zip(&self.inputs).collect();
        arguments.sort_by_key(|(_, (_, operand))| operand);
        let mut operands: Values = arguments.into_iter().map(|(&argument, _)| argument).collect();
        for (id, node) in self.capture_edges() {
            let Some(mut op) = captures.op(id).cloned() else {
                operands.extend(made.next());
                continue;
            };
            if op.location == Location::Unknown {
                op.location = Location::named(text(node));
            }
            let op = module.insert(Position::End(function.body), op);
            operands.push(module[op].results()[0]);
        }

        let results = importer.node(function.body, self.call, operands)?;
        let result = |output: &NamedTensor| {
            let (node, position) = split_edge(&output.info.edge);
            let value = position.parse().ok().and_then(|position: usize| results.get(position).copied());
            value.filter(|_| self.call.name == node).ok_or_else(|| malformed!("nothing gives `{}`", output.name))
        };
        let results: Values = self.outputs.iter().map(result).collect::<Result<_, _>>()?;
        function.finish(&mut importer.module, results);
        Ok(())
    }
}

/// Splits `node:position`.
fn split_edge(edge: &str) -> (&str, &str) {
    edge.split_once(':').unwrap_or((edge, "0"))
}

/// The name of the function that `node` calls, if it is a call.
fn callee(node: &Node) -> Result<Option<Bytes>, Fault> {
    Ok(match node.attr(b"f")? {
        Some(Attr::Function(function)) if node.op.ends_with(b"PartitionedCall") => Some(function.name),
        _ => None,
    })
}

/// Where each of the first `count` arguments of `wrapper` stands in the declaration of the function that it wraps.
///
/// There is no answer unless the wrapper passes them all, untouched, to one call.
fn declared_ranks(program: &Program, wrapper: &[u8], count: usize) -> Result<Option<Vec<usize>>, Fault> {
    let wrapper = program.library.decode(wrapper)?;
    let mut calls = wrapper.nodes.iter().filter_map(|node| Some((node, callee(node).ok()??)));
    let (Some((call, wrapped)), None) = (calls.next(), calls.next()) else { return Ok(None) };

    // The call's operands are the wrapped function's arguments, flattened.
    let arguments = program.concrete_function(&wrapped)?.unwrap_or_default().arguments;
    let mut positions = order::declared_positions(&proto::decode(&arguments)?);
    if positions.len() != count {
        positions = (0..count).collect();
    }
    let declared = positions.into_iter().filter_map(|position| call.inputs.get(position));
    let ranks: FxHashMap<_, _> = declared.zip(0..).collect();
    Ok((0..count).map(|index| ranks.get(&wrapper.signature.inputs.get(index)?.name).copied()).collect())
}
