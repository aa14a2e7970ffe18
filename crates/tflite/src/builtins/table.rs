//! One row for each builtin operator that is read and written, in the order of their codes.

use tensmith_ir::DType::{self, BF16, Bool, C64, F16, F32, F64, I4, I8, I16, I32, I64, String, U8, U16, U32};

use super::Need::{self, Always, Both, Gives, Hybrid, Operand, PerChannel, Plain, RankAbove, Sets, When};
use super::version::{broadcasts_beyond_4d, has_bias, is_grouped, is_not_4d, scales_up, takes_numbers};
use super::{Builtin, Field, Kind, NoBias};
use crate::schema::Slot;

#[rustfmt::skip]
pub static BUILTINS: &[Builtin] = &[
    op(0, "tfl.add").options(11, ADDITIVE)
        .versions(&[(2, takes(I8)), (3, takes(I16)), (4, takes(I64)), (5, Plain(I16))]),
    op(1, "tfl.average_pool_2d").options(5, POOL).versions(INT8_INT16),
    op(2, "tfl.concatenation").options(10, &[int(0, "axis"), no_activation(1)])
        .versions(&[(2, takes(I8)), (3, takes(I16)), (4, takes(U32)), (5, takes(I4))]),
    op(3, "tfl.conv_2d").no_bias(NoBias::Zeros { filter_axis: 0 })
        .options(1, &[PADDING, STRIDE_W, STRIDE_H, activation(3), dilation_w(4), dilation_h(5), bias_type(6)])
        .versions(&[
            (2, Hybrid), (3, takes(I8)), (4, takes(I16)), (5, Both(&Hybrid, &PerChannel)), (6, When(is_grouped)),
            (7, Operand(1, I4)), (8, Sets(BIAS_TYPE)),
        ]),
    op(4, "tfl.depthwise_conv_2d").no_bias(NoBias::Zeros { filter_axis: 3 })
        .options(2, &[
            PADDING, STRIDE_W, STRIDE_H, int(3, "depth_multiplier"), activation(4), dilation_w(5), dilation_h(6),
        ])
        .versions(&[
            (2, Sets("dilation_w_factor")), (2, Sets("dilation_h_factor")), (3, takes(I8)), (4, Hybrid),
            (5, takes(I16)), (6, Both(&Hybrid, &PerChannel)), (7, Operand(1, I4)),
        ]),
    op(5, "tfl.depth_to_space").options(94, &[int(0, "block_size")]).versions(INT8),
    op(6, "tfl.dequantize")
        .versions(&[(2, takes(I8)), (3, takes(I16)), (3, takes(F16)), (5, PerChannel), (6, takes(I4))]),
    op(7, "tfl.embedding_lookup").versions(&[(3, Operand(1, I8)), (4, Operand(1, I4)), (4, PerChannel)]),
    op(8, "tfl.floor"),
    op(9, "tfl.fully_connected").no_bias(NoBias::Absent)
        .options(8, &[
            activation(0), choice(1, "weights_format", &["DEFAULT"]).optional(), flag(2, "keep_num_dims"),
            flag(3, ASYMMETRIC).optional(), bias_type(4),
        ])
        .versions(&[
            (3, Hybrid), (4, takes(I8)), (5, Sets("keep_num_dims")), (7, takes(I16)),
            (9, Both(&Hybrid, &Sets(ASYMMETRIC))), (10, Operand(1, I4)), (11, Sets(BIAS_TYPE)),
            (12, Both(&Hybrid, &PerChannel)), (12, Need::HYBRID_INT4), (13, Both(&takes(I16), &Operand(1, I4))),
        ]),
    op(11, "tfl.l2_normalization").options(12, &[no_activation(0)]).versions(INT8),
    op(12, "tfl.l2_pool_2d").options(5, POOL),
    op(13, "tfl.local_response_normalization")
        .options(13, &[int(0, "radius"), real(1, "bias"), real(2, "alpha"), real(3, "beta")]),
    op(14, "tfl.logistic").versions(INT8_INT16),
    op(16, "tfl.lstm").options(14, &[
        CELL_ACTIVATION, real(1, "cell_clip"), real(2, "proj_clip"), choice(3, "kernel_type", &["FULL"]).optional(),
        flag(4, ASYMMETRIC).optional(),
    ]).versions(&[(3, Hybrid), (4, Both(&Hybrid, &Sets(ASYMMETRIC)))]),
    op(17, "tfl.max_pool_2d").options(5, POOL).versions(INT8_INT16),
    op(18, "tfl.mul").options(21, &[activation(0)]).versions(&[
        (2, takes(I8)), (3, When(scales_up)), (4, takes(I16)), (5, takes(I64)), (6, takes(C64)), (7, Plain(I16)),
        (7, takes(U32)),
    ]),
    op(19, "tfl.relu").versions(&[(2, takes(I8)), (2, takes(U8)), (3, takes(I16))]),
    op(20, "tfl.relu_n1_to_1"),
    op(21, "tfl.relu6").versions(INT8_INT16),
    op(22, "tfl.reshape"),
    op(23, "tfl.resize_bilinear").options(15, &[flag(2, "align_corners"), flag(3, "half_pixel_centers")])
        .versions(&[(2, takes(I8)), (3, Sets("half_pixel_centers")), (4, takes(I16))]),
    op(25, "tfl.softmax").options(9, &[field(0, "beta", Kind::F32(1.0))]).versions(INT8_INT16),
    op(26, "tfl.space_to_depth").options(19, &[int(0, "block_size")]).versions(INT8),
    op(28, "tfl.tanh").versions(INT8_INT16),
    op(34, "tfl.pad").versions(PAD),
    op(36, "tfl.gather").options(23, &[int(0, "axis"), int(1, "batch_dims")]).versions(&[
        (2, takes(I8)), (3, takes(Bool)), (4, takes(I16)), (5, Sets("batch_dims")), (6, Operand(1, I16)),
        (7, takes(I4)),
    ]),
    op(37, "tfl.batch_to_space_nd").versions(BLOCKS),
    op(38, "tfl.space_to_batch_nd").versions(BLOCKS),
    op(39, "tfl.transpose").versions(&[
        (2, takes(I8)), (3, takes(Bool)), (4, RankAbove(4)), (5, takes(I16)), (6, RankAbove(5)), (7, takes(I4)),
    ]),
    reduction(40, "tfl.mean").versions(INT8_INT16),
    op(41, "tfl.sub").options(28, ADDITIVE)
        .versions(&[(2, takes(I8)), (3, When(broadcasts_beyond_4d)), (4, takes(I64)), (5, takes(I16))]),
    op(42, "tfl.div").options(29, &[activation(0)]).versions(&[(2, When(broadcasts_beyond_4d))]),
    op(43, "tfl.squeeze").options(30, &[field(0, "squeeze_dims", Kind::Ints)]).versions(&[(2, takes(String))]),
    op(44, "tfl.unidirectional_sequence_lstm").options(71, &[
        CELL_ACTIVATION, real(1, "cell_clip"), real(2, "proj_clip"), flag(3, "time_major"),
        flag(4, ASYMMETRIC).optional(),
    ]).versions(&[(2, Hybrid), (3, Both(&Hybrid, &Sets(ASYMMETRIC))), (4, takes(I16))]),
    op(45, "tfl.strided_slice")
        .options(32, &[
            int(0, "begin_mask"), int(1, "end_mask"), int(2, "ellipsis_mask"), int(3, "new_axis_mask"),
            int(4, "shrink_axis_mask"), flag(5, "offset"),
        ])
        .versions(&[
            (2, takes(I8)), (2, takes(I16)), (3, takes(Bool)), (4, RankAbove(4)), (5, takes(String)),
            (6, Sets("ellipsis_mask")), (6, Sets("new_axis_mask")), (7, takes(U32)), (8, Sets("offset")),
        ]),
    op(47, "tfl.exp").versions(INTEGERS),
    op(48, "tfl.topk_v2").versions(&[(2, takes(I8)), (3, takes(I16)), (3, Operand(1, I16))]),
    op(49, "tfl.split").options(35, &[int(0, "num_splits")])
        .versions(&[(2, Operand(1, I8)), (3, Operand(1, I32)), (4, Operand(1, I16))]),
    op(50, "tfl.log_softmax").versions(INT8),
    op(53, "tfl.cast").versions(&[
        (2, takes(U32)), (2, Gives(U32)), (3, takes(I8)), (3, Gives(I8)), (4, takes(U16)), (4, Gives(U16)),
        (5, takes(F16)), (5, Gives(F16)), (5, takes(F64)), (5, Gives(F64)), (6, takes(I4)), (7, takes(BF16)),
        (7, Gives(BF16)),
    ]),
    op(54, "tfl.prelu"),
    op(55, "tfl.maximum").versions(EXTREMUM),
    op(56, "tfl.arg_max").options(40, RESULT_TYPE).versions(ARG_EXTREMUM),
    op(57, "tfl.minimum").versions(EXTREMUM),
    op(58, "tfl.less").versions(INT8_INT16),
    op(59, "tfl.neg"),
    op(60, "tfl.padv2").versions(PAD),
    op(61, "tfl.greater").versions(INT8),
    op(62, "tfl.greater_equal").versions(INT8_INT16),
    op(63, "tfl.less_equal").versions(INT8),
    op(64, "tfl.select").versions(&[(2, Gives(I8)), (2, Gives(I16)), (3, RankAbove(4)), (4, Gives(U32))]),
    op(65, "tfl.slice")
        .versions(&[(2, takes(I8)), (3, takes(String)), (4, takes(I16)), (5, RankAbove(4)), (6, takes(U32))]),
    op(66, "tfl.sin"),
    op(67, "tfl.transpose_conv").options(49, &[PADDING, STRIDE_W, STRIDE_H, activation(3), bias_type(4)])
        .versions(&[(2, Operand(1, I8)), (3, When(has_bias)), (4, Sets(ACTIVATION)), (5, Sets(BIAS_TYPE))]),
    op(68, "tfl.sparse_to_dense").options(50, &[]).versions(&[(2, Gives(I64)), (3, Gives(I8)), (3, Gives(U8))]),
    op(69, "tfl.tile").versions(&[(2, takes(String)), (3, takes(I8))]),
    op(70, "tfl.expand_dims"),
    op(71, "tfl.equal").versions(&[(2, takes(I8)), (3, takes(String)), (5, takes(I16))]),
    op(72, "tfl.not_equal").versions(&[(2, takes(I8)), (3, takes(String)), (4, takes(I16))]),
    op(73, "tfl.log").versions(INTEGERS),
    reduction(74, "tfl.sum").versions(INTEGERS),
    op(75, "tfl.sqrt").versions(INTEGERS),
    op(76, "tfl.rsqrt").versions(INT8_INT16),
    op(77, "tfl.shape").options(55, RESULT_TYPE),
    op(78, "tfl.pow"),
    op(79, "tfl.arg_min").options(57, RESULT_TYPE).versions(ARG_EXTREMUM),
    op(80, "tfl.fake_quant").options(58, &[real(0, "min"), real(1, "max"), int(2, "num_bits")]),
    reduction(81, "tfl.reduce_prod").versions(INTEGERS),
    reduction(82, "tfl.reduce_max").versions(INT8_INT16),
    op(83, "tfl.pack").options(59, &[int(0, "values_count"), int(1, "axis")])
        .versions(&[(2, takes(I8)), (3, takes(I16)), (4, takes(U32))]),
    op(84, "tfl.logical_or"),
    op(85, "tfl.one_hot").options(61, &[int(0, "axis")]),
    op(86, "tfl.logical_and"),
    op(87, "tfl.logical_not"),
    op(88, "tfl.unpack").options(64, &[int(0, "num"), int(1, "axis")])
        .versions(&[(2, takes(I8)), (2, takes(U8)), (3, takes(Bool)), (4, takes(I16))]),
    reduction(89, "tfl.reduce_min").versions(INT8_INT16),
    op(90, "tfl.floor_div").versions(&[(2, takes(F32)), (3, takes(I8)), (3, takes(I16))]),
    reduction(91, "tfl.reduce_any"),
    op(92, "tfl.square"),
    op(93, "tfl.zeros_like"),
    op(94, "tfl.fill")
        .versions(&[(2, Gives(Bool)), (2, Gives(String)), (3, Gives(I8)), (3, Gives(I16)), (4, Gives(F16))]),
    op(95, "tfl.floor_mod").versions(INTEGERS),
    op(96, "tfl.range").versions(&[(2, takes(I64))]),
    op(97, "tfl.resize_nearest_neighbor").options(74, &[flag(0, "align_corners"), flag(1, "half_pixel_centers")])
        .versions(&[(2, takes(I8)), (3, Sets("align_corners")), (3, Sets("half_pixel_centers")), (4, takes(I16))]),
    op(98, "tfl.leaky_relu").options(75, &[real(0, "alpha")]).versions(&[(2, takes(I16))]),
    op(99, "tfl.squared_difference").versions(INTEGERS),
    op(100, "tfl.mirror_pad").options(77, &[choice(0, "mode", &["REFLECT", "SYMMETRIC"])]).versions(INT8_INT16),
    op(101, "tfl.abs").versions(&[(2, takes(I8)), (2, takes(U8)), (3, takes(I16)), (4, Plain(I16)), (5, takes(I32))]),
    op(102, "tfl.split_v").options(79, &[int(0, "num_splits")]).versions(INT8),
    op(103, "tfl.unique").options(80, &[field(0, "idx_out_type", Kind::IndexType)]),
    op(104, "tfl.ceil"),
    op(105, "tfl.reverse_v2").versions(&[(2, takes(Bool)), (3, takes(I8))]),
    op(106, "tfl.add_n"),
    op(107, "tfl.gather_nd").versions(&[(2, takes(String)), (3, takes(I16)), (4, Operand(1, I16)), (5, takes(Bool))]),
    op(108, "tfl.cos"),
    op(109, "tfl.where").versions(&[(2, When(takes_numbers))]),
    op(110, "tfl.rank"),
    op(111, "tfl.elu"),
    op(112, "tfl.reverse_sequence").options(87, &[int(0, "seq_dim"), int(1, "batch_dim")]),
    op(113, "tfl.matrix_diag"),
    op(114, "tfl.quantize").versions(&[(2, Gives(I16)), (3, PerChannel), (4, takes(I4)), (4, Gives(I4))]),
    op(115, "tfl.matrix_set_diag"),
    op(116, "tfl.round"),
    op(117, "tfl.hard_swish"),
    op(118, "tfl.if").options(92, &[field(0, "then", Kind::Region), field(1, "else", Kind::Region)]),
    op(119, "tfl.while").options(93, &[field(0, "cond", Kind::Region), field(1, "body", Kind::Region)]),
    op(120, "tfl.non_max_suppression_v4"),
    op(121, "tfl.non_max_suppression_v5"),
    op(122, "tfl.scatter_nd"),
    op(123, "tfl.select_v2").versions(&[(2, Gives(U32))]),
    op(125, "tfl.segment_sum"),
    op(126, "tfl.batch_matmul").options(101, &[flag(0, "adj_x"), flag(1, "adj_y"), flag(2, ASYMMETRIC).optional()])
        .versions(&[(2, takes(I8)), (3, takes(I16)), (4, Both(&Hybrid, &Sets(ASYMMETRIC)))]),
    op(128, "tfl.cumsum").options(102, &[flag(0, "exclusive"), flag(1, "reverse")]),
    op(129, "tfl.call_once").options(103, &[field(0, "session_init_function", Kind::Function)]),
    // Version 1 was withdrawn.
    op(130, "tfl.broadcast_to").versions(&[(2, Always), (3, takes(I8)), (3, takes(I16))]),
    op(131, "tfl.rfft2d"),
    op(132, "tfl.conv_3d").options(106, VOLUME),
    op(133, "tfl.imag"),
    op(134, "tfl.real"),
    op(135, "tfl.complex_abs"),
    op(136, "tfl.hashtable")
        .options(107, &[int(0, "table_id"), field(1, "key_dtype", Kind::Type), field(2, "value_dtype", Kind::Type)]),
    op(137, "tfl.hashtable_find"),
    op(138, "tfl.hashtable_import"),
    op(139, "tfl.hashtable_size"),
    reduction(140, "tfl.reduce_all"),
    op(141, "tfl.conv_3d_transpose").options(106, VOLUME),
    op(142, "tfl.var_handle")
        .options(111, &[field(0, "container", Kind::Text).optional(), field(1, "shared_name", Kind::Text)]),
    op(143, "tfl.read_variable"),
    op(144, "tfl.assign_variable"),
    op(145, "tfl.broadcast_args"),
    op(146, "tfl.random_standard_normal").options(114, SEEDS),
    op(147, "tfl.bucketize").options(115, &[field(0, "boundaries", Kind::Reals)]),
    op(148, "tfl.random_uniform").options(114, SEEDS),
    op(150, "tfl.gelu").options(116, &[flag(0, "approximate")])
        .versions(&[(2, takes(I8)), (2, takes(U8)), (2, takes(I16))]),
    op(151, "tfl.dynamic_update_slice").versions(&[(2, Operand(2, I64)), (3, takes(F16)), (4, takes(I16))]),
    op(152, "tfl.relu_0_to_1"),
    op(153, "tfl.unsorted_segment_prod"),
    op(154, "tfl.unsorted_segment_max"),
    op(155, "tfl.unsorted_segment_sum"),
    op(156, "tfl.atan2"),
    op(157, "tfl.unsorted_segment_min"),
    op(158, "tfl.sign").versions(&[(2, takes(I32))]),
    op(159, "tfl.bitcast"),
    op(160, "tfl.bitwise_xor"),
    op(161, "tfl.right_shift"),
    op(206, "tfl.composite").options(21, &[
        field(0, "name", Kind::Text), field(1, "decomposition", Kind::Region),
        field(2, "composite_attributes", Kind::Bytes), int(4, "version"),
    ]),
];

