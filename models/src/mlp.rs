//! The network with one hidden layer.

use lip_autodiff::{GraphBuilder, Node, tensors};

use crate::init::{self, Draw, Start};
use crate::{Architecture, Error, Network, Result};

/// Belkin et al. draw the weights of added units with variance 0.01.
const NEW_WEIGHT_DEVIATION: f32 = 0.1;

pub(crate) fn features(builder: &mut GraphBuilder, x: Node, width: usize) -> lip_autodiff::Result<Node> {
    let hidden = builder.dense("hidden", x, width)?;
    builder.relu(hidden)
}

/// Weight reuse: an MLP of `width` hidden units, whose first units and output biases are those of `narrow`.
///
/// The added units have normal weights of variance 0.01, and zero biases.
pub fn widen_mlp(narrow: &Network, width: usize, seed: u64) -> Result<Network> {
    let (input, classes) = (narrow.graph().input_shape(), narrow.graph().output_count());
    let units = narrow.graph().layers().first().map_or(0, |hidden| hidden.bias.len());
    let is_mlp = Architecture::MLP
        .at(units)
        .graph(input, classes)
        .is_ok_and(|mlp| mlp.parameters() == narrow.graph().parameters());
    if !is_mlp || units > width {
        return Err(Error::Invalid {
            what: "the network to widen",
            expected: "an MLP of at most the new width",
        });
    }
    let graph = Architecture::MLP.at(width).graph(input, classes)?;
    let start =
        init::draw(&graph, seed, |_| Start { weight: Draw::Normal(NEW_WEIGHT_DEVIATION), bias: Draw::Zero })?;
    let (old, mut new) = (tensors::to_host(narrow.parameters())?, tensors::to_host(&start)?);
    // Each old tensor is the top left corner of the new one.
    for (from, to) in narrow.graph().parameters().iter().zip(graph.parameters()) {
        let old_rows = old[from.range.clone()].chunks(from.range.len() / from.dims[0]);
        let new_rows = new[to.range.clone()].chunks_mut(to.range.len() / to.dims[0]);
        old_rows.zip(new_rows).for_each(|(old, new)| new[..old.len()].copy_from_slice(old));
    }
    Ok(Network::new(graph, &tensors::from_host(&new, narrow.parameters())?)?)
}
