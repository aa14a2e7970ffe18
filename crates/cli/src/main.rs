//! The `tensmith` command.

fn main() -> std::process::ExitCode {
    tensmith_cli::main(std::env::args_os().skip(1)).into()
}
