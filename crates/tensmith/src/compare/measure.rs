//! Runs a pair of models side by side, and holds the tensors of one call at a time.
//!
//! The other model runs twice: by itself, and guided, when each layer's result gives way to the reference's once it has
//! been measured. A rescaled layer must be guided with rescaled values, so the first calls settle which those are.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Tensor, Value};
use tensmith_ops::stored;
use tensmith_runtime::Session;

use super::fidelity::reals;
use super::moments::{Fit, MIN_VALUES, Moments};
use super::pairing::{Pairing, Twins, last_name};
use super::{Fidelity, Histogram, LayerError, LayerSample, LayerWatcher, OutputError, SignatureComparison, session};
use crate::summary::bare;
use crate::{Error, Result};

/// How many calls the fits are made on, unless fewer already have so many elements in their layers.
const FITTED_CALLS: usize = 16;
const FITTED_ELEMENTS: usize = 1 << 28;
/// How many times they are made at most. Each time gets at least one more layer of a chain right.
const MAX_ROUNDS: usize = 6;
/// How many layers are marked as the worst.
const WORST: usize = 3;
/// The SQNR, in dB, above which a layer's error is that of `float32` itself.
const FLOAT_ROUNDING: f64 = 100.0;

/// The elements that are measured at a time, unless that would be fewer rows than this.
const PIECE_LEN: usize = 1 << 15;
const PIECE_ROWS: usize = 16;

/// The inputs of the call with some index.
type Calls<'a> = dyn Fn(usize) -> Result<Vec<Tensor>> + 'a;

struct Sessions {
    reference: Session,
    free: Session,
    guided: Session,
}

/// What some calls have shown, for each output and each layer.
struct Sums {
    outputs: Vec<Fidelity>,
    accumulated: Vec<Moments>,
    own: Vec<Moments>,
    /// Empty unless they are wanted.
    histograms: Vec<Histogram>,
}

