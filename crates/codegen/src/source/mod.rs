//! A program as the files of a crate, and of a second one that gives it a C interface.

mod c;
mod names;
mod rust;

use tensmith_ir::DType;

pub use self::names::Name;
use self::names::{commented, identifiers};
use crate::{Edge, Program};

/// An input or an output, as source names it.
struct Port<'p> {
    edge: &'p Edge,
    is_input: bool,
    /// It begins with `input` or `output`.
    identifier: String,
}

impl Port<'_> {
    fn count(&self) -> usize {
        self.edge.shape.iter().product()
    }

    /// Its elements in Rust and in C. A boolean is a byte that is 0 or 1.
    fn types(&self) -> (&'static str, &'static str) {
        match self.edge.dtype {
            DType::F32 => ("f32", "float"),
            DType::I4 | DType::I8 => ("i8", "int8_t"),
            DType::I16 => ("i16", "int16_t"),
            DType::I32 => ("i32", "int32_t"),
            DType::I64 => ("i64", "int64_t"),
            _ => ("u8", "uint8_t"),
        }
    }

    fn description(&self) -> String {
        let side = if self.is_input { "input" } else { "output" };
        format!("The {side} `{}`: {} of shape `{:?}`.", commented(&self.edge.name), self.edge.dtype, self.edge.shape)
    }
}

impl Program {
    /// The path of each file, and its contents.
    pub fn files(&self, name: &Name) -> Vec<(String, Vec<u8>)> {
        let ports = self.ports();
        let (memory_bytes, arena_words, constant_words) =
            (self.memory_bytes(), self.arena_words, self.constants.len() / 8);
        let fill = |template: &str, last: String| {
            let known = [
                ("{{name}}", name.to_string()),
                ("{{NAME}}", name.to_string().to_uppercase()),
                ("{{memory_bytes}}", memory_bytes.to_string()),
                ("{{arena_words}}", arena_words.to_string()),
                ("{{constant_words}}", constant_words.to_string()),
                // Only this has the user's words, so it comes last.
                ("{{items}}", last),
            ];
            known.iter().fold(template.to_owned(), |text, (blank, value): &(_, String)| text.replace(blank, value))
        };
        let made = [
            ("Cargo.toml".into(), fill(include_str!("templates/Cargo.toml.in"), String::new())),
            ("src/lib.rs".into(), fill(include_str!("templates/lib.rs.in"), rust::accessors(&ports))),
            ("src/steps.rs".into(), fill(include_str!("templates/steps.rs.in"), rust::block(&self.body, 1))),
            ("c/Cargo.toml".into(), fill(include_str!("templates/c.toml.in"), String::new())),
            ("c/src/lib.rs".into(), fill(include_str!("templates/c.rs.in"), c::definitions(name, &ports))),
            (name.header(), fill(include_str!("templates/header.h.in"), c::declarations(name, &ports))),
        ];
        let kernels = tensmith_lean::SOURCES.iter().map(|&(path, text)| (path.into(), text.into()));
        let texts = made.into_iter().chain(kernels).map(|(path, text): (String, String)| (path, text.into_bytes()));
        texts.chain([("src/constants.bin".into(), self.constants.clone())]).collect()
    }

    /// What source calls each input, and then each output.
    pub fn identifiers(&self) -> Vec<String> {
        self.ports().into_iter().map(|port| port.identifier).collect()
    }

    fn ports(&self) -> Vec<Port<'_>> {
        let side = |edges, is_input: bool| {
            let identifiers = identifiers(if is_input { "input" } else { "output" }, edges);
            edges.iter().zip(identifiers).map(move |(edge, identifier)| Port { edge, is_input, identifier })
        };
        side(&self.inputs[..], true).chain(side(&self.outputs[..], false)).collect()
    }
}
