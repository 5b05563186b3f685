//! Makes `fig8`. See `--help`.

fn main() -> std::process::ExitCode {
    experiments::figure_main(experiments::Figure::Fig8)
}
