//! The paper's inequalities between input and parameter gradients, evaluated on a network.
//!
//! They are proved for dense layers. A convolution reuses each weight at many pixels, and can break them.

use lip_autodiff::{Group, Pass, Wiring};
use serde::{Deserialize, Serialize};

use crate::jacobian::{one_hot, squared_norms};
use crate::{
    BoundOptions, Curvature, Error, Examples, Loss, Matrix, Network, PerSample, Result, TraceMethod,
};

/// A claim that a left side is at most a right side.
///
/// Below, c = min ‖x‖² / ‖W‖₂² for a layer's inputs x and weights W: the first layer's, unless said otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Statement {
    /// c·E‖∂f/∂x‖₂² ≤ E‖∂f/∂θ‖²_F.
    Theorem1,
    /// The same at one layer, with that layer's input and only its own weights (Eq. 15).
    Theorem1AtLayer,
    /// c·E‖∂ℓ/∂x‖² ≤ E‖∂ℓ/∂θ‖².
    Corollary1,
    /// c·E‖∂ℓ/∂x‖² ≤ 2·max ℓ·tr H, for the squared loss only.
    Theorem2,
    /// c·E‖∂ℓ/∂x‖² ≤ tr Σ + ‖ḡ‖².
    Corollary2,
    /// λmax((I − ηH)² + η²·(N − B)/(B(N − 1))·Σ_H) ≤ 1, with Σ_H = mean Hₙ² − H²: linear stability.
    Proposition3,
    /// λmax(H) ≤ 2/η.
    Sharpness,
    /// λmax(H) ≤ 2(1 + μ)/η.
    SharpnessWithMomentum,
    /// √λmax(Σ_H) ≤ √(B(N − 1)/(N − B)) / η.
    NonUniformity,
}

/// Both sides of a statement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// Which statement.
    pub statement: Statement,
    /// The layer, for [`Statement::Theorem1AtLayer`].
    pub layer: Option<String>,
    /// The side that should be smaller.
    pub left: f64,
    /// The side that should be larger.
    pub right: f64,
    /// False if an iteration for the left side ran out of products. That side is then too small.
    pub converged: bool,
}

impl Check {
    pub(crate) fn new(statement: Statement, left: f64, right: f64) -> Self {
        Self { statement, layer: None, left, right, converged: true }
    }

    /// left / right, which is at most 1 where the statement holds. 0/0 counts as 0.
    pub fn ratio(&self) -> f64 {
        if self.left == 0.0 { 0.0 } else { self.left / self.right }
    }
}

/// What Theorem 1 needs of one layer at one sample, all squared.
#[derive(Clone, Copy, Default)]
struct LayerTerms {
    input: f64,
    input_jacobian: f64,
    weight_jacobian: f64,
    bias_jacobian: f64,
}

/// Theorem 1 (whole, and at each layer), Corollaries 1 and 2 and, for the squared loss on a piecewise
/// linear network, Theorem 2.
pub fn check_gradient_bounds(network: &Network, examples: &Examples, loss: Loss) -> Result<Vec<Check>> {
    let graph = network.graph();
    graph.check_examples(examples, loss)?;
    if let Some(layer) = graph.layers().iter().find(|layer| layer.wiring != Wiring::Convolution) {
        return Err(Error::NotConvolution(layer.name.clone()));
    }
    let terms = network.run(Pass::over(examples.inputs()), |group| layer_terms(network, group))?.values;
    let mean = |part: &dyn Fn(&[LayerTerms]) -> f64| {
        Ok::<_, Error>(PerSample::new("a Jacobian", terms.iter().map(|terms| part(terms)).collect())?.mean())
    };
    let norms = crate::layer_norms(network, &BoundOptions::default())?;
    // The lower end makes the left side larger, so a statement that holds here holds with the exact norm.
    let factor = |layer: usize| {
        let smallest = terms.iter().map(|terms| terms[layer].input).fold(f64::INFINITY, f64::min);
        if norms[layer].lower > 0.0 { smallest / norms[layer].lower.powi(2) } else { 0.0 }
    };

    let by_parameters =
        mean(&|terms| terms.iter().map(|layer| layer.weight_jacobian + layer.bias_jacobian).sum())?;
    let mut checks = vec![Check::new(
        Statement::Theorem1,
        factor(0) * mean(&|terms| terms[0].input_jacobian)?,
        by_parameters,
    )];
    for (index, layer) in graph.layers().iter().enumerate() {
        let (left, right) =
            (mean(&|terms| terms[index].input_jacobian)?, mean(&|terms| terms[index].weight_jacobian)?);
        checks.push(Check {
            layer: Some(layer.name.clone()),
            ..Check::new(Statement::Theorem1AtLayer, factor(index) * left, right)
        });
    }

    let left = factor(0) * crate::loss_jacobian(network, examples, loss)?.root_mean_square().powi(2);
    let trace = |matrix| {
        Ok::<_, Error>(
            Curvature::new(network, examples, loss, matrix)?.trace(TraceMethod::Exact, 0)?.total.value,
        )
    };
    checks.push(Check::new(Statement::Corollary1, left, trace(Matrix::EmpiricalFisher)?));
    if loss == Loss::Squared && graph.is_piecewise_linear() {
        let worst = crate::scores(network, examples, loss)?.loss.max();
        checks.push(Check::new(Statement::Theorem2, left, 2.0 * worst * trace(Matrix::Hessian)?));
    }
    let mean_gradient = network.gradient(examples, loss)?.vector;
    let right = trace(Matrix::GradientNoise)? + lip_autodiff::tensors::dot(&mean_gradient, &mean_gradient)?;
    checks.push(Check::new(Statement::Corollary2, left, right));
    Ok(checks)
}

fn layer_terms(network: &Network, group: &mut dyn Group) -> Result<Vec<Vec<LayerTerms>>> {
    let (layers, parameters, classes) =
        (network.graph().layers(), network.graph().parameters(), group.classes());
    let mut terms = vec![vec![LayerTerms::default(); layers.len()]; group.samples().len()];
    for layer in 0..layers.len() {
        let found = group.layer_input_norms(layer)?.into_iter().zip(squared_norms(group, Some(layer))?);
        for (terms, (input, input_jacobian)) in terms.iter_mut().zip(found) {
            terms[layer] = LayerTerms { input, input_jacobian, ..LayerTerms::default() };
        }
    }
    for class in 0..classes {
        let norms = group.gradient_norms(&group.map_rows(|_, _| one_hot(class, classes)))?;
        for (terms, norms) in terms.iter_mut().zip(norms.chunks(parameters.len())) {
            let mut norms = norms.iter();
            for (terms, layer) in terms.iter_mut().zip(layers) {
                terms.weight_jacobian += norms.by_ref().take(1).sum::<f64>();
                terms.bias_jacobian += norms.by_ref().take(layer.bias.len().min(1)).sum::<f64>();
            }
        }
    }
    Ok(terms)
}
