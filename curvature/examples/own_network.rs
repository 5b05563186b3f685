//! Measures an architecture of your own, with weights from a candle `VarBuilder`.

use candle_nn::{Conv2dConfig, Module, VarMap};
use lip_curvature::estimators::{IterationOptions, Which, lanczos};
use lip_curvature::{
    Conv, Curvature, DType, Device, Examples, GraphBuilder, Loss, Matrix, Network, Shape, Tensor,
    TraceMethod, VarBuilder, Window,
};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Your candle model. Its weights might as well come from `VarBuilder::from_buffered_safetensors`.
    let variables = VarMap::new();
    let source = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
    let conv = candle_nn::conv2d(1, 6, 5, Conv2dConfig::default(), source.pp("conv"))?;
    let fc = candle_nn::linear(6 * 12 * 12, 10, source.pp("fc"))?;
    let model = |x: &Tensor| fc.forward(&conv.forward(x)?.gelu_erf()?.max_pool2d(2)?.flatten_from(1)?);

    // The same layers as a graph, under the same names.
    let (mut builder, x) = GraphBuilder::new(Shape::new(1, 28, 28))?;
    let x = builder.conv("conv", x, Conv::new(6, 5))?;
    let x = builder.gelu(x)?;
    let x = builder.max_pool(x, Window::tiling(2))?;
    let logits = builder.dense("fc", x, 10)?;
    let graph = builder.finish(logits)?;
    let parameters = graph.flatten_from(&source)?;
    let network = Network::new(graph, &parameters)?;

    let images = Tensor::randn(0f32, 1., (64, 1, 28, 28), &Device::Cpu)?;
    let examples = Examples::new(&images, (0..64).map(|sample| sample % 10).collect())?;
    let difference = (network.outputs(&images)? - model(&images)?)?.abs()?.max_all()?.to_scalar::<f32>()?;
    println!("the two forward passes differ by {difference:.0e}");
    if let Err(refusal) = lip_curvature::foreign::lipschitz(&model, &images) {
        println!("through candle's autograd: {refusal}");
    }

    println!("Lipschitz constant {:.3}", lip_curvature::lipschitz(&network, &images)?.root_mean_square());
    println!("upper bound {:.3}", lip_curvature::upper_bound(&network, &Default::default())?.value);
    let hessian = Curvature::new(&network, &examples, Loss::CrossEntropy, Matrix::Hessian)?;
    let trace = hessian.trace(TraceMethod::default(), /* seed */ 0)?.total;
    println!("Hessian trace {:.1} ± {:.1}", trace.value, trace.std_error);
    for pair in lanczos(hessian.on_layers(&["fc"])?, Which::Largest(3), &IterationOptions::default())?.pairs {
        println!("eigenvalue of the last layer's block {:.3} ± {:.0e}", pair.value, pair.residual);
    }
    Ok(())
}
