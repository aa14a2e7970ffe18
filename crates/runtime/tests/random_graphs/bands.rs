//! Chains that run a band of lines at a time, against the same kernels on whole images.

use std::time::Duration;

use tensmith_ir::DType;
use tensmith_runtime::{Options, Reuse, Session};

use crate::draw::random_chain;
use crate::quantize::quantized;

#[test]
fn bands_change_no_bit() {
    let mut banded = 0;
    for (seed, storage) in (0..18).zip([None, Some(DType::I8), Some(DType::I16)].into_iter().cycle()) {
        let model = random_chain(seed);
        let (module, function, input) = storage.and_then(|to| quantized(model.clone(), seed, to)).unwrap_or(model);
        let session = |threads, reuse| Session::new(module.clone(), Options { threads, reuse }).unwrap();
        let inputs = &[input];
        // With so many threads, each would have too few lines for bands.
        let expected = session(64, Reuse::Once).run(function, inputs).unwrap();
        for mut session in [1, 3].map(|threads| session(threads, Reuse::Repeated)) {
            assert!(session.run(function, inputs).unwrap() == expected, "seed {seed}");
            let layers = session.profile(function, inputs, Duration::ZERO).unwrap();
            banded += layers.iter().filter(|layer| layer.kernel == "bands").count();
        }
    }
    assert!(banded >= 18, "only {banded} chains were run in bands");
}
