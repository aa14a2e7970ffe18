//! Decides which constants are narrowed, to what type, and in what form their ops then read them.

use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Module, Tensor, Use};
use tensmith_ops::{BatchMatMul, Conv2D, Conv3D, EmbeddingLookup, FullyConnected, Gather, Lstm, LstmOperands};

use crate::draft::Draft;
use crate::flow::{Kind, Node, NodeId};
use crate::{Mode, SMALLEST_MASK};

use crate::grids::Grids;
use crate::interval::Interval;
use crate::modes::Modes;
use crate::product::Product;

/// Fewer weights than this stay floats in a float op: their scales would take much of what they save.
const LEAST_FOR_INTEGERS: usize = 1024;
/// Fewer than this would not repay the op that widens them.
const LEAST_FOR_F16: usize = 64;
/// A table gets a scale for each row if its rows have so many bytes, of which the scale takes 12 more.
const LEAST_ROW_BYTES: usize = 128;
/// A convolution of fewer channels, such as one of the image itself, has few weights and each counts: it keeps `int8`.
const LEAST_INT4_DEPTH: usize = 8;
/// Between neighbouring pixels, where nothing was measured.
const USUAL_CORRELATION: f32 = 0.5;

/// How an op reads narrowed weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// As they are, in an integer kernel.
    Integer,
    /// As they are, in a kernel that rounds its float input as it runs.
    Hybrid,
    /// As floats again, from an op that widens them once.
    Widened,
    /// It picks some, and those are widened.
    Picked,
    /// It picks rows, and widens each by its own scale.
    PickedRows,
}

/// A narrow type for a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub storage: DType,
    /// The axis whose indices are rows.
    pub axis: usize,
    pub sharing: Sharing,
}

/// Which weights share a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sharing {
    Tensor,
    Row,
    /// So many of a row.
    Block(usize),
}

/// A constant to narrow, once for all that read it.
pub struct Job {
    pub weights: Tensor,
    pub format: Format,
    pub readers: Vec<Reader>,
    pub is_of_trained_model: bool,
}

pub struct Reader {
    pub at: Use,
    pub form: Form,
    pub product: Option<Product>,
    /// See [`Product::input_means`].
    pub means: Option<Vec<f32>>,
    pub corrects_bias: bool,
    /// Between the input's neighbouring pixels.
    pub correlation: f32,
    /// For each row, the step below which the sums or the bias would overflow.
    pub least_steps: Vec<f32>,
}

pub fn jobs(draft: &Draft, modes: &Modes, grids: &Grids) -> Vec<Job> {
    let (mut jobs, mut places) = (Vec::new(), FxHashMap::default());
    let is_of_trained_model = draft.flow.is_trained();
    for (id, node) in draft.flow.nodes.iter().enumerate().filter(|(_, node)| node.kind == Kind::Op) {
        // No device multiplies floats by narrow weights.
        if modes.integers(id).is_none() && modes.asked(id).integers().is_some() && draft.target.is_device() {
            continue;
        }
        let product = Product::of(&draft.module, node);
        for (at, weights) in node.reads.iter().filter_map(|&(at, value)| Some((at, draft.module.constant(value)?))) {
            let product = product.as_ref().filter(|product| product.weights_at() == at);
            let Some((format, form)) = choose(draft, modes.of(id), node, product, at, weights) else { continue };
            let place = *places.entry((weights, format)).or_insert(jobs.len());
            if place == jobs.len() {
                jobs.push(Job { weights: weights.clone(), format, readers: Vec::new(), is_of_trained_model });
            }
            let product = product.filter(|_| format.storage != DType::F16);
            let spread = product.and_then(|product| draft.spreads.get(&product.input));
            let known = product.zip(spread).filter(|(product, spread)| product.reads_channels_of(spread));
            jobs[place].readers.push(Reader {
                at,
                form,
                product: product.cloned(),
                means: known.map(|(product, spread)| product.input_means(&draft.module, spread)),
                corrects_bias: draft.tuning.corrects_bias,
                correlation: spread.map_or(USUAL_CORRELATION, |spread| spread.correlation),
                least_steps: least_steps(draft, modes, grids, id, at).unwrap_or_default(),
            });
        }
    }
    jobs
}

