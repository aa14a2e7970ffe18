//! Rewrites a module to the types that were chosen, with a conversion wherever a reader's differs from its operand's.

use rustc_hash::FxHashMap;
use tensmith_ir::{
    Attribute, Builder, DType, Dim, ElementType, Module, NewOp, OpId, OpResult, OpView, Position, Tensor, TensorType,
    Type, Use, Value, builtin,
};
use tensmith_ops::{
    Binary, BinaryKind, Dequantize, EmbeddingLookup, Emit, FullyConnected, Gather, INTERMEDIATES, Lstm, LstmOperands,
    Quantize, Reshape, Unary, UnaryKind, VarHandle,
};
use tensmith_target::Scaling;

use crate::draft::Draft;
use crate::flow::{Kind, Node, NodeId};
use crate::grids::Grids;
use crate::interval::{Grid, symmetric_type};
use crate::modes::Modes;
use crate::product::Product;
use crate::weights::{Form, Narrowed, Weights, most_bias_steps};

/// The greatest range of an integer LSTM's cell.
const GREATEST_CELL: f32 = 64.0;

pub fn materialize(draft: &Draft, modes: &Modes, grids: &Grids, weights: &Weights) -> Module {
    let mut rewrite = Rewrite { draft, grids, weights, module: draft.module.clone(), wanted: FxHashMap::default() };
    for (id, node) in draft.flow.nodes.iter().enumerate() {
        for &(at, _) in &node.reads {
            rewrite.wanted.insert((at.op, at.operand), DType::F32.into());
        }
        match modes.integers(id) {
            Some(storage) => rewrite.integer_node(id, storage),
            None if node.kind == Kind::Op => rewrite.float_op(node),
            None => {}
        }
    }
    let Rewrite { mut module, wanted, .. } = rewrite;
    convert_operands(&mut module, &wanted);
    module
}

struct Rewrite<'a> {
    draft: &'a Draft<'a>,
    grids: &'a Grids,
    weights: &'a Weights,
    module: Module,
    /// The type that each op takes each of its activations in.
    wanted: FxHashMap<(OpId, u32), ElementType>,
}

