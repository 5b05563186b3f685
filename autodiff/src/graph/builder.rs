//! Building a graph layer by layer, with shapes checked at each step.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Affine, Graph, Operation, Parameter, Stage, Term};
use crate::{Error, Geometry, Result, Shape, Window};

/// The most values in one sample's activation, and the most taps over all of a layer's windows.
const MAX_ACTIVATION: usize = 1 << 26;
const MAX_PARAMETERS: usize = 1 << 30;

/// An activation in a graph that is being built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    builder: usize,
    index: usize,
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
    id: usize,
    graph: Graph,
}

impl GraphBuilder {
    /// Starts a graph on inputs of the given shape, and returns the input's node with it.
    pub fn new(input: Shape) -> Result<(Self, Node)> {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        let graph = Graph { stages: Vec::new(), layers: Vec::new(), parameters: Vec::new() };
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

    /// Ends the graph at `output`, which is flattened to the logits.
    ///
    /// A layer that the output does not use keeps its parameters, and their derivatives are zero.
    pub fn finish(mut self, output: Node) -> Result<Graph> {
        self.shape(output)?;
        if self.graph.layers.is_empty() {
            return Err(refusal("the graph", "it has no layer with weights".into()));
        }
        let mut stages = self.graph.stages;
        stages.truncate(output.index + 1);
        self.graph.stages = without_unused(fused(stages));
        Ok(self.graph)
    }

    fn affine(&mut self, name: &str, x: Node, conv: Conv, dims: Vec<usize>) -> Result<Node> {
        if self.graph.layer(name).is_ok() {
            return Err(refusal(name, "another layer has that name".into()));
        }
        let geometry = place(name, self.shape(x)?, conv.window, conv.channels)?;
        let start = self.graph.parameter_count();
        let weight =
            start..dims.iter().fold(1usize, |count, &dim| count.saturating_mul(dim)).saturating_add(start);
        if weight.end > MAX_PARAMETERS {
            return Err(refusal(name, format!("the network would have over {MAX_PARAMETERS} parameters")));
        }
        let bias = weight.end..weight.end + if conv.bias { conv.channels } else { 0 };
        let parameters = &mut self.graph.parameters;
        parameters.push(Parameter { name: format!("{name}.weight"), dims, range: weight.clone() });
        if conv.bias {
            parameters.push(Parameter {
                name: format!("{name}.bias"),
                dims: vec![conv.channels],
                range: bias.clone(),
            });
        }
        let operation = Operation::Affine(self.graph.layers.len());
        self.graph.layers.push(Affine { name: name.into(), geometry, weight, bias });
        Ok(self.push(geometry.output, vec![Term { input: x.index, operation }], false))
    }

    fn pool(&mut self, name: &str, x: Node, window: Window, kind: fn(Geometry) -> Operation) -> Result<Node> {
        let input = self.shape(x)?;
        let geometry = place(name, input, window, input.channels)?;
        if window.padding > window.height.min(window.width) / 2 {
            return Err(refusal(name, "its padding is more than half of its window".into()));
        }
        Ok(self.push(geometry.output, vec![Term { input: x.index, operation: kind(geometry) }], false))
    }

    fn identity(&self, x: Node) -> Result<Term> {
        Ok(Term { input: x.index, operation: identity(self.shape(x)?) })
    }

    fn push(&mut self, shape: Shape, terms: Vec<Term>, relu: bool) -> Node {
        self.graph.stages.push(Stage { shape, terms, relu });
        Node { builder: self.id, index: self.graph.stages.len() - 1 }
    }
}

fn identity(shape: Shape) -> Operation {
    Operation::Average(Geometry { input: shape, output: shape, window: Window::tiling(1) })
}

fn refusal(layer: &str, reason: String) -> Error {
    Error::Layer { layer: layer.into(), reason }
}

fn check_size(layer: &str, shape: Shape) -> Result<()> {
    if (1..=MAX_ACTIVATION).contains(&shape.size()) {
        return Ok(());
    }
    Err(refusal(layer, format!("its shape {shape} must hold from 1 to {MAX_ACTIVATION} values")))
}

fn place(layer: &str, input: Shape, window: Window, channels: usize) -> Result<Geometry> {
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

/// How many terms that lead to the output read each stage. The input and the output count as read.
fn readers(stages: &[Stage]) -> Vec<usize> {
    let mut readers = vec![0; stages.len()];
    readers[0] += 1;
    readers[stages.len() - 1] += 1;
    for (index, stage) in stages.iter().enumerate().rev() {
        if readers[index] > 0 {
            stage.terms.iter().for_each(|term| readers[term.input] += 1);
        }
    }
    readers
}

/// Moves a plain sum into the stage that only copies it, so that it is never stored.
fn fused(mut stages: Vec<Stage>) -> Vec<Stage> {
    let readers = readers(&stages);
    for index in 1..stages.len() {
        let expand = |term: &Term| match &stages[term.input] {
            source
                if term.operation == identity(source.shape) && readers[term.input] == 1 && !source.relu =>
            {
                source.terms.clone()
            }
            _ => vec![*term],
        };
        stages[index].terms = stages[index].terms.iter().flat_map(expand).collect();
    }
    stages
}

fn without_unused(stages: Vec<Stage>) -> Vec<Stage> {
    let readers = readers(&stages);
    let mut kept = Vec::new();
    let mut new_index = Vec::new();
    for (mut stage, readers) in stages.into_iter().zip(readers) {
        new_index.push(kept.len());
        if readers > 0 {
            stage.terms.iter_mut().for_each(|term| term.input = new_index[term.input]);
            kept.push(stage);
        }
    }
    kept
}
