//! Loss, error and confidence, from one forward pass.

use lip_autodiff::{Masks, Pass, softmax};

use crate::{Error, Examples, Loss, Network, PerSample, Result};

/// How well each sample is predicted.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    /// ℓₙ.
    pub loss: PerSample,
    /// 1 for a wrong prediction and 0 for a right one. A regression has none.
    pub error: Option<PerSample>,
    /// 1 − ‖softmax(f) − onehot(y)‖₂. A regression has none.
    pub confidence: Option<PerSample>,
}

/// Scores every example.
pub fn scores(network: &Network, examples: &Examples, loss: Loss) -> Result<Scores> {
    network.graph().check_examples(examples, loss)?;
    let score = |sample: usize, logits: &[f64]| {
        let target = examples.target(sample);
        let confidence = || 1.0 - (2.0 * Loss::Squared.value(&softmax(logits), target)).sqrt();
        [(loss.value(logits, target), target.error(logits).map(|error| (error, confidence())))]
    };
    let pass = Pass::over(examples.inputs()).masks(Masks::Fast);
    let rows = network.run(pass, |group| Ok::<_, Error>(group.map_rows(score)))?.values;
    let (losses, on_classes): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let (errors, confidences) = on_classes.into_iter().collect::<Option<(Vec<_>, Vec<_>)>>().unzip();
    Ok(Scores {
        loss: PerSample::new("the loss", losses)?,
        error: errors.map(|values| PerSample::new("the error", values)).transpose()?,
        confidence: confidences.map(|values| PerSample::new("the confidence", values)).transpose()?,
    })
}
