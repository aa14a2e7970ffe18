//! The arena of a .tflite file in TFLite Micro: a plan for its tensors, and its size.

use std::cmp::Reverse;

use tensmith_tflite::{Contents, SubgraphEntry};

use crate::overhead::{self, Node, aligned};
use crate::placing::{Buffer, extent, place, tightest};

/// The name of the metadata that TFLite Micro reads a plan from.
pub const PLAN_ENTRY: &str = "OfflineMemoryAllocation";
/// The operators whose result may take the place of an operand of its size that nothing else is to read. That is so in
/// any kernel for them. A convolution could overlap its input too, but only in kernels that keep to one order.
const IN_PLACE: &[&str] = &["ADD", "HARD_SWISH", "LOGISTIC", "MUL", "RELU", "RELU6", "RESHAPE", "SUB", "TANH"];
/// How deep subgraphs may nest, as in reading a file.
const MAX_DEPTH: usize = 32;

/// The memory that a model runs in.
#[derive(Clone, Debug)]
pub struct Arena {
    /// All of it.
    pub bytes: usize,
    /// The part that holds tensors, which is the same on any device.
    pub tensor_bytes: usize,
}

/// The buffers of a model, in the order in which TFLite Micro lists them.
#[derive(Default)]
struct Lives {
    /// For each subgraph and each tensor, unless that is a constant or a variable.
    tensors: Vec<Vec<Option<Buffer>>>,
    scratch: Vec<Buffer>,
    step: usize,
}

impl Arena {
    /// That of a file, with the contents of its plan if it has one.
    pub fn of(contents: &Contents, plan: Option<&[u8]>) -> Self {
        let Lives { tensors, scratch, .. } = Lives::of(contents);
        let offsets = plan.unwrap_or_default().as_chunks().0.iter().skip(3).map(|&word| i32::from_le_bytes(word));
        let offsets = offsets.map(|offset| usize::try_from(offset).ok()).chain(std::iter::repeat(None));
        let planned = tensors.into_iter().flatten().zip(offsets).filter_map(|(buffer, offset)| Some((buffer?, offset)));
        let (buffers, offsets): (Vec<_>, Vec<_>) = planned.chain(scratch.into_iter().map(|it| (it, None))).unzip();
        // It places the rest as it starts: the largest first, and of equal ones the last.
        let mut order = Vec::from_iter((0..buffers.len()).rev().filter(|&at| offsets[at].is_none()));
        order.sort_by_key(|&at| Reverse(buffers[at].bytes));
        let tensor_bytes = extent(&buffers, &place(&buffers, offsets, &order));
        let at_most = (tensor_bytes.max(overhead::REQUESTS) + overhead::of_edges(&contents[0]))
            .max(overhead::passing(contents, buffers.len()));
        Self { bytes: aligned(overhead::lasting(contents) + at_most), tensor_bytes }
    }

    /// The contents of a plan for a file, if that makes its arena smaller. TFLite Micro misreads one for several subgraphs.
    pub fn plan(contents: &Contents) -> Option<Vec<u8>> {
        let ([graph], Lives { tensors, scratch, .. }) = (&contents[..], Lives::of(contents)) else { return None };
        let (mut buffers, owners) = share(graph, &tensors[0]);
        buffers.extend(scratch);
        let offsets = tightest(&buffers);
        let offsets = owners.iter().map(|owner| owner.map_or(-1, |at| offsets[at] as i32));
        let (version, subgraph) = (0, 0);
        let plan = [version, subgraph, owners.len() as i32].into_iter().chain(offsets).flat_map(i32::to_le_bytes);
        Some(Vec::from_iter(plan))
            .filter(|plan| Self::of(contents, Some(plan)).tensor_bytes < Self::of(contents, None).tensor_bytes)
    }
}

/// The buffers once results lie in place of operands, and the one that each tensor is in.
fn share(graph: &SubgraphEntry, tensors: &[Option<Buffer>]) -> (Vec<Buffer>, Vec<Option<usize>>) {
    let (mut buffers, mut owners) = (Vec::<Buffer>::new(), vec![None; tensors.len()]);
    let results =
        graph.operators.iter().flat_map(|operator| operator.outputs.iter().map(move |index| (index, Some(operator))));
    for (&index, operator) in graph.inputs.iter().map(|index| (index, None)).chain(results) {
        let (entry, Some(own)) = (&graph.tensors[index as usize], &tensors[index as usize]) else { continue };
        let ends_here = |&operand: &i32| {
            let (other, owner): (_, usize) =
                (graph.tensors.get(usize::try_from(operand).ok()?)?, owners[operand as usize]?);
            let is_last = buffers[owner].life.end() == own.life.start() && !graph.outputs.contains(&operand);
            (is_last && overhead::bytes(other) == overhead::bytes(entry)).then_some(owner)
        };
        let operands = operator.iter().filter(|it| IN_PLACE.contains(&it.name.as_str())).flat_map(|it| &it.inputs);
        let owner = operands.into_iter().find_map(ends_here).unwrap_or(buffers.len());
        buffers.extend((owner == buffers.len()).then(|| own.clone()));
        buffers[owner].life = *buffers[owner].life.start()..=*own.life.end();
        owners[index as usize] = Some(owner);
    }
    (buffers, owners)
}

impl Lives {
    fn of(contents: &Contents) -> Self {
        let mut lives =
            Self { tensors: contents.iter().map(|graph| vec![None; graph.tensors.len()]).collect(), ..Self::default() };
        lives.walk(contents, 0, 0);
        lives
    }

    /// An operator's operands and results stay alive while the subgraphs that it calls run.
    fn walk(&mut self, contents: &Contents, at: usize, depth: usize) {
        let Some(graph) = contents.get(at).filter(|_| depth < MAX_DEPTH) else { return };
        self.touch(graph, at, &graph.inputs);
        for operator in &graph.operators {
            self.step += 1;
            let start = self.step;
            self.touch(graph, at, &operator.outputs);
            for &callee in &operator.calls {
                self.step += 1;
                self.walk(contents, callee as usize, depth + 1);
            }
            [&operator.inputs, &operator.outputs].into_iter().for_each(|indices| self.touch(graph, at, indices));
            let bytes = Node(graph, operator).scratch();
            self.scratch.extend((bytes > 0).then_some(Buffer::new(bytes, start..=self.step)));
        }
        self.touch(graph, at, &graph.outputs);
    }

    fn touch(&mut self, graph: &SubgraphEntry, at: usize, indices: &[i32]) {
        for index in indices.iter().filter_map(|&index| usize::try_from(index).ok()) {
            let Some(tensor) = graph.tensors.get(index).filter(|it| it.stored_bytes == 0 && !it.is_variable) else {
                continue;
            };
            let slot = &mut self.tensors[at][index];
            let start = slot.as_ref().map_or(self.step, |known| *known.life.start());
            *slot = Some(Buffer::new(aligned(overhead::bytes(tensor)), start..=self.step));
        }
    }
}
