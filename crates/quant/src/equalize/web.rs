//! Chooses how far to stretch some joined channels, by the noise that it would leave.

use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Value};

use super::Factors;
use crate::draft::Draft;
use crate::interval::Grid;
use crate::product::{Product, by_rows};
use crate::statistics::Spread;

/// How many rows of a product's weights stand for all.
const SAMPLED_ROWS: usize = 16;
/// The shares of the greatest exponent that are tried.
const EXPONENTS: [f32; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];
/// One more op at a border with floats must take away this much noise, as a share of the signal: -38 dB.
const BORDER_COST: f32 = 1.6e-4;
/// With one scale for all weights, those of a narrow channel are small too, and lose this much more than it does.
const PER_TENSOR_LOSS: f32 = 16.0;

/// Values whose channels are joined, and the products around them.
#[derive(Default)]
pub struct Web<'p> {
    /// How far each channel of each value could be stretched.
    pub room: FxHashMap<Value, Vec<f32>>,
    pub readers: Vec<&'p Product>,
    pub writers: Vec<&'p Product>,
    /// The values that pass between integers and floats, and whether from integers.
    pub borders: Vec<(Value, bool)>,
}

impl Web<'_> {
    /// The stretch that leaves the least noise in what is read of them. Activations gain by it, but the readers'
    /// weights lose, since those of a stretched channel shrink. `greatest` is the greatest exponent that is tried.
    pub fn best(self, draft: &Draft, greatest: f32) -> Factors {
        let readers = self.readers.iter().filter(|reader| self.room.contains_key(&reader.input));
        let readers: Vec<_> = readers.map(|&reader| (reader, Sampled::of(reader))).collect();
        let stretched =
            |value: Value, exponent: f32| Vec::from_iter(self.room[&value].iter().map(|room| room.powf(exponent)));
        let storage = draft.options.recipe.mode.integers().unwrap_or(DType::I8);
        let roundings = self.writers.len().max(1) as f32 * if draft.options.per_tensor { PER_TENSOR_LOSS } else { 1.0 };
        let input = |value: Value, exponent: f32| {
            let spread = &draft.spreads[&value];
            let rounding = Grid::spanning(spread.range(), storage).scale.powi(2) / 12.0 * roundings;
            Stretched { spread, factors: stretched(value, exponent), rounding }
        };
        let noise = |exponent: f32| {
            let in_products =
                readers.iter().map(|(reader, sampled)| sampled.noise(reader, &input(reader.input, exponent)));
            let in_floats =
                self.borders.iter().filter(|border| border.1).map(|border| input(border.0, exponent).noise());
            let ops = if exponent > 0.0 { self.borders.len() } else { 0 };
            in_products.chain(in_floats).sum::<f32>() + BORDER_COST * ops as f32 + exponent * std::env::var("RISK").map_or(0.0, |v| v.parse::<f32>().unwrap())
        };
        let tried = EXPONENTS.map(|share| (share * greatest, noise(share * greatest)));
        let (exponent, _) = tried.into_iter().fold(tried[0], |best, next| if next.1 < best.1 { next } else { best });
        self.room.keys().filter(|_| exponent > 0.0).map(|&value| (value, stretched(value, exponent))).collect()
    }
}

/// An activation as it would be.
struct Stretched<'a> {
    spread: &'a Spread,
    factors: Vec<f32>,
    /// The mean square of its rounding errors.
    rounding: f32,
}

impl Stretched<'_> {
    /// The noise in a channel once it is shrunk back. What is rounded to zero loses no more than itself.
    fn noise_in(&self, channel: usize) -> f32 {
        (self.rounding / self.factors[channel].powi(2)).min(self.spread.channels[channel].power)
    }

    /// The noise in all channels, each as a share of its signal or of the median channel's.
    fn noise(&self) -> f32 {
        let mut variances = Vec::from_iter(self.spread.channels.iter().map(|channel| channel.variance()));
        variances.sort_by(f32::total_cmp);
        let median = variances[variances.len() / 2].max(f32::MIN_POSITIVE);
        let share = |at: usize| self.noise_in(at) / self.spread.channels[at].variance().max(median);
        (0..variances.len()).map(share).sum::<f32>() / variances.len() as f32
    }
}

/// Some rows of a product: the group of each, and for each input channel its greatest weight and their sum of squares.
struct Sampled(Vec<(usize, Vec<[f32; 2]>)>);

impl Sampled {
    fn of(product: &Product) -> Self {
        let stride = if product.groups == 1 { product.rows.div_ceil(SAMPLED_ROWS) } else { 1 };
        let rows = by_rows(&product.weights, product.axis).sliced(0, 0, product.rows.div_ceil(stride), stride as isize);
        let summary = |(index, row): (usize, &[f32])| {
            let mut columns = vec![[0f32; 2]; product.depth];
            for tap in row.chunks(product.depth) {
                columns
                    .iter_mut()
                    .zip(tap)
                    .for_each(|([peak, sum], w)| (*peak, *sum) = (peak.max(w.abs()), *sum + w * w));
            }
            (product.group_of(index * stride), columns)
        };
        Self(rows.values::<f32>().chunks(product.columns()).enumerate().map(summary).collect())
    }

    /// The noise in the product's results, as a share of their signal.
    fn noise(&self, product: &Product, input: &Stretched) -> f32 {
        let (mut noise, mut signal) = (0.0, f32::MIN_POSITIVE);
        for (group, columns) in &self.0 {
            let (mut peak, mut stretched_variance) = (0f32, 0.0);
            for (&[greatest, squares], channel) in columns.iter().zip(group * product.depth..input.factors.len()) {
                let (factor, variance) = (input.factors[channel], input.spread.channels[channel].variance());
                peak = peak.max(greatest / factor);
                stretched_variance += variance * factor * factor;
                noise += squares * input.noise_in(channel);
                signal += squares * variance;
            }
            noise += (peak / 127.0).powi(2) / 12.0 * product.taps as f32 * stretched_variance;
        }
        noise / signal
    }
}
