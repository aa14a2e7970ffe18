//! Which release of the runtime an operator needs.

use std::fmt;
use std::str::FromStr;

/// A release of TensorFlow Lite, such as 2.9. It parses from `2.9` or `2.9.1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(u16, u16);

impl Release {
    /// What is taken to be needed by a version that the table lacks: the release that files are tested with.
    pub const TESTED: Self = Self(2, 21);

    /// The first that has a version of the operator whose op is called `name`.
    pub(crate) fn first_with(name: &str, version: i32) -> Self {
        let mut rows = include_str!("releases.txt").lines().map(str::split_whitespace);
        let mut row = rows.find(|row| row.clone().next() == name.strip_prefix("tfl.")).into_iter().flatten();
        row.nth(version as usize).and_then(|release| release.parse().ok()).unwrap_or(Self::TESTED)
    }
}

impl FromStr for Release {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('.').map(str::parse).collect::<Result<Vec<u16>, _>>().as_deref() {
            Ok(&[major, minor] | &[major, minor, _]) => Ok(Self(major, minor)),
            _ => Err("write a release of TensorFlow Lite, as in 2.9"),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}
