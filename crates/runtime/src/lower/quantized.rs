//! Quantized ops that are not products or moves. They round as [`Rounding::Float`] says.

use tensmith_ir::{DType, Value};
use tensmith_kernels::{self as kernels, Broadcast, Clamp, Format, Reduction, Storage};
use tensmith_ops::{
    Activation, Binary, BinaryKind, Dequantize, Gelu, LeakyRelu, Pool2D, PoolKind, Quantize, Reduce, Rounding, Unary,
    tabulate,
};

use super::{Lowering, Rule, arithmetic, linear, movement};
use crate::in_floats::InFloats;
use crate::node::{Kernel, Node};

/// The rules for floats that quantized ops fall back on.
const IN_FLOATS: &[Rule] = &[
    arithmetic::binary,
    arithmetic::unary,
    arithmetic::gelu,
    arithmetic::leaky_relu,
    arithmetic::pool,
    arithmetic::resize,
    arithmetic::softmax,
    arithmetic::reduce,
    linear::batch_matmul,
    movement::concat,
];

pub(super) fn storage_of(dtype: DType) -> Option<Storage> {
    match dtype {
        DType::I4 | DType::I8 => Some(Storage::I8),
        DType::U8 => Some(Storage::U8),
        DType::I16 => Some(Storage::I16),
        _ => None,
    }
}

impl Lowering<'_> {
    /// The format of a value that has one scale, if kernels take it, with the bounds that `activation` leaves.
    pub(super) fn clamped_format(&self, value: Value, activation: Activation) -> Option<Format> {
        let quant = self.quant(value).filter(|quant| quant.axis.is_none() && quant.storage != DType::I4)?;
        let (&[scale], &[zero_point]) = (&quant.scales[..], &quant.zero_points[..]) else { return None };
        let (storage, (min, max)) = (storage_of(quant.storage)?, activation.stored_range(quant)?);
        let range = Clamp { min: min as f32, max: max as f32 };
        let bounds = storage.range().min..=storage.range().max;
        let is_sound = [range.min, range.max, zero_point as f32].iter().all(|int| bounds.contains(int));
        let is_sound = is_sound && min <= max && (scale as f32).is_normal() && scale > 0.0;
        is_sound.then_some(Format { storage, scale: scale as f32, zero_point: zero_point as i32, range })
    }

    pub(super) fn format(&self, value: Value) -> Option<Format> {
        self.clamped_format(value, Activation::None)
    }
}

pub(super) fn convert(lowering: &Lowering) -> Option<Vec<Node>> {
    let input =
        lowering.view().map(|Quantize { input, .. }| input).or_else(|| Some(lowering.view::<Dequantize>()?.input))?;
    let format = |value| lowering.format(value).or_else(|| lowering.is_float(value).then_some(Format::FLOATS));
    Some(lowering.bare_node(Kernel::Convert([format(input)?, format(lowering.result())?], input)))
}

/// The reference evaluator fills the table, so it gives the same bits.
pub(super) fn lookup(lowering: &Lowering) -> Option<Vec<Node>> {
    let (module, op) = (lowering.cx.module(), lowering.op);
    let is_elementwise = module.is::<Unary>(op) || module.is::<Gelu>(op) || module.is::<LeakyRelu>(op);
    let input = *module[op].operands().first().filter(|_| is_elementwise)?;
    let is_byte = |value| lowering.format(value).is_some_and(|format| format.storage.width() == 1);
    let table =
        (is_byte(input) && is_byte(lowering.result())).then(|| tabulate(module, op, Rounding::Float).ok())??;
    Some(lowering.bare_node(Kernel::Lookup(Box::new(table.bytes()[..].try_into().ok()?), input)))
}

pub(super) fn binary(lowering: &Lowering) -> Option<Vec<Node>> {
    let Binary { kind, lhs, rhs, activation } = lowering.view()?;
    let mut formats =
        [lowering.format(lhs)?, lowering.format(rhs)?, lowering.clamped_format(lowering.result(), activation)?];
    let storage = Some(formats[0].storage).filter(|&storage| formats.iter().all(|format| format.storage == storage))?;
    if matches!(kind, BinaryKind::Maximum | BinaryKind::Minimum) {
        // LiteRT compares the stored integers, whatever they stand for.
        formats = [Format::plain(storage, storage.range()); 3];
    }
    let shapes = Box::new(Broadcast::new(&lowering.shape(lhs)?, &lowering.shape(rhs)?)?);
    let (function, formats) = (arithmetic::binary_function(kind)?, Some(Box::new(formats)));
    Some(lowering.bare_node(Kernel::Binary { function, shapes, operands: [lhs, rhs], formats }))
}

pub(super) fn pool(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: Pool2D = lowering.view()?;
    let (from, to) = (lowering.format(op.input)?, lowering.clamped_format(lowering.result(), op.activation)?);
    // LiteRT averages the stored integers, whatever they stand for.
    let keeps_steps = op.kind == PoolKind::Average || (from.scale, from.zero_point) == (to.scale, to.zero_point);
    let kernel =
        arithmetic::pooling(lowering, &op, to.storage).filter(|_| keeps_steps && from.storage == to.storage)?;
    let mut nodes = lowering.bare_node(kernel);
    nodes[0].activation = Some(kernels::Unary::Clamp(to.range));
    Some(nodes)
}

/// Reduces the stored integers, and only then takes away the zero point and rescales.
pub(super) fn reduce(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: Reduce = lowering.view()?;
    let (input, to) = (lowering.format(op.input)?, lowering.format(lowering.result())?);
    let (reduction, stages) = arithmetic::reduction(lowering, &op).filter(|(_, stages)| !stages.is_empty())?;
    let terms: usize = stages.iter().map(|&[_, len, _]| len).product();
    let zeros = || i32::try_from(terms).ok()?.checked_mul(input.zero_point);
    let (reduction, scale, zero_point) = match reduction {
        Reduction::Mean => {
            (Reduction::Sum, (lowering.quant(op.input)?.scales[0] * (1.0 / terms as f64)) as f32, zeros()?)
        }
        Reduction::Sum => (reduction, input.scale, zeros()?),
        Reduction::Max | Reduction::Min => (reduction, input.scale, input.zero_point),
    };
    let formats = Some([Format { scale, zero_point, ..Format::FLOATS }, to]);
    Some(lowering.bare_node(Kernel::Reduce { reduction, input: op.input, storage: input.storage, stages, formats }))
}

/// For an op whose every number is quantized: the float kernel, on the numbers that they stand for.
pub(super) fn in_floats(lowering: &Lowering) -> Option<Vec<Node>> {
    let output = lowering.format(lowering.result())?;
    let as_floats = Lowering { widens: true, results: lowering.results.clone(), ..*lowering };
    let node = IN_FLOATS.iter().find_map(|rule| rule(&as_floats))?.pop()?;
    let widened = |input: Value| Some((input, lowering.format(input)?, lowering.shape(input)?.iter().product()));
    let inputs = node.inputs().into_iter().map(widened).collect::<Option<_>>()?;
    Some(lowering.bare_node(Kernel::InFloats(Box::new(InFloats { node, inputs, output }))))
}
