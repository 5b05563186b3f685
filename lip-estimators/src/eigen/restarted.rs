//! Thick-restart Lanczos: when to stop, and what to keep when the basis is full.

use super::iteration::Iteration;
use super::krylov::{Krylov, Ritz};
use super::target::{Selection, Target};
use super::{Eigenpair, Eigenpairs};
use crate::error::{Result, require_at_least};
use crate::options::IterationOptions;
use crate::stop::{Accuracy, Stop};
use crate::vector::{Space, Vector};

pub(super) struct Lanczos<V: Vector> {
    krylov: Krylov<V>,
    target: Target,
    options: IterationOptions,
    basis_size: usize,
    products: usize,
    /// The largest |θ| so far: restarts may drop its vector.
    radius: f64,
}

impl<V: Vector> Lanczos<V> {
    pub fn new(space: &Space<V>, target: Target, options: &IterationOptions) -> Result<Self> {
        options.validate()?;
        target.validate()?;
        let block = target.block().min(space.dimension);
        let basis_size = options.basis_size.unwrap_or(32.max(8 * block));
        // A step after a restart holds the kept vectors, one block, and that block's products.
        require_at_least(
            "basis_size",
            basis_size,
            target.kept().saturating_add(2 * block).min(space.dimension),
        )?;
        let krylov = Krylov::new(space, block.min(options.max_products), options.seed)?;
        Ok(Self { krylov, target, options: *options, basis_size, products: 0, radius: 0.0 })
    }

    fn stop(&self, ritz: &Ritz, answer: &[usize], accuracy: Accuracy) -> Option<Stop> {
        let pending = self.krylov.pending().len();
        if ritz.values.len() < self.target.block().min(self.krylov.space.dimension) {
            Some(Stop::Budget)
        } else if pending == 0 {
            Some(Stop::Exact)
        } else if self.has_converged(ritz, answer, accuracy.target()) {
            Some(accuracy.reached())
        } else {
            (self.products + pending > self.options.max_products).then_some(Stop::Budget)
        }
    }

    /// Small residuals show that the values are eigenvalues, but not that they are the wanted ones:
    /// in a large space, the start is already close to an eigenvector of any large cluster.
    fn has_converged(&self, ritz: &Ritz, answer: &[usize], slack: f64) -> bool {
        let Some(&best) = answer.first() else { return false };
        let frontiers = self.target.frontiers(&ritz.values, best, self.radius, slack);
        answer.iter().all(|&index| ritz.residual(index) <= slack)
            && frontiers.into_iter().all(|t| self.krylov.rules_out(ritz, t))
    }
}

impl<V: Vector> Iteration<V> for Lanczos<V> {
    fn request(&self) -> &[V] {
        self.krylov.pending()
    }

    fn advance(&mut self, products: Vec<V>) -> Result<Option<Eigenpairs<V>>> {
        self.products += products.len();
        self.krylov.extend(products)?;
        let (ritz, rotation) = self.krylov.ritz()?;
        self.radius = ritz.values.iter().fold(self.radius, |radius, value| radius.max(value.abs()));
        let rounding = self.krylov.space.rounding() * self.radius;
        let Selection { ranking, answer, scale } = self.target.select(&ritz.values, self.radius, rounding);
        let accuracy = Accuracy { requested: self.options.tolerance * scale, rounding };

        if let Some(stop) = self.stop(&ritz, &answer, accuracy) {
            let pair = |index: usize| {
                let vector =
                    self.options.vectors.then(|| self.krylov.ritz_vector(&rotation, index)).transpose()?;
                Ok(Eigenpair {
                    value: ritz.values[index],
                    residual: accuracy.reported(ritz.residual(index)),
                    vector,
                })
            };
            let pairs = answer.into_iter().map(pair).collect::<Result<_>>()?;
            return Ok(Some(Eigenpairs { pairs, products: self.products, stop }));
        }
        if self.krylov.next_size() > self.basis_size {
            // Half of the spare room goes to the runners-up, which then stop slowing the rest.
            let room = self.basis_size - 2 * self.krylov.pending().len();
            self.krylov.restart(ritz, &rotation, &ranking[..self.target.kept().midpoint(room)])?;
        }
        Ok(None)
    }
}
