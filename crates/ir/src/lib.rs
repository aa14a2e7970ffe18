//! The intermediate representation of tensmith: SSA with regions and use lists, after MLIR.
//!
//! A [`Module`] owns every op, value and region, and hands out 32-bit handles to them. An op is a name, operands,
//! attributes, results and regions. What generic code may know about it stands in its [`OpDef`]; code that knows the
//! op reads it through a typed view, declared with [`op!`].

mod attribute;
mod builder;
pub mod builtin;
mod clone;
mod context;
mod def;
mod dtype;
mod error;
mod file;
pub mod flatbuffer;
mod function;
mod handle;
mod location;
mod module;
mod order;
mod pool;
mod query;
mod refine;
pub mod rewrite;
mod sets;
mod shape;
mod tensor;
pub mod text;
mod types;
mod verify;
pub mod view;

pub use attribute::{Attribute, Attributes};
pub use builder::Builder;
pub use clone::{Outlined, ValueMap};
pub use context::{Eval, Infer};
pub use def::{Dialect, Effects, FieldDef, OpDef, OpName, Role, Semantics};
pub use dtype::DType;
pub use error::{Diagnostic, OpError, OpResult};
pub use file::{FileError, map_file, max_unpacked};
pub use function::{Function, Signature};
pub use handle::{OpId, Region, Value};
pub use location::Location;
pub use module::{Module, NewOp, Op, Origin, Position, Use, Values};
pub use order::{Access, Footprint, Order};
pub use pool::{ConstantId, ConstantPool};
pub use refine::refine_types;
pub use sets::Sets;
pub use shape::{Dim, Shape};
pub use smol_str::SmolStr;
pub use tensor::{Element, Layout, Tensor, truncated};
pub use types::{Blocks, ElementType, FunctionType, QuantType, TensorType, Type};
pub use verify::{verify, verify_structure};
pub use view::OpView;
