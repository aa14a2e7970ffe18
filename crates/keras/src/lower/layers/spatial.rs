//! What the layers with spatial axes share. Core has its channels last.

use tensmith_ir::{OpResult, ensure};
use tensmith_ops::{Padding, Term};

use crate::lower::call::Call;

/// The spatial axes of a layer's tensors.
#[derive(Clone, Copy)]
pub struct Space {
    /// How many there are.
    pub rank: usize,
    pub channels_first: bool,
}

impl Space {
    /// For a layer whose input has `rank` axes. Its class may say how many must be spatial.
    pub fn of(c: &Call, rank: usize) -> OpResult<Self> {
        let named = ["1D", "2D", "3D"].iter().position(|suffix| c.layer.class.contains(suffix));
        let fits = named.map_or((3..=5).contains(&rank), |index| rank == index + 3);
        ensure!(fits, "it cannot take an input with {rank} axes");
        Ok(Self { rank: rank - 2, channels_first: is_channels_first(c)? })
    }

    /// The axes, in the layer's own format.
    pub fn axes(self) -> std::ops::Range<usize> {
        let first = if self.channels_first { 2 } else { 1 };
        first..first + self.rank
    }

    /// With its channels last. Any axes may stand ahead of the channels.
    pub fn enter(self, x: Term<'_>) -> Term<'_> {
        if self.channels_first { x.move_axis(self.channel_axis(), -1) } else { x }
    }

    /// Back in the layer's own format.
    pub fn leave(self, x: Term<'_>) -> Term<'_> {
        if self.channels_first { x.move_axis(-1, self.channel_axis()) } else { x }
    }

    fn channel_axis(self) -> i32 {
        -1 - self.rank as i32
    }
}

pub fn is_channels_first(c: &Call) -> OpResult<bool> {
    c.choice("data_format", &[("channels_last", false), ("channels_first", true)])
}

pub fn padding(c: &Call) -> OpResult<Padding> {
    c.choice("padding", &[("valid", Padding::Valid), ("same", Padding::Same)])
}
