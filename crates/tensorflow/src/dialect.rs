//! The `tf` ops that dialect-independent passes must understand. All others are foreign until they are lowered.

use tensmith_ir::{Effects, OpDef, Role};

static DEFS: [OpDef; 3] = [
    OpDef::new("tf.PartitionedCall", Role::Call { callee: "f" }, Effects::Unknown),
    OpDef::new("tf.StatefulPartitionedCall", Role::Call { callee: "f" }, Effects::Unknown),
    OpDef::new("tf.Yield", Role::Terminator, Effects::Pure),
];

/// The definition of the `tf` op called `name`, if it has one.
pub fn dialect(name: &str) -> Option<&'static OpDef> {
    DEFS.iter().find(|def| def.name == name)
}
