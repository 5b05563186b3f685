//! Linear systems, by conjugate gradients.

use serde::{Deserialize, Serialize};

use crate::audit::{Audited, Products};
use crate::error::{Error, Result, finite, require_size};
use crate::operator::SymmetricOperator;
use crate::options::IterationOptions;
use crate::stop::{Accuracy, Stop};
use crate::vector::{Vector, norm};

/// An approximate solution x of A·x = b. It can be serialised when its vector can.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Solution<V> {
    /// x.
    pub vector: V,
    /// ‖b − Ax‖, or the rounding level of the product Ax if that is more.
    pub residual: f64,
    /// The products taken.
    pub products: usize,
    /// Why the iteration stopped.
    pub stop: Stop,
}

/// Solves A·x = b for a positive definite A, until ‖b − Ax‖ ≤ tolerance · ‖b‖.
///
/// Of the options, only the tolerance and the budget apply. Damp a singular A with
/// [`Shifted`](crate::Shifted).
pub fn conjugate_gradients<O: SymmetricOperator>(
    operator: O,
    right_side: &O::Vector,
    options: &IterationOptions,
) -> Result<Solution<O::Vector>> {
    options.validate()?;
    let mut operator = Audited::new(operator)?;
    require_size("the dimension of the right side", operator.space.dimension, right_side.dimension())?;
    let right_norm = finite("the norm of the right side", norm(right_side)?)?;
    let (mut solution, mut rest) = (right_side.scaled(0.0)?, right_side.scaled(1.0)?);
    let (mut direction, mut residual) = (right_side.scaled(1.0)?, right_norm);
    loop {
        let products = operator.ledger.products;
        let rounding = operator.space.rounding() * operator.ledger.gain * norm(&solution)?;
        let accuracy = Accuracy { requested: options.tolerance * right_norm, rounding };
        let reached = residual <= accuracy.target();
        if reached || products == options.max_products {
            let stop = if reached { accuracy.reached() } else { Stop::Budget };
            return Ok(Solution { vector: solution, residual: accuracy.reported(residual), products, stop });
        }

        // The directions shrink with the residual; the operator sees unit vectors, which cannot underflow.
        let length = norm(&direction)?;
        let unit = direction.scaled(length.recip())?;
        let product = operator.apply_one(&unit)?;
        let curvature = unit.dot(&product)?;
        if curvature <= 0.0 {
            return Err(Error::NotPositiveDefinite { curvature });
        }
        let step = residual / length * residual / curvature;
        solution.add_scaled(step, &unit)?;
        rest.add_scaled(-step, &product)?;
        let before = std::mem::replace(&mut residual, norm(&rest)?);
        direction = direction.scaled((residual / before).powi(2))?;
        direction.add_scaled(1.0, &rest)?;
    }
}
