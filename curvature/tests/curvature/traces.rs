use lip_curvature::autodiff::random;
use lip_curvature::estimators::{IterationOptions, Which, exact_trace, lanczos};
use lip_curvature::{Curvature, Estimate, Loss, Matrix, Shape, TraceMethod};
use lip_training::Settings;

use crate::support::*;

const MATRICES: [Matrix; 4] =
    [Matrix::Hessian, Matrix::GaussNewton, Matrix::EmpiricalFisher, Matrix::GradientNoise];

/// Errors, in units of their own standard errors, should have a root mean square near 1.
#[track_caller]
fn assert_calibrated(what: &str, truth: f64, estimates: impl Iterator<Item = Estimate>) {
    let squares: Vec<f64> =
        estimates.map(|found| ((found.value - truth) / found.std_error).powi(2)).collect();
    let spread = (squares.iter().sum::<f64>() / squares.len() as f64).sqrt();
    assert!((0.6..1.5).contains(&spread), "{what}: the errors are {spread} times the standard errors");
}

#[test]
fn a_layers_trace_is_the_sum_of_its_blocks_diagonal() {
    let (network, examples) = problem("convnet:1,init=he", Shape::new(1, 4, 4), 3, 6, 3);
    let network = in_double(&network);
    for (matrix, loss) in
        MATRICES.into_iter().flat_map(|matrix| [(matrix, Loss::CrossEntropy), (matrix, Loss::Squared)])
    {
        let whole = Curvature::new(&network, &examples, loss, matrix).unwrap();
        let layers = whole.trace(TraceMethod::Exact, 0).unwrap().layers;
        let block = whole.on_layers(&["fc", "layer2.conv"]).unwrap();
        let got =
            [layers[1].1.value + layers[4].1.value, block.trace(TraceMethod::Exact, 0).unwrap().total.value];
        let by_unit_vectors =
            block.trace(TraceMethod::Hutchinson { probes: 100 }, 0).unwrap().layers[0].1.value;
        assert_close("one layer", &[by_unit_vectors], &[layers[1].1.value], 1e-10);
        assert_close("two layers", &got, &[exact_trace(block).unwrap().value; 2], 1e-10);
    }
}

#[test]
fn every_stochastic_trace_knows_its_error() {
    let (network, examples) = trained("mlp:64", 1000, 150, Settings { rate: 0.1, ..Settings::default() });
    let hessian = Curvature::new(&network, &examples, Loss::CrossEntropy, Matrix::Hessian).unwrap();
    let exact = hessian.trace(TraceMethod::Exact, 0).unwrap().total.value;
    for method in [TraceMethod::Sampled { probes: 2 }, TraceMethod::Hutchinson { probes: 30 }] {
        assert_calibrated(
            &format!("{method:?}"),
            exact,
            (0..40).map(|seed| hessian.trace(method, seed).unwrap().total),
        );
    }
    for relative_error in [0.1, 0.01, 1e-4] {
        let found = hessian.trace(TraceMethod::Auto { relative_error }, 0).unwrap();
        assert!(found.total.std_error <= relative_error * found.total.value);
        assert!((found.total.value - exact).abs() <= 3.0 * relative_error * exact);
        assert!(relative_error < 0.1 || found.method == TraceMethod::Sampled { probes: 2 });
    }
}

#[test]
fn subsets_know_their_sampling_error() {
    let (network, all) = trained("mlp:16", 2000, 3, Settings::default());
    let options = IterationOptions { vectors: true, ..Default::default() };
    let measure = |examples: &lip_curvature::Examples, method| {
        let curvature = |matrix| Curvature::new(&network, examples, Loss::CrossEntropy, matrix).unwrap();
        let mut hessian = curvature(Matrix::Hessian);
        let top = lanczos(&mut hessian, Which::Largest(1), &options).unwrap().pairs.remove(0);
        let std_error = hessian.sampling_error(&top.vector.unwrap().0, all.count()).unwrap();
        let norms = lip_curvature::lipschitz(&network, examples.inputs()).unwrap();
        let mut found = vec![
            ("lipschitz".to_string(), norms.root_mean_square_in(all.count())),
            ("λmax".to_string(), Estimate { value: top.value, std_error }),
        ];
        for matrix in [Matrix::Hessian, Matrix::GradientNoise] {
            let trace = curvature(matrix).trace(method, 0).unwrap().in_population(all.count()).unwrap();
            let parts = trace.layers.into_iter().chain([("all".to_string(), trace.total)]);
            found.extend(parts.map(|(layer, estimate)| (format!("{matrix:?} on {layer}"), estimate)));
        }
        found
    };
    let subset =
        |seed| rand::seq::index::sample(&mut random::stream(seed, "subset", 0), all.count(), 500).into_vec();
    let found: Vec<_> = (0..40)
        .map(|seed| measure(&all.select(&subset(seed)).unwrap(), TraceMethod::Sampled { probes: 2 }))
        .collect();
    for (index, (what, truth)) in measure(&all, TraceMethod::Exact).into_iter().enumerate() {
        assert_calibrated(&what, truth.value, found.iter().map(|found| found[index].1));
    }
}
