//! The metrics by name, and their results in one form for tables, JSON and the store.

mod options;
mod subject;

use std::collections::BTreeMap;

use lip_curvature::{Estimate, PerSample};
pub use options::Options;
use serde::{Deserialize, Serialize};
pub use subject::Subject;

/// `docs/quantities.md` defines these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Metric {
    Loss,
    Error,
    Confidence,
    Lipschitz,
    LossJacobian,
    UpperBound,
    Distance,
    ParameterNorm,
    HessianTrace,
    HessianMax,
    HessianMin,
    HessianMinNonzero,
    GgnTrace,
    GgnMax,
    NoiseMax,
    NoiseTrace,
    /// Both sides of the paper's theorems, each as a metric of its own
    Theorems,
}

impl Metric {
    pub fn name(self) -> String {
        crate::value_name(&self)
    }

    /// The first of the metrics that come out of one computation with this one.
    pub fn family(self) -> Self {
        match self {
            Self::Error | Self::Confidence => Self::Loss,
            Self::HessianMin => Self::HessianMax,
            other => other,
        }
    }

    /// Whether a result of its family's computation is part of this metric.
    pub fn covers(self, name: &str) -> bool {
        self == Self::Theorems || self.name() == name
    }

    /// What stands for its family's results on a network that is about to diverge, if that is why they failed.
    pub fn overflowed(self, error: anyhow::Error) -> anyhow::Result<Measurements> {
        use lip_curvature::Error::{Estimator, NonFiniteSample};
        use lip_curvature::estimators::Error::NotFinite;
        let overflows =
            matches!(error.downcast_ref(), Some(NonFiniteSample { .. } | Estimator(NotFinite { .. })))
                || matches!(error.downcast_ref(), Some(NotFinite { .. }));
        let family = <Self as clap::ValueEnum>::value_variants()
            .iter()
            .filter(|metric| metric.family() == self.family());
        let gaps =
            family.map(|metric| (metric.name(), Measurement::default().remarked(Remark::Overflow, true)));
        if overflows { Ok(gaps.collect()) } else { Err(error) }
    }

    pub fn needs_labels(self) -> bool {
        !matches!(self, Self::Lipschitz | Self::UpperBound | Self::Distance | Self::ParameterNorm)
    }

    /// Whether it does not exist for a regression.
    pub fn needs_classes(self) -> bool {
        matches!(self, Self::Error | Self::Confidence)
    }
}

/// Results with their metrics' names.
pub type Measurements = Vec<(String, Measurement)>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measurement {
    /// `None` if it is unresolved.
    pub value: Option<f64>,
    /// From random probes and from measuring on a subset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub std_error: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<Remark>,
    /// Related numbers, such as `max` or `residual`.
    #[serde(flatten)]
    pub details: BTreeMap<String, f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<LayerMeasurement>,
    #[serde(skip)]
    pub per_sample: Option<PerSample>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LayerMeasurement {
    pub layer: String,
    #[serde(flatten)]
    pub measurement: Measurement,
}

/// What a reader must know about a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remark {
    /// The layer started at zero, so its distance is a plain norm.
    Absolute,
    /// The iteration ran out of products before it met its tolerance.
    Unconverged,
    /// There is no value.
    Unresolved,
    /// There is no value, since the network's numbers are too large.
    Overflow,
}

impl Remark {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Measurement {
    fn of(value: f64) -> Self {
        Self { value: Some(value), ..Self::default() }
    }

    fn estimated(Estimate { value, std_error }: Estimate) -> Self {
        Self { std_error: Some(std_error), ..Self::of(value) }
    }

    /// JSON has no infinities, so such a detail is left out.
    fn with(mut self, detail: &str, value: f64) -> Self {
        if value.is_finite() {
            self.details.insert(detail.into(), value);
        }
        self
    }

    fn remarked(self, remark: Remark, applies: bool) -> Self {
        Self { remark: applies.then_some(remark), ..self }
    }

    fn with_layers(self, layers: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self {
            layers: layers
                .into_iter()
                .map(|(layer, measurement)| LayerMeasurement { layer, measurement })
                .collect(),
            ..self
        }
    }

    /// This and then each of its layers, with their names.
    pub fn parts(&self) -> impl Iterator<Item = (&str, &Self)> {
        [("", self)]
            .into_iter()
            .chain(self.layers.iter().map(|part| (part.layer.as_str(), &part.measurement)))
    }
}
