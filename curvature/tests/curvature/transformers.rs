use std::assert_matches;

use lip_curvature::autodiff::tokens::{SOURCE, TokenLoss};
use lip_curvature::{Curvature, Error, Loss, Matrix, TraceMethod};
use lip_models::Transformer;

use crate::support::*;

#[test]
fn the_translation_model_matches_pytorch() {
    let graph = Transformer { width: 8, depth: 2, heads: 2, vocabulary: 13 }.graph().unwrap();
    let fixture = Fixture::read("translation", graph);
    for (network, tolerance) in fixture.networks() {
        let close = |name: &str, got: Vec<f64>| assert_close(name, &got, &fixture.values(name), tolerance);
        let loss = TokenLoss::new(&network, &fixture.tensors["batch"], 0.1).unwrap();
        close("losses", loss.totals().unwrap().iter().map(|totals| totals.loss).collect());
        let norms = loss.input_gradient_norms(SOURCE).unwrap();
        close("one_hot_norms", norms.iter().map(|norms| norms.one_hot).collect());
        close("embedded_norms", norms.iter().map(|norms| norms.embedded).collect());
        let product = loss.hessian_product(&fixture.flat("vector")).unwrap();
        for (name, got) in [("gradient", loss.gradient().unwrap().vector), ("hessian_vector", product)] {
            assert_close(name, &host(&got), &host(&fixture.flat(name)), tolerance);
        }
    }
}

#[test]
fn the_default_trace_knows_that_a_vits_hessian_is_not_its_gauss_newton_matrix() {
    let oracle = Oracle::all().find(|oracle| oracle.name == "vit").unwrap();
    let (network, _) = oracle.networks().remove(0);
    let hessian = Curvature::new(&network, &oracle.examples, Loss::CrossEntropy, Matrix::Hessian).unwrap();
    let want = oracle.scalar("hessian_trace");
    for relative_error in [0.01, 0.05] {
        let trace = hessian.trace(TraceMethod::Auto { relative_error }, 0).unwrap();
        assert_matches!(trace.method, TraceMethod::Corrected { .. });
        assert!(trace.total.std_error <= relative_error * trace.total.value);
        assert!((trace.total.value - want).abs() <= 3.0 * trace.total.std_error + 1e-4 * want, "{trace:?}");
        assert_close(
            "the layers' sum",
            &[trace.layers.iter().map(|(_, part)| part.value).sum()],
            &[trace.total.value],
            1e-4,
        );
    }
    assert_matches!(hessian.trace(TraceMethod::Sampled { probes: 2 }, 0), Err(Error::NotPiecewiseLinear(_)));
    assert_matches!(lip_curvature::upper_bound(&network, &Default::default()), Err(Error::Unbounded));
}
