//! Other people's image classifiers, from a folder as Hugging Face stores them: timm's and Microsoft's ResNets,
//! and Transformers' ViT.
//!
//! Batch norm stays a layer with frozen statistics, as in PyTorch's eval mode. Folding it into the convolution
//! would change the Hessian.

mod preprocessing;
mod resnet;
mod vit;

use std::collections::HashMap;
use std::path::Path;

use lip_autodiff::VarBuilder;
pub use preprocessing::Preprocessing;
use serde::de::DeserializeOwned;

use crate::{DType, Device, Error, Graph, Network, Result, Shape, Tensor, weights};

/// The file that names the architecture.
pub const CONFIGURATION: &str = "config.json";
/// The file that describes the preprocessing. timm's models have none, as their configuration does that.
pub const PREPROCESSOR: &str = "preprocessor_config.json";
/// The file of weights.
pub const WEIGHTS: &str = "model.safetensors";
/// What a batch norm stores besides its parameters.
const STATISTICS: [&str; 3] = [".running_mean", ".running_var", ".num_batches_tracked"];

/// A trained network, and how it wants its images.
#[derive(Debug)]
pub struct Pretrained {
    /// The network. Its layers have timm's names, whatever the file calls them.
    pub network: Network,
    /// Turns an image file into its input.
    pub preprocessing: Preprocessing,
}

/// The fields by which a configuration names its architecture.
#[derive(serde::Deserialize)]
struct Kind {
    /// timm's.
    architecture: Option<String>,
    /// Transformers'.
    model_type: Option<String>,
}

impl Pretrained {
    /// Reads the three files in a folder.
    pub fn load(folder: impl AsRef<Path>, dtype: DType, device: &Device) -> Result<Self> {
        let folder = folder.as_ref();
        let (configuration, path) = (folder.join(CONFIGURATION), folder.join(WEIGHTS));
        let Kind { architecture, model_type } = read_json(&configuration)?;
        let read = |rename: fn(&str) -> String| {
            let named = weights::read(&path, dtype, device)?
                .into_iter()
                .map(|(name, tensor)| (rename(&name), tensor));
            Ok::<_, Error>(named.collect::<HashMap<_, _>>())
        };
        let (layout, preprocessing, named) = match (model_type.as_deref(), &architecture) {
            (Some("vit"), _) => (
                Layout::Vit(vit::layout(&configuration)?),
                Preprocessing::of_transformers(folder)?,
                read(vit::timm_name)?,
            ),
            (Some("resnet"), _) => (
                Layout::ResNet(resnet::layout(&configuration)?),
                Preprocessing::of_transformers(folder)?,
                read(resnet::timm_name)?,
            ),
            (None, Some(name)) if let Some(layout) = resnet::named(name) => {
                (Layout::ResNet(layout), Preprocessing::of_timm(&configuration)?, read(str::to_owned)?)
            }
            _ => {
                let name = model_type.or(architecture).unwrap_or_default();
                return Err(unsupported(
                    &configuration,
                    format!("it describes {name:?}, but only ResNets and Transformers' ViT load"),
                ));
            }
        };
        let (graph, parameters) = layout.fill(preprocessing.shape(), named).map_err(|error| {
            Error::Mismatch { path, network: "their configuration".into(), reason: error.to_string() }
        })?;
        Ok(Self { network: Network::new(graph, &parameters)?, preprocessing })
    }
}

enum Layout {
    Vit(vit::Layout),
    ResNet(resnet::Layout),
}

impl Layout {
    /// The graph with as many classes as the weights have, and its flat parameters.
    fn fill(
        &self,
        input: Shape,
        mut named: HashMap<String, Tensor>,
    ) -> lip_autodiff::Result<(Graph, Tensor)> {
        let head = if matches!(self, Self::Vit(_)) { "head.weight" } else { "fc.weight" };
        let missing = || lip_autodiff::Error::MissingParameter(head.into());
        let weight = named.get(head).ok_or_else(missing)?;
        let classes = *weight.dims().first().ok_or_else(missing)?;
        let graph = match self {
            Self::Vit(layout) => vit::graph(layout, input, classes)?,
            Self::ResNet(layout) => {
                let source = VarBuilder::from_tensors(named.clone(), weight.dtype(), weight.device());
                layout.graph(input, classes, &source)?
            }
        };
        named.retain(|name, _| !STATISTICS.iter().any(|ending| name.ends_with(ending)));
        let parameters = graph.flatten(&named)?;
        Ok((graph, parameters))
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = std::fs::read_to_string(path).map_err(|error| unsupported(path, error))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| unsupported(path, error))
}

fn unsupported(path: &Path, reason: impl ToString) -> Error {
    Error::File { path: path.into(), reason: reason.to_string() }
}

/// Applies each replacement in turn.
fn renamed(name: &str, replacements: &[(&str, &str)]) -> String {
    replacements.iter().fold(name.into(), |name, (from, to)| name.replace(from, to))
}
