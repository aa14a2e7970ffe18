//! Finds the tuned kernel for an op, if there is one. Whatever is declined here goes to the reference evaluator, which
//! also says what is wrong with an invalid op.

mod arithmetic;
mod linear;
mod movement;
mod plain;
mod quantized;
mod steered;

use smallvec::smallvec;
use tensmith_ir::{DType, Infer, Module, OpId, OpView, QuantType, Tensor, Type, Value};
use tensmith_kernels as kernels;
use tensmith_ops::Activation;

pub(crate) use self::arithmetic::unary_function;
pub(crate) use self::linear::{dense_product, input_levels};
use crate::node::{Kernel, Node};

/// The most elements in a kernel's operand or result.
const MAX_LEN: usize = 1 << 31;

/// Whether a shape has some elements, and no more than a kernel takes.
pub(crate) fn is_modest(shape: &[usize]) -> bool {
    shape.iter().try_fold(1_usize, |len, &size| len.checked_mul(size)).is_some_and(|len| (1..=MAX_LEN).contains(&len))
}

/// A function that lowers one kind of op.
type Rule = fn(&Lowering) -> Option<Vec<Node>>;

/// The ops that compute. Their kernels are worth finding even while running.
const COMPUTING: &[Rule] = &[
    arithmetic::binary,
    arithmetic::unary,
    linear::conv,
    linear::depthwise,
    linear::nibbles,
    linear::fully_connected,
    linear::batch_matmul,
    linear::transpose_conv,
    arithmetic::power,
    arithmetic::gelu,
    arithmetic::leaky_relu,
    arithmetic::pool,
    arithmetic::resize,
    arithmetic::softmax,
    arithmetic::reduce,
    arithmetic::floor_div,
    plain::binary,
    plain::not,
    plain::cast,
    plain::select,
    quantized::convert,
    quantized::lookup,
    quantized::binary,
    quantized::pool,
    quantized::reduce,
];

/// The ops that only move elements or steer that. Their kernels serve to keep values in the arena.
const MOVING: &[Rule] = &[movement::moves, steered::gather, steered::update_slice];

/// The nodes for an op whose shapes are known ahead of the run.
pub(crate) fn lower_early(module: &Module, op: OpId) -> Option<Vec<Node>> {
    Lowering::new(module, op, &[])?.by_first_of(COMPUTING.iter().chain(MOVING))
}

/// The node for an op whose shapes were not known until its `operands` were.
pub(crate) fn lower_late(module: &Module, op: OpId, operands: &[Tensor]) -> Option<Node> {
    let is_open = |&value: &Value| module.tensor_type(value).is_none_or(|ty| !ty.shape.is_fixed());
    if !module[op].operands().iter().chain(module[op].results()).any(is_open) {
        return None;
    }
    Lowering::new(module, op, operands)?.by_first_of(COMPUTING.iter())?.pop()
}

/// A valid op whose operands and results hold numbers, in fixed shapes that are not empty.
struct Lowering<'a> {
    cx: Infer<'a>,
    op: OpId,
    results: Vec<(Value, Vec<usize>)>,
    /// Whether quantized values count as floats, because they will be converted around the node.
    widens: bool,
}

impl<'a> Lowering<'a> {
    fn new(module: &'a Module, op: OpId, actual: &'a [Tensor]) -> Option<Self> {
        let (operands, results) = (module[op].operands(), module[op].results());
        let cx = Infer::with_operands(module, op, actual);
        let holds_numbers = |&value: &Value| cx.dtype(value).is_ok_and(|dtype| dtype != DType::String);
        if results.is_empty() || !results.iter().all(holds_numbers) || !module[op].regions().is_empty() {
            return None;
        }

        for operand in operands.iter().filter(|&&operand| *module.ty(operand) != Type::None) {
            cx.shape(*operand).ok()?.fixed().filter(|shape| is_modest(shape) && holds_numbers(operand))?;
        }
        let shapes =
            module.infer(op, actual).ok()?.into_iter().map(|ty| ty.shape.fixed().filter(|shape| is_modest(shape)));
        let results =
            results.iter().zip(shapes).map(|(&result, shape)| Some((result, shape?))).collect::<Option<_>>()?;
        Some(Self { cx, op, results, widens: false })
    }

