//! Writes what a run with seed 0 trains on, so that the scripts in `peer/` can train on the same in PyTorch.

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use lip_autodiff::{Device, Tensor, files};
use lip_training::{Source, epoch_order};

#[derive(Parser)]
struct Arguments {
    data: Source,
    data_dir: PathBuf,
    noise: f64,
    epochs: usize,
    /// Gets the inputs `x`, the noisy labels `y`, and each epoch's `order` of the samples
    out: PathBuf,
    #[arg(long)]
    train_size: Option<usize>,
}

fn main() -> Result<()> {
    let Arguments { data, data_dir, noise, epochs, out, train_size } = Arguments::parse();
    let data = data.load(data_dir)?;
    let train = train_size
        .map_or(Ok(data.clone()), |count| data.with_train_size(count))?
        .with_label_noise(noise, 0)?
        .train;
    let order =
        (0..epochs).flat_map(|epoch| epoch_order(train.count(), 0, epoch)).map(|sample| sample as i64);
    let named = [
        ("x", train.inputs().clone()),
        ("y", Tensor::from_iter(train.labels()?.iter().map(|&label| i64::from(label)), &Device::Cpu)?),
        ("order", Tensor::from_iter(order, &Device::Cpu)?.reshape((epochs, train.count()))?),
    ];
    Ok(files::write_tensors(&out, named.map(|(name, tensor)| (name.into(), tensor)))?)
}