impl Rewrite<'_> {
    fn integer_node(&mut self, id: NodeId, storage: DType) {
        let (draft, node) = (self.draft, &self.draft.flow[id]);
        let product = Product::of(&draft.module, node);
        let is_lstm = node.scaling() == Some(Scaling::Recurrent);
        for &(at, value) in &node.reads {
            let is_bias = product
                .as_ref()
                .map_or(is_lstm && LstmOperands::BIASES.contains(&(at.operand as usize)), |it| it.bias_at == at);
            if let Some(Narrowed { stored, element, .. }) = self.weights.get(at.op, at.operand) {
                self.set_constant(at, stored.clone(), element.clone());
            } else if is_lstm && at.operand as usize == LstmOperands::STATE[1] {
                self.read_on(at, value, self.cell_grid(node, value));
            } else if !is_bias {
                self.read_on(at, value, self.grids.of_read(draft, id, (at, value), storage));
            }
        }
        node.gives.iter().for_each(|&value| retype(&mut self.module, value, self.grids.of(value, storage).element()));
        let input_scale = |input| {
            let read = node.reads.iter().find(|&&(_, value)| value == input).expect("an op reads its input");
            self.grids.of_read(draft, id, *read, storage).scale
        };
        if let Some(product) = product {
            let is_wide = storage == DType::I16 && !(draft.options.int32_bias && product.takes_int32_bias_in_16x8());
            let bias = self.corrected_bias(&product).unwrap_or_else(|| vec![0.0; product.rows]);
            let (scale, storage) = (input_scale(product.input), if is_wide { DType::I64 } else { DType::I32 });
            self.set_bias(product.bias_at, &bias, scale, self.weights.steps(node.op, 1), storage);
        } else if is_lstm {
            self.finish_lstm(id, input_scale(node.reads[0].1));
        } else if let Kind::Variable(name) = &node.kind {
            self.retype_variable(name, self.grids.of_node(id));
        } else if let Some(Unary { kind: UnaryKind::Rsqrt | UnaryKind::Sqrt, input }) = draft.module.view(node.op) {
            self.keep_from_negatives(node.op, input, self.grids.of(input, storage));
        }
    }

    /// LiteRT's integer roots stop the whole call at a negative number, which rounding alone may give.
    fn keep_from_negatives(&mut self, root: OpId, input: Value, grid: Grid) {
        if grid.range().low < 0.0 {
            let (ty, mut builder) =
                (self.module.ty(self.module[root].results()[0]).clone(), Builder::before(&mut self.module, root));
            let clamp = builder.insert(Binary::new(BinaryKind::Maximum, input, input).write().results([ty]));
            let clamped = self.module[clamp].results()[0];
            retype(&mut self.module, clamped, grid.element());
            self.wanted.insert((clamp, 0), grid.element());
            self.set_constant(Use { op: clamp, operand: 1 }, grid.round(&Tensor::scalar(0f32)), grid.element());
            self.module.set_operand(Use { op: root, operand: 0 }, clamped);
        }
    }

    fn read_on(&mut self, at: Use, value: Value, grid: Grid) {
        match self.draft.module.constant(value) {
            Some(constant) => self.set_constant(at, grid.round(constant), grid.element()),
            None => _ = self.wanted.insert((at.op, at.operand), grid.element()),
        }
    }

    fn corrected_bias(&self, product: &Product) -> Option<Vec<f32>> {
        let shortfall = self.weights.get(product.op, 1)?.shortfall.clone();
        let Some(bias) = product.bias.as_ref().map(Tensor::values::<f32>) else { return shortfall };
        Some(shortfall.map_or(bias.to_vec(), |shortfall| bias.iter().zip(shortfall).map(|(a, b)| a + b).collect()))
    }

    /// A bias counts in steps of the input's times the weights'.
    fn set_bias(&mut self, at: Use, bias: &[f32], input_scale: f32, weight_steps: &[f64], storage: DType) {
        let steps: Vec<f32> = weight_steps.iter().map(|&step| input_scale * step as f32).collect();
        let most = most_bias_steps(storage);
        let level = |(&bias, &step): (&f32, &f32)| (f64::from(bias) / f64::from(step)).round().clamp(-most, most);
        let levels = bias.iter().zip(steps.iter().cycle()).map(level);
        let stored = Tensor::from_reals(storage, &[bias.len()], levels);
        let element = symmetric_type(storage, &steps, (steps.len() > 1).then_some(0));
        self.set_constant(at, stored, ElementType::Quantized(element.into()));
    }

    /// A cell is `int16`, with a range that is a power of two. It grows by at most 1 in a step.
    fn cell_grid(&self, node: &Node, cell: Value) -> Grid {
        let module = &self.draft.module;
        let clip = module.view::<Lstm>(node.op).map(|lstm| lstm.cell_clip).filter(|&clip| clip > 0.0);
        let seen = self.draft.spreads.get(&cell).map_or(GREATEST_CELL, |spread| 2.0 * spread.range().reach());
        let reach = seen.min(clip.unwrap_or(GREATEST_CELL)).clamp(1.0, GREATEST_CELL).log2().ceil().exp2();
        Grid::fixed(-reach, reach, DType::I16)
    }

    fn finish_lstm(&mut self, id: NodeId, input_scale: f32) {
        let (node, source) = (&self.draft.flow[id], &self.draft.module);
        for (weights, operand) in LstmOperands::WEIGHTS.into_iter().zip(LstmOperands::BIASES) {
            let bias = source.constant(source[node.op].operands()[operand]).map(Tensor::values::<f32>);
            // A cell may lack its input gate.
            let Some(bias) = bias else { continue };
            let (at, steps) =
                (Use { op: node.op, operand: operand as u32 }, self.weights.steps(node.op, weights as u32));
            self.set_bias(at, &bias, input_scale, steps, DType::I32);
        }
        // The kernel reads the scale of the last alone: those of the gates are for layer norm.
        let gate = Grid::fixed(-8.0, 8.0, DType::I16);
        let ty = |grid: Grid| Attribute::Type(Type::from(TensorType::new(grid.element(), [Dim::Fixed(0)])).into());
        let types = [gate, gate, gate, gate, self.grids.of_node(id)].map(ty);
        self.module.attributes_mut(node.op).set(INTERMEDIATES, Attribute::List(types.into()));
    }

    fn retype_variable(&mut self, name: &str, grid: Grid) {
        for &op in self.draft.flow.handles(name) {
            let VarHandle { initial_value, resource, .. } = self.module.view(op).expect("it is a handle");
            let ElementType::Resource(Some(held)) = resource else { continue };
            let (handle, held) = (self.module[op].results()[0], TensorType::new(grid.element(), held.shape.clone()));
            retype(&mut self.module, handle, ElementType::Resource(Some(held.into())));
            if let Some(initial) = initial_value {
                self.module.attributes_mut(op).set("initial_value", Attribute::Dense(grid.round(&initial)));
            }
        }
    }

    fn float_op(&mut self, node: &Node) {
        let weights = self.weights;
        for (at, narrowed) in node.reads.iter().filter_map(|&(at, _)| Some((at, weights.get(at.op, at.operand)?))) {
            self.set_constant(at, narrowed.stored.clone(), narrowed.element.clone());
            let stored = self.module[at.op].operands()[at.operand as usize];
            match narrowed.form {
                Form::Widened => {
                    let widened = converted(&mut self.module, at.op, stored, &DType::F32.into());
                    self.module.set_operand(at, widened);
                }
                Form::Picked => retype(&mut self.module, node.gives[0], narrowed.element.clone()),
                Form::PickedRows => look_up_rows(&mut self.module, at.op).expect("a valid gather is a valid lookup"),
                _ if self.module.is::<FullyConnected>(at.op) || self.module.is::<Lstm>(at.op) => {
                    self.module.attributes_mut(at.op).set("asymmetric_quantize_inputs", Attribute::Bool(true));
                }
                _ => {}
            }
        }
        let is_corrected = |it: &Product| weights.get(it.op, 1).is_some_and(|narrowed| narrowed.shortfall.is_some());
        if let Some(product) = Product::of(&self.draft.module, node).filter(is_corrected) {
            let bias = self.corrected_bias(&product).expect("it has a shortfall");
            self.set_constant(product.bias_at, Tensor::vector(bias), DType::F32.into());
        }
    }

    /// Gives an op a constant, in place of an operand or after its last.
    fn set_constant(&mut self, at: Use, stored: Tensor, element: ElementType) {
        let mut operands = self.module[at.op].operands().to_vec();
        let old = operands.get(at.operand as usize).and_then(|&old| self.module.producer(old)).unwrap_or(at.op);
        let (location, ty) = (self.module[old].location().clone(), TensorType::new(element, stored.shape()));
        let constant = self.module.insert(Position::Before(at.op), builtin::constant(stored, ty).at(location));
        match operands.get_mut(at.operand as usize) {
            Some(old) => *old = self.module[constant].results()[0],
            None => operands.extend(self.module[constant].results()),
        }
        self.module.set_operands(at.op, operands);
        self.wanted.remove(&(at.op, at.operand));
    }
}

