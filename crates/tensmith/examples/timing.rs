//! Prints the median seconds of a conversion and of a call, as `benches/python.py` measures them in Python.
//!
//! Its arguments are a model, the file to write, the inputs, and how often to convert and to call.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use tensmith::{Arrays, Session};

fn median<T>(count: &str, mut work: impl FnMut() -> tensmith::Result<T>) -> Result<f64, Box<dyn Error>> {
    let mut times = Vec::new();
    for _ in 0..count.parse()? {
        let start = Instant::now();
        work()?;
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, source, output, inputs, conversions, calls] = &Vec::from_iter(std::env::args())[..] else {
        return Err("expected five arguments".into());
    };
    let (output, inputs) = (Path::new(output), Arrays::read(inputs.as_ref())?);
    let converting =
        median(conversions, || tensmith::convert(source.as_ref(), output, &Default::default(), &mut |_| {}))?;
    let mut session = Session::open(output, &Default::default(), Default::default())?;
    println!("{converting} {}", median(calls, || session.call(None, &inputs))?);
    Ok(())
}
