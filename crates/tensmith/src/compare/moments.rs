//! The sums by which a tensor is measured against its twin, as it is or with each channel scaled and shifted.

use tensmith_quant::SMALLEST_MASK;

use super::fidelity::decibels;

/// How many times less noise a fit must leave than there is without it, and than the reference has variance.
const FAR_BETTER: f64 = 10.0;
/// The fewest values of each channel to fit: any line goes through two.
pub const MIN_VALUES: usize = 8;
/// Above this SQNR, in dB, a difference that is only a shift is the bias that rounded weights leave: a real error.
const SLIGHT: f64 = 15.0;
/// Above this SQNR, in dB, there is nothing for a fit to explain.
const SAME: f64 = 60.0;

#[derive(Clone, Default)]
pub struct Moments {
    is_seen: bool,
    signal: f64,
    noise: f64,
    /// Along the last axis, unless its size varies.
    channels: Vec<Channel>,
}

/// Sums over a channel's values, of which `x` is the reference's.
#[derive(Clone, Copy, Default)]
struct Channel {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

/// For each channel, the scale and the shift that take the reference's values to the other model's.
pub struct Fit(Vec<(f64, f64)>);

impl Moments {
    /// Those of some rows of a tensor. Masks, far below its `peak`, would hide the error in the rest, and are left out.
    pub fn of(expected: &[f64], found: &[f64], channels: usize, peak: f64) -> Self {
        let (mask, mut channels) = (-SMALLEST_MASK.max(100.0 * peak), vec![Channel::default(); channels]);
        let (mut signal, mut noise, len) = (0.0, 0.0, channels.len().max(1));
        for (expected, found) in expected.chunks(len).zip(found.chunks(len)) {
            let pairs = expected.iter().zip(found).zip(&mut channels);
            for ((&x, &y), channel) in pairs.filter(|((x, _), _)| **x > mask && x.is_finite()) {
                signal += x * x;
                noise += if y.is_nan() { f64::INFINITY } else { (x - y).powi(2) };
                channel.merge(&Channel { count: 1.0, x, y, xx: x * x, xy: x * y, yy: y * y });
            }
        }
        Self { is_seen: true, signal, noise, channels }
    }

    pub fn merge(&mut self, other: Self) {
        if !self.is_seen {
            *self = other;
            return;
        } else if self.channels.len() != other.channels.len() {
            self.channels.clear();
        }
        (self.signal, self.noise) = (self.signal + other.signal, self.noise + other.noise);
        self.channels.iter_mut().zip(&other.channels).for_each(|(own, other)| own.merge(other));
    }

    pub fn is_empty(&self) -> bool {
        !self.is_seen
    }

    pub fn sqnr(&self, fitted: bool) -> f64 {
        decibels(self.signal, self.residual().filter(|_| fitted).unwrap_or(self.noise))
    }

    /// The fit, if it explains the difference far better than rounding could.
    pub fn fit(&self) -> Option<Fit> {
        let variance: f64 = self.channels.iter().map(|channel| channel.centered().0).sum();
        let unscaled: f64 = self.channels.iter().map(Channel::centered).map(|(xx, xy, yy)| xx - 2.0 * xy + yy).sum();
        let to_explain = if self.sqnr(false) < SLIGHT { self.noise } else { unscaled };
        let explains = self.residual()? * FAR_BETTER < to_explain.min(variance) && self.sqnr(false) < SAME;
        explains.then(|| Fit(self.channels.iter().map(Channel::line).collect()))
    }

    /// The noise that is left after a fit, in the reference's units.
    fn residual(&self) -> Option<f64> {
        let has_enough =
            !self.channels.is_empty() && self.channels.iter().all(|channel| channel.count >= MIN_VALUES as f64);
        (has_enough && self.noise.is_finite()).then(|| self.channels.iter().map(Channel::residual).sum())
    }
}

impl Channel {
    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.x += other.x;
        self.y += other.y;
        self.xx += other.xx;
        self.xy += other.xy;
        self.yy += other.yy;
    }

    /// `xx`, `xy` and `yy` about the means. What rounding leaves of a constant is no variance.
    fn centered(&self) -> (f64, f64, f64) {
        let spread =
            |squares: f64, sum: f64| Some(squares - sum * sum / self.count).filter(|&left| left > 1e-12 * squares);
        let xy = self.xy - self.x * self.y / self.count;
        (spread(self.xx, self.x).unwrap_or(0.0), xy, spread(self.yy, self.y).unwrap_or(0.0))
    }

    fn line(&self) -> (f64, f64) {
        let (xx, xy, _) = self.centered();
        let scale = if xx > 0.0 { xy / xx } else { 1.0 };
        (scale, (self.y - scale * self.x) / self.count)
    }

    /// The line has taken up two of the values' degrees of freedom, which are given back.
    fn residual(&self) -> f64 {
        let (xx, xy, yy) = self.centered();
        let explained = if yy > 0.0 { xy * xy / yy } else { 0.0 };
        (xx - explained).max(0.0) * self.count / (self.count - 2.0)
    }
}

impl Fit {
    pub fn apply(&self, values: &mut [f64]) {
        values
            .iter_mut()
            .zip(self.0.iter().cycle())
            .for_each(|(value, (scale, shift))| *value = *value * scale + shift);
    }
}
