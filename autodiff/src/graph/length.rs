//! Graphs on tokens, which take sequences of any length up to the one they were built for.

use std::borrow::Cow;

use super::{Graph, Ids, Operation, Smooth, Table};
use crate::{Error, Examples, Geometry, Loss, Result, Shape, Tensor, Window, tensors};

/// The length by which a graph on tokens is judged large or small.
const USUAL_LENGTH: usize = 32;

impl Graph {
    /// Whether the inputs are N×C×1×L token numbers, for any L up to the width of [`Self::input_shape`].
    pub fn takes_tokens(&self) -> bool {
        self.takes_tokens
    }

    /// Checks a batch of inputs, and returns the shape of one.
    pub fn check_inputs(&self, inputs: &Tensor) -> Result<Shape> {
        let shape = self.check_shape(inputs)?;
        if self.takes_tokens {
            self.check_tokens(&tensors::to_host(inputs)?, shape)?;
        }
        Ok(shape)
    }

    pub(crate) fn check_shape(&self, inputs: &Tensor) -> Result<Shape> {
        let expected = self.input_shape();
        let fits = |&found: &Shape| match self.takes_tokens {
            true => {
                Shape { width: expected.width, ..found } == expected
                    && (1..=expected.width).contains(&found.width)
            }
            false => found == expected,
        };
        let shape = Shape::of_batch(inputs.dims()).ok().filter(fits);
        shape.ok_or_else(|| Error::InputShape { expected, found: inputs.dims().into() })
    }

    /// Checks that the outputs are logits, on which `loss` is defined for these examples.
    pub fn check_examples(&self, examples: &Examples, loss: Loss) -> Result<()> {
        if self.terms().any(|term| matches!(term.operation, Operation::Smooth(Smooth::TokenScores { .. }))) {
            return Err(Error::NotOnTokens("scores tokens and not classes: its loss is a `TokenLoss`"));
        }
        examples.check_loss(loss, self.output_count())
    }

    pub(crate) fn check_tokens(&self, values: &[f64], shape: Shape) -> Result<()> {
        for term in self.terms() {
            let (channel, vocabulary) = match term.operation {
                Operation::Lookup { table: Table::Layer(layer), ids: Ids::Channel(channel) } => {
                    (channel, self.layers[layer].geometry.output.channels)
                }
                Operation::Smooth(Smooth::TokenScores { labels }) => {
                    (labels, self.stages[term.input].shape.channels)
                }
                _ => continue,
            };
            let is_token = |value: f64| value.fract() == 0.0 && (0.0..vocabulary as f64).contains(&value);
            for (sample, row) in values.chunks(shape.width).skip(channel).step_by(shape.channels).enumerate()
            {
                if let Some(&value) = row.iter().find(|&&value| !is_token(value)) {
                    return Err(Error::Token { sample, channel, value, vocabulary });
                }
            }
        }
        Ok(())
    }

    /// The graph as it runs on inputs of this width. Only a graph on tokens changes.
    pub(crate) fn at_length(&self, length: usize) -> Cow<'_, Self> {
        if !self.takes_tokens {
            return Cow::Borrowed(self);
        }
        let mut graph = self.clone();
        let resize =
            |geometry: &mut Geometry| (geometry.input.width, geometry.output.width) = (length, length);
        let constants = graph.constants.iter_mut().map(|constant| &mut constant.layer);
        graph.layers.iter_mut().chain(constants).for_each(|layer| resize(&mut layer.geometry));
        for stage in &mut graph.stages {
            stage.shape.width = length;
            for term in &mut stage.terms {
                match &mut term.operation {
                    Operation::Average(geometry) | Operation::Max(geometry) => resize(geometry),
                    Operation::Scores { heads, .. } | Operation::Smooth(Smooth::Softmax { heads, .. }) => {
                        stage.shape.channels = *heads * length;
                    }
                    _ => {}
                }
            }
        }
        Cow::Owned(graph)
    }

    pub(crate) fn at_usual_length(&self) -> Cow<'_, Self> {
        self.at_length(self.input_shape().width.min(USUAL_LENGTH))
    }

    /// Whether every stage has one pixel for each token, and no layer has a window.
    pub(super) fn suits_any_length(&self) -> bool {
        let pools = self.terms().filter_map(|term| match term.operation {
            Operation::Average(geometry) | Operation::Max(geometry) => Some(geometry),
            _ => None,
        });
        let mut geometries = self.layers.iter().map(|layer| layer.geometry).chain(pools);
        let input = self.input_shape();
        geometries.all(|geometry| geometry.window == Window::tiling(1))
            && self.stages.iter().all(|stage| Shape { channels: input.channels, ..stage.shape } == input)
    }
}
