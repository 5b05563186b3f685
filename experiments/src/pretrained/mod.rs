//! A pretrained model, by its folder or its Hugging Face name, and a folder of images for it.

mod download;
mod images;

use std::path::Path;

use anyhow::Result;
pub use images::Images;
use lip_autodiff::{DType, Device};
use lip_models::pretrained::Pretrained;

pub fn load(model: &Path, dtype: DType, device: &Device) -> Result<Pretrained> {
    let folder = if model.exists() { model.into() } else { download::fetch(&model.to_string_lossy())? };
    Ok(Pretrained::load(folder, dtype, device)?)
}
