use lip_curvature::estimators::{IterationOptions, Which, lanczos, spectrum_ends};
use lip_curvature::{Curvature, LipschitzMethod, LipschitzOptions, Loss, Matrix, Network, TraceMethod};
use lip_training::{Settings, Trainer};

use crate::support::*;

const LOSS: Loss = Loss::CrossEntropy;

/// Runs `check` on each oracle and kernel set. It is given a way to compare values.
fn for_all(check: impl Fn(&Oracle, Network, &dyn Fn(&str, &[f64], &[f64]))) {
    for oracle in Oracle::all() {
        for (network, tolerance) in oracle.networks() {
            check(&oracle, network, &|what, got, want| {
                assert_close(&format!("{}: {what}", oracle.name), got, want, tolerance)
            });
        }
    }
}

#[test]
fn logits_scores_and_gradients() {
    for_all(|oracle, network, close| {
        assert_eq!(network.graph().parameter_count() as f64, oracle.scalar("parameters"));
        close("logits", &host(&network.outputs(oracle.examples.inputs()).unwrap()), &oracle.values("logits"));
        let gradient = network.gradient(&oracle.examples, LOSS).unwrap();
        close("gradient", &host(&gradient.vector), &host(&oracle.flat("gradient")));
        let scores = lip_curvature::scores(&network, &oracle.examples, LOSS).unwrap();
        close("loss", &[gradient.loss, scores.loss.mean()], &[oracle.scalar("loss"); 2]);
        close("confidence", &[scores.confidence.unwrap().mean()], &[oracle.scalar("confidence")]);
        let logits = oracle.values("logits");
        let rows = logits.chunks(network.graph().output_count()).zip(oracle.examples.labels().unwrap());
        let wrong: Vec<f64> = rows
            .map(|(row, &label)| f64::from(row.iter().any(|&logit| logit > row[label as usize])))
            .collect();
        assert_eq!(scores.error.unwrap().values(), wrong);
    });
}

#[test]
fn jacobian_norms_by_every_method() {
    for_all(|oracle, network, close| {
        for method in [LipschitzMethod::Exact, LipschitzMethod::GolubKahan, LipschitzMethod::Power] {
            let options = LipschitzOptions { method, tolerance: 5e-6, max_steps: 5000, seed: 0 };
            let found = lip_curvature::lipschitz_with(&network, oracle.examples.inputs(), &options).unwrap();
            assert!(found.converged);
            close("Jacobian norms", found.norms.values(), &oracle.values("jacobian_norms"));
            close("lipschitz", &[found.norms.root_mean_square()], &[oracle.scalar("lipschitz")]);
        }
        let norms = lip_curvature::loss_jacobian(&network, &oracle.examples, LOSS).unwrap();
        close("loss gradient norms", norms.values(), &oracle.values("loss_gradient_norms"));
        close("loss_jacobian", &[norms.root_mean_square()], &[oracle.scalar("loss_jacobian")]);
    });
}

#[test]
fn three_sgd_steps_and_their_distance() {
    for_all(|oracle, network, close| {
        let start = network.parameters().clone();
        let mut trainer =
            Trainer::new(network, Settings { rate: 0.01, warmup_epochs: 0, ..Settings::default() }).unwrap();
        (0..3).for_each(|_| _ = trainer.run_epoch(&oracle.examples).unwrap());
        let (network, before, after) = (trainer.network(), host(&start), host(&oracle.flat("after_sgd")));
        close("weights", &host(network.parameters()), &after);
        let distances = network.graph().layers().iter().map(|layer| {
            let sum =
                |term: &dyn Fn(usize) -> f64| layer.weight.clone().map(|at| term(at).powi(2)).sum::<f64>();
            (sum(&|at| after[at] - before[at]) / sum(&|at| before[at])).sqrt()
        });
        let got: Vec<f64> =
            lip_curvature::distance(network, &start).unwrap().iter().map(|layer| layer.value).collect();
        close("distances", &got, &distances.collect::<Vec<_>>());
    });
}

