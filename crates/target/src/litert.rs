//! LiteRT's built-in ops, as its own kernels take them.

use std::borrow::Cow;

use tensmith_ir::DType::{self, *};

use crate::Need::{self, *};
use crate::{Operands, Support, Target};

const ANY_RANK: usize = usize::MAX;
/// XNNPACK claims some ops on more axes than this, and then fails.
const XNNPACK_RANK: usize = 6;
const FLOAT: &[DType] = &[F32];
const FLOAT_INT: &[DType] = &[F32, I32];
const NUMBERS: &[DType] = &[F32, I32, I64];
const NUMBERS_BYTES: &[DType] = &[F32, I32, I64, I8, U8];
const NUMBERS_SHORTS: &[DType] = &[F32, I32, I64, I8, U8, I16];
const MOVED: &[DType] = &[F32, I32, I64, I8, U8, I16, Bool];
const MOVED_OR_STRING: &[DType] = &[F32, I32, I64, I8, U8, I16, Bool, String];
const CAST: &[DType] = &[F32, I32, I64, I8, U8, I16, U16, U32, Bool, F16, BF16, F64, C64];
const ALL: &[DType] = &[F32, I32, I64, I8, U8, I16, U16, U32, U64, Bool, F16, BF16, F64, C64, C128, String];

const FIRST: Operands = Operands::at(&[0]);

const fn takes(types: &'static [DType], max_rank: usize, needs: &'static [Need]) -> Support {
    takes_at(0, types, max_rank, needs)
}

const fn takes_at(first: usize, types: &'static [DType], max_rank: usize, needs: &'static [Need]) -> Support {
    Support { data: Operands::from(first), moves: false, types: Cow::Borrowed(types), max_rank, needs }
}

const fn moves(data: Operands, types: &'static [DType], max_rank: usize, needs: &'static [Need]) -> Support {
    Support { data, moves: true, types: Cow::Borrowed(types), max_rank, needs }
}

