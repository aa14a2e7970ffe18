//! What TFLite Micro's reference kernels take from the arena besides tensors, as measured in a 64-bit build.

use tensmith_ir::DType;
use tensmith_tflite::{Contents, OperatorEntry, SubgraphEntry, TensorEntry};

const ALIGNMENT: usize = 16;
/// The allocators, the planner and their tables.
const BASE: usize = 496;
const PER_SUBGRAPH: usize = 32;
const PER_TENSOR: usize = 24;
const PER_OPERATOR: usize = 64;
/// A whole `TfLiteTensor`, as inputs and outputs have, and as kernels ask for while they prepare.
const FULL_TENSOR: usize = 64;
/// What the planner keeps for a while of every tensor, and more of each that it places.
const WHILE_PLANNING: (usize, usize) = (32, 40);
/// Its room for requests of scratch, which lies where the tensors will.
pub const REQUESTS: usize = 240;

pub fn aligned(bytes: usize) -> usize {
    bytes.next_multiple_of(ALIGNMENT)
}

pub fn bytes(tensor: &TensorEntry) -> usize {
    elements(tensor) * tensor.ty.element.storage().map_or(size_of::<i32>(), DType::width)
}

fn elements(tensor: &TensorEntry) -> usize {
    tensor.shape.iter().map(|&size| size.max(0) as usize).product()
}

fn scales(tensor: &TensorEntry) -> usize {
    tensor.ty.element.quantized().map_or(0, |quant| quant.scales.len())
}

fn full_tensor(tensor: &TensorEntry) -> usize {
    FULL_TENSOR + if scales(tensor) > 0 { 24 + (4 + 4 * scales(tensor)).next_multiple_of(8) } else { 0 }
}

/// One operator, with its tensors at hand.
pub struct Node<'a>(pub &'a SubgraphEntry, pub &'a OperatorEntry);

impl Node<'_> {
    fn tensors<'s>(&'s self, indices: &'s [i32]) -> impl Iterator<Item = &'s TensorEntry> {
        indices.iter().filter_map(|&index| self.0.tensors.get(usize::try_from(index).ok()?))
    }

    fn operand(&self, at: usize) -> Option<&TensorEntry> {
        self.tensors(self.1.inputs.get(at..=at)?).next()
    }

    fn result(&self) -> Option<&TensorEntry> {
        self.tensors(&self.1.outputs).next()
    }

    fn is(&self, storage: DType) -> bool {
        self.result().is_some_and(|result| result.ty.element.storage() == Some(storage))
    }

    /// Its options and its kernel's data.
    fn lasting(&self) -> usize {
        let channels = self.result().and_then(|result| result.shape.last()).map_or(0, |&size| size.max(0) as usize);
        let (multipliers, operand_bytes) =
            (2 * aligned(4 * channels), |at| self.operand(at).map_or(0, |it| aligned(bytes(it))));
        match self.1.name.as_str() {
            "CONV_2D" | "DEPTHWISE_CONV_2D" => 128 + multipliers,
            "TRANSPOSE_CONV" => 160 + multipliers,
            "FULLY_CONNECTED" => 112 + if self.operand(1).is_some_and(|it| scales(it) > 1) { multipliers } else { 0 },
            "BATCH_MATMUL" => 320 + operand_bytes(0) + operand_bytes(1),
            "UNIDIRECTIONAL_SEQUENCE_LSTM" => 1024,
            "SOFTMAX" if self.is(DType::I16) => 2192,
            "ELU" => 256,
            "SQUARED_DIFFERENCE" | "STRIDED_SLICE" | "TFLite_Detection_PostProcess" => 160,
            "CONCATENATION" => 96 + 2 * aligned(4 * self.1.inputs.len()),
            "MEAN" | "REDUCE_ALL" | "REDUCE_MAX" | "REDUCE_MIN" | "SOFTMAX" | "SUM" | "VAR_HANDLE" => 112,
            "ADD" | "AVERAGE_POOL_2D" | "L2_POOL_2D" | "MAX_POOL_2D" | "SUB" => 80,
            "DEQUANTIZE" | "QUANTIZE" => 32,
            "EXPAND_DIMS" | "RESHAPE" | "SQUEEZE" => 48,
            _ => 64,
        }
    }

    /// What it asks for while it runs.
    pub fn scratch(&self) -> usize {
        let (results, indices) = (self.result().map_or(0, elements), 64);
        match self.1.name.as_str() {
            "MEAN" | "SUM" => aligned(4 * results) + indices,
            "MIRROR_PAD" | "REDUCE_ALL" | "REDUCE_MAX" | "REDUCE_MIN" => indices,
            "ADD_N" => aligned(8 * self.1.inputs.len()),
            "TRANSPOSE_CONV" if self.is(DType::I8) => aligned(4 * results),
            "TRANSPOSE_CONV" if self.is(DType::I16) => {
                aligned(8 * results) + aligned(8 * self.operand(3).map_or(0, elements))
            }
            "UNIDIRECTIONAL_SEQUENCE_LSTM" => 4 * self.operand(19).map_or(0, |cell| aligned(bytes(cell))),
            "TFLite_Detection_PostProcess" => {
                12 * ALIGNMENT + self.operand(1).map_or(0, |scores| 48 * elements(scores))
            }
            _ => 0,
        }
    }
}

