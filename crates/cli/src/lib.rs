//! The `tensmith` command: a thin front on the `tensmith` crate.
//!
//! It is a library so that the Python package can carry it, and take each of its options as a keyword.

mod args;
mod commands;
mod compare;
mod compile;
mod data_args;
mod devices;
mod metadata_args;
mod quantize;
mod show;
mod terminal;
mod tflite_convert;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};
use tensmith::{Data, Error, Monitor, OpenOptions, Progress, Result};

use self::args::{Cli, Command, Inspect};
pub use self::show::error_data;
pub use self::terminal::main;

/// What a command has to say.
pub struct Output {
    /// To people.
    pub text: String,
    /// To scripts.
    pub data: serde_json::Value,
}

/// What the caller of a command gives it besides arguments.
pub struct Caller<'a, 'p> {
    /// Samples in memory, in place of `--calibration`.
    pub calibration: Option<Data>,
    /// The same for `--check-inputs`, and for the `--inputs` of `compare`.
    pub inputs: Option<Data>,
    /// Follows and stops the work.
    pub monitor: Monitor,
    /// Is told each stage.
    pub progress: &'a mut Progress<'p>,
}

/// Runs the command that `arguments` begin with.
pub fn execute(arguments: Vec<OsString>, caller: Caller) -> Result<Output> {
    commands::execute(parse(arguments)?, caller)
}

/// What the options of `inspect` say of how to open a model.
pub fn open_options(options: Vec<OsString>) -> Result<OpenOptions> {
    match parse(["inspect".into(), "model".into()].into_iter().chain(options))? {
        Command::Inspect(Inspect { parts, targets }) if targets.names.is_empty() => Ok(parts.options()),
        _ => Err(Error::Usage("a model is opened for no `--target`; convert it for one".into())),
    }
}

/// The long options of a command, each with whether it takes a value.
pub fn options_of(command: &str) -> Vec<(String, bool)> {
    let all = Cli::command();
    let options = all.find_subcommand(command).into_iter().flat_map(clap::Command::get_arguments);
    options.filter_map(|option| Some((option.get_long()?.into(), option.get_action().takes_values()))).collect()
}

fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Command> {
    let parsed = Cli::try_parse_from(std::iter::once("tensmith".into()).chain(args::with_long_flags(arguments)));
    parsed.map(|cli| cli.command).map_err(|mistake| {
        let text = mistake.to_string();
        let cause = text.split("\n\n").filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
        Error::Usage(Vec::from_iter(cause).join("\n").trim_start_matches("error: ").into())
    })
}
