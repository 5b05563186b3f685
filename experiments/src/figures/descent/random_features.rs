//! Random Fourier and ReLU features with minimum-norm least squares, and their kernel limits.

use anyhow::Result;
use lip_curvature::PerSample;
use lip_models::classical::{FeatureKind, KernelModel, Mat, RandomFeatures};

use super::problem::{self, Problem};
use super::{SQUARED_LOSS, guide, lines, multiples};
use crate::data::draw;
use crate::figures::panels::{from_zero, series};
use crate::figures::{Drawing, Study, labels};
use crate::plot::{Axis, Guide, Lines, Panel, Style};
use crate::preset::Preset;
use crate::progress::Progress;
use crate::row::Row;
use crate::table::Table;

const FOURIER: &str = "fourier";
/// The feature counts, as multiples of n.
const GRID: [f64; 24] = [
    0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 1.0, 1.02, 1.05, 1.1, 1.2,
    1.5, 2.0, 3.0, 4.0, 6.0,
];
/// Belkin's σ for MNIST. Other inputs get the same σ²/d.
const MNIST_BANDWIDTH: f64 = 5.0;
const MNIST_PIXELS: f64 = 784.0;
/// On MNIST, the Jacobians at all 10,000 digits would cost several times as much as the fits.
const PAPER_JACOBIANS: usize = 256;

/// One kind of feature on one problem.
struct Fit<'a> {
    problem: &'a Problem,
    kind: FeatureKind,
    ridge: f64,
    /// The training inputs at which Jacobians are taken.
    probes: &'a Mat<f64>,
}

pub fn figure(study: &mut Study) -> Result<Drawing> {
    let arguments = study.arguments;
    let setting =
        arguments.overrides.apply_to_fits(problem::setting(arguments.preset, &[FOURIER, "relu"], 1000, 3))?;
    let ridge = arguments.overrides.ridge.unwrap_or(0.0);
    anyhow::ensure!(ridge >= 0.0 && ridge.is_finite(), "--ridge must be at least 0 and finite");
    let most_probes = arguments.samples.map(usize::from);
    let most_probes = most_probes.or((arguments.preset == Preset::Paper).then_some(PAPER_JACOBIANS));
    let problems = Problem::all(study, &setting)?;
    let sweeps = problems.len() * setting.models.len() * setting.seeds.len();
    let progress = Progress::new(format!("fitting {sweeps} sweeps"), sweeps as u64);

    let mut drawing = Drawing::default();
    for problem in &problems {
        let counts = setting.widths_or(multiples(problem.count(), &GRID));
        let probed = draw(problem.count(), most_probes.unwrap_or(usize::MAX), 0);
        let probes = Mat::from_fn(probed.len(), problem.dimension(), |row, axis| {
            problem.train.inputs[(probed[row], axis)]
        });
        let mut families = Vec::new();
        for &model in &setting.models {
            let bandwidth = MNIST_BANDWIDTH * (problem.dimension() as f64 / MNIST_PIXELS).sqrt();
            let (kind, options) = match model {
                FOURIER => {
                    (FeatureKind::Fourier { bandwidth }, format!(",bandwidth={bandwidth},ridge={ridge}"))
                }
                _ => (FeatureKind::Relu, format!(",ridge={ridge}")),
            };
            let (fit, request) = (Fit { problem, kind, ridge, probes: &probes }, (kind, ridge, &probed));
            let mut rows = Vec::new();
            for &seed in &setting.seeds {
                rows.extend(
                    problem
                        .remembered(study, model, &(request, &counts, seed), || fit.sweep(&counts, seed))?,
                );
                progress.advance(1);
            }
            let kernel = format!("{model}-kernel");
            let limit = problem.remembered(study, &kernel, &request, || fit.limit())?;
            families.push([problem.table(model, &options, rows), problem.table(&kernel, &options, limit)]);
        }
        drawing.columns.extend(columns(problem, &families));
        drawing.tables.extend(families.into_iter().flatten());
    }
    let solution = if ridge > 0.0 { format!("Ridge {ridge}") } else { "Minimum-norm least squares".into() };
    let probes =
        most_probes.map_or("the training set".into(), |count| format!("up to {count} training samples"));
    drawing.caption = format!(
        "{} {solution} on one-hot targets. The Lipschitz constant is the root mean square of ‖∂f/∂x‖₂ over {probes}, \
         in standardised units.",
        Problem::provenance(&problems, &setting.seeds)
    );
    Ok(drawing)
}

