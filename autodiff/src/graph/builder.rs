//! Building a graph layer by layer, with shapes checked at each step.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::fusion::{fused, without_unused};
use super::{Affine, Graph, Operation, Parameter, Stage, Term, Wiring};
use crate::{Error, Geometry, Result, Shape, Window};

/// The most values in one sample's activation, and the most taps over all of a layer's windows.
const MAX_ACTIVATION: usize = 1 << 26;
const MAX_PARAMETERS: usize = 1 << 30;

/// An activation in a graph that is being built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pub(super) builder: usize,
    pub(super) index: usize,
}

/// The options of a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv {
    /// The number of output channels.
    pub channels: usize,
    /// The kernel's size, stride and zero padding.
    pub window: Window,
    /// Whether a bias is added.
    pub bias: bool,
}

impl Conv {
    /// A `side`×`side` kernel with a bias, stride 1 and no padding.
    pub const fn new(channels: usize, side: usize) -> Self {
        Self { channels, window: Window { height: side, width: side, stride: 1, padding: 0 }, bias: true }
    }

    /// Sets the stride.
    pub const fn stride(mut self, stride: usize) -> Self {
        self.window.stride = stride;
        self
    }

    /// Sets the zero padding.
    pub const fn padding(mut self, padding: usize) -> Self {
        self.window.padding = padding;
        self
    }

    /// Leaves out the bias.
    pub const fn without_bias(mut self) -> Self {
        self.bias = false;
        self
    }
}

/// Builds a [`Graph`]. The [crate's example](crate) shows how.
#[derive(Debug)]
pub struct GraphBuilder {
    pub(super) id: usize,
    pub(super) graph: Graph,
}

