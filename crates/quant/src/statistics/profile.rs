//! What calibration keeps of one tensor: a few figures for each channel, in a size that does not grow.

use serde::{Deserialize, Serialize};
use wide::f32x8;

/// A longer last axis is taken as one channel: it is time or a vocabulary, which nothing is equalized along.
const MAX_CHANNELS: usize = 8192;
/// A row that is all below this is masked out as a whole.
const MASKED: f32 = -5e3;
/// How many pairs of neighbouring rows are compared in each view of an image.
const NEIGHBOURS: usize = 32;
const LANES: usize = 8;
/// How many rows are scanned at a time, so that their cache lines serve all channels.
const ROWS_AT_A_TIME: usize = 32;

/// A sum in fixed point, so that the order of its terms changes no bit of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sum(i128);

impl Sum {
    const ONE: f64 = (1u128 << 56) as f64;
    /// With terms up to this, 2^30 of them fit.
    const LIMIT: f32 = 1e12;

    fn add(&mut self, term: f32) {
        // Most terms fit 64 bits, to which the CPU converts by itself.
        let scaled = f64::from(term.clamp(-Self::LIMIT, Self::LIMIT)) * Self::ONE;
        self.merge(Self(if term.abs() < 100.0 { (scaled as i64).into() } else { scaled as i128 }));
    }

    fn merge(&mut self, other: Self) {
        self.0 = self.0.wrapping_add(other.0);
    }

    pub fn mean(self, terms: u64) -> f32 {
        (self.0 as f64 / Self::ONE / terms as f64) as f32
    }
}

/// One index of the last axis. A view is one time that the tensor was computed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    /// The least and the greatest element. An infinite one counts as the greatest float.
    pub extremes: [f32; 2],
    /// Over all views, of each one's least element, greatest element, mean and mean square.
    pub sums: [Sum; 4],
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub views: u64,
    /// How many elements each channel has had.
    pub rows: u64,
    pub channels: Vec<Channel>,
    /// Over all views of an image, of the mean square difference between neighbouring pixels.
    pub roughness: Sum,
    /// The least of the rows' greatest elements, if a softmax reads it.
    pub least_peak: Option<f32>,
}

impl Profile {
    /// That of a tensor that has not been seen yet, and whose last axis has a `size` unless that is open.
    pub fn new(size: Option<usize>, tracks_peaks: bool) -> Self {
        let unseen = Channel { extremes: [f32::MAX, f32::MIN], sums: Default::default() };
        let channels = vec![unseen; size.filter(|size| (1..=MAX_CHANNELS).contains(size)).unwrap_or(1)];
        Self { channels, least_peak: tracks_peaks.then_some(f32::MAX), ..Self::default() }
    }

    /// Takes in one view. `scratch` is any vector, kept to save allocating one.
    pub fn observe(&mut self, shape: &[usize], values: &[f32], scratch: &mut Vec<Lanes>) {
        let (count, rows) = (self.channels.len(), values.len() / self.channels.len());
        if rows == 0 {
            return;
        }
        // A period is as many rows as fill whole vectors.
        let period = (count << LANES.ilog2().saturating_sub(count.trailing_zeros())).min(values.len());
        scan(values, period, scratch);
        for at in count..period {
            let other = scratch[at / LANES].map(|lanes| lanes[at % LANES]);
            take_in(scratch, at % count, other);
        }
        let share = (rows as f32).recip();
        for (index, channel) in self.channels.iter_mut().enumerate() {
            let (figures, lane) = (&scratch[index / LANES], index % LANES);
            let (low, high) = (figures[0][lane], figures[1][lane]);
            let terms = [low, high, figures[2][lane] * share, figures[3][lane] * share];
            channel.sums.iter_mut().zip(terms).for_each(|(sum, term)| sum.add(term));
            channel.extremes =
                [channel.extremes[0].min(low.max(f32::MIN)), channel.extremes[1].max(high.min(f32::MAX))];
        }
        if shape.len() == 4 && rows > 1 {
            self.roughness.add(roughness(values, count));
        }
        if let (Some(least), Some(&row_len)) = (&mut self.least_peak, shape.last()) {
            let peaks = values.chunks(row_len).map(|row| row.iter().fold(f32::MIN, |a, &b| if b > a { b } else { a }));
            *least = peaks.filter(|&peak| peak > MASKED).fold(*least, f32::min);
        }
        self.views += 1;
        self.rows += rows as u64;
    }

    /// Whether some views could have given it.
    pub fn is_possible(&self) -> bool {
        let is_possible = |&Channel { extremes: [low, high], sums: [.., power] }: &Channel| {
            low.is_finite() && high.is_finite() && power.0 >= 0
        };
        self.rows >= self.views && !self.channels.is_empty() && self.channels.iter().all(is_possible)
    }

    /// Takes in the views of another profile of the same tensor.
    pub fn merge(&mut self, other: &Self) {
        for (own, other) in self.channels.iter_mut().zip(&other.channels) {
            own.extremes = [own.extremes[0].min(other.extremes[0]), own.extremes[1].max(other.extremes[1])];
            own.sums.iter_mut().zip(other.sums).for_each(|(own, other)| own.merge(other));
        }
        self.roughness.merge(other.roughness);
        self.least_peak = self.least_peak.zip(other.least_peak).map(|(own, other)| own.min(other));
        self.views = self.views.saturating_add(other.views);
        self.rows = self.rows.saturating_add(other.rows);
    }
}

/// The least element, the greatest, the sum and the sum of squares, for each of some columns.
pub type Lanes = [[f32; LANES]; 4];

/// Finds the figures of each column, with `values` taken as rows of `width`. The last row may be short.
fn scan(values: &[f32], width: usize, columns: &mut Vec<Lanes>) {
    columns.clear();
    columns.resize(width.div_ceil(LANES), [f32::MAX, f32::MIN, 0.0, 0.0].map(|start| [start; LANES]));
    let (whole, rest) = values.split_at(if width.is_multiple_of(LANES) { values.len() / width * width } else { 0 });
    for block in whole.chunks(ROWS_AT_A_TIME * width) {
        for (index, figures) in columns.iter_mut().enumerate() {
            let [mut low, mut high, mut sum, mut squares] = figures.map(f32x8::from);
            for &lanes in block.as_chunks::<LANES>().0[index..].iter().step_by(width / LANES) {
                let x = f32x8::from(lanes);
                (low, high, sum, squares) = (x.fast_min(low), x.fast_max(high), sum + x, squares + x * x);
            }
            *figures = [low, high, sum, squares].map(f32x8::to_array);
        }
    }
    rest.iter().enumerate().for_each(|(at, &x)| take_in(columns, at, [x, x, x, x * x]));
}

/// Adds the figures of more elements to those of one column.
fn take_in(columns: &mut [Lanes], at: usize, more: [f32; 4]) {
    let [low, high, sum, squares] = columns[at / LANES].each_mut().map(|lanes| &mut lanes[at % LANES]);
    (*low, *high, *sum, *squares) = (low.min(more[0]), high.max(more[1]), *sum + more[2], *squares + more[3]);
}

fn roughness(values: &[f32], channels: usize) -> f32 {
    let pairs = values.len() / channels - 1;
    // An odd stride does not keep to one column of the image.
    let starts = (0..pairs).step_by((pairs / NEIGHBOURS) | 1).map(|row| &values[row * channels..][..2 * channels]);
    let distance = |pair: &[f32]| pair.iter().zip(&pair[channels..]).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
    starts.clone().map(distance).sum::<f32>() / (starts.count() * channels) as f32
}
