//! The `windlass` binary. It is a crate apart because link-time optimisation follows the level of the binary's
//! crate, which must be speed, while the commands are built for size.

fn main() -> std::process::ExitCode {
    windlass_cli::run()
}
