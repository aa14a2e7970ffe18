//! Merges a node with the one that feeds it, to save a pass over memory.
//!
//! The merged node takes the later one's place, where all its inputs are ready. A rule applies only if nothing else
//! reads the value between the two.

mod chains;
mod formulas;

use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Infer, Module, OpId, Value};
use tensmith_kernels::{Axis, Binary, Broadcast, Context, Form, Isa, SingleThread, Source, Unary, Window};
use tensmith_ops::{Pad, expressed};

pub(crate) use self::chains::chain;
use crate::linear::Product;
use crate::list_update::Spliced;
use crate::lower::is_modest;
use crate::node::{Kernel, Node};
use crate::schedule::Step;
use crate::steered::{Steered, Whole};

/// The steps of a region so far.
struct Fuser<'m> {
    module: &'m Module,
    /// A node that was merged into a later one leaves a gap.
    steps: Vec<Option<Step>>,
    producers: FxHashMap<Value, usize>,
    /// The ops of the nodes that the rule at hand has taken.
    taken: Vec<OpId>,
}

/// Fuses the steps of a region.
pub(crate) fn fuse(module: &Module, steps: Vec<Step>) -> Vec<Step> {
    let mut fuser =
        Fuser { module, steps: Vec::with_capacity(steps.len()), producers: FxHashMap::default(), taken: Vec::new() };
    for mut step in steps {
        if let Step::Node(node) = &mut step {
            for rule in [Fuser::padding, Fuser::column, Fuser::addend, Fuser::clamp, Fuser::swish, Fuser::tables] {
                rule(&mut fuser, node);
                node.ops.insert_many(0, fuser.taken.drain(..));
            }
            fuser.producers.insert(node.output, fuser.steps.len());
        } else if let Step::Op(op) = step {
            fuser.producers.extend(module[op].results().iter().map(|&result| (result, fuser.steps.len())));
            step = fuser.splice(op).map_or(step, Step::Node);
        }
        fuser.steps.push(Some(step));
    }
    formulas::gather(module, &mut fuser.steps, &fuser.producers);
    fuser.steps.into_iter().flatten().collect()
}

