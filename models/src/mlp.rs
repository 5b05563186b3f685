//! The network with one hidden layer.

use lip_autodiff::{GraphBuilder, Node, Result};

pub(crate) fn features(builder: &mut GraphBuilder, x: Node, width: usize) -> Result<Node> {
    let hidden = builder.dense("hidden", x, width)?;
    builder.relu(hidden)
}
