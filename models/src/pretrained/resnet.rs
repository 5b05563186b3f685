//! ImageNet's ResNets with batch norm. A bottleneck strides in its 3×3 convolution, as torchvision's does.

use std::path::Path;

use lip_autodiff::{Conv, GraphBuilder, Node, VarBuilder, Window};

use super::{read_json, renamed, unsupported};
use crate::{Graph, Shape};

const EPSILON: f64 = 1e-5;
const STEM: usize = 64;

pub(super) struct Layout {
    /// Blocks in each stage.
    depths: [usize; 4],
    has_bottlenecks: bool,
}

/// By timm's name.
pub(super) fn named(name: &str) -> Option<Layout> {
    let (depths, has_bottlenecks) = match name {
        "resnet18" => ([2, 2, 2, 2], false),
        "resnet34" => ([3, 4, 6, 3], false),
        "resnet50" => ([3, 4, 6, 3], true),
        "resnet101" => ([3, 4, 23, 3], true),
        "resnet152" => ([3, 8, 36, 3], true),
        _ => return None,
    };
    Some(Layout { depths, has_bottlenecks })
}

/// From Transformers' configuration. Other widths than the usual show as weights of the wrong shape.
pub(super) fn layout(path: &Path) -> crate::Result<Layout> {
    #[derive(serde::Deserialize)]
    struct Config {
        depths: [usize; 4],
        layer_type: String,
        hidden_act: String,
        #[serde(default)]
        downsample_in_first_stage: bool,
        #[serde(default)]
        downsample_in_bottleneck: bool,
    }
    let config: Config = read_json(path)?;
    if config.hidden_act != "relu" || config.downsample_in_first_stage || config.downsample_in_bottleneck {
        return Err(unsupported(path, "the ResNet must have ReLUs, and its strides in the usual places"));
    }
    Ok(Layout { depths: config.depths, has_bottlenecks: config.layer_type == "bottleneck" })
}

/// `resnet.encoder.stages.0.layers.1.layer.2.convolution` is `layer1.1.conv3`.
pub(super) fn timm_name(name: &str) -> String {
    let mut name = renamed(
        name,
        &[("embedder.embedder", "layer.0"), ("resnet.", ""), ("layers.", ""), ("classifier.1", "fc")],
    );
    for (index, number) in (0..4).zip(1..) {
        name = name.replace(&format!("encoder.stages.{index}"), &format!("layer{number}"));
        name = name.replace(&format!("layer.{index}.convolution"), &format!("conv{number}"));
        name = name.replace(&format!("layer.{index}.normalization"), &format!("bn{number}"));
    }
    renamed(&name, &[("shortcut.convolution", "downsample.0"), ("shortcut.normalization", "downsample.1")])
}

impl Layout {
    /// `source` has the batch norms' running statistics.
    pub fn graph(&self, input: Shape, classes: usize, source: &VarBuilder) -> lip_autodiff::Result<Graph> {
        let (mut builder, x) = GraphBuilder::new(input)?;
        let stem = normalised(&mut builder, source, ["conv1", "bn1"].map(Into::into), x, [STEM, 7, 2])?;
        let stem = builder.relu(stem)?;
        let mut x = builder.max_pool(stem, Window { height: 3, width: 3, stride: 2, padding: 1 })?;
        for (stage, &depth) in self.depths.iter().enumerate() {
            for index in 0..depth {
                let stride = if stage > 0 && index == 0 { 2 } else { 1 };
                x = self.block(
                    &mut builder,
                    source,
                    &format!("layer{}.{index}", stage + 1),
                    x,
                    [STEM << stage, stride],
                )?;
            }
        }
        let features = builder.global_average_pool(x)?;
        let logits = builder.dense("fc", features, classes)?;
        builder.finish(logits)
    }

    fn block(
        &self,
        builder: &mut GraphBuilder,
        source: &VarBuilder,
        name: &str,
        x: Node,
        [width, stride]: [usize; 2],
    ) -> lip_autodiff::Result<Node> {
        let layers: &[[usize; 3]] = match self.has_bottlenecks {
            true => &[[width, 1, 1], [width, 3, stride], [4 * width, 1, 1]],
            false => &[[width, 3, stride], [width, 3, 1]],
        };
        let mut branch = x;
        for (&layer, number) in layers.iter().zip(1..) {
            let input = if number == 1 { branch } else { builder.relu(branch)? };
            branch = normalised(
                builder,
                source,
                ["conv", "bn"].map(|kind| format!("{name}.{kind}{number}")),
                input,
                layer,
            )?;
        }
        let output = builder.shape(branch)?;
        let shortcut = match stride == 1 && builder.shape(x)? == output {
            true => x,
            false => normalised(
                builder,
                source,
                [0, 1].map(|part| format!("{name}.downsample.{part}")),
                x,
                [output.channels, 1, stride],
            )?,
        };
        let sum = builder.add(shortcut, branch)?;
        builder.relu(sum)
    }
}

/// A convolution and its batch norm.
fn normalised(
    builder: &mut GraphBuilder,
    source: &VarBuilder,
    [conv, norm]: [String; 2],
    x: Node,
    [channels, side, stride]: [usize; 3],
) -> lip_autodiff::Result<Node> {
    let x =
        builder.conv(&conv, x, Conv::new(channels, side).stride(stride).padding(side / 2).without_bias())?;
    let statistic = |name| source.pp(&norm).get(channels, name);
    builder.batch_norm(&norm, x, [&statistic("running_mean")?, &statistic("running_var")?], EPSILON)
}
