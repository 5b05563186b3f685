//! A lower bound on a convolution's norm, by Lanczos.

use lip_autodiff::{Geometry, Pass, tensors};
use lip_estimators::{IterationOptions, Space, Which, from_fn, lanczos};
use nalgebra::DVector;

use super::BoundOptions;
use crate::vector::epsilon;
use crate::{Conv, Error, GraphBuilder, Network, Result, Tensor};

/// The layer runs as a network of its own, with the number type and device of `model`.
pub(super) fn norm(
    geometry: Geometry,
    weights: &[f64],
    model: &Tensor,
    options: &BoundOptions,
) -> Result<f64> {
    let Geometry { input, output, window, .. } = geometry;
    let (mut builder, x) = GraphBuilder::new(input)?;
    let y = builder.conv("layer", x, Conv { channels: output.channels, window, bias: false })?;
    let layer = Network::new(builder.finish(y)?, &tensors::from_host(weights, model)?)?;
    let origin =
        Tensor::zeros((1, input.channels, input.height, input.width), model.dtype(), model.device())?;

    let space = Space::host(input.size()).with_epsilon(epsilon(model.dtype()));
    let iteration =
        IterationOptions { max_products: options.steps, seed: options.seed, ..Default::default() };
    let found = layer.run(Pass::over(&origin), |group| {
        let gram = from_fn(space.clone(), |block: &[DVector<f64>]| {
            let product = |vector: &DVector<f64>| {
                let image = group.input_tangent(vector.as_slice())?;
                Ok(group.input_pullback(&image)?.into())
            };
            block.iter().map(product).collect()
        });
        Ok::<_, Error>(lanczos(gram, Which::Largest(1), &iteration)?.pairs)
    })?;
    Ok(found.values.iter().fold(0.0, |largest, pair| pair.value.max(largest)).sqrt())
}