    fn by_first_of<'r>(&self, mut rules: impl Iterator<Item = &'r Rule>) -> Option<Vec<Node>> {
        let nodes = rules.find_map(|rule| rule(self)).or_else(|| quantized::in_floats(self))?;
        // Axes, sizes and the like steer a kernel, so they must have been known when it was made.
        let is_settled = |&operand: &Value| {
            let is_absent = *self.cx.module().ty(operand) == Type::None;
            is_absent || self.cx.constant(operand).is_some() || nodes[0].inputs().contains(&operand)
        };
        self.cx.module()[self.op].operands().iter().all(is_settled).then_some(nodes)
    }

    fn view<V: OpView>(&self) -> Option<V> {
        self.cx.module().view(self.op)
    }

    fn shape(&self, operand: Value) -> Option<Vec<usize>> {
        self.cx.shape(operand).ok()?.fixed()
    }

    /// The sizes of an operand that has `N` axes.
    fn dims<const N: usize>(&self, operand: Value) -> Option<[usize; N]> {
        self.shape(operand)?.try_into().ok()
    }

    fn quant(&self, value: Value) -> Option<&'a QuantType> {
        self.cx.module().ty(value).element()?.quantized().filter(|_| !self.widens)
    }

    /// How a node finds a value stored.
    fn dtype(&self, value: Value) -> DType {
        let element = self.cx.element(value).ok().filter(|element| !self.widens || element.quantized().is_none());
        element.and_then(|element| element.storage()).unwrap_or(DType::F32)
    }

    fn is_float(&self, value: Value) -> bool {
        self.dtype(value) == DType::F32
    }

    fn result(&self) -> Value {
        self.results[0].0
    }

    fn result_shape(&self) -> &[usize] {
        &self.results[0].1
    }

    /// The one node of an op with one result.
    fn bare_node(&self, kernel: Kernel) -> Vec<Node> {
        vec![self.node(kernel, &self.results[0])]
    }

    fn node(&self, kernel: Kernel, &(output, ref shape): &(Value, Vec<usize>)) -> Node {
        let (dtype, shape) = (self.dtype(output), shape.clone());
        Node { kernel, activation: None, ops: smallvec![self.op], output, dtype, shape }
    }

    /// The one node of an op with one result, provided that it has no activation or else gives floats.
    fn activated_node(&self, kernel: Kernel, activation: Activation) -> Option<Vec<Node>> {
        let mut nodes = self.bare_node(kernel);
        if let Some(kind) = activation.unary() {
            nodes[0].activation = Some(arithmetic::unary_function(kind).filter(|_| self.is_float(self.result()))?);
        }
        Some(nodes)
    }

    /// The one node of an op with one result, provided that it reads and gives floats alone.
    fn float_node(&self, kernel: Kernel, activation: Activation) -> Option<Vec<Node>> {
        let has_floats = |node: &Node| node.inputs().into_iter().chain([node.output]).all(|value| self.is_float(value));
        self.activated_node(kernel, activation).filter(|nodes| has_floats(&nodes[0]))
    }

    /// How `windows` slide over images of shape `from` to give those of shape `to`.
    fn window(windows: [tensmith_ops::Window; 2], from: [usize; 4], to: &[usize]) -> Option<kernels::Window> {
        let [y, x] = [1, 2].map(|axis| {
            let window = windows[axis - 1];
            let [taps, stride, dilation] = [window.size, window.stride, window.dilation].map(|size| size as usize);
            let padding = window.overhang(from[axis] as i64).0 as isize;
            kernels::Axis { input: from[axis], output: to[axis], taps, stride, dilation, padding }
        });
        (y.is_valid() && x.is_valid()).then_some(kernels::Window { batch: from[0], y, x, channels: from[3] })
    }
}
