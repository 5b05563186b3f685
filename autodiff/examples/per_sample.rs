//! A pass of your own: each sample's gradient norm, without storing any sample's gradient.

use lip_autodiff::{Device, Error, Examples, GraphBuilder, Loss, Network, Pass, Shape, Tensor, tensors};

fn main() -> Result<(), Error> {
    let (mut builder, x) = GraphBuilder::new(Shape::new(20, 1, 1))?;
    let x = builder.dense("hidden", x, 64)?;
    let x = builder.tanh(x)?;
    let logits = builder.dense("head", x, 3)?;
    let graph = builder.finish(logits)?;
    let parameters = Tensor::randn(0f32, 0.2, graph.parameter_count(), &Device::Cpu)?;
    let network = Network::new(graph, &parameters)?;
    let inputs = Tensor::randn(0f32, 1., (6, 20), &Device::Cpu)?;
    let examples = Examples::new(&inputs, vec![0, 1, 2, 0, 1, 2])?;

    let loss = Loss::CrossEntropy;
    let squares = network.run(Pass::over(&inputs), |group| {
        let cotangents = group.map_rows(|sample, logits| loss.gradient(logits, examples.target(sample)));
        group.gradient_norms(&cotangents)
    })?;

    // Each sample has a squared norm for each named parameter.
    for (sample, squares) in squares.values.chunks(network.graph().parameters().len()).enumerate() {
        let alone = network.gradient(&examples.select(&[sample])?, loss)?.vector;
        let (norm, check) = (squares.iter().sum::<f64>().sqrt(), tensors::dot(&alone, &alone)?.sqrt());
        println!("sample {sample}: {norm:.4}, and {check:.4} from its own gradient");
    }
    Ok(())
}