impl Fit<'_> {
    fn sweep(&self, counts: &[usize], seed: u64) -> Result<Vec<Row>> {
        let Problem { train, targets, .. } = self.problem;
        let features = RandomFeatures { kind: self.kind, seed };
        let models = features.fit(train.inputs.as_ref(), targets.as_ref(), counts, self.ridge)?;
        let blanks: Vec<Row> = counts.iter().map(|&count| Row::blank(count, seed)).collect();
        let mut rows = self.problem.scores(&blanks, |inputs| Ok(models.predict(inputs.as_ref())?))?;
        let sizes = models.coefficients().into_iter().zip(models.jacobian_norms(self.probes.as_ref())?);
        for (blank, (coefficients, jacobians)) in blanks.iter().zip(sizes) {
            rows.extend(self.sizes(blank, coefficients.norm_l2(), jacobians)?);
        }
        Ok(rows)
    }

    /// The kernel model has n coefficients for each output, so that is its width.
    fn limit(&self) -> Result<Vec<Row>> {
        let Problem { train, targets, .. } = self.problem;
        let model = KernelModel::fit(self.kind, train.inputs.as_ref(), targets.as_ref(), self.ridge)?;
        let blank = [Row { width: self.problem.count(), ..Row::default() }];
        let mut rows = self.problem.scores(&blank, |inputs| Ok(vec![model.predict(inputs.as_ref())?]))?;
        rows.extend(self.sizes(&blank[0], model.norm(), model.jacobian_norms(self.probes.as_ref())?)?);
        Ok(rows)
    }

    fn sizes(&self, blank: &Row, norm: f64, jacobians: Vec<f64>) -> Result<[Row; 2]> {
        let standardised = jacobians.into_iter().map(|norm| norm / self.problem.span).collect();
        let lipschitz =
            PerSample::new("the Jacobian", standardised)?.root_mean_square_in(self.problem.count());
        let std_error = Some(lipschitz.std_error).filter(|error| error.is_finite());
        Ok([
            blank.with("coefficient_norm", norm),
            Row { std_error, ..blank.with("lipschitz", lipschitz.value) },
        ])
    }
}

/// `families` holds each kind's sweep and its limit.
fn columns(problem: &Problem, families: &[[Table; 2]]) -> [Vec<Panel>; 3] {
    let panel = |metric: &str, y: Axis| {
        let mut content = Lines { markers: vec![guide(problem.count(), "N = n")], ..Lines::default() };
        for [sweep, limit] in families {
            let (colour, label) = if sweep.network == FOURIER { (0, "Fourier") } else { (1, "ReLU") };
            content.series.push(series(label, colour, Style::Solid, sweep.curve(metric)));
            let reference = |at| Guide { at, label: "kernel limit".into(), colour: Some(colour) };
            content
                .references
                .extend(limit.curve(metric).first().filter(|_| y.log).map(|point| reference(point.y)));
        }
        lines(&problem.title(), Axis::log("features N"), y, content)
    };
    [
        vec![panel("test_error", Axis::log("test error")), panel("train_error", from_zero("train error"))],
        vec![
            panel("test_loss", Axis::log(format!("test {SQUARED_LOSS}"))),
            panel("train_loss", from_zero(&format!("train {SQUARED_LOSS}"))),
        ],
        vec![
            panel("coefficient_norm", Axis::log("coefficient norm ‖a‖")),
            panel("lipschitz", Axis::log(labels::LIPSCHITZ)),
        ],
    ]
}
