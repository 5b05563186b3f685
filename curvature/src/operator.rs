//! Curvature matrices as operators over a whole data set.
//!
//! With Jₙ = ∂f/∂θ at sample n, and gₙ its loss's gradient, all but the Hessian have the form
//! mean Jₙᵀ·Mₙ·Jₙ. A product is then one tangent and one pullback, and no gₙ is ever stored.

use lip_autodiff::{Affine, Pass, tensors};
use lip_estimators::{BoxError, RunningMean, Space, SymmetricOperator};
use serde::{Deserialize, Serialize};

use crate::samples::sampling_error;
use crate::{Error, Examples, FlatVector, Loss, Network, Result, Tensor};

/// The parts into which the examples are split to estimate a sampling error.
const FOLDS: usize = 32;

/// A matrix in parameter space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Matrix {
    /// H = ∇²θ of the mean loss.
    Hessian,
    /// G = mean Jₙᵀ (∂²ℓₙ/∂f²) Jₙ.
    GaussNewton,
    /// mean gₙgₙᵀ.
    EmpiricalFisher,
    /// Σ = mean (gₙ − ḡ)(gₙ − ḡ)ᵀ. A batch of B out of N has the covariance Σ·(N − B)/(B(N − 1)).
    GradientNoise,
}

/// One of those matrices for a network and its examples. Memory does not grow with the examples.
#[derive(Clone, Debug)]
pub struct Curvature<'a> {
    pub(crate) network: &'a Network,
    pub(crate) examples: Examples,
    pub(crate) loss: Loss,
    pub(crate) matrix: Matrix,
    /// The layers whose block this is, in the order of the flat vector.
    pub(crate) layers: Vec<&'a Affine>,
    /// ḡ, for the gradient noise.
    pub(crate) centre: Option<Tensor>,
}

impl<'a> Curvature<'a> {
    /// The matrix on all parameters.
    pub fn new(network: &'a Network, examples: &Examples, loss: Loss, matrix: Matrix) -> Result<Self> {
        network.graph().check_examples(examples, loss)?;
        let examples = examples.like(network.parameters())?;
        let centre =
            (matrix == Matrix::GradientNoise).then(|| network.gradient(&examples, loss)).transpose()?;
        let layers = network.graph().layers().iter().collect();
        Ok(Self { network, examples, loss, matrix, layers, centre: centre.map(|gradient| gradient.vector) })
    }

    /// Its diagonal block on the named layers. Vectors then hold those layers' parameters, in the graph's order.
    pub fn on_layers(mut self, names: &[impl AsRef<str>]) -> Result<Self> {
        Error::require(!names.is_empty(), "the number of layers", 0.0, "at least 1")?;
        let layers = names.iter().map(|name| self.network.graph().layer(name.as_ref()));
        self.layers = layers.collect::<Result<_, _>>()?;
        self.layers.sort_by_key(|layer| layer.weight.start);
        self.layers.dedup();
        Ok(self)
    }

    /// The number of rows.
    pub fn dimension(&self) -> usize {
        self.layers.iter().map(|layer| layer.range().len()).sum()
    }

    /// The matrix times `vector`.
    pub fn product(&self, vector: &Tensor) -> Result<Tensor> {
        self.restrict(&self.full_product(&self.embed(vector)?)?)
    }

    /// The sampling error of vᵀAv, if the examples were drawn at random from a `population` of that many.
    ///
    /// For a unit eigenvector v this is its eigenvalue's error to first order. It leaves out that a subset's
    /// extreme eigenvalues also lie further out on average. It costs about one product.
    pub fn sampling_error(&self, vector: &Tensor, population: usize) -> Result<f64> {
        let count = self.examples.count();
        if count >= population {
            return Ok(0.0);
        }
        let (direction, folds) = (self.embed(vector)?, FOLDS.min(count));
        let quadratic_forms = (0..folds).map(|fold| {
            let examples = self.examples.select(&(fold..count).step_by(folds).collect::<Vec<_>>())?;
            Self { examples, ..self.clone() }.quadratic_form(&direction)
        });
        Ok(sampling_error(quadratic_forms.collect::<Result<RunningMean>>()?, count, population))
    }

