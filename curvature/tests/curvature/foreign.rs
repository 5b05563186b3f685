use candle_nn::{LayerNorm, Module, ops};
use lip_curvature::autodiff::candle::Result;
use lip_curvature::{DType, Error, Loss, Shape, Tensor, foreign};

use crate::support::*;

type Forward<'a> = dyn Fn(&Tensor) -> Result<Tensor> + 'a;

#[test]
fn a_candle_convnet_gives_our_own_norms() {
    let (network, examples) = problem("convnet:8,init=he", Shape::new(3, 16, 16), 4, 21, 0);
    let weights = network.graph().unflatten(network.parameters()).unwrap();
    let forward = |x: &Tensor| {
        let mut x = x.clone();
        for stage in 1..=4 {
            x = x.conv2d(&weights[&format!("layer{stage}.conv.weight")], 1, 1, 1, 1)?.relu()?;
            x = if stage == 2 || stage == 3 { x.avg_pool2d(2)? } else { x };
        }
        x.mean((2, 3))?.matmul(&weights["fc.weight"].t()?)?.broadcast_add(&weights["fc.bias"])
    };
    let want = lip_curvature::lipschitz(&network, examples.inputs()).unwrap();
    assert_close(
        "‖J‖",
        foreign::lipschitz(&forward, examples.inputs()).unwrap().values(),
        want.values(),
        1e-4,
    );
    let want = lip_curvature::loss_jacobian(&network, &examples, Loss::CrossEntropy).unwrap();
    let got = foreign::loss_jacobian(&forward, &examples, Loss::CrossEntropy).unwrap();
    assert_close("‖∂ℓ/∂x‖", got.values(), want.values(), 1e-4);
}

#[test]
fn cut_and_mis_scaled_gradients_are_errors_that_name_the_way_out() {
    for (dtype, count) in [(DType::F32, 1), (DType::F32, 20), (DType::F64, 5)] {
        let draw = |dims: &[usize], seed| uniform(dims, seed).to_dtype(dtype).unwrap();
        let (inputs, matrix, gamma, beta) =
            (draw(&[count, 1, 4, 4], 0), draw(&[16, 16], 1), draw(&[16], 2), draw(&[16], 3));
        let hidden = |x: &Tensor| x.flatten_from(1)?.matmul(&matrix);
        let norm = LayerNorm::new(gamma.clone(), beta.clone(), 1e-5);
        let faulty: [(&str, &Forward); 4] = [
            ("no gradient reaches", &|x| norm.forward(&hidden(x)?)),
            ("softmax_last_dim", &|x| ops::softmax_last_dim(&hidden(x)?)),
            // The shortcut still carries a gradient, and a plausible one.
            ("LayerNorm", &|x| norm.forward(&hidden(x)?)? + hidden(x)?),
            ("max_pool2d", &|x| x.max_pool2d(2)),
        ];
        // candle's fused layers take no float64.
        for (cause, module) in faulty.into_iter().skip(if dtype == DType::F64 { 3 } else { 0 }) {
            let error = foreign::lipschitz(&module, &inputs).unwrap_err();
            let message = error.to_string();
            assert!(matches!(error, Error::WrongGradient { .. }) && message.contains(cause), "{message}");
            assert!(message.contains("layer_norm_slow") && message.contains("GraphBuilder"));
        }
        let sound = |x: &Tensor| ops::softmax(&ops::layer_norm_slow(&hidden(x)?, &gamma, &beta, 1e-5)?, 1);
        assert!(foreign::lipschitz(&sound, &inputs).unwrap().max() > 0.0);
        assert_eq!(foreign::lipschitz(&|x: &Tensor| hidden(x)? * 0.0, &inputs).unwrap().max(), 0.0);
    }
}