type Versions = &'static [(i32, Need)];

const INT8: Versions = &[(2, takes(I8))];
const INT8_INT16: Versions = &[(2, takes(I8)), (3, takes(I16))];
const INTEGERS: Versions = &[(2, takes(I8)), (2, takes(I16))];
const ARG_EXTREMUM: Versions = &[(2, takes(I8)), (3, takes(Bool))];
const BLOCKS: Versions = &[(2, takes(I8)), (3, When(is_not_4d)), (4, takes(I16))];
const EXTREMUM: Versions = &[(2, takes(I8)), (3, When(broadcasts_beyond_4d)), (4, takes(I16))];
const PAD: Versions = &[(2, takes(I8)), (3, takes(I16)), (4, RankAbove(4)), (5, takes(Bool))];

const ACTIVATION: &str = tensmith_ops::Activation::KEY;
const ASYMMETRIC: &str = "asymmetric_quantize_inputs";
const BIAS_TYPE: &str = "quantized_bias_type";

const CELL_ACTIVATION: Field = choice(0, ACTIVATION, &["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH"]).optional();
const PADDING: Field = choice(0, "padding", &["SAME", "VALID"]);
const STRIDE_W: Field = int(1, "stride_w");
const STRIDE_H: Field = int(2, "stride_h");
const ADDITIVE: &[Field] = &[activation(0), field(1, "pot_scale_int16", Kind::PowerOfTwo)];
const POOL: &[Field] = &[PADDING, STRIDE_W, STRIDE_H, int(3, "filter_width"), int(4, "filter_height"), activation(5)];
#[rustfmt::skip]
const VOLUME: &[Field] = &[
    PADDING, int(1, "stride_d"), int(2, "stride_w"), int(3, "stride_h"), activation(4),
    field(5, "dilation_d_factor", Kind::I32(1)), dilation_w(6), dilation_h(7),
];
const REDUCER: &[Field] = &[flag(0, "keep_dims")];
const RESULT_TYPE: &[Field] = &[field(0, "output_type", Kind::ResultType)];
const SEEDS: &[Field] = &[field(0, "seed", Kind::I64), field(1, "seed2", Kind::I64)];

