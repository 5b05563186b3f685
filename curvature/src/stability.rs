//! The linear stability of SGD at the network's parameters: the paper's Proposition 3 and its Eq. 12.

use lip_autodiff::tensors::scale_and_add;
use lip_estimators::{IterationOptions, Stop, SymmetricOperator, Which, from_fn, lanczos};
use serde::{Deserialize, Serialize};

use crate::{
    Check, Curvature, Error, Examples, FlatVector, Loss, Matrix, Network, Result, Statement, Tensor,
};

/// The SGD whose stability is in question.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dynamics {
    /// η.
    pub rate: f64,
    /// μ.
    pub momentum: f64,
    /// B.
    pub batch_size: usize,
    /// N: the size of the training set.
    pub samples: usize,
}

impl Dynamics {
    /// (N − B)/(B(N − 1)): the covariance of a batch's mean, relative to one sample's.
    pub fn batch_variance(&self) -> f64 {
        let (count, batch) = (self.samples as f64, self.batch_size as f64);
        if count <= batch { 0.0 } else { (count - batch) / (batch * (count - 1.0)) }
    }
}

/// Proposition 3 and its necessary conditions.
///
/// The sharpness is that of all `examples`. Σ_H needs two Hessian products for each sample at every
/// Lanczos step, so the two statements with it take both H and Σ_H from the `subset` of their indices.
pub fn check_stability(
    network: &Network,
    examples: &Examples,
    subset: &[usize],
    loss: Loss,
    dynamics: &Dynamics,
    options: &IterationOptions,
) -> Result<Vec<Check>> {
    let Dynamics { rate, momentum, batch_size, .. } = *dynamics;
    Error::require(rate > 0.0, "the learning rate", rate, "positive")?;
    Error::require(batch_size > 0, "the batch size", 0.0, "at least 1")?;
    let variance = dynamics.batch_variance();
    let hessian = Curvature::new(network, examples, loss, Matrix::Hessian)?;
    let samples = subset.iter().map(|&sample| examples.select(&[sample])).collect::<Result<Vec<_>, _>>()?;
    let subset = examples.select(subset)?;

    let largest = |product: &dyn Fn(&Tensor) -> Result<Tensor>| {
        let operator = from_fn(hessian.space(), |block: &[FlatVector]| {
            block.iter().map(|v| Ok(FlatVector(product(&v.0)?))).collect()
        });
        let found = lanczos(operator, Which::Largest(1), options)?;
        let value = found.pairs.iter().fold(f64::NEG_INFINITY, |largest, pair| pair.value.max(largest));
        Ok::<_, Error>((value, found.stop != Stop::Budget))
    };
    // a·H + b·H² + c·mean Hₙ².
    let polynomial = |[a, b, c]: [f64; 3], vector: &Tensor| {
        let mut sum = network.hessian_product(&subset, loss, vector)?;
        let squared = network.hessian_product(&subset, loss, &sum)?;
        scale_and_add(&mut sum, a, b, &squared)?;
        for sample in &samples {
            let once = network.hessian_product(sample, loss, vector)?;
            scale_and_add(
                &mut sum,
                1.0,
                c / samples.len() as f64,
                &network.hessian_product(sample, loss, &once)?,
            )?;
        }
        Ok(sum)
    };

    let sharpness = largest(&|vector| hessian.product(vector))?;
    let spread = largest(&|vector| polynomial([0.0, -1.0, 1.0], vector))?;
    // The identity is added afterwards: beside it, float32 would lose the rest.
    let coefficients = [-2.0 * rate, rate * rate * (1.0 - variance), rate * rate * variance];
    let growth = largest(&|vector| polynomial(coefficients, vector))?;
    let check =
        |statement, (left, converged), right| Check { converged, ..Check::new(statement, left, right) };
    Ok(vec![
        check(Statement::Proposition3, (1.0 + growth.0, growth.1), 1.0),
        check(Statement::Sharpness, sharpness, 2.0 / rate),
        check(Statement::SharpnessWithMomentum, sharpness, 2.0 * (1.0 + momentum) / rate),
        check(Statement::NonUniformity, (spread.0.max(0.0).sqrt(), spread.1), variance.sqrt().recip() / rate),
    ])
}
