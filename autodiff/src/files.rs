//! Reading and writing files of tensors.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::Path;

use candle_core::safetensors::Load;

use crate::{Device, Error, Result, Tensor};

/// The tensors of a safetensors file, on the CPU.
pub fn read_tensors(path: &Path) -> Result<HashMap<String, Tensor>> {
    let bytes = std::fs::read(path).map_err(Error::Read)?;
    let file = safetensors::SafeTensors::deserialize(&bytes).map_err(Error::Format)?;
    file.iter().map(|(name, view)| Ok((name.into(), view.load(&Device::Cpu)?))).collect()
}

/// Writes a safetensors file, through [`write_atomically`].
pub fn write_tensors(path: &Path, named: impl IntoIterator<Item = (String, Tensor)>) -> Result<()> {
    let bytes =
        safetensors::serialize(named.into_iter().collect::<BTreeMap<_, _>>(), None).map_err(Error::Format)?;
    write_atomically(path, &bytes)
}

/// Writes a file so that readers, and a crash, leave either the old content or all of the new.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = atomic_write_file::AtomicWriteFile::open(path)?;
        file.write_all(bytes)?;
        file.commit()
    };
    write().map_err(|cause| Error::Write { path: path.into(), cause })
}
