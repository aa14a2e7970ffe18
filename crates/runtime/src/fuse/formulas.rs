//! Gathers elementwise nodes on floats, with the slices that they read and the reductions of their rows, into formulas.
//!
//! No pattern is looked for. A layer norm, a recurrent cell or a masked softmax is fused however it is spelled.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Layout, Module, OpId, Value};
use tensmith_kernels::{Formula, Term};

use crate::node::{Kernel, Node};
use crate::schedule::Step;

/// The most terms that a node comes to: two inputs, a function and an activation.
const TERMS_OF_NODE: usize = 4;

/// Puts a formula in the place of the last node of each group.
pub(super) fn gather(module: &Module, steps: &mut [Option<Step>], producers: &FxHashMap<Value, usize>) {
    for last in (0..steps.len()).rev() {
        let node_at = |index: usize| steps[index].as_ref()?.node();
        let Some(root) = node_at(last).filter(|root| root.count() > 1) else { continue };
        let frame = Frame { module, shape: &root.shape };
        let (mut members, mut ops, mut room) = (Vec::new(), Vec::<OpId>::new(), Formula::MAX_TERMS);
        // The readers of a value come after it, so they are settled when its turn comes.
        let mut candidates = BTreeSet::from([last]);
        while let Some(index) = candidates.pop_last() {
            let Some(node) = node_at(index).filter(|node| frame.takes(node)) else { continue };
            let is_view = matches!(node.kernel, Kernel::View(..));
            let is_private = module.uses(node.output).iter().all(|reader| ops.contains(&reader.op));
            if (index == last || is_private) && (is_view || room >= TERMS_OF_NODE) {
                members.push(index);
                ops.splice(0..0, node.ops.iter().copied());
                if !is_view {
                    room -= TERMS_OF_NODE;
                    candidates.extend(node.inputs().iter().filter_map(|input| producers.get(input)));
                }
            }
        }
        let nodes = members.iter().rev().filter_map(|&index| node_at(index));
        let Some(kernel) = (members.len() > 1).then(|| frame.formula(nodes)).flatten() else { continue };
        let fused = Node { kernel, activation: None, ops: ops.into(), shape: root.shape.clone(), ..*root };
        members.into_iter().for_each(|index| steps[index] = None);
        steps[last] = Some(Step::Node(fused));
    }
}

/// The result of a formula, as a matrix whose columns are its last axis.
struct Frame<'a> {
    module: &'a Module,
    shape: &'a [usize],
}

impl Frame<'_> {
    fn matrix(&self) -> [usize; 2] {
        let (&columns, outer) = self.shape.split_last().expect("it has several elements");
        [outer.iter().product(), columns]
    }

    /// The term that reads a view, which must broadcast to the frame.
    fn view(&self, layout: &Layout) -> Option<Term> {
        let matrix = layout.broadcast(self.shape).reshaped(&self.matrix())?;
        let [rows, columns] = [0, 1].map(|axis| usize::try_from(matrix.strides[axis]).ok());
        Some(Term::Input { offset: matrix.offset, strides: [rows?, columns.filter(|&step| step <= 1)?] })
    }

    fn dense(&self, value: Value) -> Option<Term> {
        self.view(&Layout::dense(&self.module.tensor_type(value)?.shape.fixed()?))
    }

    /// Whether a node that gives the result, or an operand on the way to it, can be terms. One that is repeated down
    /// the rows is better computed once.
    fn takes(&self, node: &Node) -> bool {
        let [rows, columns] = self.matrix();
        let is_full = node.count() == rows * columns;
        let is_uniform = node.count() == rows && node.shape.last().is_none_or(|&size| size == 1);
        let reads_matrices = || node.inputs().into_iter().all(|input| self.dense(input).is_some());
        node.dtype == DType::F32
            && match &node.kernel {
                Kernel::View(_, layout, _) => layout.shape[..] == node.shape && self.view(layout).is_some(),
                Kernel::Unary(..) | Kernel::Binary { .. } => (is_full || is_uniform) && reads_matrices(),
                Kernel::Softmax { .. } => is_full,
                Kernel::Reduce { input, stages, .. } => {
                    let shape = self.module.tensor_type(*input).and_then(|ty| ty.shape.fixed());
                    is_uniform && stages[..] == [[rows, columns, 1]] && shape.as_deref() == Some(self.shape)
                }
                _ => false,
            }
    }

    /// The kernel for some nodes that it takes, in order.
    fn formula<'n>(&self, nodes: impl Iterator<Item = &'n Node>) -> Option<Kernel> {
        let (mut terms, mut inputs, mut numbers) = (Vec::new(), Vec::new(), FxHashMap::default());
        for node in nodes {
            let mut number = |value: Value| {
                if let Some(&known) = numbers.get(&value) {
                    return Some(known);
                }
                terms.push(self.dense(value)?);
                inputs.push(value);
                numbers.insert(value, terms.len() - 1);
                Some(terms.len() - 1)
            };
            let term = match node.kernel {
                Kernel::Unary(function, input) => Term::Unary(function, number(input)?),
                Kernel::Binary { function, operands: [a, b], .. } => Term::Binary(function, [number(a)?, number(b)?]),
                Kernel::Reduce { reduction, input, .. } => Term::Reduce(reduction, number(input)?),
                Kernel::Softmax { input, beta } => Term::Softmax(beta, number(input)?),
                Kernel::View(input, ref layout, _) => self.view(layout).inspect(|_| inputs.push(input))?,
                _ => return None,
            };
            terms.push(term);
            terms.extend(node.activation.map(|function| Term::Unary(function, terms.len() - 1)));
            numbers.insert(node.output, terms.len() - 1);
        }
        Some(Kernel::Formula(Box::new(Formula::new(self.matrix(), &terms)?), inputs))
    }
}
