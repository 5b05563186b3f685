//! Makes `linear`. See `--help`.

fn main() -> std::process::ExitCode {
    experiments::figure_main(experiments::Figure::Linear)
}
