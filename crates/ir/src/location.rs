//! Where an op came from, in the user's terms.

use std::fmt;

use smol_str::{SmolStr, format_smolstr};

/// Where an op came from. Every op that a rewrite makes inherits one, so that messages can name the user's layer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Location {
    /// Nowhere that a user would know.
    #[default]
    Unknown,
    /// A node, layer or tensor, with `/` between the scopes around it.
    Name(SmolStr),
    /// A place in a text file, counted from 1.
    #[allow(missing_docs)]
    Text { file: SmolStr, line: u32, column: u32 },
}

impl Location {
    /// The location of that name.
    pub fn named(name: impl Into<SmolStr>) -> Self {
        Self::Name(name.into())
    }

    /// The name, if it has one.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) => Some(name),
            _ => None,
        }
    }

    /// This location once its function is inlined at `call`: `MatMul` called from `dense/call` is `dense/MatMul`.
    /// A loop's body often has the scope already.
    pub fn inlined_at(&self, call: &Self) -> Self {
        match (self, call.name().and_then(|call| call.rsplit_once('/'))) {
            (Self::Name(name), Some((scope, _))) if !name.starts_with(scope) => {
                Self::Name(format_smolstr!("{scope}/{name}"))
            }
            (Self::Unknown, _) => call.clone(),
            _ => self.clone(),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("an unnamed layer"),
            Self::Name(name) => f.write_str(name),
            Self::Text { file, line, column } => write!(f, "{file}:{line}:{column}"),
        }
    }
}
