//! Follows a network's Lipschitz constant and sharpness while it trains.

use std::ops::ControlFlow;

use lip_curvature::{Curvature, Matrix, TraceMethod, lipschitz};
use lip_models::NetworkSpec;
use lip_training::{Settings, Source, Trainer};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let data =
        Source::FashionSmall.load("data")?.with_train_size(1024)?.with_label_noise(0.2, /* seed */ 0)?;
    let network = "convnet:4,init=he".parse::<NetworkSpec>()?.build(data.train.shape(), data.classes, 0)?;
    let settings = Settings { rate: 0.02, ..Settings::default() };

    println!("epoch   loss  Lipschitz  Hessian trace");
    Trainer::new(network, settings)?.train(&data.train, 128, |trainer, summary| {
        let (epoch, network) = (trainer.epoch(), trainer.network());
        if epoch.is_power_of_two() {
            let constant = lipschitz(network, data.train.inputs())?.root_mean_square();
            let hessian = Curvature::new(network, &data.train, settings.loss, Matrix::Hessian)?;
            let trace = hessian.trace(TraceMethod::default(), /* seed */ 0)?.total;
            println!(
                "{epoch:5} {:6.3} {constant:10.3} {:8.1} ± {:.1}",
                summary.loss, trace.value, trace.std_error
            );
        }
        Ok::<_, Box<dyn std::error::Error>>(ControlFlow::Continue(()))
    })?;
    Ok(())
}
