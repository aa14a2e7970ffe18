//! Typed 32-bit indices into a module's tables.

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u32);

        impl $name {
            pub(crate) fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("a module holds fewer than 2^32 entities"))
            }

            /// A small dense number, for side tables. A clone of the module keeps it.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

handle! {
    /// An op of a module.
    OpId
}

handle! {
    /// An op's result or a region's argument.
    Value
}

handle! {
    /// A list of ops with arguments. Control flow is structured, so a region is a single block.
    Region
}
