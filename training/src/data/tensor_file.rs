//! A user's own data: safetensors with `x` and `y`, and optionally `x_test` and `y_test`.

use std::path::Path;

use lip_autodiff::{DType, Device, files, tensors};

use super::DataSet;
use crate::{Error, Examples, Result, Tensor};

/// Far above ImageNet-21k. A larger label is a mistake, and would make a huge last layer.
const MAX_CLASSES: f64 = 100_000.0;

pub(super) fn load(path: &Path) -> Result<DataSet> {
    let named = files::read_tensors(path).map_err(|error| Error::file(path, error))?;
    let split = |x: &str, y: &str| match (named.get(x), named.get(y)) {
        (Some(inputs), Some(labels)) => examples(inputs, labels)
            .map(Some)
            .map_err(|reason| Error::file(path, format!("in {x} and {y}, {reason}"))),
        (None, None) => Ok(None),
        _ => Err(Error::file(path, format!("it has only one of the tensors {x} and {y}"))),
    };
    let train = split("x", "y")?.ok_or_else(|| Error::file(path, "it has no tensors x and y"))?;
    let test = split("x_test", "y_test")?;
    if let Some(test) = test.as_ref().filter(|test| test.shape() != train.shape()) {
        return Err(Error::file(
            path,
            format!("samples are {} in x but {} in x_test", train.shape(), test.shape()),
        ));
    }
    let classes = train.classes().max(test.as_ref().map_or(0, Examples::classes));
    Ok(DataSet { train, validation: None, test, classes })
}

fn examples(inputs: &Tensor, labels: &Tensor) -> Result<Examples, Box<dyn std::error::Error>> {
    if !matches!(labels.dims(), [_] | [_, 1]) {
        return Err(format!("the labels have shape {:?}, but must be N class numbers", labels.dims()).into());
    }
    let class = |(sample, label): (usize, f64)| match (0.0..MAX_CLASSES).contains(&label)
        && label.fract() == 0.0
    {
        true => Ok(label as u32),
        false => Err(format!(
            "sample {sample} has label {label}, but labels are whole numbers from 0 to below {MAX_CLASSES}"
        )),
    };
    let labels = tensors::to_host(labels)?.into_iter().enumerate().map(class).collect::<Result<_, _>>()?;
    let dtype = if inputs.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
    Ok(Examples::new(&tensors::convert(inputs, dtype, &Device::Cpu)?, labels)?)
}
