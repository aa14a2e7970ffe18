//! The SSA intermediate representation of tensmith.
