//! Finds the chains of convolutions whose images are too large for the cache, to be run in [`Bands`].

use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Module, Value};
use tensmith_kernels::{Context, Form, Window};

use crate::bands::{Bands, residual};
use crate::linear::{Product, WeightSource};
use crate::node::{Kernel, Node};
use crate::schedule::Step;

/// An image of fewer bytes than this stays in the second-level cache anyway.
const MIN_IMAGE: usize = 384 << 10;
/// Each band reads all weights again, so they must stay in the cache too.
const MAX_WEIGHTS: usize = 128 << 10;
/// With fewer lines than this for each thread, too many are computed twice.
const MIN_LINES: usize = 7;

/// Puts each chain in the place of its last node. Weights must have been packed by now.
pub(crate) fn chain(cx: Context, module: &Module, steps: Vec<Step>) -> Vec<Step> {
    let mut readers = FxHashMap::<Value, Vec<usize>>::default();
    for (index, node) in steps.iter().enumerate().filter_map(|(index, step)| Some((index, step.node()?))) {
        node.inputs().into_iter().for_each(|input| readers.entry(input).or_default().push(index));
    }
    let mut steps: Vec<Option<Step>> = steps.into_iter().map(Some).collect();
    for first in 0..steps.len() {
        let node_at = |index: usize| steps[index].as_ref()?.node();
        // The node that alone reads a large image, and reads it once.
        let only_reader = |node: &Node| {
            let &[index] = &readers.get(&node.output)?[..] else { return None };
            let reader = node_at(index).filter(|_| node.byte_len() >= MIN_IMAGE)?;
            module.uses(node.output).iter().all(|it| reader.ops.contains(&it.op)).then_some((index, reader))
        };
        let Some(mut last) = node_at(first).filter(|node| suits(cx, node)) else { continue };
        let (mut members, mut has_residual) = (vec![first], residual(last).is_some());
        while let Some((index, next)) = only_reader(last).filter(|_| members.len() < Bands::MAX_STAGES) {
            let goes_on = match next.kernel {
                Kernel::Unary(..) | Kernel::Lookup(..) => last.kernel.window().is_some(),
                _ => !has_residual && suits(cx, next) && next.kernel.window().is_some_and(|it| it.1 == last.output),
            };
            if !goes_on {
                break;
            }
            members.push(index);
            (last, has_residual) = (next, has_residual || residual(next).is_some());
        }
        if let [_, .., last] = members[..] {
            let nodes = members.iter().filter_map(|&index| steps[index].take()?.into_node()).collect();
            steps[last] = Some(Step::Node(Bands::join(nodes)));
        }
    }
    steps.into_iter().flatten().collect()
}

/// Whether a node gives the same in bands, and as quickly. Floats that are rounded have a scale for the whole image,
/// and Winograd's tiles depend on where a band starts.
fn suits(cx: Context, node: &Node) -> bool {
    let Some((Window { batch, y, x, .. }, input)) = node.kernel.window() else { return false };
    let has_small_weights = match &node.kernel {
        Kernel::Linear(linear) => {
            let is_dense_3x3 =
                matches!(linear.product.form(), Form::Gemm(_)) && (y.taps, x.taps, y.stride) == (3, 3, 1);
            let is_rounded = matches!(linear.product, Product::Integers(..)) && node.dtype == DType::F32;
            let is_small =
                matches!(&linear.weights, WeightSource::Packed(it) if size_of_val(it.words()) <= MAX_WEIGHTS);
            is_small && !is_dense_3x3 && !is_rounded
        }
        _ => true,
    };
    let reads_once = node.inputs().iter().filter(|&&it| it == input).count() == 1;
    has_small_weights && reads_once && y.is_touched() && batch * y.output >= MIN_LINES * cx.workers.count()
}
