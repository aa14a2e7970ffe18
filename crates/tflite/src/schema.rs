//! The slots of the tables that frame a .tflite file. Those of the operators' options are in [`crate::builtins`].

pub use tensmith_ir::flatbuffer::Slot;

pub const IDENTIFIER: &str = "TFL3";
pub const VERSION: u32 = 3;

/// The tensor index that stands for an absent optional operand.
pub const ABSENT: i32 = -1;

/// The builtin code of an operator that is known by a string.
pub const CUSTOM: i32 = 32;

/// The builtin code of the one operator whose options are not attributes.
pub const RESHAPE: i32 = 22;

/// The builtin code of the operator that spells out a sparse constant.
pub const DENSIFY: i32 = 124;

/// The member of the schema's `QuantizationDetails` that has a scale for each block.
pub const BLOCKWISE: u8 = 2;

/// Declares a module of slot numbers for each table.
macro_rules! tables {
    ($($table:ident { $($field:ident = $slot:literal),* })*) => {
        $(pub mod $table { $(pub const $field: super::Slot = $slot;)* })*
    };
}
pub(crate) use tables;

tables! {
    model {
        VERSION = 0, OPERATOR_CODES = 1, SUBGRAPHS = 2, DESCRIPTION = 3, BUFFERS = 4, METADATA = 6, SIGNATURE_DEFS = 7
    }
    sub_graph { TENSORS = 0, INPUTS = 1, OUTPUTS = 2, OPERATORS = 3, NAME = 4 }
    tensor {
        SHAPE = 0, TYPE = 1, BUFFER = 2, NAME = 3, QUANTIZATION = 4, IS_VARIABLE = 5, SPARSITY = 6,
        SHAPE_SIGNATURE = 7, HAS_RANK = 8, EXTERNAL_BUFFER = 10
    }
    quantization_parameters { SCALE = 2, ZERO_POINT = 3, DETAILS_TYPE = 4, DETAILS = 5, QUANTIZED_DIMENSION = 6 }
    blockwise_quantization { SCALES = 0, ZERO_POINTS = 1, BLOCK_SIZE = 2, BLOCK_SHAPE = 3 }
    sparsity_parameters { TRAVERSAL_ORDER = 0, BLOCK_MAP = 1, DIM_METADATA = 2 }
    dimension_metadata {
        FORMAT = 0, DENSE_SIZE = 1, ARRAY_SEGMENTS_TYPE = 2, ARRAY_SEGMENTS = 3, ARRAY_INDICES_TYPE = 4,
        ARRAY_INDICES = 5
    }
    index_vector { VALUES = 0 }
    operator {
        OPCODE_INDEX = 0, INPUTS = 1, OUTPUTS = 2, BUILTIN_OPTIONS_TYPE = 3, BUILTIN_OPTIONS = 4, CUSTOM_OPTIONS = 5,
        INTERMEDIATES = 8, BUILTIN_OPTIONS_2_TYPE = 11, BUILTIN_OPTIONS_2 = 12
    }
    operator_code { DEPRECATED_BUILTIN_CODE = 0, CUSTOM_CODE = 1, VERSION = 2, BUILTIN_CODE = 3 }
    reshape_options { NEW_SHAPE = 0 }
    buffer { DATA = 0, OFFSET = 1, SIZE = 2 }
    metadata { NAME = 0, BUFFER = 1 }
    signature_def { INPUTS = 0, OUTPUTS = 1, SIGNATURE_KEY = 2, SUBGRAPH_INDEX = 4 }
    tensor_map { NAME = 0, TENSOR_INDEX = 1 }
}
