//! How far each layer has moved from its start.

use lip_autodiff::tensors::to_host;
use serde::{Deserialize, Serialize};

use crate::{Error, Network, Result, Tensor};

/// One layer's distance from its initial weights. Biases do not count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerDistance {
    /// The layer's name.
    pub layer: String,
    /// ‖θ − θ₀‖_F / ‖θ₀‖_F, or ‖θ‖_F if `absolute`.
    pub value: f64,
    /// Whether the layer started at zero, as Fixup's do, so that there is nothing to divide by.
    pub absolute: bool,
}

/// Each layer's distance from the flat vector `initial`.
pub fn distance(network: &Network, initial: &Tensor) -> Result<Vec<LayerDistance>> {
    network.graph().check_flat("the initial parameter vector", initial)?;
    let (now, start) = (to_host(network.parameters())?, to_host(initial)?);
    let layers = network.graph().layers().iter().map(|layer| {
        let (now, start) = (&now[layer.weight.clone()], &start[layer.weight.clone()]);
        let moved = now.iter().zip(start).map(|(now, start)| (now - start).powi(2)).sum::<f64>().sqrt();
        let size = start.iter().map(|start| start * start).sum::<f64>().sqrt();
        if !moved.is_finite() {
            return Err(Error::NonFiniteWeights(layer.name.clone()));
        }
        let absolute = size == 0.0;
        Ok(LayerDistance {
            layer: layer.name.clone(),
            value: if absolute { moved } else { moved / size },
            absolute,
        })
    });
    layers.collect()
}
