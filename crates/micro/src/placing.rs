//! Offsets for buffers, such that those which are alive together lie apart.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

/// Some bytes that are needed for some steps.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub bytes: usize,
    pub life: RangeInclusive<usize>,
}

impl Buffer {
    fn meets(&self, other: &Self) -> bool {
        self.life.start() <= other.life.end() && other.life.start() <= self.life.end()
    }
}

/// The offsets of the least extent that some ways of placing find. It is often that of the fullest step.
pub fn tightest(buffers: &[Buffer]) -> Vec<usize> {
    let alive_at = |step| buffers.iter().filter(|it| it.life.contains(step)).map(|it| it.bytes).sum::<usize>();
    let least = buffers.iter().map(|it| alive_at(it.life.start())).max().unwrap_or(0);
    let keys: [fn(&Buffer) -> Reverse<usize>; 4] = [
        |it| Reverse(it.bytes),
        |it| Reverse(it.bytes * it.life.clone().count()),
        |it| Reverse(usize::MAX - it.life.start()),
        |it| Reverse(*it.life.end()),
    ];
    let tries = keys.into_iter().flat_map(|key| {
        let mut order = Vec::from_iter(0..buffers.len());
        order.sort_by_key(|&at| key(&buffers[at]));
        [None, Some(least)].map(|top| place(buffers, vec![None; buffers.len()], &order, top))
    });
    tries.min_by_key(|offsets| extent(buffers, offsets)).expect("there are some")
}

/// Gives the buffers in `order` their offsets, each the lowest that is free. With a `top`, one that cannot lie at the
/// bottom lies there if it can, so that a chain leaves no gaps.
pub fn place(buffers: &[Buffer], mut offsets: Vec<Option<usize>>, order: &[usize], top: Option<usize>) -> Vec<usize> {
    for &at in order {
        let (own, placed) = (&buffers[at], buffers.iter().zip(&offsets));
        let mut taken =
            Vec::from_iter(placed.filter(|(it, _)| it.meets(own)).filter_map(|(it, &at)| Some((at?, at? + it.bytes))));
        taken.sort_unstable();
        let lowest =
            taken.iter().fold(0, |free, &(start, end)| if start < free + own.bytes { free.max(end) } else { free });
        let highest =
            top.and_then(|top| top.checked_sub(own.bytes)).filter(|&high| taken.iter().all(|it| it.1 <= high));
        offsets[at] = Some(highest.filter(|_| lowest > 0).unwrap_or(lowest));
    }
    offsets.into_iter().map(|offset| offset.expect("each is placed")).collect()
}

pub fn extent(buffers: &[Buffer], offsets: &[usize]) -> usize {
    buffers.iter().zip(offsets).map(|(buffer, offset)| offset + buffer.bytes).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_that_meet_lie_apart() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let draw = |start| Buffer { bytes: random.usize(1..99), life: start..=start + random.usize(..6) };
            let buffers = Vec::from_iter((0..20).map(draw));
            let offsets = tightest(&buffers);
            for (a, b) in
                (0..20).flat_map(|a| (0..a).map(move |b| (a, b))).filter(|&(a, b)| buffers[a].meets(&buffers[b]))
            {
                assert!(offsets[a] + buffers[a].bytes <= offsets[b] || offsets[b] + buffers[b].bytes <= offsets[a]);
            }
        }
    }

    #[test]
    fn a_chain_takes_no_more_than_its_fullest_step() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let buffers = Vec::from_iter((0..12).map(|at| Buffer { bytes: random.usize(1..99), life: at..=at + 1 }));
            let fullest = buffers.windows(2).map(|pair| pair[0].bytes + pair[1].bytes).max();
            assert_eq!(Some(extent(&buffers, &tightest(&buffers))), fullest);
        }
    }
}
