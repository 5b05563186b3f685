//! Iterations that ask for products instead of taking them, so that any driver can run them.

use serde::{Deserialize, Serialize};

use super::Eigenpairs;
use super::power::Power;
use super::restarted::Lanczos;
use super::target::{Target, Which};
use crate::audit::Products;
use crate::error::Result;
use crate::options::IterationOptions;
use crate::vector::{Space, Vector};

pub(crate) trait Iteration<V> {
    /// The vectors whose products are needed next.
    fn request(&self) -> &[V];

    /// Takes those products. Returns the result once there is one, which ends the iteration.
    fn advance(&mut self, products: Vec<V>) -> Result<Option<Eigenpairs<V>>>;
}

pub(crate) fn run<V>(
    iteration: &mut dyn Iteration<V>,
    operator: &mut impl Products<V>,
) -> Result<Eigenpairs<V>> {
    loop {
        let products = operator.apply(iteration.request())?;
        if let Some(result) = iteration.advance(products)? {
            return Ok(result);
        }
    }
}

/// How to find the largest eigenvalue of a positive semi-definite operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// As [`lanczos`](crate::lanczos) does.
    #[default]
    Lanczos,
    /// As [`power_method`](crate::power_method) does.
    Power,
}

impl Method {
    /// An iteration that requests one vector at a time and ends with one pair.
    pub(crate) fn start<'a, V: Vector + 'a>(
        self,
        space: &Space<V>,
        options: &IterationOptions,
    ) -> Result<Box<dyn Iteration<V> + 'a>> {
        Ok(match self {
            Self::Lanczos => Box::new(Lanczos::new(space, Target::Extreme(Which::Largest(1)), options)?),
            Self::Power => Box::new(Power::new(space, options)?),
        })
    }
}
