//! Makes `table1`. See `--help`.

fn main() -> std::process::ExitCode {
    experiments::figure_main(experiments::Figure::Table1)
}