/// Turns a gather from a table into the op that widens each row by its own scale. It takes a vector of indices.
fn look_up_rows(module: &mut Module, op: OpId) -> OpResult<()> {
    let Some(Gather { input: table, indices, .. }) = module.view(op) else { return Ok(()) };
    let b = &mut Builder::before(module, op);
    let (flat, [_, width]) = (b.reshape(indices, &[Dim::Unknown])?, b.facts().dims(table)?);
    let lookup = EmbeddingLookup { indices: b.cast(flat, DType::I32)?, table };
    let ty = TensorType::new(DType::F32, [b.facts().shape(flat)?[0], width]);
    let rows = b.insert(lookup.write().results([ty.into()]));
    let (sizes, width) = (b.shape_of(indices)?, b.ints(width.fixed()));
    let shape = b.concat(vec![sizes, width], 0)?;
    let result = b.emit(Reshape { input: b[rows].results()[0], shape })?;
    module.replace(op, &[result]);
    Ok(())
}

pub fn retype(module: &mut Module, value: Value, element: ElementType) {
    let shape = module.tensor_type(value).expect("a legal module knows all ranks").shape.clone();
    module.set_type(value, TensorType::new(element, shape));
}

/// Converts each operand that is not of the `wanted` type, once for all that want the same.
fn convert_operands(module: &mut Module, wanted: &FxHashMap<(OpId, u32), ElementType>) {
    let mut made = FxHashMap::<(Value, ElementType), Value>::default();
    for op in module.walk(module.body()) {
        if let Some(Quantize { input, to }) = module.view(op) {
            let result = converted(module, op, input, &to);
            module.replace(op, &[result]);
            continue;
        }
        for (operand, value) in (0..).zip(module[op].operands().to_vec()) {
            let Some(to) = wanted.get(&(op, operand)) else { continue };
            // It goes where the value is made, and so outside any loop that only reads it.
            let before = module.home(value).and_then(|home| module.ancestor_in(home, op)).unwrap_or(op);
            let value = *made.entry((value, to.clone())).or_insert_with(|| converted(module, before, value, to));
            module.set_operand(Use { op, operand }, value);
        }
    }
}

/// A value in another type, by an op that goes `before` one if it needs any.
pub fn converted(module: &mut Module, before: OpId, mut input: Value, to: &ElementType) -> Value {
    let producer = module.producer(input);
    if let Some(restore) = producer.and_then(|op| module.view::<Dequantize>(op)).filter(|_| to.quantized().is_some()) {
        input = restore.input;
    }
    let ty = module.tensor_type(input).expect("a legal module knows all ranks");
    if ty.element == *to {
        return input;
    }
    let op: NewOp = if to.quantized().is_some() {
        Quantize { input, to: to.clone() }.write()
    } else {
        Dequantize { input }.write()
    };
    let location = producer.map(|op| module[op].location().clone()).unwrap_or_default();
    let op = op.results([TensorType::new(to.clone(), ty.shape.clone()).into()]).at(location);
    let op = module.insert(Position::Before(before), op);
    module[op].results()[0]
}
