//! Weight decay, augmentation, real targets and the callback.

use std::assert_matches;
use std::collections::HashMap;
use std::ops::ControlFlow;

use lip_training::autodiff::{self, DType, Device, GraphBuilder, Shape, tensors};
use lip_training::{Checkpoint, Error, Examples, Loss, Network, Optimiser, Settings, Tensor, Trainer};

use crate::runs::{after, data, trainer};

fn linear(input: Shape, outputs: usize, parameters: &[f64], dtype: DType) -> Network {
    let (mut builder, x) = GraphBuilder::new(input).unwrap();
    let y = builder.dense("fc", x, outputs).unwrap();
    let parameters = Tensor::new(parameters, &Device::Cpu).unwrap().to_dtype(dtype).unwrap();
    Network::new(builder.finish(y).unwrap(), &parameters).unwrap()
}

fn small_regression(dtype: DType) -> (Network, Examples) {
    let inputs = Tensor::new(&[[1.0, 2.0], [-1.0, 0.5], [0.0, -3.0]], &Device::Cpu).unwrap();
    let targets = Tensor::new(&[[0.5, -1.0], [2.0, 0.0], [-1.5, 3.0]], &Device::Cpu).unwrap();
    let network = linear(Shape::new(2, 1, 1), 2, &[0.5, -0.25, 1.0, 0.75, -0.5, 0.125], dtype);
    (network, Examples::regression(&inputs, &targets).unwrap())
}

fn on_squares(rate: f64) -> Settings {
    Settings { rate, warmup_epochs: 0, loss: Loss::Squared, ..Settings::default() }
}

fn go_on(_: &Trainer, _: lip_training::Summary) -> Result<ControlFlow<()>, Error> {
    Ok(ControlFlow::Continue(()))
}

#[test]
fn weight_decay_on_real_targets_takes_pytorchs_steps() {
    // A float64 `nn.Linear` after 20 steps of PyTorch 2.16's SGD(momentum=0.9) and Adam, both with lr=0.05 and
    // weight_decay=0.3, on `0.5 * (f - y).square().sum(1).mean()`.
    let sgd = [-1.0824745354, 0.7310664197, -0.1507961965, -1.1370048137, 0.2460024121, 0.4212615637];
    let adam = [-0.4506759827, 0.5683500647, 0.0904734239, -0.1866082465, 0.3474153207, 0.6510140583];
    for (optimiser, want) in [(Optimiser::Sgd, sgd), (Optimiser::ADAM, adam)] {
        for (dtype, tolerance) in [(DType::F64, 1e-9), (DType::F32, 1e-5)] {
            let (network, examples) = small_regression(dtype);
            let settings = Settings { optimiser, weight_decay: 0.3, ..on_squares(0.05) };
            let mut trainer = Trainer::new(network, settings).unwrap();
            let history = trainer.train(&examples, 20, go_on).unwrap();
            assert!(history.iter().all(|summary| summary.error.is_none()));
            let got = tensors::to_host(trainer.network().parameters()).unwrap();
            assert!(got.iter().zip(want).all(|(got, want)| (got - want).abs() < tolerance), "{got:?}");
        }
    }
}

#[test]
fn augmentation_draws_evenly_from_the_padded_crops_and_their_mirrors() {
    let shape = Shape::new(2, 16, 8);
    let image = Tensor::arange(1.0, 257.0, &Device::Cpu).unwrap().reshape((1, 2, 16, 8)).unwrap();
    let padded = image.pad_with_zeros(2, 2, 2).unwrap().pad_with_zeros(3, 1, 1).unwrap();
    let whole = |tensor: &Tensor| Vec::from_iter(tensors::to_host(tensor).unwrap().iter().map(|&v| v as u32));
    let mut counts = HashMap::new();
    for (row, column) in (0..5).flat_map(|row| (0..3).map(move |column| (row, column))) {
        let crop = padded.narrow(2, row, 16).unwrap().narrow(3, column, 8).unwrap().contiguous().unwrap();
        counts.extend([(whole(&crop), 0), (whole(&crop.flip(&[3]).unwrap()), 0)]);
    }
    let targets = Tensor::ones(30, DType::F64, &Device::Cpu).unwrap();
    let examples = Examples::regression(&image.repeat((30, 1, 1, 1)).unwrap(), &targets).unwrap();
    // From zero, one step towards the target 1 at rate 1 makes the weights the image that it saw.
    let [single, double] = [DType::F32, DType::F64].map(|dtype| {
        let examples = examples.like(&targets.to_dtype(dtype).unwrap()).unwrap();
        let settings = Settings { augment: true, ..on_squares(1.0) };
        let mut trainer = Trainer::new(linear(shape, 1, &[0.0; 257], dtype), settings).unwrap();
        let start = trainer.checkpoint().unwrap();
        Vec::from_iter((0..900).map(|draw| {
            trainer.restore(&Checkpoint { epoch: draw / 30, ..start.clone() }).unwrap();
            trainer.step(&examples, &[draw % 30]).unwrap();
            whole(&trainer.network().parameters().narrow(0, 0, 256).unwrap())
        }))
    });
    assert_eq!(single, double);
    single.iter().for_each(|seen| *counts.get_mut(seen).unwrap() += 1);
    assert!(counts.len() == 30 && counts.values().all(|count| (10..55).contains(count)));
}

#[test]
fn the_options_keep_every_bit_across_threads_and_a_checkpoint() {
    let data = data(300);
    let settings = Settings { augment: true, weight_decay: 5e-4, ..Settings::default() };
    let [mut whole, mut resumed] = [1, 3].map(|threads| {
        let mut trainer = trainer(&data, "convnet:3", settings);
        trainer.set_threads(threads);
        trainer
    });
    after(2, &mut whole, &data);
    resumed.restore(&whole.checkpoint().unwrap()).unwrap();
    let end = after(2, &mut whole, &data);
    assert_eq!(after(2, &mut resumed, &data), end);
    assert_ne!(
        after(4, &mut trainer(&data, "convnet:3", Settings { augment: false, ..settings }), &data),
        end
    );
}

#[test]
fn options_that_do_not_fit_are_refused() {
    let new = |settings| Trainer::new(small_regression(DType::F32).0, settings);
    assert_matches!(new(Settings { augment: true, ..Settings::default() }), Err(Error::NotImages(_)));
    for weight_decay in [-0.1, f64::NAN, f64::INFINITY] {
        assert_matches!(new(Settings { weight_decay, ..Settings::default() }), Err(Error::Setting { .. }));
    }
    assert_matches!(
        new(Settings::default()).unwrap().run_epoch(&small_regression(DType::F32).1),
        Err(Error::Network(autodiff::Error::CrossEntropyOnTargets))
    );
}

#[test]
fn the_callback_sees_each_epoch_and_can_end_the_run() {
    let (network, examples) = small_regression(DType::F32);
    let (mut trainer, mut seen) = (Trainer::new(network, on_squares(0.05)).unwrap(), Vec::new());
    let history = trainer.train(&examples, 10, |trainer, summary| {
        seen.push((trainer.epoch(), summary));
        Ok::<_, Error>(if trainer.epoch() == 3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    assert_eq!(seen, Vec::from_iter((1..=3).zip(history.unwrap())));
    let failed = trainer.train(&examples, 10, |_, _| Err(Error::OtherOptimiser));
    assert!(matches!(failed, Err(Error::OtherOptimiser)) && trainer.epoch() == 4);
    assert_eq!((trainer.train(&examples, 10, go_on).unwrap().len(), trainer.epoch()), (6, 10));
}
