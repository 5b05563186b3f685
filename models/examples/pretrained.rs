//! A Hessian product of a pretrained model, against the one that `peer/pretrained.py --hessian FILE` wrote:
//!
//! `cargo run -p lip-models --features pretrained --example pretrained -- MODEL_FOLDER FILE`

use lip_models::autodiff::{Examples, Loss, VarBuilder, files, tensors};
use lip_models::pretrained::Pretrained;
use lip_models::{DType, Device};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, folder, file] =
        Vec::from_iter(std::env::args()).try_into().map_err(|_| "give a model's folder and a file")?;
    let named = files::read_tensors(file.as_ref())?;
    let images = named.get("x").ok_or("the file has no images")?.clone();
    let examples = Examples::new(&images, (0..images.dim(0)? as u32).collect())?;
    for dtype in [DType::F32, DType::F64] {
        let network = Pretrained::load(&folder, dtype, &Device::Cpu)?.network;
        let source = VarBuilder::from_tensors(named.clone(), dtype, &Device::Cpu);
        let [vector, want] =
            ["vector", "product"].map(|prefix| network.graph().flatten_from(&source.pp(prefix)));
        let (got, want) = (network.hessian_product(&examples, Loss::CrossEntropy, &vector?)?, want?);
        let error = (got - &want)?;
        println!(
            "{dtype:?}: off by {:.1e}",
            (tensors::dot(&error, &error)? / tensors::dot(&want, &want)?).sqrt()
        );
    }
    Ok(())
}
