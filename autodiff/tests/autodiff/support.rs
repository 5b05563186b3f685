use lip_autodiff::{
    Backend, DType, Device, Examples, Graph, InstructionSet, Network, Tensor, gpu, random, tensors,
};
use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;
use rand::RngExt;
use rand_distr::StandardNormal;

/// Standard normal float32 values, so that both precisions start from the same numbers.
pub fn normal(dims: &[usize], seed: u64, purpose: &str) -> Tensor {
    let mut stream = random::stream(seed, purpose, 0);
    let values: Vec<f32> = (0..dims.iter().product()).map(|_| stream.sample(StandardNormal)).collect();
    Tensor::from_vec(values, dims, &Device::Cpu).unwrap()
}

/// Weights that keep activations near unit size.
pub fn weights(graph: &Graph, seed: u64) -> Tensor {
    let mut values = normal(&[graph.parameter_count()], seed, "weights").to_vec1::<f32>().unwrap();
    for layer in graph.layers() {
        values[layer.range()].iter_mut().for_each(|value| *value *= (1.5 / layer.fan_in() as f32).sqrt());
    }
    Tensor::new(values, &Device::Cpu).unwrap()
}

pub fn examples(graph: &Graph, count: usize, seed: u64) -> Examples {
    let shape = graph.input_shape();
    let inputs = normal(&[count, shape.channels, shape.height, shape.width], seed, "inputs");
    Examples::new(&inputs, (0..count).map(|sample| (sample * 7 % graph.output_count()) as u32).collect())
        .unwrap()
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Default::default()
    }
}

pub fn double(tensor: &Tensor) -> Tensor {
    tensor.to_dtype(DType::F64).unwrap()
}

pub fn reference(graph: &Graph, parameters: &Tensor) -> Network {
    Network::new(graph.clone(), &double(parameters)).unwrap()
}

/// The network on every instruction set of this processor.
pub fn tuned(graph: &Graph, parameters: &Tensor) -> impl Iterator<Item = Network> {
    InstructionSet::available()
        .map(|set| Network::with_backend(graph.clone(), parameters, Backend::Tuned(set)).unwrap())
}

/// The network on the tuned kernels or, in a CUDA build, on the GPU's.
pub fn float32(graph: &Graph, parameters: &Tensor) -> Vec<Network> {
    if !gpu::IS_BUILT {
        return tuned(graph, parameters).collect();
    }
    vec![Network::new(graph.clone(), &parameters.to_device(&gpu::open(0).unwrap()).unwrap()).unwrap()]
}

pub fn every_backend(graph: &Graph, parameters: &Tensor) -> impl Iterator<Item = Network> {
    float32(graph, parameters).into_iter().chain([reference(graph, parameters)])
}

pub fn host(tensor: &Tensor) -> Vec<f64> {
    tensors::to_host(tensor).unwrap()
}

pub fn dot(a: &Tensor, b: &Tensor) -> f64 {
    host(a).iter().zip(host(b)).map(|(a, b)| a * b).sum()
}

#[track_caller]
pub fn assert_close(what: &str, got: &[f64], want: &[f64], tolerance: f64) {
    assert_eq!(got.len(), want.len(), "{what}");
    let error = got.iter().zip(want).map(|(got, want)| (got - want).powi(2)).sum::<f64>().sqrt();
    let size = want.iter().map(|want| want * want).sum::<f64>().sqrt();
    assert!(error <= tolerance * size, "{what}: off by {error:e} of {size:e}");
}