fn choose(
    draft: &Draft,
    mode: Mode,
    node: &Node,
    product: Option<&Product>,
    at: Use,
    weights: &Tensor,
) -> Option<(Format, Form)> {
    let (module, rank) = (&draft.module, weights.shape().len());
    let per_tensor = has_one_scale(draft, node);
    let int8 =
        |axis| Format { storage: DType::I8, axis, sharing: if per_tensor { Sharing::Tensor } else { Sharing::Row } };
    let whole = Format { sharing: Sharing::Tensor, ..int8(0) };
    let lstm = module.view::<Lstm>(node.op).and_then(|lstm| lstm.named(module).ok());
    let is_state = lstm.is_some() && LstmOperands::STATE.contains(&(at.operand as usize));
    match (mode, product) {
        _ if is_state || weights.count() == 0 => None,
        (Mode::Float, _) => None,
        (Mode::F16, _) => fits_f16(weights).then_some((Format { storage: DType::F16, ..whole }, Form::Widened)),
        _ if rank < 2 => None,
        (Mode::Int8 | Mode::Int16, Some(product)) => Some((int8(product.axis), Form::Integer)),
        (Mode::Int8 | Mode::Int16, None) => lstm.filter(|_| at.operand > 0).map(|_| (whole, Form::Integer)),
        _ if lstm.is_some() => {
            let (is_hybrid, is_large) = hybrid_lstm(module, &lstm?);
            (is_large && at.operand > 0).then_some((whole, if is_hybrid { Form::Hybrid } else { Form::Widened }))
        }
        _ if weights.count() < LEAST_FOR_INTEGERS => None,
        (Mode::Int4, _) if module.is::<FullyConnected>(node.op) && at.operand == 1 => {
            Some((int4(draft, weights, per_tensor).unwrap_or(int8(0)), Form::Hybrid))
        }
        _ if module.is::<FullyConnected>(node.op) => (at.operand == 1).then_some((int8(0), Form::Hybrid)),
        (_, Some(product)) if module.is::<Conv2D>(node.op) && product.groups == 1 && !per_tensor => {
            let is_int4 = mode == Mode::Int4 && product.depth >= LEAST_INT4_DEPTH;
            Some((Format { storage: if is_int4 { DType::I4 } else { DType::I8 }, ..int8(0) }, Form::Hybrid))
        }
        (_, Some(product)) => Some((int8(product.axis), Form::Widened)),
        _ if module.is::<Conv3D>(node.op) && at.operand == 1 => Some((int8(rank - 1), Form::Widened)),
        _ if module.is::<BatchMatMul>(node.op) => Some((whole, Form::Widened)),
        _ => table(draft, mode, node, weights, whole),
    }
}

fn has_one_scale(Draft { module, options, target, .. }: &Draft, node: &Node) -> bool {
    let is_asked = options.per_tensor || (options.per_tensor_dense && module.is::<FullyConnected>(node.op));
    is_asked || !target.scales_each_channel(module[node.op].name())
}

/// An embedding, of which only the rows that are looked up are widened.
fn table(draft: &Draft, mode: Mode, node: &Node, weights: &Tensor, whole: Format) -> Option<(Format, Form)> {
    let module = &draft.module;
    let gather = module.view::<Gather>(node.op);
    let picks_rows =
        module.is::<EmbeddingLookup>(node.op) || matches!(gather, Some(Gather { axis: 0, batch_dims: 0, .. }));
    // The step of a table that holds a mask would be too coarse for all else in it.
    if !(picks_rows || gather.is_some()) || holds_mask(weights) {
        return None;
    }
    let row_bytes = weights.shape()[1] / if mode == Mode::Int4 { 2 } else { 1 };
    let by_row = picks_rows
        && weights.shape().len() == 2
        && !draft.options.per_tensor
        && draft.target.scales_each_channel("embedding_lookup");
    match int4(draft, weights, false).filter(|_| by_row && mode == Mode::Int4) {
        Some(format) => Some((format, Form::PickedRows)),
        None if by_row && row_bytes >= LEAST_ROW_BYTES => {
            Some((Format { sharing: Sharing::Row, ..whole }, Form::PickedRows))
        }
        None => Some((whole, Form::Picked)),
    }
}

