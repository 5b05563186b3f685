//! The estimators against known spectra and nalgebra's dense answers.

mod coverage;
mod density;
mod device;
mod eigen;
mod errors;
mod hard_cases;
mod mean;
mod operators;
mod products;
mod serialization;
mod singular;
mod solve;
mod support;
mod trace;
