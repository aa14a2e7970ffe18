//! The parts of the Rust crate that differ from model to model.

use super::{Port, commented};
use crate::program::{Block, Statement};

/// The constants that describe each port, and its method.
pub(super) fn accessors(ports: &[Port]) -> String {
    let constants = |port: &Port| {
        let (method, upper, shape) = (&port.identifier, port.identifier.to_uppercase(), &port.edge.shape);
        let mut text = format!(
            "/// How many elements [`Model::{method}`] has.\npub const {upper}_LEN: usize = {};\n\
             /// Its shape, in row-major order.\npub const {upper}_SHAPE: [usize; {}] = {shape:?};\n",
            port.count(),
            shape.len()
        );
        if let Some((scale, zero_point)) = port.edge.quantization {
            text += &format!(
                "/// An element stands for this times its distance from the zero point.\npub const {upper}_SCALE: f32 = {scale:?};\n\
                 /// What is stored for zero.\npub const {upper}_ZERO_POINT: i32 = {zero_point};\n"
            );
        }
        text + "\n"
    };
    let method = |port: &Port| {
        let (name, (element, _), start) = (&port.identifier, port.types(), port.edge.span.bytes().start);
        let (len, (mutable, suffix)) =
            (name.to_uppercase() + "_LEN", if port.is_input { ("mut ", "_mut") } else { ("", "") });
        format!(
            "    /// {}\n    pub fn {name}(&{mutable}self) -> &{mutable}[{element}; {len}] {{\n        \
             &{mutable}Span::<{element}>::arena({start}, {len}).of{suffix}(&{mutable}self.arena).as_chunks{suffix}().0[0]\n    }}\n",
            port.description()
        )
    };
    let methods = Vec::from_iter(ports.iter().map(method)).join("\n");
    format!("{}impl Model {{\n{methods}}}", String::from_iter(ports.iter().map(constants)))
}

/// Statements, indented so many times.
pub(super) fn block(statements: &Block, depth: usize) -> String {
    let (indent, inner) = ("    ".repeat(depth), |statements: &Block| block(statements, depth + 1));
    let statement = |statement: &Statement| match statement {
        Statement::Call(kernel, origin) => {
            format!("{indent}// {}\n{indent}const {{ &{kernel:?} }}.run(memory);\n", commented(origin))
        }
        Statement::Once(once) => format!("{indent}if is_first {{\n{}{indent}}}\n", inner(once)),
        Statement::Branch { condition, then, otherwise } => {
            format!(
                "{indent}if memory.holds({condition:?}) {{\n{}{indent}}} else {{\n{}{indent}}}\n",
                inner(then),
                inner(otherwise)
            )
        }
        Statement::Loop { test, condition, body } => {
            let exit =
                format!("{indent}    if !memory.holds({condition:?}) {{\n{indent}        break;\n{indent}    }}\n");
            format!("{indent}loop {{\n{}{exit}{}{indent}}}\n", inner(test), inner(body))
        }
    };
    statements.iter().map(statement).collect()
}
