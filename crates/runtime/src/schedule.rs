//! The steps that run one region.

use rustc_hash::FxHashSet;
use smallvec::smallvec;
use tensmith_ir::{DType, Diagnostic, Module, OpError, OpId, Region, Role, Value, Values, op_error};
use tensmith_kernels::Context;

use crate::fuse::{chain, fuse};
use crate::linear::Linear;
use crate::lower::lower_early;
use crate::memory::Arena;
use crate::node::{Kernel, Node};
use crate::overlap::{Task, Turn, in_waves};
use crate::plan::Visibility;
use crate::registers::{Alignment, Registers};
use crate::traffic::{Ends, add_traffic};
use crate::weights::PackedWeights;

pub(crate) enum Step {
    Node(Node),
    /// Makes a register fit for nodes to read.
    Import(Value, Alignment),
    /// Copies a node's result, of this type and shape, to its register.
    Export(Value, DType, Vec<usize>),
    /// Runs an op on registers.
    Op(OpId),
    /// Runs independent ops on registers, each on a thread.
    Together(Vec<Task>),
    /// Empties a register.
    Release(Value),
}

impl Step {
    pub fn node(&self) -> Option<&Node> {
        if let Step::Node(node) = self { Some(node) } else { None }
    }

    pub fn into_node(self) -> Option<Node> {
        if let Step::Node(node) = self { Some(node) } else { None }
    }

    /// The ops that it runs on registers.
    pub fn ops(&self) -> Vec<OpId> {
        match self {
            Step::Op(op) => vec![*op],
            Step::Together(tasks) => tasks.iter().map(|task| task.op).collect(),
            _ => Vec::new(),
        }
    }

    /// The values that it reads or writes in the arena, if they live there.
    pub fn arena_values(&self) -> Values {
        match self {
            Step::Node(node) => node.inputs().into_iter().chain([node.output]).collect(),
            Step::Export(value, ..) => smallvec![*value],
            Step::Import(..) | Step::Op(_) | Step::Together(_) | Step::Release(_) => Values::new(),
        }
    }
}

/// What a schedule is for.
#[derive(Clone, Copy)]
pub(crate) struct Purpose<'a> {
    /// Where packed weights go, if it runs often enough to repay packing them.
    pub packs: Option<&'a PackedWeights>,
    pub visibility: Visibility,
}

pub(crate) struct Schedule {
    pub steps: Vec<Step>,
    pub arena: Arena,
    pub ends: Ends,
}

impl Schedule {
    /// Plans a region, and puts its constants in their registers.
    pub fn new(
        cx: Context,
        module: &Module,
        region: Region,
        purpose: Purpose,
        registers: &mut Registers,
    ) -> Result<Schedule, Diagnostic> {
        check_operands(module, region, registers)?;
        let (blame, is_unseen) =
            (|cause| blame_region(module, region, cause), purpose.visibility == Visibility::Results);
        let mut steps = lower_region(module, region, is_unseen && cx.workers.count() > 1, registers)?;
        if is_unseen {
            steps = fuse(module, steps);
        }
        if let Some(weights) = purpose.packs {
            let linears = steps.iter_mut().filter_map(|step| match step {
                Step::Node(Node { kernel: Kernel::Linear(linear), .. }) => Some(&mut **linear),
                _ => None,
            });
            Linear::pack_all(cx, linears, weights).map_err(blame)?;
        }
        if is_unseen {
            steps = chain(cx, module, steps);
        }
        let (mut steps, ends) = add_traffic(module, region, steps, registers);
        let arena = Arena::new(cx, &steps, &ends, purpose.visibility != Visibility::Observed).map_err(blame)?;
        if is_unseen {
            steps.retain(|step| !step.node().is_some_and(|node| arena.has_already(node)));
        }
        Ok(Schedule { steps, arena, ends })
    }
}

pub(crate) fn blame_region(module: &Module, region: Region, cause: OpError) -> Diagnostic {
    module.diagnose(module.owner(region).unwrap_or(module.root()), cause)
}

/// Refuses an op that reads what neither its region nor one around it has computed.
fn check_operands(module: &Module, region: Region, registers: &Registers) -> Result<(), Diagnostic> {
    let mut defined: FxHashSet<Value> = module.arguments(region).iter().copied().collect();
    for op in module.ops(region) {
        if !module[op].operands().iter().all(|&value| defined.contains(&value) || registers.get(value).is_some()) {
            return Err(module.diagnose(op, op_error!("it reads a value that has not been computed")));
        }
        defined.extend(module[op].results());
    }
    Ok(())
}

