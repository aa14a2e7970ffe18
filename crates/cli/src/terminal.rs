//! A command as a process: its signals, its spinner, what it prints, and its status.

use std::ffi::OsString;
use std::io::Write;
use std::time::Duration;

use clap::Parser;
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use tensmith::Monitor;

use crate::args::Cli;
use crate::{Caller, Output, commands, show};

/// The status with which shells expect a process to end at Ctrl-C.
const INTERRUPTED: i32 = 130;

/// Runs the command that `arguments` begin with, and gives the status to exit with. It takes over Ctrl-C.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Cli { command, json } =
        Cli::parse_from(std::iter::once("tensmith".into()).chain(crate::args::with_long_flags(arguments)));
    let interrupted = || {
        tensmith::discard_drafts();
        std::process::exit(INTERRUPTED);
    };
    ctrlc::set_handler(interrupted).expect("no handler is set yet");
    let monitor = Monitor::default();
    let spinner = spinner(monitor.clone());
    let progress = &mut |stage: &str| {
        if spinner.message().is_empty() && !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(100));
        }
        spinner.set_message(stage.to_owned());
    };
    let outcome = commands::execute(command, Caller { calibration: None, inputs: None, monitor, progress });
    spinner.finish_and_clear();
    let (printed, status) = match outcome {
        Ok(Output { text, data }) => (if json { format!("{data:#}\n") } else { text }, 0),
        Err(error) => {
            eprintln!("error: {error}");
            (if json { format!("{:#}\n", show::error_data(&error)) } else { String::new() }, 1)
        }
    };
    let mut out = std::io::stdout();
    match out.write_all(printed.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            eprintln!("error: cannot write the output: {cause}");
            1
        }
        _ => status,
    }
}

/// Shows the stage and the sample that work is at, if standard error is a terminal.
fn spinner(monitor: Monitor) -> ProgressBar {
    let samples = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
        monitor.samples().map(|(sample, samples)| write!(out, "{sample}/{samples}"));
    };
    let style = ProgressStyle::with_template("{spinner} {msg} {samples}").expect("the template is valid");
    ProgressBar::new_spinner().with_style(style.with_key("samples", samples))
}
