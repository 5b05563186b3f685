//! Makes `shallow`. See `--help`.

fn main() -> std::process::ExitCode {
    experiments::figure_main(experiments::Figure::Shallow)
}
