//! The user's names, as identifiers and in comments. They never become code.

use std::fmt;

use rustc_hash::FxHashSet;

use crate::Edge;

/// Rust's keywords, and the names that Cargo or a crate's own dependencies take.
const RESERVED: &str = "abstract alloc as async await become box break build const continue core crate deps do dyn else \
                        enum examples extern false final fn for gen if impl in incremental let loop macro match mod move \
                        mut override priv proc_macro pub ref return self static std struct super test trait true try type \
                        typeof unsafe unsized use virtual where while yield";

/// The name of a crate, which its symbols in C begin with too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

impl Name {
    /// The nearest to any text: words of small letters and digits, joined by underscores.
    pub fn like(text: &str) -> Self {
        let words = words(text);
        let is_free = words.starts_with(|first: char| first.is_ascii_lowercase())
            && !RESERVED.split(' ').any(|word| word == words);
        Self(if is_free { words } else { self::words(&format!("model_{words}")) })
    }

    /// Where in the crate its C header lies.
    pub fn header(&self) -> String {
        format!("c/{self}.h")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn words(text: &str) -> String {
    let words = text.split(|own: char| !own.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("_").to_ascii_lowercase()
}

/// One for each edge, which begins with `side`. No two are the same.
pub(super) fn identifiers(side: &str, edges: &[Edge]) -> Vec<String> {
    let mut taken = FxHashSet::default();
    let identifier = |edge: &Edge| {
        let own = words(&edge.name);
        let plain = if own.split('_').next() == Some(side) { own } else { words(&format!("{side}_{own}")) };
        let mut candidates = std::iter::once(plain.clone()).chain((2..).map(|number| format!("{plain}_{number}")));
        candidates.find(|candidate| taken.insert(candidate.clone())).expect("there is no end to numbers")
    };
    edges.iter().map(identifier).collect()
}

/// Text that can neither end a comment, in Rust or in C, nor begin anything within one.
pub(super) fn commented(text: &str) -> String {
    let is_inert = |own: char| own.is_alphanumeric() || " _-.,:;/()[]=+#@".contains(own);
    text.chars().map(|own| if is_inert(own) { own } else { '_' }).collect()
}
