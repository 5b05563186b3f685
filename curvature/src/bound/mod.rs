//! A true upper bound on the Lipschitz constant over all inputs (the paper's Eq. 3).
//!
//! A convolution's norm is that of the zero-padded operator at its real input size. Iteration only
//! approaches it from below, so each layer gets a bracket, and the bound uses the upper ends.

mod circular;
mod exact;
mod iterated;

use lip_autodiff::{Affine, Geometry, Operation, Smooth, Wiring, tensors};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Error, Graph, Network, Result};

/// The options of [`upper_bound`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoundOptions {
    /// A convolution whose input or output has at most this many values gets its exact norm. Others get the
    /// circular bound, which is tight on real images but up to three times too large on tiny ones.
    pub exact_limit: usize,
    /// The most Lanczos steps for the lower end of a bracket.
    pub steps: usize,
    /// Fixes Lanczos' start.
    pub seed: u64,
}

impl Default for BoundOptions {
    fn default() -> Self {
        Self { exact_limit: 1024, steps: 60, seed: 0 }
    }
}

/// A bracket around one layer's operator norm. Its ends are equal where the norm is exact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerNorm {
    /// The layer's name.
    pub layer: String,
    /// The norm is at least this.
    pub lower: f64,
    /// The norm is at most this.
    pub upper: f64,
}

/// The bound and what it is made of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpperBound {
    /// No input has a larger Jacobian norm.
    pub value: f64,
    /// The same composition of the brackets' lower ends: exact layer norms could improve `value` only to this.
    pub from_lower_ends: f64,
    /// The paper's plain product of all layers' norms. It leaves out pooling, and is no bound for a ResNet.
    pub product: f64,
    /// Each layer's bracket.
    pub layers: Vec<LayerNorm>,
}

/// Composes the layers' norms along the graph: they multiply along a path, and add where paths join.
pub fn upper_bound(network: &Network, options: &BoundOptions) -> Result<UpperBound> {
    // Refuses attention before any norm is computed.
    compose(network.graph(), |_| 1.0)?;
    let layers = layer_norms(network, options)?;
    Ok(UpperBound {
        value: compose(network.graph(), |layer| layers[layer].upper)?,
        from_lower_ends: compose(network.graph(), |layer| layers[layer].lower)?,
        product: layers.iter().map(|layer| layer.upper).product(),
        layers,
    })
}

/// The bracket of each layer with weights. A batch norm's includes its frozen statistics, and a table, which
/// only adds a constant, has the norm 1.
pub fn layer_norms(network: &Network, options: &BoundOptions) -> Result<Vec<LayerNorm>> {
    if network.graph().takes_tokens() {
        return Err(lip_autodiff::Error::IntegerInputs.into());
    }
    let parameters = tensors::to_host(network.parameters())?;
    let bracket = |(index, layer): (usize, &Affine)| {
        let (weights, geometry) = (&parameters[layer.weight.clone()], layer.geometry);
        if weights.iter().any(|weight| !weight.is_finite()) {
            return Err(Error::NonFiniteWeights(layer.name.clone()));
        }
        let is_small = geometry.input.size().min(geometry.output.size()) <= options.exact_limit;
        let known = match layer.wiring {
            Wiring::Table => Some(1.0),
            Wiring::Scale => Some(largest_factor(network.graph(), index, weights)),
            // With a single output pixel the operator is no larger than its weights.
            Wiring::Convolution => {
                (is_small || geometry.output.pixels() == 1).then(|| exact::norm(geometry, weights))
            }
        };
        if let Some(norm) = known {
            return Ok(LayerNorm { layer: layer.name.clone(), lower: norm, upper: norm });
        }
        let upper = circular::norm(geometry, weights);
        let lower = iterated::norm(geometry, weights, network.parameters(), options)?;
        Ok(LayerNorm { layer: layer.name.clone(), lower: lower.min(upper), upper })
    };
    network.graph().layers().par_iter().enumerate().map(bracket).collect()
}

/// max |γ·s| over the channels of a normalisation, where s is its frozen factor if it has one.
fn largest_factor(graph: &Graph, index: usize, gammas: &[f64]) -> f64 {
    let frozen = graph.terms().find_map(|term| match term.operation {
        Operation::Scale { layer, frozen } if layer == index => Some(&graph.constants()[frozen?].values),
        _ => None,
    });
    let factors =
        gammas.iter().enumerate().map(|(at, gamma)| gamma * frozen.map_or(1.0, |frozen| frozen[at]));
    factors.fold(0.0, |largest, factor| factor.abs().max(largest))
}

fn compose(graph: &Graph, layer_norm: impl Fn(usize) -> f64) -> Result<f64> {
    let mut bounds = vec![1.0];
    for stage in &graph.stages()[1..] {
        let terms = stage.terms.iter().map(|term| {
            let norm = match term.operation {
                Operation::Affine(layer) | Operation::Scale { layer, .. } => layer_norm(layer),
                Operation::Lookup { .. } => 0.0,
                Operation::Shift { factor, .. } => factor.abs(),
                // The largest slopes, rounded up.
                Operation::Smooth(Smooth::Gelu) => 1.13,
                Operation::Smooth(Smooth::Silu) => 1.1,
                Operation::Smooth(Smooth::Tanh) => 1.0,
                Operation::Smooth(Smooth::Normalise { epsilon }) => epsilon.sqrt().recip(),
                Operation::Smooth(Smooth::Softmax { .. } | Smooth::TokenScores { .. })
                | Operation::Scores { .. }
                | Operation::Mix { .. } => return Err(Error::Unbounded),
                // ‖A‖₂² ≤ ‖A‖₁·‖A‖∞, and each row sums to at most 1.
                Operation::Average(geometry) => (overlap(geometry) / geometry.window.taps() as f64).sqrt(),
                Operation::Max(geometry) => overlap(geometry).sqrt(),
            };
            Ok(norm * bounds[term.input])
        });
        bounds.push(terms.sum::<Result<f64>>()?);
    }
    Ok(bounds[bounds.len() - 1])
}

/// The most windows that share a pixel.
fn overlap(geometry: Geometry) -> f64 {
    let mut windows = vec![0.0; geometry.input.pixels()];
    geometry.links().for_each(|link| windows[link.input] += 1.0);
    windows.into_iter().fold(0.0, f64::max)
}

/// The weights at one tap: output channels by input channels.
fn tap_matrix(geometry: Geometry, weights: &[f64], tap: usize) -> nalgebra::DMatrix<f64> {
    let (units, channels, taps) = (geometry.output.channels, geometry.input.channels, geometry.window.taps());
    nalgebra::DMatrix::from_fn(units, channels, |unit, channel| {
        weights[(unit * channels + channel) * taps + tap]
    })
}
