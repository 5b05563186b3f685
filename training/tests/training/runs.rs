use std::assert_matches;

use lip_models::NetworkSpec;
use lip_training::autodiff::tensors;
use lip_training::{
    Checkpoint, DataSet, Error, Loss, Optimiser, Settings, Source, Trainer, log_spaced_epochs,
};

pub fn data(count: usize) -> DataSet {
    Source::FashionSmall.load("").unwrap().with_train_size(count).unwrap()
}

pub fn trainer(data: &DataSet, spec: &str, settings: Settings) -> Trainer {
    Trainer::new(
        spec.parse::<NetworkSpec>().unwrap().build(data.train.shape(), data.classes, 0).unwrap(),
        settings,
    )
    .unwrap()
}

pub fn after(epochs: usize, trainer: &mut Trainer, data: &DataSet) -> Vec<f64> {
    (0..epochs).for_each(|_| _ = trainer.run_epoch(&data.train).unwrap());
    tensors::to_host(trainer.network().parameters()).unwrap()
}

#[test]
fn label_noise_moves_exactly_its_share_to_other_classes_evenly() {
    let clean = data(8003);
    let noisy = clean.with_label_noise(0.2, 0).unwrap();
    let mut shifts = [0usize; 10];
    clean
        .train
        .labels()
        .unwrap()
        .iter()
        .zip(noisy.train.labels().unwrap())
        .for_each(|(old, new)| shifts[((new + 10 - old) % 10) as usize] += 1);
    assert_eq!(shifts[0], 8003 - 1601);
    assert!(shifts[1..].iter().all(|count| count.abs_diff(1601 / 9) < 50), "{shifts:?}");
    assert_eq!(noisy.test.unwrap().labels().unwrap(), clean.test.as_ref().unwrap().labels().unwrap());
    let [again, other] = [0, 1].map(|seed| clean.with_label_noise(0.2, seed).unwrap());
    assert!(
        again.train.labels().unwrap() == noisy.train.labels().unwrap()
            && other.train.labels().unwrap() != noisy.train.labels().unwrap()
    );
    assert!(clean.with_label_noise(20.0, 0).is_err() && clean.with_label_noise(f64::NAN, 0).is_err());
}

#[test]
fn the_seed_fixes_every_bit_on_any_number_of_threads() {
    let data = data(300);
    for spec in ["convnet:12", "resnet18:5"] {
        let [one, three, eight, other] = [(1, 0), (3, 0), (8, 0), (1, 1)].map(|(threads, seed)| {
            let mut trainer = trainer(&data, spec, Settings { seed, ..Settings::default() });
            trainer.set_threads(threads);
            after(2, &mut trainer, &data)
        });
        assert!(one == three && one == eight && one != other, "{spec}");
    }
}

#[test]
fn a_checkpoint_goes_on_with_the_same_bits() {
    let (data, folder) = (data(300), tempfile::tempdir().unwrap());
    let path = folder.path().join("checkpoint");
    let [mut whole, mut resumed] = [(); 2].map(|()| trainer(&data, "convnet:3", Settings::default()));
    let halfway = after(3, &mut whole, &data);
    let checkpoint = whole.checkpoint().unwrap();
    let end = after(4, &mut whole, &data);
    assert_eq!(tensors::to_host(&checkpoint.parameters).unwrap(), halfway);
    checkpoint.save(&path).unwrap();
    resumed.restore(&Checkpoint::load(&path).unwrap()).unwrap();
    assert_eq!(after(4, &mut resumed, &data), end);
}

#[test]
fn adam_follows_its_formulas_across_a_checkpoint() {
    let settings =
        Settings { optimiser: Optimiser::ADAM, rate: 0.01, warmup_epochs: 0, ..Settings::default() };
    let data = data(20);
    let mut adam = trainer(&data, "mlp:5", settings);
    let mut want = after(0, &mut adam, &data);
    let mut moments = vec![[0.0; 2]; want.len()];
    for step in 1..=4 {
        let gradient =
            tensors::to_host(&adam.network().gradient(&data.train, Loss::CrossEntropy).unwrap().vector)
                .unwrap();
        for ((weight, [m, v]), g) in want.iter_mut().zip(&mut moments).zip(gradient) {
            (*m, *v) = (0.9 * *m + 0.1 * g, 0.999 * *v + 0.001 * g * g);
            *weight -=
                0.01 * *m / (1.0 - 0.9f64.powi(step)) / ((*v / (1.0 - 0.999f64.powi(step))).sqrt() + 1e-8);
        }
        assert!(after(1, &mut adam, &data).iter().zip(&want).all(|(got, want)| (got - want).abs() < 1e-5));
        let checkpoint = adam.checkpoint().unwrap();
        adam = trainer(&data, "mlp:5", settings);
        adam.restore(&checkpoint).unwrap();
        assert_matches!(
            trainer(&data, "mlp:5", Settings::default()).restore(&checkpoint),
            Err(Error::OtherOptimiser)
        );
    }
}

#[test]
fn the_rate_rises_from_a_tenth_over_five_epochs() {
    let settings = Settings { rate: 1.0, ..Settings::default() };
    for (epoch, want) in [(0, 0.1), (1, 0.28), (4, 0.82), (5, 1.0), (400, 1.0)] {
        assert!((settings.rate_after(epoch) - want).abs() < 1e-12);
    }
}

#[test]
fn divergence_is_an_error() {
    let data = data(300);
    let mut trainer = trainer(
        &data,
        "mlp:8",
        Settings { rate: 1e6, loss: lip_training::Loss::Squared, ..Settings::default() },
    );
    assert_matches!(
        (0..20).try_for_each(|_| trainer.run_epoch(&data.train).map(drop)),
        Err(Error::Diverged { .. })
    );
}

#[test]
fn checkpoint_epochs_rise_from_the_start_to_the_end() {
    for last in (0..200).chain([500, 4000]) {
        let epochs = log_spaced_epochs(last, 36);
        assert_eq!((epochs[0], epochs[epochs.len() - 1]), (0, last));
        assert!(epochs.is_sorted_by(|a, b| a < b));
        assert!(log_spaced_epochs(10_000, 36).starts_with(&epochs[..epochs.len() - 1]));
    }
    assert_eq!(log_spaced_epochs(500, 36).len(), 72);
}