impl Fuser<'_> {
    /// Takes the node that gives `value`, if it has no activation, serves one reader alone, and `fits`.
    fn take(&mut self, value: Value, fits: impl FnOnce(&Node) -> bool) -> Option<Node> {
        let step = &mut self.steps[*self.producers.get(&value).filter(|_| self.module.uses(value).len() == 1)?];
        let is_taken = |step: &mut Step| step.node().is_some_and(|node| node.activation.is_none() && fits(node));
        let node = step.take_if(is_taken)?.into_node()?;
        self.taken.extend(&node.ops);
        Some(node)
    }

    fn shape(&self, value: Value) -> Option<Vec<usize>> {
        self.module.tensor_type(value)?.shape.fixed()
    }

    /// A convolution reads the zeros around an image without their being written.
    fn padding(&mut self, node: &mut Node) -> Option<()> {
        let (window, input) = node.kernel.window()?;
        let pad: Pad = self.module.view(self.module.producer(input)?)?;
        let [0, 0, top, bottom, left, right, 0, 0] = Infer::new(self.module).ints(pad.amounts)?[..] else {
            return None;
        };
        let [y, x] = [(window.y, top, bottom), (window.x, left, right)].map(|(axis, before, after)| Axis {
            input: axis.input.saturating_sub((before + after) as usize),
            padding: axis.padding + before as isize,
            ..axis
        });
        let pads_with_zeros = pad.value.is_none_or(|value| {
            let real = self.module.constant(value).zip(self.module.ty(value).element());
            real.is_some_and(|(tensor, element)| expressed(tensor, element).is_ok_and(|real| real.to_reals() == [0.0]))
        });
        // A zero changes no maximum of numbers that are not negative, if its window has any of them.
        let is_floored = |node: &Node| matches!(node.activation, Some(Unary::Clamp(clamp)) if clamp.min >= 0.0);
        let source = self.producers.get(&pad.input).and_then(|&index| self.steps[index].as_ref()?.node());
        let can_skip_zeros = !matches!(node.kernel, Kernel::MaxPool(..))
            || (source.is_some_and(|it| it.dtype == DType::F32 && is_floored(it)) && y.is_touched() && x.is_touched());
        let rewire = |_: &Node| {
            pads_with_zeros
                && can_skip_zeros
                && y.is_valid()
                && x.is_valid()
                && node.kernel.rewire(Window { y, x, ..window }, pad.input).is_some()
        };
        self.take(input, rewire).map(drop)
    }

    /// An image of one column is one line just as well, and a depthwise kernel works along lines.
    fn column(&mut self, node: &mut Node) -> Option<()> {
        let (window @ Window { y, x, .. }, input) = node.kernel.window()?;
        let is_depthwise = match &node.kernel {
            Kernel::Linear(linear) => matches!(linear.product.form(), Form::Depthwise { .. }),
            kernel => matches!(kernel, Kernel::Depthwise { .. }),
        };
        let is_column = (x.input, x.output, x.taps, x.padding) == (1, 1, 1, 0);
        (is_depthwise && is_column).then(|| node.kernel.rewire(Window { y: x, x: y, ..window }, input))?
    }

    /// A sum with a product's result becomes its bias or its residual.
    fn addend(&mut self, node: &mut Node) -> Option<()> {
        let Kernel::Binary { function: Binary::Add, operands: [a, b], formats: None, .. } = node.kernel else {
            return None;
        };
        node.kernel = [(a, b), (b, a)].into_iter().find_map(|(product, addend)| {
            let shape = self.shape(addend)?;
            let is_row = shape.last() == node.shape.last() && shape.last() == Some(&shape.iter().product());
            let is_whole = shape == node.shape;
            let has_room = |product: &Node| match &product.kernel {
                _ if product.shape != node.shape => false,
                Kernel::Linear(linear) => (is_whole && linear.residual.is_none()) || (is_row && linear.bias.is_none()),
                Kernel::Depthwise { bias, .. } => is_row && bias.is_none(),
                _ => false,
            };
            let mut kernel = self.take(product, has_room)?.kernel;
            match &mut kernel {
                Kernel::Linear(linear) if is_whole && linear.residual.is_none() => linear.residual = Some(addend),
                Kernel::Linear(linear) => linear.bias = Some(addend),
                Kernel::Depthwise { bias, .. } => *bias = Some(addend),
                _ => unreachable!("no other kernel has room"),
            }
            Some(kernel)
        })?;
        Some(())
    }

    /// A clamp becomes the activation of a kernel that applies one for free.
    fn clamp(&mut self, node: &mut Node) -> Option<()> {
        let Kernel::Unary(clamp @ Unary::Clamp(_), input) = node.kernel else { return None };
        let clamps = |producer: &Node| {
            matches!(producer.kernel, Kernel::Linear(_) | Kernel::Depthwise { .. } | Kernel::Binary { .. })
        };
        node.kernel = self.take(input, clamps)?.kernel;
        node.activation = Some(clamp);
        Some(())
    }

    /// `x * logistic(x)` becomes one function, which can run in place.
    fn swish(&mut self, node: &mut Node) -> Option<()> {
        let Kernel::Binary { function: Binary::Mul, operands: [a, b], .. } = node.kernel else { return None };
        node.kernel = [(a, b), (b, a)].into_iter().find_map(|(x, gate)| {
            self.take(gate, |gate| matches!(gate.kernel, Kernel::Unary(Unary::Logistic, input) if input == x))?;
            Some(Kernel::Unary(Unary::Swish, x))
        })?;
        Some(())
    }

    /// A join of the two ends of a tensor with an update between them needs neither slice to be made.
    fn splice(&mut self, op: OpId) -> Option<Node> {
        let (module, cx) = (self.module, Infer::new(self.module));
        let Spliced { input, update, head, tail, ends: [before, after] } = Spliced::of(module, op)?;
        let output = module[op].results()[0];
        let (shape, part) = (self.shape(input)?, self.shape(update)?);
        let has_rows =
            shape.len() == part.len() && shape.get(1..)? == &part[1..] && !part.contains(&0) && part[0] <= shape[0];
        let dtype = cx.dtype(input).ok().filter(|&dtype| dtype != DType::String)?;

        let [head, tail] =
            [head, tail].map(|ints| Whole::new(module, ints).filter(|_| self.shape(ints) == Some(vec![shape.len()])));
        let splice = Steered::Splice { input, update, head: head?, tail: tail?, shape: shape.clone() };
        let slices = [*self.producers.get(&before)?, *self.producers.get(&after)?];
        (has_rows && is_modest(&shape)).then(|| {
            slices.into_iter().for_each(|index| self.steps[index] = None);
            let ops = [before, after, output].into_iter().filter_map(|value| module.producer(value)).collect();
            Node { kernel: Kernel::Steered(splice), activation: None, ops, output, dtype, shape }
        })
    }

    /// A table of a table, or a function of a byte and of its entry in a table, becomes one table. So does a swish.
    fn tables(&mut self, node: &mut Node) -> Option<()> {
        let bytes: [u8; 256] = std::array::from_fn(|byte| byte as u8);
        node.kernel = match &node.kernel {
            Kernel::Lookup(second, between) => {
                let (first, input) = self.take_table(*between, |_| true)?;
                Kernel::Lookup(Box::new(first.map(|byte| second[usize::from(byte)])), input)
            }
            &Kernel::Binary { function, operands, formats: Some(ref formats), .. } => (0..2).find_map(|side| {
                let (first, input) = self.take_table(operands[side], |input| input == operands[1 - side])?;
                let (mut table, mut sources) = (Box::new([0; 256]), [Source::Slice(&bytes); 2]);
                sources[side] = Source::Slice(&first[..]);
                let cx = Context { isa: Isa::best(), workers: &SingleThread };
                function.run_quantized(cx, &Broadcast::new(&[256], &[256])?, sources, **formats, &mut table[..]);
                Some(Kernel::Lookup(table, input))
            })?,
            _ => return None,
        };
        Some(())
    }

    /// Takes the lookup that gives `value`, if its input `fits`.
    fn take_table(&mut self, value: Value, fits: impl FnOnce(Value) -> bool) -> Option<(Box<[u8; 256]>, Value)> {
        match self.take(value, |node| matches!(node.kernel, Kernel::Lookup(_, input) if fits(input)))?.kernel {
            Kernel::Lookup(table, input) => Some((table, input)),
            _ => None,
        }
    }
}

impl Kernel {
    /// Gives a convolution or a maximum another window over another input, or else leaves it as it is.
    fn rewire(&mut self, window: Window, to: Value) -> Option<()> {
        match self {
            Kernel::Depthwise { window: old, input, .. } | Kernel::MaxPool(old, _, input) => {
                (*old, *input) = (window, to)
            }
            Kernel::Linear(linear) => {
                let form = linear.product.form().with_window(window)?;
                match (&mut linear.product, form) {
                    (Product::Integers(product, _), _) => **product = product.with_form(form)?,
                    (Product::Floats(old), Form::Gemm(gemm)) => *old = gemm,
                    _ => return None,
                }
                linear.input = to;
            }
            _ => return None,
        }
        Some(())
    }
}
