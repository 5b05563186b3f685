//! An architecture, in the form that the passes walk.

mod builder;
mod parameters;

use std::ops::Range;

pub use builder::{Conv, GraphBuilder, Node};
pub use parameters::Parameter;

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

/// The kinds of layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// A convolution or a dense layer, by its index in [`Graph::layers`].
    Affine(usize),
    /// Average pooling. With a 1×1 window it is the identity of a residual connection.
    Average(Geometry),
    /// Max pooling.
    Max(Geometry),
}

/// A layer with weights. A dense layer is the convolution whose window covers its input.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Affine {
    /// The prefix of its parameters' names.
    pub name: String,
    /// Its input, output and window.
    pub geometry: Geometry,
    /// Where its weights lie in the flat vector, ordered by output channel, input channel, row, column.
    pub weight: Range<usize>,
    /// Where its biases lie: straight after the weights, and empty if it has none.
    pub bias: Range<usize>,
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
