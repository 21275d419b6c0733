//! The `taskgate` command.

fn main() -> std::process::ExitCode {
    taskgate::cli::main()
}