impl GraphBuilder {
    /// Starts a graph on inputs of the given shape, and returns the input's node with it.
    pub fn new(input: Shape) -> Result<(Self, Node)> {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        let graph = Graph {
            stages: Vec::new(),
            layers: Vec::new(),
            parameters: Vec::new(),
            constants: Vec::new(),
            takes_tokens: false,
        };
        let mut builder = Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), graph };
        check_size("the input", input)?;
        let node = builder.push(input, Vec::new(), false);
        Ok((builder, node))
    }

    /// The shape of one sample at `node`.
    pub fn shape(&self, node: Node) -> Result<Shape> {
        if node.builder != self.id {
            return Err(Error::ForeignNode);
        }
        Ok(self.graph.stages[node.index].shape)
    }

    /// A convolution, with parameters `name.weight` and `name.bias`.
    pub fn conv(&mut self, name: &str, x: Node, conv: Conv) -> Result<Node> {
        let dims = vec![conv.channels, self.shape(x)?.channels, conv.window.height, conv.window.width];
        self.affine(name, x, conv, dims)
    }

    /// A dense layer on the channels of each pixel or token, with parameters `name.weight` and `name.bias`.
    pub fn linear(&mut self, name: &str, x: Node, outputs: usize) -> Result<Node> {
        let dims = vec![outputs, self.shape(x)?.channels];
        self.affine(name, x, Conv::new(outputs, 1), dims)
    }

    /// A dense layer on the flattened input, with parameters `name.weight` and `name.bias`.
    pub fn dense(&mut self, name: &str, x: Node, outputs: usize) -> Result<Node> {
        let input = self.shape(x)?;
        let conv = Conv { channels: outputs, window: Window::covering(input), bias: true };
        self.affine(name, x, conv, vec![outputs, input.size()])
    }

    /// max(x, 0). Its derivative at 0 is 0.
    pub fn relu(&mut self, x: Node) -> Result<Node> {
        Ok(self.push(self.shape(x)?, vec![self.identity(x)?], true))
    }

    /// The sum of two activations of one shape.
    pub fn add(&mut self, a: Node, b: Node) -> Result<Node> {
        let (left, right) = (self.shape(a)?, self.shape(b)?);
        if left != right {
            return Err(refusal("a sum", format!("its sides have shapes {left} and {right}")));
        }
        Ok(self.push(left, vec![self.identity(a)?, self.identity(b)?], false))
    }

    /// The mean of each window, counting padding as zeros.
    pub fn average_pool(&mut self, x: Node, window: Window) -> Result<Node> {
        self.pool("average pooling", x, window, Operation::Average)
    }

    /// The maximum of each window, ignoring padding. The first of equal maxima takes the gradient.
    pub fn max_pool(&mut self, x: Node, window: Window) -> Result<Node> {
        self.pool("max pooling", x, window, Operation::Max)
    }

    /// The mean of each channel.
    pub fn global_average_pool(&mut self, x: Node) -> Result<Node> {
        self.average_pool(x, Window::covering(self.shape(x)?))
    }

    /// The maximum of each channel.
    pub fn global_max_pool(&mut self, x: Node) -> Result<Node> {
        self.max_pool(x, Window::covering(self.shape(x)?))
    }

    /// Gives a layer's weight and bias the names that they have in weight files.
    ///
    /// Parameters of one name are stacked along their first axis there, as PyTorch stacks the projections
    /// of queries, keys and values.
    pub fn store_as(&mut self, layer: &str, names: [&str; 2]) -> Result<()> {
        let range = self.graph.layer(layer)?.range();
        let own = self.graph.parameters.iter_mut().filter(|parameter| range.contains(&parameter.range.start));
        own.zip(names).for_each(|(parameter, name)| parameter.name = name.into());
        Ok(())
    }

    /// Ends the graph at `output`, which is flattened to the logits.
    ///
    /// A layer that the output does not use keeps its parameters, and their derivatives are zero.
    pub fn finish(mut self, output: Node) -> Result<Graph> {
        self.shape(output)?;
        if self.graph.layers.is_empty() {
            return Err(refusal("the graph", "it has no layer with weights".into()));
        }
        self.graph.stages.truncate(output.index + 1);
        self.graph.stages = without_unused(fused(self.graph.stages));
        self.graph.check_stacks()?;
        if self.graph.takes_tokens && !self.graph.suits_any_length() {
            return Err(refusal(
                "the graph",
                "on tokens, no layer may pool, flatten or have a window".into(),
            ));
        }
        Ok(self.graph)
    }

    fn affine(&mut self, name: &str, x: Node, conv: Conv, dims: Vec<usize>) -> Result<Node> {
        let geometry = place(name, self.shape(x)?, conv.window, conv.channels)?;
        let layer = self.add_layer(name, Wiring::Convolution, geometry, dims, conv.bias)?;
        self.apply(x, Operation::Affine(layer), geometry.output)
    }

    /// Adds a layer's parameters, and returns its index.
    pub(super) fn add_layer(
        &mut self,
        name: &str,
        wiring: Wiring,
        geometry: Geometry,
        dims: Vec<usize>,
        has_bias: bool,
    ) -> Result<usize> {
        if self.graph.layer(name).is_ok() {
            return Err(refusal(name, "another layer has that name".into()));
        }
        let start = self.graph.parameter_count();
        let weight =
            start..dims.iter().fold(1usize, |count, &dim| count.saturating_mul(dim)).saturating_add(start);
        if weight.end > MAX_PARAMETERS {
            return Err(refusal(name, format!("the network would have over {MAX_PARAMETERS} parameters")));
        }
        let bias = weight.end..weight.end + if has_bias { geometry.output.channels } else { 0 };
        let parameters = &mut self.graph.parameters;
        parameters.push(Parameter { name: format!("{name}.weight"), dims, range: weight.clone() });
        if has_bias {
            parameters.push(Parameter {
                name: format!("{name}.bias"),
                dims: vec![bias.len()],
                range: bias.clone(),
            });
        }
        self.graph.layers.push(Affine { name: name.into(), wiring, geometry, weight, bias });
        Ok(self.graph.layers.len() - 1)
    }

    fn pool(&mut self, name: &str, x: Node, window: Window, kind: fn(Geometry) -> Operation) -> Result<Node> {
        let input = self.shape(x)?;
        let geometry = place(name, input, window, input.channels)?;
        if window.padding > window.height.min(window.width) / 2 {
            return Err(refusal(name, "its padding is more than half of its window".into()));
        }
        self.apply(x, kind(geometry), geometry.output)
    }

    fn identity(&self, x: Node) -> Result<Term> {
        Ok(Term { input: x.index, operation: Operation::identity(self.shape(x)?) })
    }

    /// Adds the stage that one operation makes of `x`.
    pub(super) fn apply(&mut self, x: Node, operation: Operation, output: Shape) -> Result<Node> {
        check_size("an activation", output)?;
        Ok(self.push(output, vec![Term { input: x.index, operation }], false))
    }

    fn push(&mut self, shape: Shape, terms: Vec<Term>, relu: bool) -> Node {
        self.graph.stages.push(Stage { shape, terms, relu });
        Node { builder: self.id, index: self.graph.stages.len() - 1 }
    }
}

pub(super) fn refusal(layer: &str, reason: String) -> Error {
    Error::Layer { layer: layer.into(), reason }
}

fn check_size(layer: &str, shape: Shape) -> Result<()> {
    if (1..=MAX_ACTIVATION).contains(&shape.size()) {
        return Ok(());
    }
    Err(refusal(layer, format!("its shape {shape} must hold from 1 to {MAX_ACTIVATION} values")))
}

pub(super) fn place(layer: &str, input: Shape, window: Window, channels: usize) -> Result<Geometry> {
    let Window { height, width, stride, padding } = window;
    let geometry = Geometry::new(input, window, channels)
        .filter(|geometry| geometry.output.pixels().saturating_mul(window.taps()) <= MAX_ACTIVATION)
        .ok_or_else(|| {
            let window = format!("a {height}×{width} window with stride {stride} and padding {padding}");
            refusal(layer, format!("{window} does not fit its {input} input"))
        })?;
    check_size(layer, geometry.output)?;
    Ok(geometry)
}
