//! The features of sound that speech models compute in their graphs.

use std::f64::consts::{PI, TAU};

use tensmith_ir::{OpResult, ensure};
use tensmith_ops::{Fourier, FourierKind, Term};

use super::call::Call;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "AudioSpectrogram" => |n| n.formula(spectrogram),
    "Mfcc" => |n| n.formula(cepstrum),
};

/// The most samples that a window may have.
const MAX_WINDOW: i64 = 1 << 20;

/// From `[samples, channels]` to `[channels, frames, bins]`, through a periodic Hann window.
fn spectrogram(call: Call) -> OpResult<Term> {
    let ([sound], window, stride) = (call.inputs()?, call.attr::<i64>("window_size")?, call.attr::<i64>("stride")?);
    ensure!((2..=MAX_WINDOW).contains(&window) && stride > 0, "it has a window of {window} and a stride of {stride}");
    let ([samples, _], taps, stride) = (sound.dims()?, call.graph.int(window).iota(), call.graph.int(stride));
    let starts = ((samples - window as f64 + stride).max(0.0) / stride).iota() * stride;
    let hann = 0.5 - (taps.to_real() * (TAU / window as f64)).cos() * 0.5;
    let frames = sound.transposed().take(1, starts.expand(1) + taps) * hann;
    let length = (window as u32).next_power_of_two() as i32;
    let (real, imaginary) =
        call.graph.emit(Fourier { kind: FourierKind::FromReal, input: frames.value, length }).parts();
    let power = real.square() + imaginary.square();
    Ok(if call.flag("magnitude_squared")? { power } else { power.sqrt() })
}

fn mel(hertz: Term) -> Term {
    (hertz / 700.0).log1p() * 1127.0
}

/// The cosine transform of the logarithms of triangular bands, which are evenly spaced in mels.
fn cepstrum(call: Call) -> OpResult<Term> {
    let ([power, rate], graph) = (call.inputs()?, call.graph);
    let lowest = graph.real(call.real_or("lower_frequency_limit", 20.0)?);
    let highest = graph.real(call.real_or("upper_frequency_limit", 4000.0)?);
    let (bands, kept) = (call.attr_or("filterbank_channel_count", 40)?, call.attr_or("dct_coefficient_count", 13)?);
    let (band, bin) = (graph.int(bands).iota().to_real(), power.size(-1).iota().to_real().expand(1));
    let bin_width = rate.to_real() * 0.5 / (power.size(-1) - 1.0).to_real();
    let place = (mel(bin * bin_width) - mel(lowest)) / (mel(highest) - mel(lowest)) * (bands as f64 + 1.0);
    let is_used = bin.ge((lowest / bin_width + 1.5).floor()) & bin.le((highest / bin_width).floor());
    let energies = power.sqrt().matmul(is_used.select((1.0 - (place - 1.0 - band).abs()).relu(), 0.0));
    let angles = (band.expand(1) + 0.5) * graph.int(kept).iota().to_real() * (PI / bands as f64);
    Ok(energies.max(1e-12).log().matmul(angles.cos() * (2.0 / bands as f64).sqrt()))
}
