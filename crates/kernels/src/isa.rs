//! The table of instruction sets, and the choice among them at run time.

use core::fmt;

#[cfg(target_arch = "aarch64")]
use crate::vector::neon;
use crate::vector::{Kernel, Vector, portable};
#[cfg(target_arch = "x86_64")]
use crate::vector::{avx2, avx512};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Variant {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
    /// Has the lanes and tiles of AVX-512, so that any CPU can test them.
    #[cfg(test)]
    Portable16,
}

struct Row {
    name: &'static str,
    variant: Variant,
    /// Whether one instruction takes dot products of bytes.
    has_dots: bool,
    is_available: fn() -> bool,
}

impl Row {
    const fn new(name: &'static str, variant: Variant, has_dots: bool, is_available: fn() -> bool) -> Row {
        Row { name, variant, has_dots, is_available }
    }
}

/// Without `std` the CPU cannot be asked, so only the features enabled at compile time count.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! cpu_has {
    ($($feature:tt),*) => {{
        #[cfg(all(feature = "std", target_arch = "x86_64"))]
        let present = [$(std::is_x86_feature_detected!($feature)),*];
        #[cfg(all(feature = "std", target_arch = "aarch64"))]
        let present = [$(std::arch::is_aarch64_feature_detected!($feature)),*];
        #[cfg(not(feature = "std"))]
        let present = [$(cfg!(target_feature = $feature)),*];
        !present.contains(&false)
    }};
}

/// Fastest first.
const TABLE: &[Row] = &[
    #[cfg(target_arch = "x86_64")]
    Row::new("avx512-vnni", Variant::Avx512, true, || {
        cpu_has!("avx512f", "avx512dq", "avx512bw", "avx512vl", "avx512vnni")
    }),
    #[cfg(target_arch = "x86_64")]
    Row::new("avx512", Variant::Avx512, false, || cpu_has!("avx512f", "avx512dq", "avx512bw", "avx512vl")),
    #[cfg(target_arch = "x86_64")]
    Row::new("avx2-vnni", Variant::Avx2, true, || cpu_has!("avx2", "fma", "avxvnni")),
    #[cfg(target_arch = "x86_64")]
    Row::new("avx2", Variant::Avx2, false, || cpu_has!("avx2", "fma")),
    #[cfg(target_arch = "aarch64")]
    Row::new("neon-dot", Variant::Neon, true, || cpu_has!("neon", "dotprod")),
    #[cfg(target_arch = "aarch64")]
    Row::new("neon", Variant::Neon, false, || cpu_has!("neon")),
    Row::new("portable", Variant::Portable, false, || true),
    #[cfg(test)]
    Row::new("portable16", Variant::Portable16, false, || true),
    #[cfg(test)]
    Row::new("portable16-dots", Variant::Portable16, true, || true),
];

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa {
    name: &'static str,
    variant: Variant,
    pub(crate) has_dots: bool,
    widths: Widths,
}

impl Isa {
    /// The environment variable that [`Isa::from_env`] reads.
    pub const VARIABLE: &str = "TENSMITH_ISA";

    /// Every instruction set that this CPU has, fastest first.
    pub fn available() -> impl Iterator<Item = Isa> {
        let isa = |&Row { name, variant, has_dots, .. }: &Row| {
            let mut widths = Widths { vector: 0, panel: 0 };
            Isa { name, variant, has_dots, widths }.run(&mut widths);
            Isa { name, variant, has_dots, widths }
        };
        TABLE.iter().filter(|row| (row.is_available)()).map(isa)
    }

    /// The fastest instruction set that this CPU has.
    pub fn best() -> Isa {
        Isa::available().next().expect("the portable variant is always available")
    }

    /// The instruction set of this name, such as `avx2` or `portable`.
    pub fn named(name: &str) -> Result<Isa, IsaError> {
        let is_known = TABLE.iter().any(|row| row.name == name);
        let error = if is_known { IsaError::Unavailable } else { IsaError::Unknown };
        Isa::available().find(|isa| isa.name == name).ok_or(error)
    }

    /// The instruction set that `TENSMITH_ISA` names, or the best one if that is unset or empty.
    #[cfg(feature = "std")]
    pub fn from_env() -> Result<Isa, IsaError> {
        match std::env::var_os(Isa::VARIABLE) {
            Some(name) if !name.is_empty() => Isa::named(&name.to_string_lossy()),
            _ => Ok(Isa::best()),
        }
    }

    /// The name by which [`Isa::named`] knows it.
    pub fn name(self) -> &'static str {
        self.name
    }

    #[inline]
    pub(crate) fn run(self, kernel: impl Kernel) {
        match self.variant {
            // SAFETY: An `Isa` is only made for a row whose features the CPU has.
            #[cfg(target_arch = "x86_64")]
            Variant::Avx512 => unsafe { avx512::run(kernel) },
            // SAFETY: As above.
            #[cfg(target_arch = "x86_64")]
            Variant::Avx2 => unsafe { avx2::run(kernel) },
            #[cfg(target_arch = "aarch64")]
            Variant::Neon => neon::run(kernel),
            Variant::Portable => portable::run::<4, 2>(kernel),
            #[cfg(test)]
            Variant::Portable16 => portable::run::<16, 4>(kernel),
        }
    }

    /// Runs a kernel that takes integer dot products. Only those are worth compiling a second time.
    #[inline]
    pub(crate) fn run_with_dots(self, kernel: impl Kernel) {
        match self.variant {
            // SAFETY: An `Isa` is only made for a row whose features the CPU has.
            #[cfg(target_arch = "x86_64")]
            Variant::Avx512 if self.has_dots => unsafe { avx512::run_with_dots(kernel) },
            // SAFETY: As above.
            #[cfg(target_arch = "x86_64")]
            Variant::Avx2 if self.has_dots => unsafe { avx2::run_with_dots(kernel) },
            // SAFETY: An `Isa` is only made for a row whose features the CPU has.
            #[cfg(target_arch = "aarch64")]
            Variant::Neon if self.has_dots => unsafe { neon::run_with_dots(kernel) },
            _ => self.run(kernel),
        }
    }

    pub(crate) fn widths(self) -> Widths {
        self.widths
    }
}

/// How many floats an instruction set handles side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Widths {
    pub vector: usize,
    /// The columns of a matrix product's widest tile.
    pub panel: usize,
}

impl Kernel for &mut Widths {
    fn run<V: Vector>(self) {
        *self = Widths { vector: V::LANES, panel: V::LANES * V::TILE_VECTORS };
    }
}

/// Why a name does not give an [`Isa`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IsaError {
    /// There are no kernels of that name.
    Unknown,
    /// This CPU cannot run them.
    Unavailable,
}

impl fmt::Display for IsaError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            IsaError::Unknown => "unknown instruction set; the choices here are:",
            IsaError::Unavailable => "this CPU lacks that instruction set; the choices here are:",
        })?;
        Isa::available().try_for_each(|isa| write!(f, " {}", isa.name))
    }
}

impl core::error::Error for IsaError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_instruction_set_or_says_why_not() {
        for row in TABLE {
            let expected = if (row.is_available)() { Ok(row.name) } else { Err(IsaError::Unavailable) };
            assert_eq!(Isa::named(row.name).map(Isa::name), expected);
        }
        assert_eq!(Isa::named("mmx"), Err(IsaError::Unknown));
    }
}
