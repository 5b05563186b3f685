//! The power method: x ← Ax / ‖Ax‖.

use std::{mem, slice};

use super::iteration::Iteration;
use super::{Eigenpair, Eigenpairs};
use crate::error::Result;
use crate::options::IterationOptions;
use crate::random::Random;
use crate::stop::{Accuracy, Stop};
use crate::vector::{Space, Vector, norm, project_out};

pub(super) struct Power<V: Vector> {
    space: Space<V>,
    options: IterationOptions,
    current: V,
    /// The iterate before, and the norm of its product.
    previous: Option<(V, f64)>,
    products: usize,
    /// Σ ln ‖Ax‖ over the earlier iterates.
    log_gain: f64,
}

/// A unit vector's Rayleigh quotient and residual.
struct Candidate<V> {
    vector: V,
    value: f64,
    residual: f64,
}

impl<V: Vector> Candidate<V> {
    fn new(vector: &V, product: &V) -> Result<Self> {
        let scale = norm(vector)?.recip();
        let (vector, mut rest) = (vector.scaled(scale)?, product.scaled(scale)?);
        let value = project_out(&mut rest, &vector)?;
        Ok(Self { vector, value, residual: norm(&rest)? })
    }
}

impl<V: Vector> Power<V> {
    pub fn new(space: &Space<V>, options: &IterationOptions) -> Result<Self> {
        options.validate()?;
        let current = Random::new(options.seed).direction(space, &[])?;
        Ok(Self {
            space: space.clone(),
            options: *options,
            current,
            previous: None,
            products: 0,
            log_gain: 0.0,
        })
    }

    /// The iterate, or its sum with the one before if that is better: where λ and −λ tie, the
    /// iterates alternate for ever between a + b and a − b, and the sum is an eigenvector.
    fn best_candidate(&self, product: &V) -> Result<Candidate<V>> {
        let iterate = Candidate::new(&self.current, product)?;
        let Some((previous, gain)) = &self.previous else { return Ok(iterate) };
        let sign = previous.dot(&self.current)?.signum();
        let (mut sum, mut sum_product) = (self.current.scaled(sign)?, product.scaled(sign)?);
        sum.add_scaled(1.0, previous)?;
        sum_product.add_scaled(*gain, &self.current)?;
        let sum = Candidate::new(&sum, &sum_product)?;
        Ok(if sum.residual < iterate.residual { sum } else { iterate })
    }

    /// Whether an eigenvalue `slack` larger would have shown itself by now. Its overlap with the
    /// start, about 1/√n, grows by |λ| / ‖Ax‖ a step and adds overlap · slack to the residual.
    fn rules_out_larger(&self, best: &Candidate<V>, slack: f64) -> bool {
        let log_growth = (self.products - 1) as f64 * (best.value.abs() + slack).ln() - self.log_gain;
        best.residual <= self.space.typical_overlap() * log_growth.exp() * slack
    }
}

impl<V: Vector> Iteration<V> for Power<V> {
    fn request(&self) -> &[V] {
        slice::from_ref(&self.current)
    }

    fn advance(&mut self, products: Vec<V>) -> Result<Option<Eigenpairs<V>>> {
        self.products += 1;
        let product = &products[0];
        let gain = norm(product)?;
        let best = self.best_candidate(product)?;
        let accuracy =
            Accuracy { requested: self.options.tolerance * gain, rounding: self.space.rounding() * gain };
        let slack = accuracy.target();
        let stop = if best.residual <= accuracy.rounding
            || best.residual <= slack && self.rules_out_larger(&best, slack)
        {
            accuracy.reached()
        } else if self.products == self.options.max_products {
            Stop::Budget
        } else {
            self.previous = Some((mem::replace(&mut self.current, product.scaled(gain.recip())?), gain));
            self.log_gain += gain.ln();
            return Ok(None);
        };
        let vector = self.options.vectors.then_some(best.vector);
        let pair = Eigenpair { value: best.value, residual: accuracy.reported(best.residual), vector };
        Ok(Some(Eigenpairs { pairs: vec![pair], products: self.products, stop }))
    }
}
