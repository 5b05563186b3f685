//! Measures an architecture of your own, with weights from a candle `VarBuilder`.

use std::collections::HashMap;

use lip_curvature::estimators::{IterationOptions, Which, lanczos};
use lip_curvature::{
    Conv, Curvature, DType, Device, Examples, GraphBuilder, Loss, Matrix, Network, Shape, Tensor, VarBuilder,
    Window,
};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut builder, x) = GraphBuilder::new(Shape::new(1, 28, 28))?;
    let x = builder.conv("conv", x, Conv::new(6, 5))?;
    let x = builder.relu(x)?;
    let x = builder.max_pool(x, Window::tiling(2))?;
    let logits = builder.dense("fc", x, 10)?;
    let graph = builder.finish(logits)?;

    // Random weights stand in for yours, which might come from `VarBuilder::from_buffered_safetensors`.
    let mut named = HashMap::new();
    for parameter in graph.parameters() {
        named.insert(
            parameter.name.clone(),
            Tensor::randn(0f32, 0.05, parameter.dims.as_slice(), &Device::Cpu)?,
        );
    }
    let parameters = graph.flatten_from(&VarBuilder::from_tensors(named, DType::F32, &Device::Cpu))?;
    let network = Network::new(graph, &parameters)?;

    let images = Tensor::randn(0f32, 1., (256, 1, 28, 28), &Device::Cpu)?;
    let examples = Examples::new(&images, (0..256).map(|sample| sample % 10).collect())?;
    println!("Lipschitz constant {:.3}", lip_curvature::lipschitz(&network, &images)?.root_mean_square());

    let hessian =
        Curvature::new(&network, &examples, Loss::CrossEntropy, Matrix::Hessian)?.on_layers(&["fc"])?;
    for pair in lanczos(hessian, Which::Largest(3), &IterationOptions::default())?.pairs {
        println!("eigenvalue of the last layer's block {:.3} ± {:.0e}", pair.value, pair.residual);
    }
    Ok(())
}
