//! An image classifier by its architecture and width: building it, and loading its weights.

mod text;

use std::path::Path;

use lip_autodiff::GraphBuilder;
use serde::{Deserialize, Serialize};

use crate::{
    DType, Device, Error, Graph, Init, Network, Pooling, Result, Shape, Vit, convnet, mlp, resnet, vit,
    weights,
};

/// The name of the last layer, except in the ViT.
pub(crate) const HEAD: &str = "fc";

/// A family of networks, without its width. As text it is `NAME[,option=value]...`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    /// Four 3×3 convolutions of ω, 2ω, 4ω and 8ω channels, then a dense layer.
    ConvNet {
        /// What follows the second, third and fourth convolutions.
        pooling: Pooling,
        /// How the weights start.
        init: Init,
    },
    /// ResNet18 without normalisation, with stages of ω, 2ω, 4ω and 8ω channels and Fixup's start.
    ResNet18,
    /// The Vision Transformer of width d, whose MLPs have 4d units.
    Vit(Vit),
    /// One hidden ReLU layer.
    Mlp {
        /// How the weights start.
        init: Init,
    },
}

/// An architecture at one width. As text it is `NAME:WIDTH[,option=value]...`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct NetworkSpec {
    /// The family.
    pub architecture: Architecture,
    /// ω, d, or the number of hidden units.
    pub width: usize,
}

impl Architecture {
    /// The paper's ConvNet.
    pub const CONVNET: Self = Self::ConvNet { pooling: Pooling::Average, init: Init::Uniform };
    /// The MLP with its usual start.
    pub const MLP: Self = Self::Mlp { init: Init::Uniform };
    /// The study's ViT.
    pub const VIT: Self = Self::Vit(Vit::DEFAULT);

    /// `convnet`, `resnet18`, `vit` or `mlp`.
    pub fn name(self) -> &'static str {
        match self {
            Self::ConvNet { .. } => "convnet",
            Self::ResNet18 => "resnet18",
            Self::Vit(_) => "vit",
            Self::Mlp { .. } => "mlp",
        }
    }

    /// The member of the family with this width.
    pub fn at(self, width: usize) -> NetworkSpec {
        NetworkSpec { architecture: self, width }
    }

    /// The name of the last layer.
    fn head(self) -> &'static str {
        if matches!(self, Self::Vit(_)) { vit::HEAD } else { HEAD }
    }
}

impl NetworkSpec {
    /// The graph for inputs of this shape and this many classes.
    pub fn graph(self, input: Shape, classes: usize) -> Result<Graph> {
        let (mut builder, x) = GraphBuilder::new(input)?;
        let features = match self.architecture {
            Architecture::ConvNet { pooling, .. } => convnet::features(&mut builder, x, self.width, pooling)?,
            Architecture::ResNet18 => resnet::features(&mut builder, x, self.width)?,
            Architecture::Vit(vit) => vit.features(&mut builder, x, &Vit::details(self.width))?,
            Architecture::Mlp { .. } => mlp::features(&mut builder, x, self.width)?,
        };
        let logits = builder.dense(self.architecture.head(), features, classes)?;
        Ok(builder.finish(logits)?)
    }

    /// A freshly initialised float32 network on the CPU. The seed fixes every bit of it.
    pub fn build(self, input: Shape, classes: usize, seed: u64) -> Result<Network> {
        let graph = self.graph(input, classes)?;
        let parameters = crate::init::draw(&graph, seed, |layer| match self.architecture {
            Architecture::ConvNet { init, .. } | Architecture::Mlp { init } => init.start(layer),
            Architecture::ResNet18 => resnet::start(layer),
            Architecture::Vit(_) => vit::start(layer),
        })?;
        Ok(Network::new(graph, &parameters)?)
    }

    /// The network in a safetensors or `.pth` file, which also says how many classes it has.
    pub fn load(
        self,
        path: impl AsRef<Path>,
        input: Shape,
        dtype: DType,
        device: &Device,
    ) -> Result<Network> {
        let path = path.as_ref();
        let mismatch = |reason| Error::Mismatch {
            path: path.into(),
            network: format!("{self} on {input} inputs"),
            reason,
        };
        let named = weights::read(path, dtype, device)?;
        let head = format!("{}.weight", self.architecture.head());
        let classes = named.get(&head).and_then(|weight| weight.dims().first());
        let classes = classes.ok_or_else(|| mismatch(format!("the matrix {head} is missing")))?;
        let graph = self.graph(input, *classes)?;
        let parameters = graph.flatten(&named).map_err(|error| mismatch(error.to_string()))?;
        Ok(Network::new(graph, &parameters)?)
    }
}
