//! Trains, measures and benchmarks single networks. See `--help`.

fn main() -> std::process::ExitCode {
    experiments::lip_main()
}
