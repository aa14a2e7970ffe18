//! A .tflite file as C source, with a header that registers its operators in TFLite Micro.

use std::collections::BTreeSet;

use tensmith_tflite::Contents;

const BYTES_ON_A_LINE: usize = 20;
/// The operators whose method in `MicroMutableOpResolver` is not just their name in camel case.
const SPELLINGS: &[(&str, &str)] = &[
    ("BATCH_MATMUL", "BatchMatMul"),
    ("CUMSUM", "CumSum"),
    ("PADV2", "PadV2"),
    ("TFLite_Detection_PostProcess", "DetectionPostprocess"),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"),
];

/// The two files.
pub struct CArray {
    /// It is both C and C++, and does not include the header.
    pub source: String,
    /// The same, but for the part that registers operators.
    pub header: String,
}

impl CArray {
    /// Its identifiers begin with `name`, as far as they can.
    pub fn new(name: &str, file: &[u8], contents: &Contents, arena_bytes: usize) -> Self {
        let name = identifier(name);
        let (upper, len) = (name.to_uppercase(), file.len());
        let line =
            |bytes: &[u8]| format!("   {}\n", String::from_iter(bytes.iter().map(|byte| format!(" 0x{byte:02x},"))));
        let lines = String::from_iter(file.chunks(BYTES_ON_A_LINE).map(line));
        let declaration = format!(
            "#ifdef __cplusplus\nextern \"C\" {{\n#endif\nextern const unsigned char {name}_tflite[{len}];\n#ifdef __cplusplus\n}}\n#endif\n"
        );
        let source = format!(
            "/* Made by tensmith. */\n#include <stdalign.h>\n\n{declaration}\nalignas(16) const unsigned char {name}_tflite[{len}] = {{\n{lines}}};\n"
        );
        let operators =
            BTreeSet::from_iter(contents.iter().flat_map(|graph| &graph.operators).map(|it| it.name.as_str()));
        let (built_in, custom): (Vec<_>, Vec<_>) = operators.iter().map(|name| method(name)).partition(Option::is_some);
        let additions = String::from_iter(
            built_in.into_iter().flatten().map(|it| format!(" &&\n         resolver.Add{it}() == 0")),
        );
        let (count, customs) = (operators.len(), custom.len());
        let header = format!(
            "/* Made by tensmith. */\n\
             #ifndef {upper}_TFLITE_H\n#define {upper}_TFLITE_H\n\n\
             {declaration}\n\
             /* The size of the arena, which must be aligned to 16 bytes. */\n\
             #define {upper}_ARENA_BYTES {arena_bytes}\n\
             /* For tflite::MicroMutableOpResolver<{upper}_OP_COUNT>. It counts {customs} custom ops, which are yours to add. */\n\
             #define {upper}_OP_COUNT {count}\n\n\
             #ifdef __cplusplus\n\
             /* Adds the model's built-in ops to a resolver, and says whether that went well. */\n\
             template <typename Resolver>\n\
             bool {name}_add_ops(Resolver& resolver) {{\n  return true{additions};\n}}\n\
             #endif\n\n#endif\n"
        );
        Self { source, header }
    }
}

/// Letters, digits and underscores, from a letter on.
pub fn identifier(name: &str) -> String {
    let name = String::from_iter(name.chars().map(|own| if own.is_ascii_alphanumeric() { own } else { '_' }));
    if name.starts_with(|first: char| first.is_ascii_alphabetic()) { name } else { format!("model_{name}") }
}

/// How the resolver spells an operator, unless that is a custom one.
fn method(operator: &str) -> Option<String> {
    let word =
        |word: &str| if word == "2D" { word.into() } else { format!("{}{}", &word[..1], word[1..].to_lowercase()) };
    let is_built_in = tensmith_tflite::is_builtin(&format!("tfl.{}", operator.to_lowercase()));
    let special = SPELLINGS.iter().find(|(own, _)| *own == operator).map(|&(_, spelling)| spelling.into());
    special.or_else(|| is_built_in.then(|| operator.split('_').map(word).collect()))
}
