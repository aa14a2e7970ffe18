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
/// The powers of a channel's room that are tried.
const EXPONENTS: [f32; 4] = [0.25, 0.5, 0.75, 1.0];
/// A channel that was far quieter than most may just not have met its inputs yet. So it costs this many times more to
/// stretch any by over twice what the median one is.
const BOLDNESS: f32 = 3.0;
/// One more op at a border with wider ops must take away this much noise, as a share of the signal: -38 dB.
const BORDER_COST: f32 = 1.6e-4;

/// Values whose channels are joined, and the products around them.
#[derive(Default)]
pub struct Web<'p> {
    /// How far each channel of each value could be stretched.
    pub room: FxHashMap<Value, Vec<f32>>,
    pub readers: Vec<&'p Product>,
    pub writers: Vec<&'p Product>,
    /// The values that pass between narrow ops and wider ones, and whether from narrow ones.
    pub borders: Vec<(Value, bool)>,
    /// The mean square error that the writers' weights leave in each channel, if they share one scale.
    pub weight_noise: f32,
}

impl Web<'_> {
    /// The stretch that leaves the least noise in what is read of them. Activations gain by it, but the readers'
    /// weights lose, since those of a stretched channel shrink. A full stretch counts as `cost` more noise.
    pub fn best(self, draft: &Draft, cost: f32) -> Factors {
        let readers = self.readers.iter().filter(|reader| self.room.contains_key(&reader.input));
        let readers: Vec<_> = readers.map(|&reader| (reader, Sampled::of(reader))).collect();
        let factors = |value: Value, (exponent, limit): (f32, f32)| {
            Vec::from_iter(self.room[&value].iter().map(|room| room.min(limit).powf(exponent)))
        };
        let storage = draft.options.recipe.mode.integers().unwrap_or(DType::I8);
        let noise = |stretch| {
            let stretched = |value: Value| {
                let spread = &draft.spreads[&value];
                let each = Grid::spanning(spread.range(), storage).scale.powi(2) / 12.0;
                let rounding = each * self.writers.len().max(1) as f32 + self.weight_noise;
                Stretched { spread, factors: factors(value, stretch), rounding }
            };
            let in_products = readers
                .iter()
                .map(|(reader, sampled)| sampled.noise(reader, &stretched(reader.input), draft.options.per_tensor));
            let in_wider = self.borders.iter().filter(|border| border.1).map(|border| stretched(border.0).noise());
            in_products.chain(in_wider).sum::<f32>()
        };
        let mut rooms = Vec::from_iter(self.room.values().flatten().copied());
        let middle = rooms.len() / 2;
        let limits =
            [(2.0 * *rooms.select_nth_unstable_by(middle, f32::total_cmp).1, cost), (f32::MAX, BOLDNESS * cost)];
        let (mut least, mut best) = (noise((0.0, 1.0)), None);
        for ((limit, cost), exponent) in
            limits.into_iter().flat_map(|limit| EXPONENTS.map(|exponent| (limit, exponent)))
        {
            let price = cost * exponent + BORDER_COST * self.borders.len() as f32;
            if let Some(sum) = (price < least).then(|| price + noise((exponent, limit))).filter(|&sum| sum < least) {
                (least, best) = (sum, Some((exponent, limit)));
            }
        }
        self.room.keys().filter_map(|&value| Some((value, factors(value, best?)))).collect()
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
    fn noise(&self, product: &Product, input: &Stretched, is_per_tensor: bool) -> f32 {
        let (mut noise, mut signal, mut rows) = (0.0, f32::MIN_POSITIVE, Vec::new());
        for (group, columns) in &self.0 {
            let (mut peak, mut stretched_variance) = (0f32, 0.0);
            for (&[greatest, squares], channel) in columns.iter().zip(group * product.depth..input.factors.len()) {
                let (factor, variance) = (input.factors[channel], input.spread.channels[channel].variance());
                peak = peak.max(greatest / factor);
                stretched_variance += variance * factor * factor;
                noise += squares * input.noise_in(channel);
                signal += squares * variance;
            }
            rows.push((peak, stretched_variance * product.taps as f32));
        }
        let shared_peak = rows.iter().filter(|_| is_per_tensor).fold(0f32, |shared, (peak, _)| shared.max(*peak));
        let of_weights = rows.iter().map(|(peak, variance)| (peak.max(shared_peak) / 127.0).powi(2) / 12.0 * variance);
        (noise + of_weights.sum::<f32>()) / signal
    }
}
