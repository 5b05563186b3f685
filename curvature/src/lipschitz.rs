//! Sensitivity to the input: ‖∂f/∂x‖₂ and ‖∂ℓ/∂x‖₂ at each sample.
//!
//! ‖J‖₂² is the largest eigenvalue of the K×K matrix JJᵀ, so no method works in input space.

use lip_autodiff::{Group, Pass};
use lip_estimators::{IterationOptions, Method, Space, largest_in_lockstep};
use nalgebra::DVector;
use serde::{Deserialize, Serialize};

use crate::jacobian::{check_jacobian_size, squared_norms};
use crate::vector::epsilon;
use crate::{Error, Examples, Loss, Network, PerSample, Result, Tensor};

/// How each Jacobian's norm is found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LipschitzMethod {
    /// `Exact` for up to 24 classes, and `GolubKahan` for more.
    #[default]
    Auto,
    /// JJᵀ from one pullback for each class.
    Exact,
    /// Matrix-free, with a pullback and a tangent for each step.
    GolubKahan,
    /// The paper's power method (its Eq. 9), which needs more of those steps.
    Power,
}

impl LipschitzMethod {
    /// An iteration takes about eight steps of two passes each, so forming JJᵀ is cheaper up to about here.
    pub const MOST_CLASSES_FOR_EXACT: usize = 24;
}

/// The options of [`lipschitz_with`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LipschitzOptions {
    /// The method.
    pub method: LipschitzMethod,
    /// An iteration stops at this residual relative to ‖J‖². The norm's own error is nearer its square.
    pub tolerance: f64,
    /// The most steps for one sample.
    pub max_steps: usize,
    /// Fixes the iterations' start.
    pub seed: u64,
}

impl Default for LipschitzOptions {
    fn default() -> Self {
        Self { method: LipschitzMethod::Auto, tolerance: 2e-3, max_steps: 1000, seed: 0 }
    }
}

/// Each sample's Jacobian norm, and how well it is known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lipschitz {
    /// ‖∂f/∂x‖₂.
    pub norms: PerSample,
    /// The largest residual among the samples, relative to ‖J‖². It is 0 for the exact method.
    pub residual: f64,
    /// Whether every sample met the tolerance.
    pub converged: bool,
}

/// ‖∂f/∂x‖₂ at each of the N×C×H×W `inputs`. The paper's empirical Lipschitz constant is their
/// [root mean square](PerSample::root_mean_square).
pub fn lipschitz(network: &Network, inputs: &Tensor) -> Result<PerSample> {
    Ok(lipschitz_with(network, inputs, &LipschitzOptions::default())?.norms)
}

/// [`lipschitz`] by a chosen method, with its residual.
pub fn lipschitz_with(network: &Network, inputs: &Tensor, options: &LipschitzOptions) -> Result<Lipschitz> {
    Examples::check_inputs(inputs)?;
    let classes = network.graph().output_count();
    let method = match options.method {
        LipschitzMethod::Auto if classes <= LipschitzMethod::MOST_CLASSES_FOR_EXACT => None,
        // A large network's group holds 16 samples' Jacobians.
        LipschitzMethod::Exact => {
            check_jacobian_size(16 * classes * network.graph().input_shape().size()).map(|()| None)?
        }
        LipschitzMethod::Auto | LipschitzMethod::GolubKahan => Some(Method::Lanczos),
        LipschitzMethod::Power => Some(Method::Power),
    };
    let space = Space::host(classes).with_epsilon(epsilon(network.parameters().dtype()));
    let LipschitzOptions { tolerance, max_steps: max_products, seed, .. } = *options;
    let iteration = IterationOptions { tolerance, max_products, seed, ..Default::default() };
    let found = network.run(Pass::over(inputs), |group| {
        check_outputs(group)?;
        let Some(method) = method else {
            return Ok::<_, Error>(
                squared_norms(group, None)?.into_iter().map(|value| (value, 0.0, true)).collect(),
            );
        };
        let found = largest_in_lockstep(
            group.samples().len(),
            &space,
            method,
            &iteration,
            |vectors: &[DVector<f64>]| {
                let products = group.gram_product(&vectors.iter().flatten().copied().collect::<Vec<_>>())?;
                Ok(products.chunks(classes).map(DVector::from_column_slice).collect())
            },
        )?;
        Ok(found
            .into_iter()
            .map(|top| (top.pair.value.max(0.0), top.pair.residual, top.stop.is_converged()))
            .collect())
    })?;
    let relative =
        found.values.iter().filter(|(value, ..)| *value > 0.0).map(|(value, residual, _)| residual / value);
    Ok(Lipschitz {
        norms: PerSample::new("the Jacobian", found.values.iter().map(|(value, ..)| value.sqrt()).collect())?,
        residual: relative.fold(0.0, f64::max),
        converged: found.values.iter().all(|&(.., converged)| converged),
    })
}

/// ‖∂ℓₙ/∂x‖₂ at each example. The paper reports their root mean square.
pub fn loss_jacobian(network: &Network, examples: &Examples, loss: Loss) -> Result<PerSample> {
    network.graph().check_examples(examples, loss)?;
    let squares = network.run(Pass::over(examples.inputs()), |group| {
        let cotangents = group.map_rows(|sample, logits| loss.gradient(logits, examples.target(sample)));
        group.input_gram(&[cotangents], None)
    })?;
    PerSample::new("the loss's Jacobian", squares.values.into_iter().map(f64::sqrt).collect())
}

/// A Jacobian can be finite where the logits are not, and would then mean nothing.
fn check_outputs(group: &dyn Group) -> Result<()> {
    match group.outputs().iter().position(|logit| !logit.is_finite()) {
        Some(at) => Err(Error::NonFiniteSample {
            quantity: "the output",
            sample: group.samples()[at / group.classes()],
        }),
        None => Ok(()),
    }
}