#[test]
fn products_traces_and_eigenvalues() {
    let options = IterationOptions { tolerance: 1e-7, ..Default::default() };
    for_all(|oracle, network, close| {
        for (matrix, name) in
            [(Matrix::Hessian, "hessian"), (Matrix::GaussNewton, "ggn"), (Matrix::GradientNoise, "noise")]
        {
            let mut curvature = Curvature::new(&network, &oracle.examples, LOSS, matrix).unwrap();
            let product = curvature.product(&oracle.flat("vector")).unwrap();
            close(name, &host(&product), &host(&oracle.flat(&format!("{name}_vector"))));
            let trace = curvature.trace(TraceMethod::Exact, 0).unwrap();
            close("trace", &[trace.total.value], &[oracle.scalar(&format!("{name}_trace"))]);
            let largest = lanczos(&mut curvature, Which::Largest(1), &options).unwrap().pairs[0].value;
            close("λmax", &[largest], &[oracle.scalar(&format!("{name}_max"))]);
        }
        let ends = spectrum_ends(
            Curvature::new(&network, &oracle.examples, LOSS, Matrix::Hessian).unwrap(),
            &options,
        )
        .unwrap();
        close("λmin", &[ends.smallest.value], &[oracle.scalar("hessian_min")]);
    });
}

#[test]
fn the_fisher_matrix_is_the_noise_plus_the_mean_gradients_square() {
    for_all(|oracle, network, close| {
        let (gradient, vector) = (host(&oracle.flat("gradient")), oracle.flat("vector"));
        let along: f64 = gradient.iter().zip(host(&vector)).map(|(g, v)| g * v).sum();
        let want: Vec<f64> = host(&oracle.flat("noise_vector"))
            .iter()
            .zip(&gradient)
            .map(|(noise, g)| noise + g * along)
            .collect();
        let fisher = Curvature::new(&network, &oracle.examples, LOSS, Matrix::EmpiricalFisher).unwrap();
        close("Fisher product", &host(&fisher.product(&vector).unwrap()), &want);
    });
}

#[test]
fn the_dense_spectrum() {
    let oracle = Oracle::all().next().unwrap();
    let network = oracle.double();
    let hessian = Curvature::new(&network, &oracle.examples, LOSS, Matrix::Hessian).unwrap();
    let spectrum = hessian.dense_spectrum(1000).unwrap();
    let got = [spectrum.0[0], spectrum.0[spectrum.0.len() - 1], spectrum.0.iter().sum()];
    assert_close(
        "spectrum",
        &got,
        &["hessian_min", "hessian_max", "hessian_trace"].map(|name| oracle.scalar(name)),
        1e-9,
    );
    assert!(hessian.dense_spectrum(10).is_err());
    assert_eq!(
        lip_curvature::DenseSpectrum(vec![-10.0, 0.0, 0.005, 0.02, 1.0]).smallest_nonzero(1e-3),
        Some(0.02)
    );
}

#[test]
fn layer_norms_are_exact_and_their_forced_brackets_hold() {
    let oracles: Vec<_> = Oracle::all().filter(|oracle| oracle.scalars["layer_norms"].is_object()).collect();
    assert_eq!(oracles.len(), 3);
    for oracle in oracles {
        let norms = |exact_limit| {
            lip_curvature::layer_norms(
                &oracle.double(),
                &lip_curvature::BoundOptions { exact_limit, ..Default::default() },
            )
            .unwrap()
        };
        for (exact, forced) in norms(lip_curvature::BoundOptions::default().exact_limit).iter().zip(norms(0))
        {
            let want = oracle.scalars["layer_norms"][&exact.layer].as_f64().unwrap();
            assert_close(&exact.layer, &[exact.lower, exact.upper], &[want; 2], 1e-9);
            assert!(
                want * 0.999 <= forced.lower && forced.lower <= want * (1.0 + 1e-9),
                "{forced:?} against {want}"
            );
            assert!(want * (1.0 - 1e-9) <= forced.upper, "{forced:?} against {want}");
        }
    }
}
