//! The `tersec` command.

fn main() -> std::process::ExitCode {
    tersec_cli::run(std::env::args_os()).into()
}
