//! Makes `trees`. See `--help`.

fn main() -> std::process::ExitCode {
    experiments::figure_main(experiments::Figure::Trees)
}
