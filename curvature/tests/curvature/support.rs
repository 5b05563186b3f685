use std::collections::HashMap;
use std::path::{Path, PathBuf};

use lip_curvature::autodiff::{InstructionSet, files, random, tensors};
use lip_curvature::{Backend, DType, Device, Examples, Network, Shape, Tensor};
use lip_models::NetworkSpec;
use lip_training::{Settings, Source, Trainer};
use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;
use rand::RngExt;

/// Tensors from PyTorch, and the graph that they belong to.
pub struct Fixture {
    pub tensors: HashMap<String, Tensor>,
    graph: lip_curvature::Graph,
}

/// One case written by `peer/oracles.py`.
pub struct Oracle {
    pub name: &'static str,
    pub examples: Examples,
    pub scalars: serde_json::Value,
    fixture: Fixture,
}

impl std::ops::Deref for Oracle {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/oracles").join(name)
}

impl Oracle {
    pub fn all() -> impl Iterator<Item = Self> {
        let cases = [
            ("mlp", "mlp:7"),
            ("convnet", "convnet:2"),
            ("convnet-odd-sides", "convnet:1"),
            ("convnet-max", "convnet:2,pooling=max"),
            ("resnet18", "resnet18:1"),
            ("vit", "vit:6,depth=2,heads=2"),
        ];
        cases.into_iter().map(|(name, spec)| {
            let path = path(name);
            let tensors = files::read_tensors(&path.with_extension("safetensors")).unwrap();
            let scalars =
                serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap()).unwrap();
            let examples =
                Examples::new(&tensors["x"], host(&tensors["y"]).iter().map(|&y| y as u32).collect())
                    .unwrap();
            let graph = spec
                .parse::<NetworkSpec>()
                .unwrap()
                .graph(examples.shape(), tensors["logits"].dim(1).unwrap())
                .unwrap();
            Self { name, examples, scalars, fixture: Fixture { tensors, graph } }
        })
    }

    pub fn scalar(&self, name: &str) -> f64 {
        self.scalars[name].as_f64().unwrap()
    }
}

impl Fixture {
    pub fn read(name: &str, graph: lip_curvature::Graph) -> Self {
        Self { tensors: files::read_tensors(&path(name).with_extension("safetensors")).unwrap(), graph }
    }

    /// The network on every kernel set, each with the agreement expected of it.
    pub fn networks(&self) -> Vec<(Network, f64)> {
        let weights = self.flat("weights");
        let single =
            InstructionSet::available().map(Backend::Tuned).chain([Backend::Candle { batch_size: Some(4) }]);
        let single = single
            .map(|backend| (Network::with_backend(self.graph.clone(), &weights, backend).unwrap(), 1e-4));
        single.chain([(self.double(), 1e-9)]).collect()
    }

    pub fn double(&self) -> Network {
        Network::new(self.graph.clone(), &self.flat("weights").to_dtype(DType::F64).unwrap()).unwrap()
    }

    /// The tensors under `prefix/` as a flat vector.
    pub fn flat(&self, prefix: &str) -> Tensor {
        let named = self.tensors.iter().filter_map(|(name, tensor)| {
            Some((name.strip_prefix(&format!("{prefix}/"))?.into(), tensor.clone()))
        });
        self.graph.flatten(&named.collect()).unwrap()
    }

    pub fn values(&self, name: &str) -> Vec<f64> {
        host(&self.tensors[name])
    }
}

pub fn host(tensor: &Tensor) -> Vec<f64> {
    tensors::to_host(tensor).unwrap()
}

#[track_caller]
pub fn assert_close(what: &str, got: &[f64], want: &[f64], tolerance: f64) {
    let norm = |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>().sqrt();
    let error = norm(&mut got.iter().zip(want).map(|(got, want)| got - want));
    let size = norm(&mut want.iter().copied());
    assert!(got.len() == want.len() && error <= tolerance * size, "{what}: off by {error:e} of {size:e}");
}

pub fn uniform(dims: &[usize], seed: u64) -> Tensor {
    let mut stream = random::stream(seed, "test", 0);
    Tensor::from_iter((0..dims.iter().product()).map(|_| stream.random_range(-1f32..1.)), &Device::Cpu)
        .unwrap()
        .reshape(dims)
        .unwrap()
}

/// A fresh network, and random examples for it.
pub fn problem(spec: &str, shape: Shape, classes: usize, count: usize, seed: u64) -> (Network, Examples) {
    let network = spec.parse::<NetworkSpec>().unwrap().build(shape, classes, seed).unwrap();
    let inputs = uniform(&[count, shape.channels, shape.height, shape.width], seed);
    (network, Examples::new(&inputs, (0..count).map(|sample| (sample % classes) as u32).collect()).unwrap())
}

/// A network after some epochs on noisy labels, and those examples.
pub fn trained(spec: &str, count: usize, epochs: usize, settings: Settings) -> (Network, Examples) {
    let data = Source::FashionSmall
        .load("")
        .unwrap()
        .with_train_size(count)
        .unwrap()
        .with_label_noise(0.2, 0)
        .unwrap();
    let network = spec.parse::<NetworkSpec>().unwrap().build(data.train.shape(), 10, 0).unwrap();
    let mut trainer = Trainer::new(network, settings).unwrap();
    (0..epochs).for_each(|_| _ = trainer.run_epoch(&data.train).unwrap());
    (trainer.into_network(), data.train)
}

pub fn in_double(network: &Network) -> Network {
    Network::new(network.graph().clone(), &network.parameters().to_dtype(DType::F64).unwrap()).unwrap()
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(2),
        ..ProptestConfig::with_cases(cases)
    }
}