    /// vᵀAv on a part of the examples. The noise stays centred on the mean gradient of them all.
    fn quadratic_form(&self, direction: &Tensor) -> Result<f64> {
        let along = |vector: &Tensor| tensors::dot(vector, direction);
        let form = along(&self.full_product(direction)?)?;
        let Some(centre) = &self.centre else { return Ok(form) };
        // With sₙ = gₙ·v and m = ḡ·v, the product gives mean sₙ(sₙ − m). A part's mean (sₙ − m)² differs from that.
        let (whole, own) =
            (along(centre)?, along(&self.network.gradient(&self.examples, self.loss)?.vector)?);
        Ok(form - whole * (own - whole))
    }

    fn full_product(&self, direction: &Tensor) -> Result<Tensor> {
        let Self { network, examples, loss, .. } = self;
        if self.matrix == Matrix::Hessian {
            return Ok(network.hessian_product(examples, *loss, direction)?);
        }
        // Σv = mean gₙ·(gₙ·v − ḡ·v), since the weights sum to zero.
        let offset = self.centre.as_ref().map_or(Ok(0.0), |centre| tensors::dot(centre, direction))?;
        let middle = |sample: usize, logits: &[f64], tangent: &[f64]| {
            if self.matrix == Matrix::GaussNewton {
                return loss.curvature(logits, tangent);
            }
            let gradient = loss.gradient(logits, examples.target(sample));
            let weight = gradient.iter().zip(tangent).map(|(g, t)| g * t).sum::<f64>() - offset;
            gradient.into_iter().map(|g| g * weight).collect()
        };
        Ok(network.sum(Pass::over(examples.inputs()).along(direction), |group| {
            let tangents = group.tangent()?;
            let mut tangents = tangents.chunks(group.classes());
            let cotangents =
                group.map_rows(|sample, logits| middle(sample, logits, tangents.next().unwrap_or(&[])));
            group.accumulate_pullback(&self.averaged(cotangents))
        })?)
    }

    /// (H − G)·vector: the part of a Hessian product that comes from the network's own curvature.
    pub(crate) fn residual_product(&self, vector: &Tensor) -> Result<Tensor> {
        let Self { network, examples, loss, .. } = self;
        let sum = network.sum(Pass::over(examples.inputs()).along(&self.embed(vector)?), |group| {
            let cotangents = group.map_rows(|sample, logits| loss.gradient(logits, examples.target(sample)));
            group.accumulate_second_order(&self.averaged(cotangents), &|logits, _| vec![0.0; logits.len()])
        })?;
        self.restrict(&sum)
    }

    /// Dividing the cotangents spares a pass over a vector of the parameters' size.
    fn averaged(&self, cotangents: Vec<f64>) -> Vec<f64> {
        cotangents.into_iter().map(|value| value / self.examples.count() as f64).collect()
    }

    fn is_whole(&self) -> bool {
        self.layers.len() == self.network.graph().layers().len()
    }

    /// `vector` as a full flat vector, with zeros in the other layers.
    fn embed(&self, vector: &Tensor) -> Result<Tensor> {
        if vector.dims() != [self.dimension()] {
            let (expected, found) = (vec![self.dimension()], vector.dims().into());
            return Err(lip_autodiff::Error::Dimensions { what: "the vector".into(), expected, found }.into());
        }
        let vector = tensors::like(vector, self.network.parameters())?;
        if self.is_whole() {
            return Ok(vector);
        }
        let (full, mut start) = (self.network.parameters().zeros_like()?, 0);
        for range in self.layers.iter().map(|layer| layer.range()) {
            full.slice_set(&vector.narrow(0, start, range.len())?, 0, range.start)?;
            start += range.len();
        }
        Ok(full)
    }

    fn restrict(&self, full: &Tensor) -> Result<Tensor> {
        Ok(if self.is_whole() { full.clone() } else { Tensor::cat(&self.by_layer(full)?, 0)? })
    }

    /// The parts of a full flat vector that belong to the block's layers.
    pub(crate) fn by_layer(&self, full: &Tensor) -> Result<Vec<Tensor>> {
        self.layers.iter().map(|layer| Ok(full.narrow(0, layer.weight.start, layer.range().len())?)).collect()
    }
}

impl SymmetricOperator for Curvature<'_> {
    type Vector = FlatVector;

    fn space(&self) -> Space<FlatVector> {
        FlatVector::space(self.dimension(), self.network.parameters())
    }

    fn apply(&mut self, block: &[FlatVector]) -> Result<Vec<FlatVector>, BoxError> {
        block.iter().map(|vector| Ok(FlatVector(self.product(&vector.0)?))).collect()
    }
}
