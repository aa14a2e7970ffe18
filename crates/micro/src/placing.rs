//! Offsets for buffers, such that those which are alive together lie apart.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

/// How many pairs of buffers a search may look at.
const SEARCH_PAIRS: usize = 1 << 20;

/// Some bytes that are needed for some steps.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Buffer {
    pub bytes: usize,
    pub life: RangeInclusive<usize>,
    /// The earlier buffers that its first step can overwrite as it reads them, if that is their last.
    pub overlaps: Vec<Overlap>,
}

/// A result may begin at least so far `below` the start of an operand's `buffer`, or at least so far `above` it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Overlap {
    pub buffer: usize,
    pub below: usize,
    pub above: usize,
}

impl Buffer {
    /// One that overlaps nothing.
    pub fn new(bytes: usize, life: RangeInclusive<usize>) -> Self {
        Self { bytes, life, overlaps: Vec::new() }
    }

    fn meets(&self, other: &Self) -> bool {
        self.life.start() <= other.life.end() && other.life.start() <= self.life.end()
    }
}

/// For each buffer, the others that it meets. It may not begin strictly within a range about the start of each.
struct Neighbours(Vec<Vec<(usize, Range<isize>)>>);

impl Neighbours {
    fn of(buffers: &[Buffer]) -> Self {
        let mut all = vec![Vec::new(); buffers.len()];
        let (mut by_start, mut alive) = (Vec::from_iter(0..buffers.len()), Vec::<usize>::new());
        by_start.sort_by_key(|&at| buffers[at].life.start());
        for next in by_start {
            alive.retain(|&at| buffers[at].meets(&buffers[next]));
            for (at, earlier) in alive.iter().map(|&at| (at.max(next), at.min(next))) {
                let (own, other) = (&buffers[at], &buffers[earlier]);
                let overlap =
                    own.overlaps.iter().find(|it| it.buffer == earlier && other.life.end() == own.life.start());
                let [below, above] =
                    overlap.map_or([own.bytes, other.bytes], |it| [it.below, it.above]).map(|it| it as isize);
                all[at].push((earlier, -below..above));
                all[earlier].push((at, -above..below));
            }
            alive.push(next);
        }
        Self(all)
    }

    /// With a `top`, a buffer that cannot lie at the bottom lies there if it can, so that a chain leaves no gaps.
    fn place(
        &self,
        buffers: &[Buffer],
        mut offsets: Vec<Option<usize>>,
        order: &[usize],
        top: Option<usize>,
    ) -> Vec<usize> {
        let mut barred = Vec::new();
        for &at in order {
            let about = |(other, range): &(usize, Range<isize>)| {
                offsets[*other].map(|start| (start as isize + range.start, start as isize + range.end))
            };
            barred.clear();
            barred.extend(self.0[at].iter().filter_map(about));
            barred.sort_unstable();
            let lowest = barred.iter().fold(0, |free, &(start, end)| if start < free { free.max(end) } else { free });
            let highest = top.and_then(|top| top.checked_sub(buffers[at].bytes));
            let highest = highest.filter(|&high| lowest > 0 && barred.iter().all(|it| it.1 <= high as isize));
            offsets[at] = Some(highest.unwrap_or(lowest as usize));
        }
        offsets.into_iter().map(|offset| offset.expect("each is placed")).collect()
    }
}

/// The offsets of the least extent that some ways of placing find. Without overlaps, it is often that of the fullest step.
pub fn tightest(buffers: &[Buffer]) -> Vec<usize> {
    let neighbours = &Neighbours::of(buffers);
    let alive_at_start = |(own, met): (&Buffer, &Vec<(usize, _)>)| {
        let others = met.iter().map(|&(at, _)| &buffers[at]).filter(|other| other.life.contains(own.life.start()));
        own.bytes + others.map(|other| other.bytes).sum::<usize>()
    };
    let fullest = buffers.iter().zip(&neighbours.0).map(alive_at_start).max().unwrap_or(0);
    let keys: [fn(&Buffer) -> Reverse<usize>; 4] = [
        |it| Reverse(it.bytes),
        |it| Reverse(it.bytes * it.life.clone().count()),
        |it| Reverse(usize::MAX - it.life.start()),
        |it| Reverse(*it.life.end()),
    ];
    let tries = keys.into_iter().flat_map(|key| {
        let mut order = Vec::from_iter(0..buffers.len());
        order.sort_by_key(|&at| key(&buffers[at]));
        [None, Some(fullest)].map(|top| neighbours.place(buffers, vec![None; buffers.len()], &order, top))
    });
    let best = tries.min_by_key(|offsets| extent(buffers, offsets)).expect("there are some");
    let is_least = extent(buffers, &best) == fullest && buffers.iter().all(|it| it.overlaps.is_empty());
    if is_least { best } else { search(buffers, neighbours, best) }
}

/// Placing from the lowest buffer up loses nothing. So this moves one at a time in that order, and keeps what is no worse.
fn search(buffers: &[Buffer], neighbours: &Neighbours, mut best: Vec<usize>) -> Vec<usize> {
    let (mut order, mut random) = (Vec::from_iter(0..buffers.len()), fastrand::Rng::with_seed(0));
    order.sort_by_key(|&at| best[at]);
    let pairs: usize = neighbours.0.iter().map(|own| own.len() + 1).sum();
    for _ in 0..buffers.len().saturating_pow(2).min(SEARCH_PAIRS / pairs) {
        let (mut moved, count) = (order.clone(), order.len() as u32);
        let buffer = moved.remove(random.u32(..count) as usize);
        moved.insert(random.u32(..count) as usize, buffer);
        let offsets = neighbours.place(buffers, vec![None; buffers.len()], &moved, None);
        if extent(buffers, &offsets) <= extent(buffers, &best) {
            (order, best) = (moved, offsets);
        }
    }
    best
}

/// Gives the buffers in `order` their offsets, each the lowest that is free.
pub fn place(buffers: &[Buffer], offsets: Vec<Option<usize>>, order: &[usize]) -> Vec<usize> {
    Neighbours::of(buffers).place(buffers, offsets, order, None)
}

/// Where the highest ends.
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
            let draw = |start| Buffer::new(random.usize(1..99), start..=start + random.usize(..6));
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
            let buffers = Vec::from_iter((0..12).map(|at| Buffer::new(random.usize(1..99), at..=at + 1)));
            let fullest = buffers.windows(2).map(|pair| pair[0].bytes + pair[1].bytes).max();
            assert_eq!(Some(extent(&buffers, &tightest(&buffers))), fullest);
        }
    }

    #[test]
    fn results_that_may_overlap_their_operands_swing_to_and_fro() {
        let link = |at: usize| Buffer {
            overlaps: Vec::from_iter(at.checked_sub(1).map(|buffer| Overlap { buffer, below: 10, above: 10 })),
            ..Buffer::new(100, at..=at + 1)
        };
        let buffers = Vec::from_iter((0..9).map(link));
        let offsets = tightest(&buffers);
        assert!(offsets.windows(2).all(|pair| pair[0].abs_diff(pair[1]) >= 10));
        assert_eq!(extent(&buffers, &offsets), 110);
    }
}