impl Pairing<'_> {
    pub fn measure(
        &self,
        count: usize,
        calls: &Calls,
        watcher: Option<&mut LayerWatcher>,
    ) -> Result<SignatureComparison> {
        let free = session(self.other.module, count)?;
        let sessions = &mut Sessions { reference: session(self.reference.module, count)?, guided: free.fork(), free };
        let marks = |fits: &[Option<Fit>]| fits.iter().map(Option::is_some).collect::<Vec<_>>();
        let mut fits: Vec<Option<Fit>> = self.layers.iter().map(|_| None).collect();
        let first = self.fitted_calls(count);
        let mut sums = self.run(sessions, first, calls, &fits, None)?;
        for round in 0..MAX_ROUNDS {
            // The free run shows all rescaled layers at once, unless noise drowns them. The guided one is more exact.
            let rough =
                Some(self.fits(&sums.accumulated)).filter(|fits| round == 0 && fits.iter().any(Option::is_some));
            let better = rough.unwrap_or_else(|| self.fits(&sums.own));
            if marks(&better) == marks(&fits) && round != 1 {
                break;
            }
            fits = better;
            sums = self.run(sessions, first, calls, &fits, None)?;
        }
        if watcher.is_some() {
            sums = self.run(sessions, count, calls, &fits, watcher)?;
        } else {
            (first..count).try_for_each(|index| self.call(sessions, index, calls(index)?, &fits, &mut sums, None))?;
        }
        let signature = &self.reference.signature;
        let outputs = signature.outputs.iter().zip(&sums.outputs);
        let outputs =
            outputs.map(|(name, own)| OutputError { name: name.to_string(), sqnr: own.sqnr(), top1: own.top1() });
        let (outputs, layers) = (outputs.collect(), self.rows(&sums, &marks(&fits)));
        Ok(SignatureComparison { key: signature.key.to_string(), calls: count, outputs, layers })
    }

    /// How many of `count` calls the fits are made on: fewer of large ones, if each channel still has enough values.
    fn fitted_calls(&self, count: usize) -> usize {
        let shapes = self.layers.iter().filter_map(|twins| self.other.module.tensor_type(twins.other));
        let (mut elements, mut needed) = (1_usize, 1);
        for shape in shapes.map(|ty| Vec::from_iter(ty.shape.iter().map(|size| size.fixed().unwrap_or(1) as usize))) {
            let len = |sizes: &[usize]| sizes.iter().fold(1, |len: usize, &size| len.saturating_mul(size.max(1)));
            let calls = MIN_VALUES.div_ceil(len(&shape[..shape.len().saturating_sub(1)]));
            (elements, needed) =
                (elements.saturating_add(len(&shape)), if calls <= count { needed.max(calls) } else { needed });
        }
        FITTED_ELEMENTS.div_ceil(elements).max(needed).min(FITTED_CALLS).min(count)
    }

    fn fits(&self, moments: &[Moments]) -> Vec<Option<Fit>> {
        self.layers.iter().zip(moments).map(|(twins, moments)| moments.fit().filter(|_| !twins.is_output)).collect()
    }

    /// Makes the first `count` calls, from a fresh state.
    fn run(
        &self,
        sessions: &mut Sessions,
        count: usize,
        calls: &Calls,
        fits: &[Option<Fit>],
        mut watcher: Option<&mut LayerWatcher>,
    ) -> Result<Sums> {
        [&mut sessions.reference, &mut sessions.free, &mut sessions.guided].into_iter().for_each(Session::reset_state);
        let empty = vec![Moments::default(); self.layers.len()];
        let gathered = self.layers.iter().filter(|_| self.gathers_histograms);
        let histograms = gathered.map(|twins| Histogram::new(self.range(twins.other))).collect();
        let mut sums = Sums {
            outputs: vec![Fidelity::default(); self.outputs.len()],
            accumulated: empty.clone(),
            own: empty,
            histograms,
        };
        (0..count)
            .try_for_each(|index| self.call(sessions, index, calls(index)?, fits, &mut sums, watcher.as_deref_mut()))?;
        Ok(sums)
    }

    /// Makes one call of each session, and adds what it shows to `sums`.
    fn call(
        &self,
        sessions: &mut Sessions,
        index: usize,
        inputs: Vec<Tensor>,
        fits: &[Option<Fit>],
        sums: &mut Sums,
        mut watcher: Option<&mut LayerWatcher>,
    ) -> Result<()> {
        let Sessions { reference, free, guided } = sessions;
        let places =
            |value_of: fn(&Twins) -> Value| FxHashMap::from_iter(self.layers.iter().map(value_of).zip(0usize..));
        let (in_reference, in_other) = (places(|twins| twins.reference), places(|twins| twins.other));
        let mut trace = vec![None; self.layers.len()];
        let expected = reference.run_observed(self.reference.function, &inputs, &mut |value, tensor| {
            trace[*in_reference.get(&value)?] = Some(tensor.clone());
            None
        })?;
        // The layer of a tensor of the other model, and the reference's tensor.
        let twin = |value: Value, found: &Tensor| {
            let &at = in_other.get(&value)?;
            Some((at, trace[at].as_ref().filter(|wanted| wanted.shape() == found.shape())?))
        };
        let (function, inputs) = (self.other.function, self.translate(&inputs)?);
        let failed = |cause| Error::Usage(format!("the second model fails on sample {index}: {cause}"));
        let mut only_observe = |value, found: &Tensor| {
            let (at, wanted) = twin(value, found)?;
            sums.accumulated[at].merge(self.moments(at, fits[at].is_some(), [wanted, found])?);
            None
        };
        let found = free.run_observed(function, &inputs, &mut only_observe).map_err(failed)?;
        let mut watched = Ok(());
        let mut guide = |value, found: &Tensor| {
            let ((at, wanted), element) = (twin(value, found)?, self.other.element(value));
            sums.own[at].merge(self.moments(at, fits[at].is_some(), [wanted, found])?);
            let fitted = |piece: &Tensor| {
                let mut values = reals((piece, self.reference.element(self.layers[at].reference)))?;
                fits[at].iter().for_each(|fit| fit.apply(&mut values));
                Some(values)
            };
            let tensor = |piece: &Tensor| {
                Some(Tensor::from_reals(element.plain().unwrap_or(DType::F32), piece.shape(), fitted(piece)?))
            };
            let pieces = self.pieces(at, wanted);
            if let Some(histogram) = sums.histograms.get_mut(at) {
                pieces.iter().filter_map(fitted).for_each(|values| histogram.add(&values));
            }
            if let Some(watcher) = watcher.as_mut().filter(|_| watched.is_ok()) {
                let name = self.other.module[self.other.module.producer(value)?].location().name().unwrap_or_default();
                watched = watcher(LayerSample { name, expected: tensor(wanted)?.cast(DType::F32), found, element });
            }
            let guiding = |piece: &Tensor| Some(stored(&tensor(piece)?, element).ok()?.reshaped(&[piece.count()]));
            let guiding: Vec<Tensor> = pieces.par_iter().map(guiding).collect::<Option<_>>()?;
            Some(Tensor::concat(&guiding, 0).reshaped(found.shape()))
        };
        guided.run_observed(function, &inputs, &mut guide).map_err(failed)?;
        watched?;
        for (own, (fidelity, &at)) in sums.outputs.iter_mut().zip(&self.outputs).enumerate() {
            let expected = (&expected[own], self.reference.element(self.reference.output(own)));
            fidelity.add(expected, (&found[at], self.other.element(self.other.output(at))));
        }
        Ok(())
    }

    /// A layer's tensor in pieces of whole rows, whose wide numbers stay in the cache, unless it has several scales.
    fn pieces(&self, layer: usize, tensor: &Tensor) -> Vec<Tensor> {
        let Twins { reference, other, .. } = self.layers[layer];
        let elements = [self.reference.element(reference), self.other.element(other)];
        let has_one_scale = elements.iter().all(|element| element.quantized().is_none_or(|quant| quant.axis.is_none()));
        tensor.pieces(if has_one_scale { PIECE_LEN.max(PIECE_ROWS * channels(tensor)) } else { usize::MAX })
    }

    /// Those of a layer's tensors in one call: the reference's, and the other model's.
    fn moments(&self, layer: usize, is_fitted: bool, tensors: [&Tensor; 2]) -> Option<Moments> {
        let (twins, [wanted, found]) = (&self.layers[layer], tensors.map(|tensor| self.pieces(layer, tensor)));
        let expected = |wanted: &Tensor| {
            let mut expected = reals((wanted, self.reference.element(twins.reference)))?;
            if !twins.is_output && !is_fitted {
                self.saturate(twins.other, &mut expected);
            }
            Some(expected)
        };
        let greater = |peak: f64, x: f64| if x > peak { x } else { peak };
        let peaks = wanted.par_iter().filter_map(expected).map(|values| values.into_iter().fold(0.0, greater));
        let peak = peaks.reduce(|| 0.0, greater);
        let of_piece = |(wanted, found): (&Tensor, &Tensor)| {
            Some(Moments::of(
                &expected(wanted)?,
                &reals((found, self.other.element(twins.other)))?,
                channels(found),
                peak,
            ))
        };
        let (mut all, each) = (Moments::default(), wanted.par_iter().zip(&found).map(of_piece));
        each.collect::<Option<Vec<_>>>()?.into_iter().for_each(|moments| all.merge(moments));
        Some(all)
    }

    /// Keeps the reference's values within the range of a quantized tensor. A quantizer clips what the next layer would
    /// flatten anyway, and any clipping that does matter shows as that layer's error.
    fn saturate(&self, value: Value, wanted: &mut [f64]) {
        let Some([low, high]) = self.range(value) else { return };
        wanted.iter_mut().for_each(|x| *x = x.max(low).min(high));
    }

    /// The least and the greatest number that a quantized tensor of the other model can hold.
    fn range(&self, value: Value) -> Option<[f64; 2]> {
        let quant = self.other.element(value).quantized().filter(|quant| quant.axis.is_none())?;
        Some([quant.range.0, quant.range.1].map(|end| (end - quant.zero_points[0]) as f64 * quant.scales[0]))
    }

    fn rows(&self, sums: &Sums, rescaled: &[bool]) -> Vec<LayerError> {
        let (reference, other) = (self.reference.module, self.other.module);
        let row = |(at, twins): (usize, &Twins)| {
            let layer = reference.producer(twins.reference)?;
            let computes = self.reference.own_origin(twins.reference).is_some();
            let op = self.other.origin(twins.other).filter(|_| computes).or(other.producer(twins.other))?;

            Some(LayerError {
                layer: last_name(&reference[layer].location().to_string()).into(),
                op: bare(other[op].name()).into(),
                dtype: self.other.element(twins.other).storage()?.to_string(),
                own_sqnr: sums.own[at].sqnr(rescaled[at]),
                accumulated_sqnr: sums.accumulated[at].sqnr(rescaled[at]),
                rescaled: rescaled[at],
                worst: false,
                value: twins.other,
                histogram: sums.histograms.get(at).cloned(),
            })
        };
        let seen = self.layers.iter().enumerate().filter(|&(at, _)| !sums.own[at].is_empty());
        let mut rows: Vec<LayerError> = seen.filter_map(row).collect();
        let mut noisy: Vec<&mut LayerError> = rows.iter_mut().filter(|row| row.own_sqnr < FLOAT_ROUNDING).collect();
        noisy.sort_by(|a, b| a.own_sqnr.total_cmp(&b.own_sqnr));
        noisy.into_iter().take(WORST).for_each(|row| row.worst = true);
        rows
    }
}

fn channels(tensor: &Tensor) -> usize {
    tensor.shape().last().map_or(1, |&size| size * (1 + usize::from(tensor.dtype().is_complex())))
}
