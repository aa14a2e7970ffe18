//! Passes on `tf`'s branches and loops, which have one form that names functions and one that holds regions.

mod map_fn;
mod merge;
mod to_functions;
mod to_regions;

use tensmith_ir::{Attribute, Attributes, Op};

pub use self::map_fn::while_to_map_fn;
pub use self::merge::merge_control_flow;
pub use self::to_functions::regions_to_functions;
pub use self::to_regions::functions_to_regions;
use crate::dialect::is_stateless;

/// An op that has both forms.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Construct {
    If,
    Case,
    While,
    Generator,
}

/// Where a `tf.IfRegion` keeps the names that its regions had as functions.
const BRANCH_NAMES: [&str; 2] = ["_then_func_name", "_else_func_name"];

impl Construct {
    const ALL: [Self; 4] = [Self::If, Self::Case, Self::While, Self::Generator];

    /// The name of the form with functions. The other has `Region` after it.
    fn name(self) -> &'static str {
        match self {
            Self::If => "tf.If",
            Self::Case => "tf.Case",
            Self::While => "tf.While",
            Self::Generator => "tf.GeneratorDataset",
        }
    }

    /// A SavedModel has other names for the stateless ones.
    fn with_functions(op: &Op) -> Option<Self> {
        let kind = op.name().strip_prefix("tf.").filter(|_| op.regions().is_empty())?.trim_start_matches("Stateless");
        Self::ALL.into_iter().find(|construct| construct.name().strip_prefix("tf.") == Some(kind))
    }

    fn with_regions(op: &Op) -> Option<Self> {
        Self::ALL.into_iter().find(|construct| op.name().strip_suffix("Region") == Some(construct.name()))
    }

    /// The attributes that name its functions, in the order of its regions. That of a `Case` is a list.
    fn functions(self) -> &'static [&'static str] {
        match self {
            Self::If => &["then_branch", "else_branch"],
            Self::Case => &["branches"],
            Self::While => &["cond", "body"],
            Self::Generator => &["init_func", "next_func", "finalize_func"],
        }
    }

    /// The attributes of an op that its other form has too. Those that only repeat its types go.
    fn shared_attributes(self, op: &Op) -> Attributes {
        let is_shared = |name: &str| match self {
            Self::Generator => !self.functions().contains(&name),
            _ if name == "_output_shapes" || BRANCH_NAMES.contains(&name) => false,
            _ => name.starts_with('_') || matches!(name, "device" | "parallel_iterations" | "shape_invariant"),
        };
        let shared = op.attributes().iter().filter(|(name, _)| is_shared(name)).map(|(name, it)| (name, it.clone()));
        let is_stateless = Attribute::Bool(is_stateless(op) || op.name().starts_with("tf.Stateless"));
        shared.chain((self != Self::Generator).then_some(("is_stateless", is_stateless))).collect()
    }
}
