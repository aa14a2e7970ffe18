//! Moves the ends of a range to where finer steps gain as much as clipping loses.

use crate::interval::Interval;
use crate::statistics::Spread;

/// Each candidate for an end is this share of the last.
const SHRINK: f32 = 0.95;
const CANDIDATES: i32 = 24;

/// A range widened for the inputs to come. Each passes all that calibration saw with a chance of one in so many views,
/// which in a small tensor costs more than coarser steps do.
pub fn with_margin(range: Interval, spreads: &[&Spread]) -> Interval {
    let width = range.hull(Interval::ZERO).high - range.hull(Interval::ZERO).low;
    let margin = |end: f32, sign: f32| {
        let of_spread = |spread: &&Spread| {
            // A whole number is a bound, as of a mask, a pixel or a ReLU6.
            let channel =
                spread.channels.iter().find(|channel| side(channel.range, sign) == end && end.fract() > 0.0)?;
            // The tail is measured from the usual extreme on, and is thinner this far out.
            let tail = spread.tail(side(channel.usual, sign), end) / 2.0;
            let chance = 1.0 / ((spread.views + 1.0) * spread.rows * spread.channels.len() as f32);
            Some(tail * (12.0 * 255.0 * 255.0 * chance * tail / width).ln())
        };
        spreads.iter().filter_map(of_spread).fold(0.0, f32::max).min(end.abs() / 2.0)
    };
    Interval::new(range.low - margin(-range.low, -1.0), range.high + margin(range.high, 1.0))
}

/// The high end of a range, or with a negative `sign`, the magnitude of its low end.
fn side(range: Interval, sign: f32) -> f32 {
    if sign > 0.0 { range.high } else { -range.low }
}

/// The part of `whole` with the least expected error in 255 steps, which holds `kept`.
pub fn least_error(whole: Interval, kept: Interval, spreads: &[&Spread], penalty: f32) -> Interval {
    let best_end = |end: f32, other_end: f32, least: f32, sign: f32| {
        let error = |candidate: f32| {
            let rounding = ((candidate + other_end) / 255.0).powi(2) / 12.0;
            spreads.iter().map(|spread| rounding + penalty * clipping(spread, candidate, end, sign)).sum::<f32>()
        };
        // An end beyond all that was seen is a margin, which has been weighed already.
        if spreads.iter().all(|spread| side(spread.range(), sign) < end) {
            return end;
        }
        let mut best = (end, error(end));
        for candidate in (1..=CANDIDATES).map(|steps| end * SHRINK.powi(steps)).take_while(|&end| end > least) {
            match error(candidate) {
                error if error < best.1 => best = (candidate, error),
                _ => break,
            }
        }
        best.0
    };
    let Interval { low, high } = whole.hull(Interval::ZERO);
    let high = best_end(high, -low, kept.high.max(0.0), 1.0);
    Interval::new(-best_end(-low, high, (-kept.low).max(0.0), -1.0), high)
}

/// The mean square error of clipping one side of a tensor at `limit`, on top of clipping it at `end`.
///
/// Each channel is taken to pass its usual extreme once in a view, and to thin out exponentially from there.
fn clipping(spread: &Spread, limit: f32, end: f32, sign: f32) -> f32 {
    spread.average(|channel| {
        let (usual, furthest) = (side(channel.usual, sign), side(channel.range, sign));
        if furthest <= limit {
            return 0.0;
        }
        let (tail, excess) = (spread.tail(usual, furthest).max(f32::MIN_POSITIVE), furthest.min(end) - limit);
        let share = (((usual - limit) / tail).exp() / spread.rows).min(1.0);
        share * (excess * excess).min(2.0 * tail * tail + (usual.min(end) - limit).max(0.0).powi(2))
    })
}