const ROWS: &[(&str, Support)] = &[
    ("ceil cos elu exp floor gelu hard_swish leaky_relu log log_softmax logistic", takes(FLOAT, ANY_RANK, &[])),
    ("relu relu6 relu_0_to_1 relu_n1_to_1 round rsqrt sin softmax sqrt square tanh", takes(FLOAT, ANY_RANK, &[])),
    ("fake_quant", takes(FLOAT, ANY_RANK, &[])),
    ("abs sign", takes(FLOAT_INT, ANY_RANK, &[])),
    ("neg zeros_like", takes(NUMBERS, ANY_RANK, &[])),
    ("logical_not", takes(&[Bool], ANY_RANK, &[])),
    ("complex_abs imag real", takes(&[C64, C128], ANY_RANK, &[])),
    ("cast", takes(CAST, ANY_RANK, &[CastResult])),
    ("dequantize quantize", takes(&[F16], ANY_RANK, &[])),
    ("bitcast", takes(ALL, ANY_RANK, &[])),
    ("add", takes(NUMBERS, 6, &[FloatClamp])),
    ("mul", takes(&[F32, I32, I64, C64], 6, &[FloatClamp])),
    ("sub", takes(NUMBERS, 5, &[FloatClamp])),
    ("div", takes(FLOAT_INT, 5, &[FloatClamp])),
    ("maximum minimum", takes(NUMBERS_SHORTS, 5, &[])),
    ("floor_div pow squared_difference", takes(FLOAT_INT, 4, &[])),
    ("floor_mod greater greater_equal less less_equal", takes(NUMBERS, 4, &[])),
    ("equal not_equal", takes(&[F32, I32, I64, Bool, String], 4, &[])),
    ("logical_and logical_or", takes(&[Bool], 4, &[])),
    ("bitwise_xor right_shift", takes(&[I8, U8, I16, U16, I32, U32], 4, &[])),
    ("prelu", takes(FLOAT, 4, &[])),
    ("atan2", takes(&[F32, F64], ANY_RANK, &[EqualShapes])),
    ("add_n", takes(FLOAT_INT, ANY_RANK, &[])),
    ("select select_v2", moves(Operands::from(1), MOVED, 5, &[])),
    ("conv_2d depthwise_conv_2d", takes(FLOAT, 4, &[Bias, FloatClamp])),
    ("transpose_conv", takes_at(1, FLOAT, 4, &[Int32(0), FloatClamp])),
    ("conv_3d", takes(FLOAT, 5, &[OneGroup, FloatClamp])),
    ("conv_3d_transpose", takes_at(1, FLOAT, 5, &[Int32(0), FloatClamp])),
    ("average_pool_2d l2_pool_2d max_pool_2d", takes(FLOAT, 4, &[FloatClamp])),
    ("l2_normalization", takes(FLOAT, 4, &[])),
    ("local_response_normalization", takes(FLOAT, 4, &[Axes(0, 4)])),
    ("resize_bilinear", takes(FLOAT, 4, &[Int32(1)])),
    ("resize_nearest_neighbor", moves(FIRST, &[F32, I8, U8, I16], 4, &[Int32(1)])),
    ("fully_connected", takes(FLOAT, ANY_RANK, &[FloatClamp])),
    ("batch_matmul", takes(&[F32, I8], 5, &[])),
    ("rfft2d", takes(FLOAT, ANY_RANK, &[Int32(1), PowersOfTwo])),
    ("mean reduce_max reduce_min reduce_prod sum", takes(NUMBERS, XNNPACK_RANK, &[Int32(1)])),
    ("reduce_all reduce_any", takes(&[Bool], ANY_RANK, &[Int32(1)])),
    ("arg_max arg_min", takes(&[F32, I32, I8, U8, Bool], ANY_RANK, &[Index(1)])),
    ("cumsum", takes(NUMBERS, ANY_RANK, &[Int32(1)])),
    ("topk_v2", takes(NUMBERS_SHORTS, ANY_RANK, &[Int32(1)])),
    ("unique", takes(NUMBERS_SHORTS, 1, &[])),
    ("where", takes(&[Bool, F32, I32, I64], ANY_RANK, &[Axes(0, 1)])),
    ("bucketize", takes(&[F32, F64, I32, I64], ANY_RANK, &[])),
    ("non_max_suppression_v4 non_max_suppression_v5", takes(FLOAT, 2, &[Int32(2)])),
    ("rank shape", takes(ALL, ANY_RANK, &[])),
    ("broadcast_args", takes(&[I32, I64], 1, &[])),
    ("reshape", takes(ALL, ANY_RANK, &[Int32(1)])),
    ("expand_dims", takes(ALL, ANY_RANK, &[Index(1)])),
    ("squeeze", takes(ALL, 8, &[])),
    ("transpose", moves(FIRST, MOVED, 6, &[Int32(1)])),
    ("reverse_v2", moves(FIRST, MOVED, 8, &[Int32(1), AdjacentAxes])),
    ("reverse_sequence", moves(FIRST, &[F32, I32, I64, U8, I16], ANY_RANK, &[Index(1), ForwardAxes])),
    ("broadcast_to", moves(FIRST, CAST, 8, &[Index(1)])),
    ("tile", moves(FIRST, &[F32, I32, I64, I8, U8, Bool, String], ANY_RANK, &[Index(1)])),
    ("fill", moves(Operands::from(1), &[F32, I32, I64, I8, I16, Bool, String], ANY_RANK, &[Index(0)])),
    ("range", takes(NUMBERS, 1, &[])),
    ("random_standard_normal random_uniform", takes(&[I32, I64], ANY_RANK, &[Int32(0)])),
    ("concatenation", moves(Operands::from(0), MOVED, XNNPACK_RANK, &[NoActivation])),
    ("pack", moves(Operands::from(0), NUMBERS_SHORTS, ANY_RANK, &[])),
    ("unpack", moves(FIRST, &[F32, I32, I8, U8, I16, Bool], ANY_RANK, &[])),
    ("split", moves(Operands::from(1), &[F32, I32, I8, U8, I16], XNNPACK_RANK, &[Int32(0)])),
    ("split_v", moves(FIRST, NUMBERS_SHORTS, ANY_RANK, &[Index(1), Int32(2)])),
    ("pad padv2", moves(Operands::at(&[0, 2]), NUMBERS, 5, &[Int32(1)])),
    ("mirror_pad", moves(FIRST, NUMBERS, ANY_RANK, &[Index(1)])),
    ("slice", moves(FIRST, MOVED_OR_STRING, 5, &[Int32(1), Int32(2)])),
    ("strided_slice", moves(FIRST, MOVED_OR_STRING, 5, &[Int32(1), Int32(2), Int32(3), PlainCuts, NoEndAtZero])),
    ("gather", moves(FIRST, MOVED_OR_STRING, ANY_RANK, &[Index(1), FlatStrings])),
    ("gather_nd", moves(FIRST, MOVED_OR_STRING, ANY_RANK, &[Index(1)])),
    ("embedding_lookup", moves(Operands::from(1), FLOAT, ANY_RANK, &[Int32(0), Axes(1, 2)])),
    ("one_hot", moves(Operands::from(2), &[F32, I32, I64, I8, U8, Bool], ANY_RANK, &[Index(0), Int32(1)])),
    ("scatter_nd", takes_at(1, NUMBERS_BYTES, ANY_RANK, &[Int32(0), Int32(2)])),
    ("sparse_to_dense", moves(Operands::from(2), NUMBERS_BYTES, 4, &[Int32(0), Int32(1)])),
    ("dynamic_update_slice", moves(Operands::at(&[0, 1]), &[F32, I32, I64, I8, Bool], 8, &[Int32(2)])),
    ("segment_sum", takes(FLOAT_INT, ANY_RANK, &[Int32(1)])),
    ("unsorted_segment_max unsorted_segment_min", takes(FLOAT_INT, ANY_RANK, &[Int32(1), Int32(2)])),
    ("unsorted_segment_prod unsorted_segment_sum", takes(FLOAT_INT, ANY_RANK, &[Int32(1), Int32(2)])),
    ("matrix_diag matrix_set_diag", moves(Operands::from(0), NUMBERS_BYTES, ANY_RANK, &[])),
    ("depth_to_space space_to_depth", moves(FIRST, NUMBERS_BYTES, 4, &[])),
    ("batch_to_space_nd space_to_batch_nd", moves(FIRST, NUMBERS, 4, &[Int32(1), Int32(2), SpatialBlocks])),
    ("lstm unidirectional_sequence_lstm", takes(FLOAT, 3, &[])),
    ("custom detection_postprocess no_value pseudo_variable", takes(ALL, ANY_RANK, &[])),
    ("composite if while", takes(ALL, ANY_RANK, &[])),
    ("call_once var_handle", takes(ALL, ANY_RANK, &[])),
    ("read_variable", takes(ALL, ANY_RANK, &[SteadyFloats])),
    ("assign_variable", takes_at(1, ALL, ANY_RANK, &[SteadyFloats])),
    ("hashtable hashtable_find hashtable_import hashtable_size", takes(ALL, ANY_RANK, &[])),
];

/// LiteRT, with its built-in ops alone.
pub fn litert() -> Target {
    Target::new("LiteRT", ROWS, crate::integer::LITERT)
}
