//! The builtin operators that are known by name alone, so that an error can list those that a file has.

#[rustfmt::skip]
const NAMES: &[(i32, &str)] = &[
    (7, "tfl.embedding_lookup"), (10, "tfl.hashtable_lookup"), (11, "tfl.l2_normalization"), (12, "tfl.l2_pool_2d"),
    (13, "tfl.local_response_normalization"), (15, "tfl.lsh_projection"), (16, "tfl.lstm"), (24, "tfl.rnn"),
    (27, "tfl.svdf"), (29, "tfl.concat_embeddings"), (30, "tfl.skip_gram"), (31, "tfl.call"),
    (33, "tfl.embedding_lookup_sparse"), (35, "tfl.unidirectional_sequence_rnn"),
    (44, "tfl.unidirectional_sequence_lstm"), (46, "tfl.bidirectional_sequence_rnn"), (51, "tfl.delegate"),
    (52, "tfl.bidirectional_sequence_lstm"), (64, "tfl.select"), (68, "tfl.sparse_to_dense"), (80, "tfl.fake_quant"),
    (103, "tfl.unique"), (106, "tfl.add_n"), (109, "tfl.where"), (110, "tfl.rank"), (112, "tfl.reverse_sequence"),
    (113, "tfl.matrix_diag"), (115, "tfl.matrix_set_diag"), (120, "tfl.non_max_suppression_v4"),
    (121, "tfl.non_max_suppression_v5"), (122, "tfl.scatter_nd"), (124, "tfl.densify"), (125, "tfl.segment_sum"),
    (131, "tfl.rfft2d"), (132, "tfl.conv_3d"), (133, "tfl.imag"), (134, "tfl.real"), (135, "tfl.complex_abs"),
    (136, "tfl.hashtable"), (137, "tfl.hashtable_find"), (138, "tfl.hashtable_import"), (139, "tfl.hashtable_size"),
    (141, "tfl.conv_3d_transpose"), (145, "tfl.broadcast_args"), (147, "tfl.bucketize"), (149, "tfl.multinomial"),
    (151, "tfl.dynamic_update_slice"), (153, "tfl.unsorted_segment_prod"), (154, "tfl.unsorted_segment_max"),
    (155, "tfl.unsorted_segment_sum"), (157, "tfl.unsorted_segment_min"), (159, "tfl.bitcast"),
    (162, "stablehlo.logistic"), (163, "stablehlo.add"), (164, "stablehlo.divide"), (165, "stablehlo.multiply"),
    (166, "stablehlo.maximum"), (167, "stablehlo.reshape"), (168, "stablehlo.clamp"), (169, "stablehlo.concatenate"),
    (170, "stablehlo.broadcast_in_dim"), (171, "stablehlo.convolution"), (172, "stablehlo.slice"),
    (173, "stablehlo.custom_call"), (174, "stablehlo.reduce"), (175, "stablehlo.abs"), (176, "stablehlo.and"),
    (177, "stablehlo.cosine"), (178, "stablehlo.exponential"), (179, "stablehlo.floor"), (180, "stablehlo.log"),
    (181, "stablehlo.minimum"), (182, "stablehlo.negate"), (183, "stablehlo.or"), (184, "stablehlo.power"),
    (185, "stablehlo.remainder"), (186, "stablehlo.rsqrt"), (187, "stablehlo.select"), (188, "stablehlo.subtract"),
    (189, "stablehlo.tanh"), (190, "stablehlo.scatter"), (191, "stablehlo.compare"), (192, "stablehlo.convert"),
    (193, "stablehlo.dynamic_slice"), (194, "stablehlo.dynamic_update_slice"), (195, "stablehlo.pad"),
    (196, "stablehlo.iota"), (197, "stablehlo.dot_general"), (198, "stablehlo.reduce_window"), (199, "stablehlo.sort"),
    (200, "stablehlo.while"), (201, "stablehlo.gather"), (202, "stablehlo.transpose"), (203, "tfl.dilate"),
    (204, "stablehlo.rng_bit_generator"), (205, "tfl.reduce_window"), (206, "stablehlo.composite"),
    (207, "stablehlo.shift_left"), (208, "stablehlo.cbrt"), (209, "stablehlo.case"),
];

/// The name of the foreign op for a builtin `code` that has no row.
pub fn foreign_name(code: i32) -> String {
    NAMES.iter().find(|entry| entry.0 == code).map_or_else(|| format!("tfl.builtin_{code}"), |entry| entry.1.into())
}
