//! The core ops that StableHLO has a direct form for.

use std::borrow::Cow;

use tensmith_ir::DType::{self, *};
use tensmith_ir::{Module, OpId, QuantType, Type, Value};
use tensmith_ops::Activation;

use crate::Need::{self, *};
use crate::need::activation;
use crate::{IntegerKernel, Operands, Scaling, Support, Target};

const FLOATS: &[DType] = &[F32, F16, BF16, F64];
const SIGNED: &[DType] = &[F32, F16, BF16, F64, I8, I16, I32, I64];
const INTEGERS: &[DType] = &[I8, I16, I32, I64, U8, U16, U32, U64];
const REALS: &[DType] = &[F32, F16, BF16, F64, I8, I16, I32, I64, U8, U16, U32, U64];
const NUMBERS: &[DType] = &[F32, F16, BF16, F64, I8, I16, I32, I64, U8, U16, U32, U64, C64, C128];
const ALL: &[DType] = &[F32, F16, BF16, F64, I8, I16, I32, I64, U8, U16, U32, U64, C64, C128, Bool];

const fn takes(types: &'static [DType], needs: &'static [Need]) -> Support {
    takes_at(0, types, needs)
}

const fn takes_at(first: usize, types: &'static [DType], needs: &'static [Need]) -> Support {
    Support { data: Operands::from(first), moves: false, types: Cow::Borrowed(types), max_rank: usize::MAX, needs }
}

const ROWS: &[(&str, Support)] = &[
    ("atan2 ceil cos exp floor log logistic round rsqrt sin sqrt tanh", takes(FLOATS, &[])),
    ("core.expm1 core.log1p core.tan", takes(FLOATS, &[])),
    ("abs sign", takes(SIGNED, &[])),
    ("neg", takes(NUMBERS, &[])),
    ("add div mul sub", takes(NUMBERS, &[NoActivation])),
    ("maximum minimum pow core.truncate_mod greater greater_equal less less_equal", takes(REALS, &[])),
    ("core.bitwise_and core.bitwise_or bitwise_xor core.left_shift right_shift", takes(INTEGERS, &[])),
    ("logical_and logical_not logical_or reduce_all reduce_any", takes(&[Bool], &[])),
    ("bitcast cast core.complex complex_abs dequantize equal imag not_equal quantize real select_v2", takes(ALL, &[])),
    ("conv_2d conv_3d depthwise_conv_2d fully_connected", takes(FLOATS, &[NoActivation])),
    ("average_pool_2d max_pool_2d", takes(FLOATS, &[NoActivation])),
    ("conv_3d_transpose transpose_conv", takes_at(1, FLOATS, &[NoActivation])),
    ("batch_matmul cumsum reduce_max reduce_min reduce_prod sum topk_v2", takes(REALS, &[])),
    ("arg_max arg_min", takes(ALL, &[])),
    ("core.fft core.ifft core.irfft core.rfft", takes(&[F32, F64, C64, C128], &[])),
    ("broadcast_to expand_dims fill pack pad padv2 reshape reverse_v2 slice squeeze transpose", takes(ALL, &[])),
    ("concatenation", takes(ALL, &[NoActivation])),
    ("split split_v unpack dynamic_update_slice gather gather_nd range", takes(ALL, &[])),
    ("strided_slice", takes(ALL, &[PlainCuts])),
    ("core.scatter_add core.scatter_max core.scatter_min core.scatter_mul core.scatter_update", takes(ALL, &[])),
    ("composite if no_value while", takes(ALL, &[])),
];

/// The products, and the ops that only pass their elements on from one to the next.
const QUANTIZED: &[(&str, IntegerKernel)] = &[
    ("conv_2d fully_connected", IntegerKernel::int8(Scaling::Product { input: 0, bias: 2, output_axis: 0 })),
    ("depthwise_conv_2d", IntegerKernel::int8(Scaling::Product { input: 0, bias: 2, output_axis: 3 })),
    ("transpose_conv", IntegerKernel::int8(Scaling::Product { input: 2, bias: 3, output_axis: 0 })),
    ("concatenation expand_dims max_pool_2d pad reshape slice squeeze transpose", IntegerKernel::int8(Scaling::Moves)),
];

/// XLA, which StableHLO is written for. It defines a quantized op as the float one between two conversions.
pub fn xla() -> Target {
    let lacks = |module: &Module, op| (!keeps_its_types(module, op)).then(|| "has no such quantized op".into());
    Target::new("XLA", ROWS, QUANTIZED).narrowed("XLA".into(), lacks).with_floats_for_quantized()
}

/// Whether XLA has values of a type: tensors of numbers, with every size fixed.
pub fn xla_holds(ty: &Type) -> bool {
    ty.as_tensor().is_some_and(|ty| ty.shape.is_fixed() && ty.element.storage().is_some_and(|dtype| dtype != String))
}

/// Whether an op is plain, or StableHLO has it with its quantized types.
fn keeps_its_types(module: &Module, op: OpId) -> bool {
    let name = module[op].name().trim_start_matches("tfl.");
    if !module.is_quantized(op) || matches!(name, "dequantize" | "quantize") || !module[op].regions().is_empty() {
        return true;
    }
    let row = QUANTIZED.iter().find(|(names, _)| names.split(' ').any(|known| known == name));
    match row.map(|(_, kernel)| kernel.scaling) {
        Some(Scaling::Product { input, bias, .. }) => is_upstreams_product(module, op, input, bias),
        Some(_) => has_one_scale_throughout(module, op) && activation(module, op) == Activation::None,
        None => false,
    }
}

/// Whether a product has constant and symmetric weights, is quantized throughout or in those alone, and at most clamps.
fn is_upstreams_product(module: &Module, op: OpId, input: usize, bias: usize) -> bool {
    const WEIGHTS: usize = 1;
    let operand = |at: usize| module[op].operands().get(at).copied();
    let is_stored = |value| module.tensor_type(value).is_none() || module.constant(value).is_some();
    let are_stored = [WEIGHTS, bias].into_iter().filter_map(operand).all(is_stored);
    let [input, weights, bias] = [input, WEIGHTS, bias].map(|at| quant(module, operand(at)?));
    let Some(weights) = weights else { return false };
    let is_symmetric = weights.zero_points.iter().all(|&zero_point| zero_point == 0);
    let types_fit = match (input, quant(module, module[op].results()[0])) {
        (Some(input), Some(_)) => input.storage == weights.storage,
        (None, None) => bias.is_none(),
        _ => false,
    };
    are_stored && is_symmetric && types_fit && activation(module, op).range().is_some()
}

fn has_one_scale_throughout(module: &Module, op: OpId) -> bool {
    let result = module[op].results().first().and_then(|&result| quant(module, result));
    let mut operands = module[op].operands().iter().filter_map(|&operand| quant(module, operand));
    operands.all(|own| Some(own) == result && own.axis.is_none())
}

fn quant(module: &Module, value: Value) -> Option<&QuantType> {
    module.ty(value).element()?.quantized()
}
