//! How a tensor's elements are spread, as the quantizer works with it.

use rustc_hash::FxHashMap;
use tensmith_ir::Value;

use super::profile::Profile;
use crate::interval::Interval;

/// Those of all values that calibration reached.
pub type Spreads = FxHashMap<Value, Spread>;

#[derive(Clone, Debug)]
pub struct Spread {
    /// One for each index of the last axis, or one for all.
    pub channels: Vec<ChannelSpread>,
    /// How often the tensor was computed.
    pub views: f32,
    /// How many elements a channel has each time.
    pub rows: f32,
    /// Between neighbouring pixels of an image.
    pub correlation: f32,
    /// The least of the rows' greatest elements, if a softmax reads it.
    pub least_peak: Option<f32>,
}

#[derive(Clone, Copy, Debug)]
pub struct ChannelSpread {
    /// Over all views.
    pub range: Interval,
    /// In the mean view.
    pub usual: Interval,
    pub mean: f32,
    /// The mean square.
    pub power: f32,
}

impl Spread {
    /// What a profile comes to, if it has seen anything.
    pub fn of(profile: &Profile) -> Option<Self> {
        let views = Some(profile.views).filter(|&views| views > 0)?;
        let channels = profile.channels.iter().map(|channel| {
            let ([low, high], [usual_low, usual_high, mean, power]) =
                (channel.extremes, channel.sums.map(|sum| sum.mean(views)));
            ChannelSpread { range: Interval::new(low, high), usual: Interval::new(usual_low, usual_high), mean, power }
        });
        let mut spread = Self {
            channels: channels.collect(),
            views: views as f32,
            rows: profile.rows as f32 / views as f32,
            correlation: 0.0,
            least_peak: profile.least_peak.filter(|&peak| peak < f32::MAX),
        };
        let correlation = 1.0 - profile.roughness.mean(views) / (2.0 * spread.average(ChannelSpread::variance));
        spread.correlation = if (0.0..1.0).contains(&correlation) { correlation } else { 0.0 };
        Some(spread)
    }

    pub fn range(&self) -> Interval {
        self.channels.iter().map(|channel| channel.range).fold(Interval::EMPTY, Interval::hull)
    }

    /// The mean square.
    pub fn power(&self) -> f32 {
        self.average(|channel| channel.power)
    }

    pub fn average(&self, figure: impl Fn(&ChannelSpread) -> f32) -> f32 {
        self.channels.iter().map(figure).sum::<f32>() / self.channels.len() as f32
    }

    /// How far a channel's extremes vary from view to view: the scale of an exponential tail that goes through the
    /// usual extreme and the furthest.
    pub fn tail(&self, usual: f32, furthest: f32) -> f32 {
        (furthest - usual).abs() / self.views.ln().max(1.0)
    }
}

impl ChannelSpread {
    pub fn variance(&self) -> f32 {
        (self.power - self.mean * self.mean).max(0.0)
    }

    pub fn times(self, factor: f32) -> Self {
        let (range, usual) = (self.range.times(factor), self.usual.times(factor));
        Self { range, usual, mean: self.mean * factor, power: self.power * factor * factor }
    }
}
