//! How a tensor's values are spread, gathered in one pass.

use serde::Serialize;

const BINS: usize = 72;
/// How much of a quantized range's length is shown on either side of it.
const MARGIN: f64 = 0.25;

/// Counts in equal bins. They grow to hold all finite values, unless there is a quantized range to show: then the
/// outermost bins take what lies beyond them, so that a mask of -1e9 does not squeeze all else into one.
#[derive(Clone, Debug, Serialize)]
pub struct Histogram {
    /// What the tensor can hold once it is quantized.
    range: Option<[f64; 2]>,
    /// Where the first bin starts, and the width of each.
    start: f64,
    width: f64,
    counts: Vec<u64>,
    least: f64,
    greatest: f64,
    /// How many values lie outside of the range.
    clipped: u64,
}

impl Histogram {
    pub fn new(range: Option<[f64; 2]>) -> Self {
        let [low, high] = range.unwrap_or_default();
        let (start, width) = (low - MARGIN * (high - low), (1.0 + 2.0 * MARGIN) * (high - low) / BINS as f64);
        Self { range, start, width, counts: vec![0; BINS], least: f64::MAX, greatest: f64::MIN, clipped: 0 }
    }

    pub fn add(&mut self, values: &[f64]) {
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        for value in finite() {
            (self.least, self.greatest) = (self.least.min(value), self.greatest.max(value));
        }
        if self.range.is_none() && self.least <= self.greatest {
            self.grow();
        }
        let [low, high] = self.range.unwrap_or([f64::MIN, f64::MAX]);
        for value in finite() {
            self.counts[(((value - self.start) / self.width) as usize).min(BINS - 1)] += 1;
            self.clipped += u64::from(value < low || value > high);
        }
    }

    /// Merges the bins in pairs until they reach both extremes.
    fn grow(&mut self) {
        if self.width == 0.0 {
            let least_span = 1e-6 * self.least.abs().max(1e-6);
            (self.start, self.width) = (self.least, (self.greatest - self.least).max(least_span) / (BINS - 1) as f64);
        }
        while self.least < self.start || self.greatest > self.start + BINS as f64 * self.width {
            let merged = Vec::from_iter(self.counts.chunks(2).map(|pair| pair[0] + pair[1]));
            let (empty, grows_down) = (vec![0; BINS / 2], self.least < self.start);
            self.counts = if grows_down { [empty, merged] } else { [merged, empty] }.concat();
            self.start -= if grows_down { BINS as f64 * self.width } else { 0.0 };
            self.width *= 2.0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bins_grow_and_keep_each_value_in_its_own() {
        let (mut histogram, values) = (Histogram::new(None), [1.0, 30.3, -70.7, 2.2]);
        values.iter().for_each(|&value| histogram.add(&[value, f64::NAN]));
        let mut expected = vec![0; BINS];
        values.iter().for_each(|value| expected[((value - histogram.start) / histogram.width + 1e-9) as usize] += 1);
        assert_eq!(histogram.counts, expected);
    }

    #[test]
    fn a_mask_does_not_stretch_the_bins_of_a_range() {
        let mut histogram = Histogram::new(Some([0.0, 48.0]));
        histogram.add(&[-1e9, 0.5, 50.5]);
        assert_eq!([0, 12, 62].map(|bin| histogram.counts[bin]), [1; 3]);
        assert_eq!((histogram.clipped, histogram.least), (2, -1e9));
    }
}
