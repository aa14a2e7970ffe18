//! LiteRT's builtin operators as data: for each, its code, its op, its options and its versions.

mod foreign;
mod release;
mod table;
mod version;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tensmith_ir::{Module, OpId};

pub use self::foreign::foreign_name;
pub use self::release::Release;
pub use self::table::BUILTINS;
pub use self::version::{Need, Usage};
use crate::schema::{Slot, operator};

/// One builtin operator.
pub struct Builtin {
    /// Its number in the schema's `BuiltinOperator`.
    pub code: i32,
    /// The name of its op, whose operands are in the operator's order.
    pub name: &'static str,
    /// The number of its options' table in their union, or 0 if the runtime reads none.
    pub options: u8,
    /// The fields of that table.
    pub fields: &'static [Field],
    /// Each version above 1, with what calls for it.
    pub versions: &'static [(i32, Need)],
    /// What stands in for its last operand, the bias, when the op has none.
    pub no_bias: NoBias,
}

/// How an operator wants to be told that it has no bias.
#[derive(Clone, Copy)]
pub enum NoBias {
    /// By one operand fewer.
    Omitted,
    /// By the tensor index -1.
    Absent,
    /// It must have one: zeros along this axis of the filter.
    Zeros { filter_axis: usize },
}

/// A field of an operator's options.
pub struct Field {
    pub slot: Slot,
    /// The attribute that holds it, or for a field that follows from the op's types or regions, the schema's name.
    pub name: &'static str,
    pub kind: Kind,
    /// Whether the op lacks the attribute when the field has the schema's default.
    pub is_optional: bool,
}

/// How a [`Field`] is stored, and what it is to the op.
#[derive(Clone, Copy)]
pub enum Kind {
    Bool,
    /// With the schema's default, which is also the op's.
    I32(i32),
    I64,
    /// With the op's default. The schema's is 0.
    F32(f32),
    /// One byte, which picks a string.
    Choice(&'static [&'static str]),
    /// A vector of `i32`, and a list of `i64`.
    Ints,
    /// A vector of `f32`.
    Reals,
    Text,
    Bytes,
    /// The type of indices, which is `int32` by default.
    IndexType,
    /// An element type.
    Type,
    /// The element type of the result.
    ResultType,
    /// What `int16` products are summed in: the type of the bias, which is the last operand, or `int64` without one.
    /// Only an `int64` bias goes without saying.
    BiasType,
    /// A flag that is on by default, and off for `int16`, whose scales need not be powers of two.
    PowerOfTwo,
    /// The subgraph for the op's next region.
    Region,
    /// The subgraph for the function that the attribute names.
    Function,
}

impl Builtin {
    pub fn with_code(code: i32) -> Option<&'static Self> {
        BUILTINS.binary_search_by_key(&code, |builtin| builtin.code).ok().map(|index| &BUILTINS[index])
    }

    /// An operator's slots for that number and that table. The options of StableHLO's operators are a second union.
    pub fn options_slots(&self) -> (Slot, Slot) {
        const FIRST_OF_STABLEHLO: i32 = 162;
        if self.code < FIRST_OF_STABLEHLO {
            (operator::BUILTIN_OPTIONS_TYPE, operator::BUILTIN_OPTIONS)
        } else {
            (operator::BUILTIN_OPTIONS_2_TYPE, operator::BUILTIN_OPTIONS_2)
        }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<FxHashMap<&str, &Builtin>> =
            LazyLock::new(|| BUILTINS.iter().map(|builtin| (builtin.name, builtin)).collect());
        BY_NAME.get(name).copied()
    }

    /// The lowest version that has all that an op needs, whose `options` are those that differ from the defaults.
    pub fn version<T>(&self, module: &Module, op: OpId, options: &[(&Field, T)]) -> i32 {
        let set_fields: Vec<_> = options.iter().map(|(field, _)| field.name).collect();
        let usage = &Usage { module, op: &module[op], set_fields: &set_fields };
        self.versions.iter().filter(|(_, need)| need.holds(usage)).map(|&(version, _)| version).max().unwrap_or(1)
    }
}

/// Whether the op called `name` can be written as a builtin operator.
pub fn is_builtin(name: &str) -> bool {
    Builtin::named(name).is_some()
}