fn holds_mask(constant: &Tensor) -> bool {
    f64::from(Interval::of(constant).reach()) >= SMALLEST_MASK
}

/// Two `int4` weights share a byte, and LiteRT lets no byte or block span two rows. Its own kernel for blocks
/// needs four rows.
fn int4(draft: &Draft, matrix: &Tensor, per_tensor: bool) -> Option<Format> {
    let depth = matrix.shape()[1];
    let sharing = match draft.options.block_size.filter(|&size| depth.is_multiple_of(size) && matrix.shape()[0] >= 4) {
        Some(size) => Sharing::Block(size),
        None if per_tensor => Sharing::Tensor,
        None => Sharing::Row,
    };
    depth.is_multiple_of(2).then_some(Format { storage: DType::I4, axis: 0, sharing })
}

/// Whether an LSTM has a hybrid kernel with its matrices alone in `int8`, and whether those are worth narrowing.
fn hybrid_lstm(module: &Module, parts: &LstmOperands) -> (bool, bool) {
    let matrices = parts.weights.iter().chain(&parts.recurrent).chain(&parts.projection[..1]).flatten();
    let counts: Option<Vec<usize>> = matrices.map(|&matrix| module.constant(matrix).map(Tensor::count)).collect();
    let is_large = counts.as_ref().is_some_and(|counts| counts.iter().sum::<usize>() >= LEAST_FOR_INTEGERS);
    (parts.peepholes.iter().all(Option::is_none), is_large)
}

/// A mask is too large for `float16`, and an epsilon too small. In a matrix, only the larger elements count.
fn fits_f16(constant: &Tensor) -> bool {
    let is_normal = |x: f32| (half::f16::MIN_POSITIVE.to_f32()..=half::f16::MAX.to_f32()).contains(&x.abs());
    let is_matrix = constant.shape().iter().filter(|&&size| size > 1).count() > 1;
    match constant.count() {
        ..LEAST_FOR_F16 => false,
        _ if is_matrix => [1.0, 1.0 / 16.0].iter().all(|share| is_normal(Interval::of(constant).reach() * share)),
        _ => constant.values::<f32>().iter().all(|&x| x == 0.0 || is_normal(x)),
    }
}

/// A channel whose weights all but vanish still has a bias, which must fit its integer type in steps of their product
/// with the input's. So must the sums that make the results.
fn least_steps(draft: &Draft, modes: &Modes, grids: &Grids, id: NodeId, at: Use) -> Option<Vec<f32>> {
    let (module, node, storage) = (&draft.module, &draft.flow[id], modes.integers(id)?);
    let product = Product::of(module, node);
    let (input, bias) = match &product {
        Some(product) => (product.input, product.bias.clone()),
        None => {
            let gate = LstmOperands::WEIGHTS.iter().position(|&operand| operand == at.operand as usize)?;
            (node.reads[0].1, module.constant(module[node.op].operands()[LstmOperands::BIASES[gate]]).cloned())
        }
    };
    let read = *node.reads.iter().find(|&&(_, value)| value == input)?;
    let is_wide = storage == DType::I16 && !draft.options.int32_bias;
    let most_steps = most_bias_steps(if is_wide { DType::I64 } else { DType::I32 }) as f32;
    let (input, result) = (grids.of_read(draft, id, read, storage), grids.of(node.gives[0], storage).range().reach());
    // A bias that saturates the result whatever is added to it, as a mask's does, acts like any greater one.
    let saturating = match product.filter(|_| bias.as_ref().is_some_and(holds_mask)) {
        Some(it) => result + it.columns() as f32 * Interval::of(&it.weights).reach() * input.range().reach(),
        None => f32::MAX,
    };
    let least = |bias: &f32| bias.abs().min(saturating).max(result) / (input.scale * most_steps);
    Some(bias.map_or(vec![least(&0.0)], |bias| bias.values::<f32>().iter().map(least).collect()))
}

/// The greatest level of a bias, which leaves room for the sums that are added to it.
pub fn most_bias_steps(storage: DType) -> f64 {
    2f64.powi(if storage == DType::I64 { 40 } else { 29 })
}
