//! The ConvNet: four convolutions that double in width, pooled after the second, third and fourth.

use lip_autodiff::{Conv, GraphBuilder, Node, Result, Window};

/// The ConvNet's pooling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Pooling {
    /// What the authors' released code uses.
    #[default]
    Average,
    /// What the paper's text says.
    Max,
}

pub(crate) fn features(
    builder: &mut GraphBuilder,
    mut x: Node,
    width: usize,
    pooling: Pooling,
) -> Result<Node> {
    for stage in 1..=4 {
        let channels = width.saturating_mul(1 << (stage - 1));
        x = builder.conv(&format!("layer{stage}.conv"), x, Conv::new(channels, 3).padding(1))?;
        x = builder.relu(x)?;
        let window = if stage == 4 { Window::covering(builder.shape(x)?) } else { Window::tiling(2) };
        x = match (stage, pooling) {
            (1, _) => x,
            (_, Pooling::Average) => builder.average_pool(x, window)?,
            (_, Pooling::Max) => builder.max_pool(x, window)?,
        };
    }
    Ok(x)
}
