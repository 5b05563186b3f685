//! The diagonal: the mean of z ⊙ Az over random probes z.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::mean::RunningMean;
use crate::operator::SymmetricOperator;
use crate::sampling::{Estimate, Sampler, SamplingOptions};
use crate::stop::Stop;
use crate::vector::Vector;

/// An estimate of the diagonal, on the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagonal {
    /// The entries.
    pub values: Vec<f64>,
    /// The standard error of each.
    pub std_errors: Vec<f64>,
    /// The products taken.
    pub products: usize,
    /// Why the sampling stopped.
    pub stop: Stop,
}

/// Estimates the diagonal. The relative error is the norm of the standard errors over that of the values.
pub fn diagonal<O: SymmetricOperator>(operator: O, options: &SamplingOptions) -> Result<Diagonal> {
    let mut sampler = Sampler::new(operator, options)?;
    let mut entries = Entries(vec![RunningMean::default(); sampler.operator.space.dimension]);
    let (values, std_errors, stop) = match sampler.refine(&mut entries)? {
        Some(stop) => {
            let (values, std_errors) = entries.iter().unzip();
            (values, std_errors, stop)
        }
        None => (sampler.exact_diagonal()?, vec![0.0; entries.0.len()], Stop::Exact),
    };
    Ok(Diagonal { values, std_errors, products: sampler.products(), stop })
}

struct Entries(Vec<RunningMean>);

impl Entries {
    /// Each entry's value and standard error.
    fn iter(&self) -> impl Iterator<Item = (f64, f64)> {
        self.0.iter().map(|entry| (entry.mean, entry.std_error_or_infinity()))
    }
}

impl<V: Vector> Estimate<V> for Entries {
    fn add(&mut self, probe: &V, product: &V) -> Result<()> {
        for ((entry, z), az) in self.0.iter_mut().zip(probe.to_host()?).zip(product.to_host()?) {
            entry.push(z * az);
        }
        Ok(())
    }

    fn value_and_error(&self) -> (f64, f64) {
        let add_squares = |(values, errors): (f64, f64), (value, error): (f64, f64)| {
            (values + value * value, errors + error * error)
        };
        let (values, errors) = self.iter().fold((0.0, 0.0), add_squares);
        (values.sqrt(), errors.sqrt())
    }
}
