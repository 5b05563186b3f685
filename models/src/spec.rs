//! Naming a network, as in `convnet:14,pooling=max`.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use lip_autodiff::GraphBuilder;
use serde::{Deserialize, Serialize};

use crate::{
    DType, Device, Error, Graph, Init, Network, Pooling, Result, Shape, Vit, convnet, mlp, resnet, vit,
    weights,
};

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

    fn parse<'a>(name: &str, options: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let known = [Self::CONVNET, Self::ResNet18, Self::VIT, Self::MLP]
            .into_iter()
            .find(|known| known.name().eq_ignore_ascii_case(name));
        let mut architecture = known.ok_or("the architectures are convnet, resnet18, vit and mlp")?;
        for option in options {
            match (&mut architecture, option) {
                (Self::ConvNet { pooling, .. }, "pooling=average") => *pooling = Pooling::Average,
                (Self::ConvNet { pooling, .. }, "pooling=max") => *pooling = Pooling::Max,
                (Self::ConvNet { init, .. } | Self::Mlp { init }, "init=uniform") => *init = Init::Uniform,
                (Self::ConvNet { init, .. } | Self::Mlp { init }, "init=he") => *init = Init::He,
                (Self::ConvNet { init, .. } | Self::Mlp { init }, "init=glorot") => *init = Init::Glorot,
                (Self::Vit(vit), _)
                    if let Some((key @ ("depth" | "heads" | "patch"), text)) = option.split_once('=') =>
                {
                    let value = text.parse().ok().filter(|value| (1..=MOST_IN_OPTION).contains(value));
                    let value =
                        value.ok_or(format!("{key} must be a whole number from 1 to {MOST_IN_OPTION}"))?;
                    *match key {
                        "depth" => &mut vit.depth,
                        "heads" => &mut vit.heads,
                        _ => &mut vit.patch,
                    } = value;
                }
                _ => {
                    let known = "convnet takes pooling=average|max, convnet and mlp take init=uniform|he|glorot, \
                                 and vit takes depth, heads and patch";
                    return Err(format!("{name} has no option {option:?}; {known}"));
                }
            }
        }
        Ok(architecture)
    }

    /// The name of the last layer.
    fn head(self) -> &'static str {
        if matches!(self, Self::Vit(_)) { vit::HEAD } else { HEAD }
    }

    /// The options that differ from the defaults, each after a comma.
    fn options(self) -> String {
        if let Self::Vit(vit) = self {
            let fields = |vit: Vit| [("depth", vit.depth), ("heads", vit.heads), ("patch", vit.patch)];
            let changed = fields(vit).into_iter().filter(|field| !fields(Vit::DEFAULT).contains(field));
            return changed.map(|(key, value)| format!(",{key}={value}")).collect();
        }
        let max = matches!(self, Self::ConvNet { pooling: Pooling::Max, .. });
        let starts =
            |wanted| matches!(self, Self::ConvNet { init, .. } | Self::Mlp { init } if init == wanted);
        [(max, ",pooling=max"), (starts(Init::He), ",init=he"), (starts(Init::Glorot), ",init=glorot")]
            .into_iter()
            .filter_map(|(set, text)| set.then_some(text))
            .collect()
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

    /// The network in a safetensors file, which also says how many classes it has.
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

/// The most blocks or heads of a ViT, and the largest patch.
const MOST_IN_OPTION: usize = 1000;

/// The name of the last layer, except in the ViT.
pub(crate) const HEAD: &str = "fc";

fn parse_parts<T>(
    text: &str,
    parse: impl FnOnce(&str, &mut dyn Iterator<Item = &str>) -> Result<T, String>,
) -> Result<T> {
    let mut parts = text.split(',').map(str::trim);
    parse(parts.next().unwrap_or_default(), &mut parts)
        .map_err(|reason| Error::Spec { spec: text.into(), reason })
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_parts(text, |name, options| Self::parse(name, options))
    }
}

impl FromStr for NetworkSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_parts(text, |head, options| {
            let (name, width) = head.split_once(':').ok_or("write NAME:WIDTH, as in convnet:14")?;
            let width = width
                .trim()
                .parse::<std::num::NonZeroU32>()
                .map_err(|_| "the width must be a whole number from 1")?;
            Ok(Architecture::parse(name.trim(), options)?.at(width.get() as usize))
        })
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name(), self.options())
    }
}

impl fmt::Display for NetworkSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}{}", self.architecture.name(), self.width, self.architecture.options())
    }
}

impl From<NetworkSpec> for String {
    fn from(spec: NetworkSpec) -> Self {
        spec.to_string()
    }
}

impl TryFrom<String> for NetworkSpec {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
