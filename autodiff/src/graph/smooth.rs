//! Building smooth activations and normalisations.

use super::builder::refusal;
use super::{Affine, Constant, GraphBuilder, Node, Operation, Smooth, Wiring};
use crate::{Error, Geometry, Result, Shape, Tensor, tensors};

impl GraphBuilder {
    /// The exact GELU, x·Φ(x).
    pub fn gelu(&mut self, x: Node) -> Result<Node> {
        self.smooth(x, Smooth::Gelu)
    }

    /// tanh x.
    pub fn tanh(&mut self, x: Node) -> Result<Node> {
        self.smooth(x, Smooth::Tanh)
    }

    /// x / (1 + e⁻ˣ).
    pub fn silu(&mut self, x: Node) -> Result<Node> {
        self.smooth(x, Smooth::Silu)
    }

    /// Layer norm over the channels of each pixel or token, with parameters `name.weight` and `name.bias`.
    pub fn layer_norm(&mut self, name: &str, x: Node, epsilon: f64) -> Result<Node> {
        if !(epsilon as f32).is_normal() || epsilon < 0.0 {
            return Err(refusal(name, format!("its epsilon is {epsilon}, but must be positive")));
        }
        let normalised = self.smooth(x, Smooth::Normalise { epsilon })?;
        self.scale(name, normalised, None)
    }

    /// Batch norm as PyTorch evaluates it. The running mean and variance are frozen, while `name.weight` and
    /// `name.bias` are parameters.
    pub fn batch_norm(
        &mut self,
        name: &str,
        x: Node,
        [mean, variance]: [&Tensor; 2],
        epsilon: f64,
    ) -> Result<Node> {
        let shape = self.shape(x)?;
        Error::check_dimensions(&format!("{name}'s mean"), &[shape.channels], mean.dims())?;
        Error::check_dimensions(&format!("{name}'s variance"), &[shape.channels], variance.dims())?;
        let factors: Vec<f64> =
            tensors::to_host(variance)?.iter().map(|v| (v + epsilon).sqrt().recip()).collect();
        let biases = tensors::to_host(mean)?.into_iter().zip(&factors).map(|(mean, factor)| -mean * factor);
        let values: Vec<f64> = factors.iter().copied().chain(biases).collect();
        if !values.iter().all(|value| value.is_finite()) {
            return Err(refusal(
                name,
                "its mean must be finite, and its variance plus epsilon positive".into(),
            ));
        }
        let frozen = self.add_constant(name, Wiring::Scale, scale_geometry(shape), values);
        self.scale(name, x, Some(frozen))
    }

    /// Adds weights that are not trained, and returns their index.
    pub(super) fn add_constant(
        &mut self,
        name: &str,
        wiring: Wiring,
        geometry: Geometry,
        values: Vec<f64>,
    ) -> usize {
        let weights = geometry.input.channels * geometry.output.channels;
        let layer =
            Affine { name: name.into(), wiring, geometry, weight: 0..weights, bias: weights..values.len() };
        self.graph.constants.push(Constant { layer, values: values.into() });
        self.graph.constants.len() - 1
    }

    pub(super) fn smooth(&mut self, x: Node, function: Smooth) -> Result<Node> {
        self.apply(x, Operation::Smooth(function), self.shape(x)?)
    }

    fn scale(&mut self, name: &str, x: Node, frozen: Option<usize>) -> Result<Node> {
        let shape = self.shape(x)?;
        let layer = self.add_layer(name, Wiring::Scale, scale_geometry(shape), vec![shape.channels], true)?;
        self.apply(x, Operation::Scale { layer, frozen }, shape)
    }
}

fn scale_geometry(shape: Shape) -> Geometry {
    Geometry::pointwise(Shape { channels: 1, ..shape }, shape.channels)
}
