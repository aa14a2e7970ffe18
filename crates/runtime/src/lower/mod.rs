//! Finds the tuned kernel for an op, if there is one. Whatever is declined here goes to the reference evaluator, which
//! also says what is wrong with an invalid op.

mod arithmetic;
mod linear;
mod movement;

use tensmith_ir::{DType, Infer, Module, OpId, OpView, Tensor, Type, Value};
use tensmith_kernels as kernels;
use tensmith_ops::{Activation, Cast};

use crate::node::{Kernel, Node};

/// The most elements in a kernel's operand or result.
const MAX_LEN: usize = 1 << 31;

/// A function that lowers one kind of op.
type Rule = fn(&Lowering) -> Option<Vec<Node>>;

/// The ops that compute. Their kernels are worth finding even while running.
const COMPUTING: &[Rule] = &[
    arithmetic::binary,
    arithmetic::unary,
    linear::conv,
    linear::depthwise,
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
    arithmetic::cast,
];

/// The ops that only move elements. Their kernels serve to keep values in the arena.
const MOVING: &[Rule] =
    &[movement::reshape, movement::view, movement::tile, movement::pad, movement::concat, movement::pack];

/// The nodes for an op whose shapes are known ahead of the run.
pub(crate) fn lower_early(module: &Module, op: OpId) -> Option<Vec<Node>> {
    let lowering = Lowering::new(module, op, &[])?;
    COMPUTING.iter().chain(MOVING).find_map(|rule| rule(&lowering))
}

/// The node for an op whose shapes were not known until its `operands` were.
pub(crate) fn lower_late(module: &Module, op: OpId, operands: &[Tensor]) -> Option<Node> {
    let is_open = |&value: &Value| module.tensor_type(value).is_none_or(|ty| !ty.shape.is_fixed());
    if !module[op].operands().iter().chain(module[op].results()).any(is_open) {
        return None;
    }
    let lowering = Lowering::new(module, op, operands)?;
    COMPUTING.iter().find_map(|rule| rule(&lowering))?.pop()
}

/// A valid op whose operands and results have fixed shapes that are not empty, and whose results are `f32`.
struct Lowering<'a> {
    cx: Infer<'a>,
    op: OpId,
    results: Vec<(Value, Vec<usize>)>,
}

impl<'a> Lowering<'a> {
    fn new(module: &'a Module, op: OpId, actual: &'a [Tensor]) -> Option<Self> {
        let is_float = |&value: &Value| module.ty(value).element().and_then(|ty| ty.plain()) == Some(DType::F32);
        let (operands, results) = (module[op].operands(), module[op].results());
        if results.is_empty() || !results.iter().all(is_float) || !module[op].regions().is_empty() {
            return None;
        }
        let cx = Infer::with_operands(module, op, actual);
        let fits = |shape: &Vec<usize>| {
            shape
                .iter()
                .try_fold(1_usize, |len, &dim| len.checked_mul(dim))
                .is_some_and(|len| (1..=MAX_LEN).contains(&len))
        };
        for operand in operands.iter().filter(|&&operand| *module.ty(operand) != Type::None) {
            cx.element(*operand).ok()?.plain()?;
            cx.shape(*operand).ok()?.fixed().filter(fits)?;
            // Axes, sizes and the like steer a kernel, so they must be known before it is made.
            if !is_float(operand) && cx.constant(*operand).is_none() && !module.is::<Cast>(op) {
                return None;
            }
        }
        let shapes = module.infer(op, actual).ok()?.into_iter().map(|ty| ty.shape.fixed().filter(fits));
        let results =
            results.iter().zip(shapes).map(|(&result, shape)| Some((result, shape?))).collect::<Option<_>>()?;
        Some(Self { cx, op, results })
    }

    fn view<V: OpView>(&self) -> Option<V> {
        self.cx.module().view(self.op)
    }

    /// The shape of an operand, if it is `f32`.
    fn floats(&self, operand: Value) -> Option<Vec<usize>> {
        (self.cx.dtype(operand).ok()? == DType::F32).then(|| self.cx.shape(operand).ok()?.fixed())?
    }

    /// The `N` sizes of an operand, if it is `f32`.
    fn dims<const N: usize>(&self, operand: Value) -> Option<[usize; N]> {
        self.floats(operand)?.try_into().ok()
    }

    fn result_shape(&self) -> &[usize] {
        &self.results[0].1
    }

    /// The one node of an op with one result, provided that all it reads is `f32`.
    fn node(&self, kernel: Kernel, activation: Activation) -> Option<Vec<Node>> {
        let activation = match activation.unary() {
            Some(kind) => Some(arithmetic::function_of(kind)?),
            None => None,
        };
        let node = Node { kernel, activation, output: self.results[0].0, shape: self.result_shape().to_vec() };
        let reads_floats = node.inputs().iter().all(|&input| self.floats(input).is_some());
        (reads_floats || matches!(node.kernel, Kernel::Convert(_))).then(|| vec![node])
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
