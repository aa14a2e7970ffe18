//! Following and stopping long work from another thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::{Error, Result};

/// A handle on work that another thread does. Its clones are handles on the same work.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let (source, output) = (std::path::Path::new("../../examples/digits"), folder.path().join("digits.tflite"));
/// let options = tensmith::ConvertOptions::default();
/// options.monitor.cancel();
/// let outcome = tensmith::convert(source, &output, &options, &mut |_| {});
/// assert!(matches!(outcome, Err(tensmith::Error::Cancelled)) && !output.exists());
/// ```
#[derive(Clone, Debug, Default)]
pub struct Monitor(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    is_cancelled: AtomicBool,
    sample: AtomicUsize,
    samples: AtomicUsize,
}

impl Monitor {
    /// Makes the work fail with [`Error::Cancelled`] at its next sample or stage, and write nothing.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// While the work goes through samples, which one it is at, and how many there are.
    pub fn samples(&self) -> Option<(usize, usize)> {
        Some((self.0.sample.load(Relaxed), self.0.samples.load(Relaxed))).filter(|(sample, samples)| sample < samples)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.0.is_cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Notes that the sample with an `index` is taken up.
    pub(crate) fn reach(&self, index: usize, samples: usize) -> Result<()> {
        self.0.sample.store(index + 1, Relaxed);
        self.0.samples.store(samples, Relaxed);
        self.check()
    }
}
