//! Weight files with PyTorch's names and shapes: safetensors, and the state dicts that `torch.save` writes.

mod pickle;
mod pth;

use std::collections::HashMap;
use std::path::Path;

use lip_autodiff::files::{self, Format};
use lip_autodiff::tensors;

use crate::error::Fault;
use crate::{DType, Device, Error, Network, Result, Tensor};

/// What `DataParallel` and `torch.compile` put before every name.
const WRAPPERS: [&str; 2] = ["module.", "_orig_mod."];

/// The named tensors of a safetensors or `.pth` file, converted to `dtype`. A NaN or an infinity is an error.
///
/// A `.pth` file holds a state dict, or a checkpoint with one among its entries. No code in it is run.
/// A `module.` or `_orig_mod.` before every name is dropped.
pub fn read(path: impl AsRef<Path>, dtype: DType, device: &Device) -> Result<HashMap<String, Tensor>> {
    let path = path.as_ref();
    let unreadable = |reason| Error::Read { path: path.into(), reason };
    let mut named = HashMap::new();
    for (name, tensor) in unwrapped(as_stored(path).map_err(|fault| unreadable(fault.to_string()))?) {
        let tensor = tensors::convert(&tensor, dtype, device)?;
        if tensors::first_non_finite(&tensor)?.is_some() {
            return Err(unreadable(format!("{name} holds a NaN or an infinity")));
        }
        named.insert(name, tensor);
    }
    Ok(named)
}

/// Writes a network's weights as safetensors. A file that is there is replaced whole or not at all.
pub fn write(path: impl AsRef<Path>, network: &Network) -> Result<()> {
    Ok(files::write_tensors(path.as_ref(), network.graph().unflatten(network.parameters())?)?)
}

fn as_stored(path: &Path) -> Result<Vec<(String, Tensor)>, Fault> {
    match Format::of(path)? {
        Format::Zip => pth::read(path),
        Format::Pickle => Err("it is a bare pickle, as PyTorch wrote before 1.6: load it in PyTorch, \
                               and save the state dict again with torch.save"
            .into()),
        _ => Ok(files::read_tensors(path)?.into_iter().collect()),
    }
}

fn unwrapped(mut named: Vec<(String, Tensor)>) -> Vec<(String, Tensor)> {
    let wrapper = |named: &[(String, Tensor)]| {
        let wraps_all = |wrapper: &&str| named.iter().all(|(name, _)| name.starts_with(wrapper));
        WRAPPERS.into_iter().find(wraps_all)
    };
    for _ in WRAPPERS {
        let length = wrapper(&named).map_or(0, str::len);
        named.iter_mut().for_each(|(name, _)| name.replace_range(..length, ""));
    }
    named
}
