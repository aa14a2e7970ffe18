//! LiteRT's built-in ops, as its own kernels take them.

use tensmith_ir::DType::{self, *};

use crate::Need::{self, *};
use crate::{Support, Target};

const ANY_RANK: usize = usize::MAX;
const FLOAT: &[DType] = &[F32];
const FLOAT_INT: &[DType] = &[F32, I32];
const NUMBERS: &[DType] = &[F32, I32, I64];
const MOVED: &[DType] = &[F32, I32, I64, I8, U8, I16, Bool];
const MOVED_OR_STRING: &[DType] = &[F32, I32, I64, I8, U8, I16, Bool, String];
const CAST: &[DType] = &[F32, I32, I64, I8, U8, I16, U16, U32, Bool, F16, BF16, F64, C64];
const ALL: &[DType] = &[F32, I32, I64, I8, U8, I16, U16, U32, U64, Bool, F16, BF16, F64, C64, C128, String];

const fn takes(types: &'static [DType], max_rank: usize, needs: &'static [Need]) -> Support {
    Support { data: 0, types, max_rank, needs }
}

const fn takes_at(data: usize, types: &'static [DType], max_rank: usize, needs: &'static [Need]) -> Support {
    Support { data, types, max_rank, needs }
}

const ROWS: &[(&str, Support)] = &[
    ("ceil cos elu exp floor gelu hard_swish leaky_relu log log_softmax logistic", takes(FLOAT, ANY_RANK, &[])),
    ("relu relu6 relu_0_to_1 relu_n1_to_1 round rsqrt sin softmax sqrt square tanh", takes(FLOAT, ANY_RANK, &[])),
    ("abs sign", takes(FLOAT_INT, ANY_RANK, &[])),
    ("neg zeros_like", takes(NUMBERS, ANY_RANK, &[])),
    ("logical_not", takes(&[Bool], ANY_RANK, &[])),
    ("cast", takes(CAST, ANY_RANK, &[CastResult])),
    ("add", takes(NUMBERS, 6, &[])),
    ("mul", takes(&[F32, I32, I64, C64], 6, &[])),
    ("sub", takes(NUMBERS, 5, &[])),
    ("div", takes(FLOAT_INT, 5, &[])),
    ("maximum minimum", takes(&[F32, I32, I64, I8, U8, I16], 5, &[])),
    ("floor_div pow squared_difference", takes(FLOAT_INT, 4, &[])),
    ("floor_mod greater greater_equal less less_equal", takes(NUMBERS, 4, &[])),
    ("equal not_equal", takes(&[F32, I32, I64, Bool, String], 4, &[])),
    ("logical_and logical_or", takes(&[Bool], 4, &[])),
    ("bitwise_xor right_shift", takes(&[I8, U8, I16, U16, I32, U32], 4, &[])),
    ("prelu", takes(FLOAT, 4, &[])),
    ("atan2", takes(&[F32, F64], ANY_RANK, &[EqualShapes])),
    ("select_v2", takes_at(1, MOVED, 5, &[])),
    ("conv_2d depthwise_conv_2d", takes(FLOAT, 4, &[Bias])),
    ("transpose_conv", takes_at(2, FLOAT, 4, &[Int32(0)])),
    ("average_pool_2d max_pool_2d", takes(FLOAT, 4, &[])),
    ("resize_bilinear", takes(FLOAT, 4, &[Int32(1)])),
    ("resize_nearest_neighbor", takes(&[F32, I8, U8, I16], 4, &[Int32(1)])),
    ("fully_connected", takes(FLOAT, ANY_RANK, &[])),
    ("batch_matmul", takes(&[F32, I8], 5, &[])),
    ("mean reduce_max reduce_min reduce_prod sum", takes(NUMBERS, ANY_RANK, &[Int32(1)])),
    ("reduce_all reduce_any", takes(&[Bool], ANY_RANK, &[Int32(1)])),
    ("arg_max arg_min", takes(&[F32, I32, I8, U8, Bool], ANY_RANK, &[])),
    ("cumsum", takes(NUMBERS, ANY_RANK, &[Int32(1)])),
    ("topk_v2", takes(&[F32, I32, I64, I8, U8, I16], ANY_RANK, &[Int32(1)])),
    ("shape", takes(ALL, ANY_RANK, &[])),
    ("reshape", takes(ALL, ANY_RANK, &[Int32(1)])),
    ("expand_dims", takes(ALL, ANY_RANK, &[])),
    ("squeeze", takes(ALL, 8, &[])),
    ("transpose", takes(MOVED, 6, &[Int32(1)])),
    ("reverse_v2", takes(MOVED, 8, &[Int32(1), AdjacentAxes])),
    ("broadcast_to", takes(CAST, 8, &[])),
    ("tile", takes(&[F32, I32, I64, I8, U8, Bool, String], ANY_RANK, &[])),
    ("fill", takes_at(1, &[F32, I32, I64, I8, I16, Bool, String], ANY_RANK, &[])),
    ("range", takes(NUMBERS, 1, &[])),
    ("random_standard_normal random_uniform", takes(&[I32], ANY_RANK, &[])),
    ("concatenation", takes(MOVED, ANY_RANK, &[])),
    ("pack", takes(&[F32, I32, I64, I8, U8, I16], ANY_RANK, &[])),
    ("unpack", takes(&[F32, I32, I8, U8, I16, Bool], ANY_RANK, &[])),
    ("split", takes_at(1, &[F32, I32, I8, U8, I16], ANY_RANK, &[Int32(0)])),
    ("split_v", takes(&[F32, I32, I64, I8, U8, I16], ANY_RANK, &[Int32(2)])),
    ("pad padv2", takes(NUMBERS, 5, &[Int32(1)])),
    ("mirror_pad", takes(NUMBERS, ANY_RANK, &[])),
    ("slice", takes(MOVED_OR_STRING, 5, &[Int32(1), Int32(2)])),
    ("strided_slice", takes(MOVED_OR_STRING, 5, &[Int32(1), Int32(2), Int32(3), PlainCuts])),
    ("gather", takes(MOVED_OR_STRING, ANY_RANK, &[FlatStrings])),
    ("gather_nd", takes(MOVED_OR_STRING, ANY_RANK, &[])),
    ("one_hot", takes_at(2, &[F32, I32, I64, I8, U8, Bool], ANY_RANK, &[Int32(0)])),
    ("depth_to_space space_to_depth", takes(&[F32, I32, I64, I8, U8], 4, &[])),
    ("batch_to_space_nd space_to_batch_nd", takes(NUMBERS, 4, &[Int32(1), Int32(2)])),
    ("hashtable hashtable_find hashtable_import hashtable_size", takes(ALL, ANY_RANK, &[])),
    ("dynamic_update_slice", takes(&[F32, I32, I64, I8, Bool], ANY_RANK, &[])),
    ("if while", takes(ALL, ANY_RANK, &[])),
    ("call_once read_variable var_handle", takes(ALL, ANY_RANK, &[])),
    ("assign_variable", takes_at(1, ALL, ANY_RANK, &[])),
];

/// LiteRT, with its built-in ops alone.
pub fn litert() -> Target {
    Target::new("LiteRT", ROWS)
}
