//! A device's kernels against float64 on the CPU.
//!
//! ```
//! for check in lip_autodiff::self_test::run(&lip_autodiff::Device::Cpu) {
//!     assert!(check.passed(), "{check}");
//! }
//! ```

mod cases;
mod passes;
mod tokens;
mod training;

use std::sync::{Mutex, PoisonError};

use candle_core::DeviceLocation;

use crate::{Device, Error, Result, gpu};

/// Float32 sums stay well below this, and TF32, which measurements must not use, lies above it.
const FLOAT32_TOLERANCE: f64 = 1e-4;

/// One comparison.
#[derive(Clone, Debug)]
pub struct Check {
    /// The small network that was run.
    pub network: &'static str,
    /// What was computed on it.
    pub pass: &'static str,
    /// ‖found − expected‖ / ‖expected‖, or why nothing was found.
    pub error: Result<f64, String>,
    /// The largest error that passes.
    pub tolerance: f64,
}

impl Check {
    /// Whether it ran, and came close enough.
    pub fn passed(&self) -> bool {
        self.error.as_ref().is_ok_and(|&error| error <= self.tolerance)
    }

    fn new(
        network: &'static str,
        pass: &'static str,
        tolerance: f64,
        compare: impl FnOnce() -> Result<f64>,
    ) -> Self {
        Self { network, pass, error: compare().map_err(|error| error.to_string()), tolerance }
    }
}

impl std::fmt::Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, {}: ", self.network, self.pass)?;
        match &self.error {
            Ok(error) => write!(f, "off by {error:.1e}, where {:.0e} is allowed", self.tolerance),
            Err(reason) => f.write_str(reason),
        }
    }
}

/// Every pass on networks that hold every kind of layer. A GPU also has its training step and float64 checked.
pub fn run(device: &Device) -> Vec<Check> {
    let mut checks: Vec<Check> = cases::ALL.iter().flat_map(|case| passes::check(case, device)).collect();
    checks.extend(tokens::check(device));
    if device.is_cuda() {
        checks.push(passes::check_float64(&cases::MIXED, device));
        checks.extend(training::check(device));
    }
    checks
}

/// The short form, the first time that each GPU is used. A GPU that fails is tested again at its next use.
pub(crate) fn require_once(device: &Device) -> Result<()> {
    static PASSED: Mutex<Vec<DeviceLocation>> = Mutex::new(Vec::new());
    if !device.is_cuda() {
        return Ok(());
    }
    let mut passed = PASSED.lock().unwrap_or_else(PoisonError::into_inner);
    if passed.contains(&device.location()) {
        return Ok(());
    }
    let short = cases::ALL.iter().filter(|case| case.in_short_form);
    let mut checks = short
        .flat_map(|case| passes::check(case, device))
        .chain(tokens::check(device))
        .chain(training::check(device));
    if let Some(check) = checks.find(|check| !check.passed()) {
        return Err(Error::SelfTest { device: gpu::name(device)?, fault: check.to_string() });
    }
    passed.push(device.location());
    Ok(())
}

fn relative_error(found: &[f64], expected: &[f64]) -> Result<f64> {
    Error::check_dimensions("the result", &[expected.len()], &[found.len()])?;
    let off: f64 = found.iter().zip(expected).map(|(found, expected)| (found - expected).powi(2)).sum();
    Ok((off / expected.iter().map(|expected| expected * expected).sum::<f64>()).sqrt())
}