/// The steps for a region's ops, of which independent ones run at once if it `overlaps` them.
fn lower_region(
    module: &Module,
    region: Region,
    overlaps: bool,
    registers: &mut Registers,
) -> Result<Vec<Step>, Diagnostic> {
    let mut steps = Vec::new();
    for turn in if overlaps { in_waves(module, region) } else { module.ops(region).map(Turn::One).collect() } {
        match turn {
            Turn::Together(tasks) => steps.push(Step::Together(tasks)),
            Turn::One(op) => match module[op].def().role {
                Role::Terminator => {}
                Role::Constant => load_constant(module, op, registers)?,
                _ => match lower_early(module, op) {
                    Some(nodes) => steps.extend(nodes.into_iter().map(Step::Node)),
                    None => steps.push(Step::Op(op)),
                },
            },
        }
    }
    Ok(steps)
}

fn load_constant(module: &Module, op: OpId, registers: &mut Registers) -> Result<(), Diagnostic> {
    for &result in module[op].results() {
        let constant = module.constant(result).ok_or_else(|| op_error!("its value is not a tensor"));
        let loaded = constant.and_then(|constant| registers.set(module, result, constant.clone()));
        loaded.map_err(|cause| module.diagnose(op, cause))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tensmith_ir::{Builder, OpResult, Position, Tensor};
    use tensmith_kernels::{Isa, SingleThread};
    use tensmith_ops::{Activation, Conv2D, Emit, Padding, UnaryKind};

    use super::*;

    const IMAGE: [usize; 4] = [1, 4, 4, 4];

    /// How many nodes and other ops a function of one image comes to, and how many images its arena holds.
    fn cost(body: impl FnOnce(&mut Builder, Value) -> OpResult<Vec<Value>>) -> [usize; 3] {
        let (mut module, image) = (Module::default(), Tensor::zeros(DType::F32, &IMAGE));
        let function = module.add_function("main", [image.ty().into()]);
        let input = module.arguments(function.body)[0];
        let results = body(&mut Builder::new(&mut module, Position::End(function.body)), input).unwrap();
        function.finish(&mut module, results);
        let (cx, purpose) = (
            Context { isa: Isa::best(), workers: &SingleThread },
            Purpose { packs: None, visibility: Visibility::Results },
        );
        let Schedule { steps, arena, .. } =
            Schedule::new(cx, &module, function.body, purpose, &mut Registers::new(&module)).unwrap();
        let count = |is_counted: fn(&&Step) -> bool| steps.iter().filter(is_counted).count();
        [
            count(|step| matches!(step, Step::Node(_))),
            count(|step| matches!(step, Step::Op(_))),
            arena.len() / image.byte_len(),
        ]
    }

    /// The convolution and the final result of a residual block whose every step is an op of its own.
    fn residual_block(b: &mut Builder, x: Value) -> OpResult<[Value; 2]> {
        let input = b.pad(x, &[[0, 0], [1, 1], [1, 1], [0, 0]], None)?;
        let [filter, bias] = [&[4, 3, 3, 4][..], &[4]].map(|shape| b.constant(Tensor::zeros(DType::F32, shape)));
        let (padding, activation) = (Padding::Valid, Activation::None);
        let conv =
            b.emit(Conv2D { input, filter, bias: None, stride: [1, 1], dilation: [1, 1], padding, activation })?;
        let biased = b.add(conv, bias)?;
        let sum = b.add(x, biased)?;
        Ok([conv, b.unary(UnaryKind::Relu, sum)?])
    }

    #[test]
    fn a_residual_block_is_one_node() {
        assert_eq!(cost(|b, x| Ok(vec![residual_block(b, x)?[1]])), [1, 0, 1]);
    }

    #[test]
    fn a_result_that_is_read_twice_is_not_fused_away() {
        assert_eq!(cost(|b, x| Ok(residual_block(b, x)?.into())), [2, 0, 2]);
    }

    #[test]
    fn reshapes_and_elementwise_ops_take_no_more_room() {
        let chain = |b: &mut Builder, x| {
            let x = b.mul(x, 2.0)?;
            let x = b.reshape(x, &[64.into()])?;
            let gate = b.unary(UnaryKind::Logistic, x)?;
            let x = b.mul(x, gate)?;
            Ok(vec![b.unary(UnaryKind::Atan, x)?])
        };
        assert_eq!(cost(chain), [2, 1, 1]);
    }
}
