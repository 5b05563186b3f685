//! Fits a sine with Adam, stops once the fit is good, and goes on from a checkpoint on the way.

use std::ops::ControlFlow;

use lip_models::{Device, NetworkSpec};
use lip_training::{Checkpoint, Error, Examples, Loss, Optimiser, Settings, Tensor, Trainer};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let inputs = Tensor::arange_step(-3f32, 3., 0.01, &Device::Cpu)?.unsqueeze(1)?;
    let examples = Examples::regression(&inputs, &inputs.sin()?)?;
    let spec: NetworkSpec = "mlp:64".parse()?;
    let settings = Settings {
        optimiser: Optimiser::ADAM,
        loss: Loss::Squared,
        weight_decay: 1e-5,
        ..Settings::default()
    };

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("checkpoint.safetensors");
    for last_epoch in [10, 1000] {
        let mut trainer = Trainer::new(spec.build(examples.shape(), 1, /* seed */ 0)?, settings)?;
        if path.exists() {
            trainer.restore(&Checkpoint::load(&path)?)?;
        }
        let history = trainer.train(&examples, last_epoch, |trainer, summary| {
            trainer.checkpoint()?.save(&path)?;
            Ok::<_, Error>(if summary.loss < 1e-3 {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        if let [first, .., last] = history[..] {
            println!(
                "up to epoch {}, the loss went from {:.4} to {:.4}",
                trainer.epoch(),
                first.loss,
                last.loss
            );
        }
    }
    Ok(())
}
