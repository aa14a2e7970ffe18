//! The `tensmith` command.

mod memory;

#[global_allocator]
static ALLOCATOR: memory::Reporting = memory::Reporting;

fn main() -> std::process::ExitCode {
    tensmith_cli::main(std::env::args_os().skip(1)).into()
}
