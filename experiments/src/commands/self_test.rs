//! `lip self-test`.

use std::io::Write;

use anyhow::{Result, ensure};
use lip_autodiff::self_test::{self, Check};

use crate::device::DeviceChoice;

pub fn run(device: DeviceChoice) -> Result<()> {
    let checks = self_test::run(&device.open()?);
    let mut out = std::io::stdout().lock();
    writeln!(out, "{:<18}{:<27}{:>8}{:>9}", "network", "pass", "error", "allowed")?;
    for check @ Check { network, pass, error, tolerance } in &checks {
        let (error, verdict) = match error {
            Ok(error) => (format!("{error:.1e}"), if check.passed() { "ok" } else { "FAILED" }.into()),
            Err(reason) => (String::new(), format!("FAILED: {reason}")),
        };
        writeln!(out, "{network:<18}{pass:<27}{error:>8}{tolerance:>9.0e}  {verdict}")?;
    }
    let failed = checks.iter().filter(|check| !check.passed()).count();
    ensure!(failed == 0, "{failed} of {} checks failed", checks.len());
    Ok(writeln!(out, "all {} checks passed", checks.len())?)
}