fn nodes(contents: &Contents) -> impl Iterator<Item = Node<'_>> {
    contents.iter().flat_map(|graph| graph.operators.iter().map(move |operator| Node(graph, operator)))
}

/// What lies at the arena's end from the time that the model is prepared.
pub fn lasting(contents: &Contents) -> usize {
    let tensors = contents.iter().flat_map(|graph| &graph.tensors);
    let of_tensors = tensors.map(|tensor| PER_TENSOR + if tensor.is_variable { aligned(bytes(tensor)) } else { 0 });
    // A variable gets its memory where it is first assigned, which is in an initializer if there is one.
    let initializers =
        Vec::from_iter(nodes(contents).filter(|node| node.1.name == "CALL_ONCE").flat_map(|node| &node.1.calls));
    let first = (0..).zip(contents).filter(|(at, _)| initializers.is_empty() || initializers.contains(&at));
    let assignments = first.flat_map(|(_, graph)| graph.operators.iter().map(move |operator| Node(graph, operator)));
    let variables = assignments.filter(|node| node.1.name == "ASSIGN_VARIABLE");
    let of_variables = variables.map(|node| FULL_TENSOR + node.operand(1).map_or(0, |it| aligned(bytes(it))));
    let of_nodes = nodes(contents).map(|node| PER_OPERATOR + node.lasting());
    BASE + PER_SUBGRAPH * (contents.len() - 1) + of_tensors.chain(of_variables).chain(of_nodes).sum::<usize>()
}

/// What is added to that for the inputs and outputs, once the tensors have their places.
pub fn of_edges(main: &SubgraphEntry) -> usize {
    let of_side = |indices: &[i32]| {
        let tensors = indices.iter().filter_map(|&index| main.tensors.get(index as usize));
        aligned(8 * indices.len()) + tensors.map(full_tensor).sum::<usize>()
    };
    of_side(&main.inputs) + of_side(&main.outputs)
}

/// The most that is needed before the tensors have their places, of which so many are `planned`.
pub fn passing(contents: &Contents, planned: usize) -> usize {
    let scratches = 4 * nodes(contents).filter(|node| node.scratch() > 0).count();
    let tensors: usize = contents.iter().map(|graph| graph.tensors.len()).sum();
    let planning = WHILE_PLANNING.0 * (tensors + scratches) + WHILE_PLANNING.1 * (planned + scratches);
    // Some kernels ask for their tensors twice over.
    let preparing = |node: Node| {
        2 * node.tensors(&node.1.inputs).chain(node.tensors(&node.1.outputs)).map(full_tensor).sum::<usize>()
    };
    REQUESTS + 16 * scratches + nodes(contents).map(preparing).fold(planning, usize::max)
}
