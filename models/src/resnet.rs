//! ResNet18 for small images, without normalisation.

use lip_autodiff::{Affine, Conv, GraphBuilder, Node, Result};

use crate::Init;
use crate::init::{Draw, Start};
use crate::spec::HEAD;

const STAGES: usize = 4;
const BLOCKS_PER_STAGE: usize = 2;

pub(crate) fn features(builder: &mut GraphBuilder, x: Node, width: usize) -> Result<Node> {
    let stem = builder.conv("conv1", x, Conv::new(width, 3).padding(1))?;
    let mut x = builder.relu(stem)?;
    for stage in 0..STAGES {
        for index in 0..BLOCKS_PER_STAGE {
            let stride = if stage > 0 && index == 0 { 2 } else { 1 };
            x = block(
                builder,
                &format!("layer{}.{index}", stage + 1),
                x,
                width.saturating_mul(1 << stage),
                stride,
            )?;
        }
    }
    builder.global_average_pool(x)
}

fn block(builder: &mut GraphBuilder, name: &str, x: Node, channels: usize, stride: usize) -> Result<Node> {
    let conv = Conv::new(channels, 3).padding(1);
    let branch = builder.conv(&format!("{name}.conv1"), x, conv.stride(stride))?;
    let branch = builder.relu(branch)?;
    let branch = builder.conv(&format!("{name}.conv2"), branch, conv)?;
    let shortcut = match stride {
        1 => x,
        _ => builder.conv(
            &format!("{name}.downsample.0"),
            x,
            Conv::new(channels, 1).stride(stride).without_bias(),
        )?,
    };
    let sum = builder.add(shortcut, branch)?;
    builder.relu(sum)
}

/// Fixup: each branch starts as zero, and its first convolution is scaled down by the number of blocks.
pub(crate) fn start(layer: &Affine) -> Start {
    if layer.name.ends_with(".conv1") {
        let fan_out = layer.geometry.output.channels * layer.geometry.window.taps();
        let variance = 2.0 / (fan_out * STAGES * BLOCKS_PER_STAGE) as f32;
        Start { weight: Draw::Normal(variance.sqrt()), bias: Draw::Zero }
    } else if layer.name.ends_with(".conv2") || layer.name == HEAD {
        Start { weight: Draw::Zero, bias: Draw::Zero }
    } else {
        Init::Uniform.start(layer)
    }
}
