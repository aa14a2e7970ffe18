//! The builtin operators that are known by name alone, so that an error can list those that a file has.

#[rustfmt::skip]
const NAMES: &[(i32, &str)] = &[
    (10, "tfl.hashtable_lookup"), (15, "tfl.lsh_projection"), (24, "tfl.rnn"), (27, "tfl.svdf"),
    (29, "tfl.concat_embeddings"), (30, "tfl.skip_gram"), (31, "tfl.call"), (33, "tfl.embedding_lookup_sparse"),
    (35, "tfl.unidirectional_sequence_rnn"),
    (46, "tfl.bidirectional_sequence_rnn"), (51, "tfl.delegate"), (52, "tfl.bidirectional_sequence_lstm"),
    (149, "tfl.multinomial"), (162, "stablehlo.logistic"),
    (163, "stablehlo.add"), (164, "stablehlo.divide"), (165, "stablehlo.multiply"), (166, "stablehlo.maximum"),
    (167, "stablehlo.reshape"), (168, "stablehlo.clamp"), (169, "stablehlo.concatenate"),
    (170, "stablehlo.broadcast_in_dim"), (171, "stablehlo.convolution"), (172, "stablehlo.slice"),
    (173, "stablehlo.custom_call"), (174, "stablehlo.reduce"), (175, "stablehlo.abs"), (176, "stablehlo.and"),
    (177, "stablehlo.cosine"), (178, "stablehlo.exponential"), (179, "stablehlo.floor"), (180, "stablehlo.log"),
    (181, "stablehlo.minimum"), (182, "stablehlo.negate"), (183, "stablehlo.or"), (184, "stablehlo.power"),
    (185, "stablehlo.remainder"), (186, "stablehlo.rsqrt"), (187, "stablehlo.select"), (188, "stablehlo.subtract"),
    (189, "stablehlo.tanh"), (190, "stablehlo.scatter"), (191, "stablehlo.compare"), (192, "stablehlo.convert"),
    (193, "stablehlo.dynamic_slice"), (194, "stablehlo.dynamic_update_slice"), (195, "stablehlo.pad"),
    (196, "stablehlo.iota"), (197, "stablehlo.dot_general"), (198, "stablehlo.reduce_window"), (199, "stablehlo.sort"),
    (200, "stablehlo.while"), (201, "stablehlo.gather"), (202, "stablehlo.transpose"), (203, "tfl.dilate"),
    (204, "stablehlo.rng_bit_generator"), (205, "tfl.reduce_window"),
    (207, "stablehlo.shift_left"), (208, "stablehlo.cbrt"), (209, "stablehlo.case"),
];

/// The name of the foreign op for a builtin `code` that has no row.
pub fn foreign_name(code: i32) -> String {
    NAMES.iter().find(|entry| entry.0 == code).map_or_else(|| format!("tfl.builtin_{code}"), |entry| entry.1.into())
}
