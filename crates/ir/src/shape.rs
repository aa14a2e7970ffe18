//! Sizes that may be symbolic, and shapes made of them.

use std::fmt;
use std::ops::{Add, Deref, DerefMut, Mul};

use smallvec::SmallVec;

/// The size of an axis, or one element of a small integer tensor that holds sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dim {
    /// Known while compiling. Negative only as an element, such as a reshape's -1.
    Fixed(i64),
    /// Known only when the model runs, and the same wherever this symbol stands in one function.
    Symbol(u32),
    /// Known only when the model runs.
    Unknown,
}

impl Dim {
    /// The size, if it is known.
    pub fn fixed(self) -> Option<i64> {
        match self {
            Self::Fixed(size) => Some(size),
            _ => None,
        }
    }

    /// Whether the two are equal in every run. `==` is not enough, since two unknown sizes may differ.
    pub fn same(self, other: Self) -> bool {
        self == other && self != Self::Unknown
    }

    /// The more exact of two descriptions of one size, or `None` if they contradict each other.
    pub fn unify(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Fixed(a), Self::Fixed(b)) if a != b => None,
            (_, Self::Fixed(_)) | (Self::Unknown, _) => Some(other),
            _ => Some(self),
        }
    }

    /// What is known of a size that may be either.
    pub fn join(self, other: Self) -> Self {
        if self == other { self } else { Self::Unknown }
    }

    /// The size that broadcasting the two gives, or `None` if they cannot broadcast.
    pub fn broadcast(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Fixed(1), size) | (size, Self::Fixed(1)) => Some(size),
            (Self::Fixed(_), _) | (_, Self::Fixed(_)) => self.unify(other),
            _ => Some(self.join(other)),
        }
    }

    /// Applies `f` to a known size. Any other size, or an overflow, gives an unknown one.
    pub fn map(self, f: impl FnOnce(i64) -> Option<i64>) -> Self {
        self.fixed().and_then(f).map_or(Self::Unknown, Self::Fixed)
    }
}

impl Add for Dim {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        match (self, other) {
            (Self::Fixed(0), size) | (size, Self::Fixed(0)) => size,
            _ => self.map(|a| a.checked_add(other.fixed()?)),
        }
    }
}

impl Mul for Dim {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        match (self, other) {
            (Self::Fixed(1), size) | (size, Self::Fixed(1)) => size,
            (Self::Fixed(0), _) | (_, Self::Fixed(0)) => Self::Fixed(0),
            _ => self.map(|a| a.checked_mul(other.fixed()?)),
        }
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        i64::try_from(size).map_or(Self::Unknown, Self::Fixed)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            _ => f.write_str("?"),
        }
    }
}

/// The sizes of a tensor's axes. The rank is always known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape(SmallVec<[Dim; 4]>);

impl Shape {
    /// The shape of a scalar.
    pub fn scalar() -> Self {
        Self::default()
    }

    /// A shape of which only the rank is known.
    pub fn unknown(rank: usize) -> Self {
        std::iter::repeat_n(Dim::Unknown, rank).collect()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// The sizes, if all are known.
    pub fn fixed(&self) -> Option<Vec<usize>> {
        self.iter().map(|dim| usize::try_from(dim.fixed()?).ok()).collect()
    }

    /// Whether all sizes are known.
    pub fn is_fixed(&self) -> bool {
        self.iter().all(|dim| dim.fixed().is_some())
    }

    /// The number of elements.
    pub fn count(&self) -> Dim {
        self.iter().fold(Dim::Fixed(1), |count, &dim| count * dim)
    }

    /// Whether the two are equal in every run.
    pub fn same(&self, other: &Self) -> bool {
        self.rank() == other.rank() && self.iter().zip(other.iter()).all(|(a, &b)| a.same(b))
    }

    /// The most exact shape that two descriptions of one tensor allow, or `None` if they contradict each other.
    pub fn unify(&self, other: &Self) -> Option<Self> {
        self.zip_with(other, Dim::unify)
    }

    /// What is known of a shape that may be either, or `None` if the ranks differ.
    pub fn join(&self, other: &Self) -> Option<Self> {
        self.zip_with(other, |a, b| Some(a.join(b)))
    }

    /// The shape that NumPy's broadcasting gives, or `None` if the two cannot broadcast.
    pub fn broadcast(&self, other: &Self) -> Option<Self> {
        let rank = self.rank().max(other.rank());
        self.padded_to(rank).zip_with(&other.padded_to(rank), Dim::broadcast)
    }

    /// Whether broadcasting this against `other` gives `other` in every run.
    pub fn fits_in(&self, other: &Self) -> bool {
        let mut aligned = self.iter().rev().zip(other.iter().rev());
        self.rank() <= other.rank() && aligned.all(|(&a, &b)| a == Dim::Fixed(1) || a.same(b))
    }

    /// This shape behind as many axes of size 1 as give it `rank` axes.
    pub fn padded_to(&self, rank: usize) -> Self {
        std::iter::repeat_n(Dim::Fixed(1), rank.saturating_sub(self.rank())).chain(self.iter().copied()).collect()
    }

    /// This shape with one axis resized.
    pub fn with(&self, axis: usize, size: Dim) -> Self {
        self.spliced(axis..axis + 1, [size])
    }

    /// This shape with `sizes` in place of `axes`.
    pub fn spliced(&self, axes: std::ops::Range<usize>, sizes: impl IntoIterator<Item = Dim>) -> Self {
        self[..axes.start].iter().copied().chain(sizes).chain(self[axes.end..].iter().copied()).collect()
    }

    fn zip_with(&self, other: &Self, f: impl Fn(Dim, Dim) -> Option<Dim>) -> Option<Self> {
        (self.rank() == other.rank()).then(|| self.iter().zip(other.iter()).map(|(&a, &b)| f(a, b)).collect())?
    }
}

impl Deref for Shape {
    type Target = [Dim];

    fn deref(&self) -> &[Dim] {
        &self.0
    }
}

impl DerefMut for Shape {
    fn deref_mut(&mut self) -> &mut [Dim] {
        &mut self.0
    }
}

impl FromIterator<Dim> for Shape {
    fn from_iter<I: IntoIterator<Item = Dim>>(dims: I) -> Self {
        Self(dims.into_iter().collect())
    }
}

impl<const N: usize> From<[Dim; N]> for Shape {
    fn from(dims: [Dim; N]) -> Self {
        dims.into_iter().collect()
    }
}

impl From<&[Dim]> for Shape {
    fn from(dims: &[Dim]) -> Self {
        Self(dims.into())
    }
}

impl From<&[usize]> for Shape {
    fn from(sizes: &[usize]) -> Self {
        sizes.iter().map(|&size| size.into()).collect()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "))
    }
}
