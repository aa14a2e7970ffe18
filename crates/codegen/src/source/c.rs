//! The parts of the C interface that differ from model to model.

use super::{Name, Port};

/// For the header.
pub(super) fn declarations(name: &Name, ports: &[Port]) -> String {
    let declaration = |port: &Port| {
        let (function, (_, element)) = (format!("{name}_{}", port.identifier), port.types());
        let (upper, constant) = (function.to_uppercase(), if port.is_input { "" } else { "const " });
        let mut text = format!(
            "/* {} */\n{constant}{element} *{function}({constant}{name}_model *model);\n#define {upper}_LEN {}\n",
            port.description(),
            port.count()
        );
        if let Some((scale, zero_point)) = port.edge.quantization {
            text += &format!("#define {upper}_SCALE {scale:?}f\n#define {upper}_ZERO_POINT ({zero_point})\n");
        }
        text
    };
    Vec::from_iter(ports.iter().map(declaration)).join("\n")
}

/// For the static library.
pub(super) fn definitions(name: &Name, ports: &[Port]) -> String {
    let definition = |port: &Port| {
        let (method, (element, _)) = (&port.identifier, port.types());
        let (reference, pointer, suffix) = if port.is_input { ("&mut ", "*mut", "_mut") } else { ("&", "*const", "") };
        format!(
            "\n#[unsafe(no_mangle)]\nextern \"C\" fn {name}_{method}(model: {reference}Model) -> {pointer} {element} {{\n    \
             model.{method}().as{suffix}_ptr()\n}}\n"
        )
    };
    ports.iter().map(definition).collect()
}
