//! An architecture, in the form that the passes walk.

mod builder;
mod fusion;
mod length;
mod operation;
mod parameters;
mod sequence;
mod smooth;

use std::ops::Range;
use std::sync::Arc;

pub use builder::{Conv, GraphBuilder, Node};
pub use operation::{Ids, Mask, Operation, Smooth, Table};
pub use parameters::Parameter;
pub use sequence::Embedding;

use crate::{Error, Geometry, Result, Shape};

/// An immutable architecture. [`GraphBuilder`] makes one.
///
/// It is a list of [`Stage`]s, each a sum of terms under an optional ReLU. In this form a kernel
/// applies the bias, the residual sum and the ReLU as it writes its result.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    stages: Vec<Stage>,
    layers: Vec<Affine>,
    parameters: Vec<Parameter>,
    constants: Vec<Constant>,
    takes_tokens: bool,
}

/// One stored activation: Σ terms, or its ReLU.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stage {
    /// The shape of the activation.
    pub shape: Shape,
    /// What is summed. Only the input stage has no terms.
    pub terms: Vec<Term>,
    /// Whether a ReLU follows the sum.
    pub relu: bool,
}

/// An operation on an earlier stage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    /// The index of that stage.
    pub input: usize,
    /// What is done to it.
    pub operation: Operation,
}

/// A layer with weights. A dense layer is the convolution whose window covers its input.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Affine {
    /// The prefix of its parameters' names.
    pub name: String,
    /// How its weights meet its input.
    pub wiring: Wiring,
    /// Its input, output and window.
    pub geometry: Geometry,
    /// Where its weights lie in the flat vector, ordered by output channel, input channel, row, column.
    pub weight: Range<usize>,
    /// Where its biases lie: straight after the weights, and empty if it has none.
    pub bias: Range<usize>,
}

/// The kinds of layer with weights. All store them as a convolution does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wiring {
    /// A convolution or a dense layer.
    Convolution,
    /// A factor and a bias for each channel. It is stored as a 1×1 convolution of one channel.
    Scale,
    /// A row for each token or position. It is stored as the 1×1 convolution that gives a score for each row.
    Table,
}

/// Weights that are not trained, such as a batch norm's statistics.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Constant {
    /// Their layout. Its ranges are within `values`.
    pub layer: Affine,
    /// The weights, and then any biases.
    pub values: Arc<[f64]>,
}

impl Affine {
    /// The number of inputs to each unit.
    pub fn fan_in(&self) -> usize {
        self.geometry.input.channels * self.geometry.window.taps()
    }

    /// Where its weights and biases together lie in the flat vector.
    pub fn range(&self) -> Range<usize> {
        self.weight.start..self.bias.end
    }
}

impl Graph {
    /// The stages in order of evaluation, from the input to the output.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The layers with weights, in the order of the flat vector.
    pub fn layers(&self) -> &[Affine] {
        &self.layers
    }

    /// The weights that are not trained.
    pub fn constants(&self) -> &[Constant] {
        &self.constants
    }

    /// Every stage's terms, in order.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.stages.iter().flat_map(|stage| &stage.terms)
    }

    /// Whether the outputs are piecewise linear in each layer's weights. The Hessian then has the diagonal of
    /// the Gauss–Newton matrix.
    pub fn is_piecewise_linear(&self) -> bool {
        let mut layers: Vec<usize> = self.terms().filter_map(|term| term.operation.layer()).collect();
        layers.sort_unstable();
        let curved = |term: &Term| {
            matches!(term.operation, Operation::Smooth(_)) || term.operation.partner().is_some()
        };
        layers.windows(2).all(|pair| pair[0] != pair[1]) && !self.terms().any(curved)
    }

    /// The values that a forward pass stores for one sample.
    pub fn activation_count(&self) -> usize {
        self.stages.iter().map(|stage| stage.shape.size()).sum()
    }

    /// The layer called `name`.
    pub fn layer(&self, name: &str) -> Result<&Affine> {
        self.layers.iter().find(|layer| layer.name == name).ok_or_else(|| Error::UnknownLayer(name.into()))
    }

    /// The shape of one input.
    pub fn input_shape(&self) -> Shape {
        self.stages[0].shape
    }

    /// The number of outputs for one input: the classes.
    pub fn output_count(&self) -> usize {
        self.stages[self.stages.len() - 1].shape.size()
    }
}
