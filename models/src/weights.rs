//! Weight files: safetensors with PyTorch's names and shapes.

use std::collections::HashMap;
use std::path::Path;

use lip_autodiff::{files, tensors};

use crate::{DType, Device, Error, Network, Result, Tensor};

/// The named tensors of a file, converted to `dtype`. A NaN or an infinity among them is an error.
pub fn read(path: impl AsRef<Path>, dtype: DType, device: &Device) -> Result<HashMap<String, Tensor>> {
    let path = path.as_ref();
    let unreadable = |reason| Error::Read { path: path.into(), reason };
    let mut named = HashMap::new();
    for (name, tensor) in files::read_tensors(path).map_err(|error| unreadable(error.to_string()))? {
        let tensor = tensors::convert(&tensor, dtype, device)?;
        if tensors::first_non_finite(&tensor)?.is_some() {
            return Err(unreadable(format!("{name} holds a NaN or an infinity")));
        }
        named.insert(name, tensor);
    }
    Ok(named)
}

/// Writes a network's weights. A file that is there is replaced whole or not at all.
pub fn write(path: impl AsRef<Path>, network: &Network) -> Result<()> {
    Ok(files::write_tensors(path.as_ref(), network.graph().unflatten(network.parameters())?)?)
}
