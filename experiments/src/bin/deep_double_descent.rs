//! Makes `deep_double_descent`. See `--help`.

fn main() -> std::process::ExitCode {
    experiments::figure_main(experiments::Figure::DeepDoubleDescent)
}
