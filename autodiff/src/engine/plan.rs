//! What is worked out once about a graph, for one kernel set and one length of the input.

use std::ops::Range;
use std::sync::Arc;

use crate::kernels::Kernels;
use crate::layer::{self, Edge};
use crate::{Geometry, Graph, Operation, Result};

pub(crate) struct Plan<K: Kernels> {
    pub graph: Arc<Graph>,
    /// By stage, as are the next three.
    pub(super) edges: Vec<Vec<Edge<K>>>,
    /// Whether any parameter reaches it. Parameter gradients stop at the others.
    pub(super) has_parameters: Vec<bool>,
    /// The last stage that reads it.
    pub(super) last_reader: Vec<usize>,
    /// An edge that only copies its input, and to which the stage's cotangent can be handed as it is.
    pub(super) shortcut: Vec<Option<usize>>,
    /// By layer, as is the next.
    pub layers: Vec<K::Affine>,
    pub(super) parameters_of: Vec<Range<usize>>,
    pub constants: Vec<K::Affine>,
    /// Copies a seed through the output's ReLU, if it has one.
    pub(super) output_identity: K::Pool,
}

impl<K: Kernels> Plan<K> {
    pub fn new(kernels: &K, graph: Arc<Graph>) -> Result<Self> {
        let stages = graph.stages();
        let (mut edges, mut has_parameters, mut last_reader) =
            (Vec::new(), Vec::new(), vec![0; stages.len()]);
        for (index, stage) in stages.iter().enumerate() {
            let mut own = Vec::new();
            for &term in &stage.terms {
                own.extend(layer::edges(kernels, &graph, index, term)?);
            }
            own.iter().for_each(|edge| last_reader[edge.input] = index);
            has_parameters
                .push(own.iter().any(|edge| edge.operation.layer().is_some() || has_parameters[edge.input]));
            edges.push(own);
        }
        let parameter_at =
            |offset| graph.parameters().partition_point(|parameter| parameter.range.start < offset);
        let layers = graph.layers().iter();
        let output = stages[stages.len() - 1].shape;
        Ok(Self {
            shortcut: (0..stages.len()).map(|index| shortcut(&graph, &edges, index)).collect(),
            edges,
            has_parameters,
            last_reader,
            layers: layers.clone().map(|layer| kernels.plan_affine(layer)).collect::<Result<_>>()?,
            parameters_of: layers
                .map(|layer| parameter_at(layer.weight.start)..parameter_at(layer.bias.end))
                .collect(),
            constants: graph
                .constants()
                .iter()
                .map(|constant| kernels.plan_affine(&constant.layer))
                .collect::<Result<_>>()?,
            output_identity: kernels.plan_pool(Geometry::pointwise(output, output.channels))?,
            graph,
        })
    }
}

/// A cotangent that is handed over lacks the input's mask, so an earlier stage must add to it and apply that.
fn shortcut<K: Kernels>(graph: &Graph, edges: &[Vec<Edge<K>>], stage: usize) -> Option<usize> {
    edges[stage].iter().position(|edge| {
        let input = &graph.stages()[edge.input];
        let reads = |other: &&Edge<K>| other.input == edge.input && other.is_differentiable();
        edge.operation == Operation::identity(input.shape)
            && edges[stage].iter().filter(reads).count() == 1
            && (!input.relu || edges[..stage].iter().flatten().any(|other| reads(&other)))
    })
}
