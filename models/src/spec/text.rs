//! Naming a network, as in `convnet:14,pooling=max`.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use crate::{Architecture, Error, Init, NetworkSpec, Pooling, Result, Vit};

/// The most blocks or heads of a ViT, and the largest patch.
const MOST_IN_OPTION: usize = 1000;

impl Architecture {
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

/// What comes before the first comma, and the options.
fn parts(text: &str) -> (&str, impl Iterator<Item = &str>) {
    let mut parts = text.split(',').map(str::trim);
    (parts.next().unwrap_or_default(), parts)
}

fn refusal(text: &str, reason: impl Into<String>) -> Error {
    Error::Spec { spec: text.into(), reason: reason.into() }
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, options) = parts(text);
        Self::parse(name, options).map_err(|reason| refusal(text, reason))
    }
}

impl FromStr for NetworkSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (head, options) = parts(text);
        let (name, width) =
            head.split_once(':').ok_or_else(|| refusal(text, "write NAME:WIDTH, as in convnet:14"))?;
        let width: NonZeroU32 =
            width.trim().parse().map_err(|_| refusal(text, "the width must be a whole number from 1"))?;
        let architecture =
            Architecture::parse(name.trim(), options).map_err(|reason| refusal(text, reason))?;
        Ok(architecture.at(width.get() as usize))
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
