//! Seeded initial weights.

use lip_autodiff::{Affine, Geometry, random};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::spec::HEAD;
use crate::{Device, Graph, Tensor};

/// How a ConvNet's or an MLP's weights start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Init {
    /// Weights and biases uniform in ±1/√fan_in: PyTorch's default, and the paper's.
    #[default]
    Uniform,
    /// Weights before a ReLU uniform in ±√(6/fan_in), with zero biases. The last layer starts as in `Uniform`.
    He,
    /// Weights uniform in ±√(6/(fan_in + fan_out)), with zero biases.
    Glorot,
}

pub(crate) struct Start {
    pub weight: Draw,
    pub bias: Draw,
}

impl Start {
    /// Of a normalisation's factors and biases.
    pub const IDENTITY: Self = Self { weight: Draw::One, bias: Draw::Zero };
}

#[derive(Clone, Copy)]
pub(crate) enum Draw {
    Zero,
    One,
    /// Within ± this bound.
    Uniform(f32),
    /// With this standard deviation.
    Normal(f32),
}

impl Init {
    pub(crate) fn start(self, layer: &Affine) -> Start {
        let uniform = |gain: f32| Draw::Uniform((gain / layer.fan_in() as f32).sqrt());
        match self {
            Self::He if layer.name != HEAD => Start { weight: uniform(6.0), bias: Draw::Zero },
            Self::Glorot => {
                // The units that one input reaches. A dense layer's window covers the image, but lies in one place.
                let Geometry { output, window, .. } = &layer.geometry;
                let fan_out = output.channels * window.taps().min(output.pixels());
                let bound = (6.0 / (layer.fan_in() + fan_out) as f32).sqrt();
                Start { weight: Draw::Uniform(bound), bias: Draw::Zero }
            }
            _ => Start { weight: uniform(1.0), bias: uniform(1.0) },
        }
    }
}

pub(crate) fn draw(
    graph: &Graph,
    seed: u64,
    start: impl Fn(&Affine) -> Start,
) -> lip_autodiff::Result<Tensor> {
    let mut values = Vec::with_capacity(graph.parameter_count());
    for (index, layer) in graph.layers().iter().enumerate() {
        let mut stream = random::stream(seed, "initial weights", index as u64);
        let Start { weight, bias } = start(layer);
        for (draw, range) in [(weight, &layer.weight), (bias, &layer.bias)] {
            values.extend(range.clone().map(|_| match draw {
                Draw::Zero => 0.0,
                Draw::One => 1.0,
                Draw::Uniform(bound) => bound * (2.0 * stream.random::<f32>() - 1.0),
                Draw::Normal(deviation) => deviation * stream.sample::<f32, _>(StandardNormal),
            }));
        }
    }
    Ok(Tensor::new(values, &Device::Cpu)?)
}