const fn op(code: i32, name: &'static str) -> Builtin {
    Builtin { code, name, options: 0, fields: &[], versions: &[], no_bias: NoBias::Omitted }
}

const fn reduction(code: i32, name: &'static str) -> Builtin {
    op(code, name).options(27, REDUCER)
}

impl Builtin {
    const fn options(self, options: u8, fields: &'static [Field]) -> Self {
        Self { options, fields, ..self }
    }

    const fn versions(self, versions: Versions) -> Self {
        Self { versions, ..self }
    }

    const fn no_bias(self, no_bias: NoBias) -> Self {
        Self { no_bias, ..self }
    }
}

const fn takes(dtype: DType) -> Need {
    Operand(0, dtype)
}

const fn field(slot: Slot, name: &'static str, kind: Kind) -> Field {
    Field { slot, name, kind, is_optional: false }
}

impl Field {
    const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }
}

const fn flag(slot: Slot, name: &'static str) -> Field {
    field(slot, name, Kind::Bool)
}

const fn int(slot: Slot, name: &'static str) -> Field {
    field(slot, name, Kind::I32(0))
}

const fn real(slot: Slot, name: &'static str) -> Field {
    field(slot, name, Kind::F32(0.0))
}

const fn choice(slot: Slot, name: &'static str, choices: &'static [&'static str]) -> Field {
    field(slot, name, Kind::Choice(choices))
}

/// The schema goes on to `TANH` and `SIGN_BIT`, which these operators would silently ignore.
const fn activation(slot: Slot) -> Field {
    choice(slot, ACTIVATION, &["NONE", "RELU", "RELU_N1_TO_1", "RELU6"]).optional()
}

/// The schema has an activation here, but the runtime refuses any.
const fn no_activation(slot: Slot) -> Field {
    choice(slot, ACTIVATION, &["NONE"]).optional()
}

const fn dilation_w(slot: Slot) -> Field {
    field(slot, "dilation_w_factor", Kind::I32(1))
}

const fn dilation_h(slot: Slot) -> Field {
    field(slot, "dilation_h_factor", Kind::I32(1))
}

const fn bias_type(slot: Slot) -> Field {
    field(slot, BIAS_TYPE, Kind::BiasType)
}
