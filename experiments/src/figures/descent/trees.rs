//! A tree, a random forest and L2 boosting. Capacity grows within one model, and then by averaging models.

use anyhow::Result;
use lip_models::classical::{Boosting, Forest, Mat, Tree, TreeData, TreeOptions};
use rayon::prelude::*;
use serde::Serialize;

use super::problem::{self, Problem};
use super::{SQUARED_LOSS, guide, lines, test_and_train};
use crate::figures::panels::from_zero;
use crate::figures::{Drawing, Study};
use crate::overrides::MOST_EPOCHS;
use crate::plot::{Axis, Lines, Panel};
use crate::preset::Preset;
use crate::progress::Progress;
use crate::row::Row;
use crate::table::Table;

const TREE: &str = "tree";
const FOREST: &str = "forest";
const BOOSTING: &str = "boosting";
const BOOSTED_LEAVES: usize = 10;
const SHRINKAGE: f64 = 0.85;
/// Points on the first axis, and at most on the second.
const FIRST_POINTS: usize = 16;
const SECOND_POINTS: usize = 8;
/// How many models a row's width is spread over.
const MEMBERS: &str = "members";

/// Everything that affects one model's rows, besides the data.
#[derive(Serialize)]
struct Plan<'a> {
    /// Leaves or rounds. Without any, trees grow until they interpolate.
    first_axis: Vec<usize>,
    /// The ensemble sizes, from 1.
    members: Vec<usize>,
    tree: TreeOptions,
    shrinkage: Option<f64>,
    seeds: &'a [u64],
}

pub fn figure(study: &mut Study) -> Result<Drawing> {
    let (preset, overrides) = (study.arguments.preset, &study.arguments.overrides);
    let setting = overrides.apply_to_fits(problem::setting(preset, &[TREE, FOREST, BOOSTING], 2000, 3))?;
    let (rounds, members) = match preset {
        Preset::Smoke => (30, 4),
        Preset::Quick => (500, 20),
        Preset::Paper => (1000, 20),
    };
    let members = log_spaced(overrides.members.unwrap_or(members) as usize, SECOND_POINTS);
    let are_few = setting.widths.iter().all(|&width| width as u64 <= MOST_EPOCHS);
    anyhow::ensure!(are_few, "the limit on leaves and rounds is {MOST_EPOCHS}");
    let problems = Problem::all(study, &setting)?;

    let mut drawing = Drawing::default();
    for problem in &problems {
        let data = TreeData::new(problem.train.inputs.as_ref(), problem.targets.as_ref())?;
        let tree = TreeOptions { features_per_split: problem.dimension().isqrt(), ..TreeOptions::default() };
        for &model in &setting.models {
            let (first_axis, seeds) = (setting.widths.clone(), &setting.seeds);
            let forest = Plan { first_axis, members: members.clone(), tree, shrinkage: None, seeds };
            let plan = match model {
                TREE => Plan { members: vec![1], tree: TreeOptions::default(), ..forest },
                FOREST => forest,
                _ => Plan {
                    first_axis: setting.widths_or(log_spaced(rounds, FIRST_POINTS)),
                    tree: TreeOptions { leaves: BOOSTED_LEAVES, ..tree },
                    shrinkage: Some(SHRINKAGE),
                    ..forest
                },
            };
            let rows = problem.remembered(study, model, &plan, || match plan.shrinkage {
                Some(shrinkage) => plan.boost(problem, &data, shrinkage),
                None => plan.grow(problem, &data),
            })?;
            let table = problem.table(model, "", rows);
            drawing.columns.push(column(problem, &table));
            drawing.tables.push(table);
        }
    }
    drawing.caption = format!(
        "{} The single tree tries every feature at a split, and the others √d. There is no bootstrap. Boosting adds \
         {BOOSTED_LEAVES}-leaf trees with shrinkage {SHRINKAGE}. Each horizontal axis joins two: left of the join one \
         model grows, and right of it more models of that size are averaged.",
        Problem::provenance(&problems, &setting.seeds)
    );
    Ok(drawing)
}

impl Plan<'_> {
    /// The first tree cut back to each number of leaves, and then more trees.
    fn grow(&self, problem: &Problem, data: &TreeData) -> Result<Vec<Row>> {
        let leaves = self.first_axis.last().copied().unwrap_or(usize::MAX);
        let grow = |&seed| Forest::grow(data, TreeOptions { leaves, seed, ..self.tree }, last(&self.members));
        let forests = self.seeds.iter().map(grow).collect::<Result<Vec<_>, _>>()?;
        let largest = forests.iter().flat_map(Forest::trees).map(Tree::leaves).max().unwrap_or(1);
        let budgets = if self.first_axis.is_empty() {
            log_spaced(largest, FIRST_POINTS)
        } else {
            self.first_axis.clone()
        };
        let mut rows = Vec::new();
        for (forest, &seed) in forests.iter().zip(self.seeds) {
            rows.extend(self.scores(problem, &budgets, seed, |inputs| {
                let cut = budgets
                    .par_iter()
                    .map(|&leaves| forest.trees()[0].pruned(leaves).predict(inputs.as_ref()));
                let mut outputs = cut.collect::<Result<Vec<_>, _>>()?;
                outputs.extend(forest.predict(inputs.as_ref(), &self.members)?.into_iter().skip(1));
                Ok(outputs)
            })?);
        }
        Ok(rows)
    }

    /// The first run after each number of rounds, and then the means of more runs.
    fn boost(&self, problem: &Problem, data: &TreeData, shrinkage: f64) -> Result<Vec<Row>> {
        let (rounds, members) = (last(&self.first_axis), last(&self.members));
        let count = members * self.seeds.len();
        let progress = Progress::new(format!("boosting {count} runs"), count as u64);
        let mut rows = Vec::new();
        for &seed in self.seeds {
            let fit = |member| {
                Boosting::fit(data, TreeOptions { seed, ..self.tree }, shrinkage, rounds, member)
                    .inspect(|_| progress.advance(1))
            };
            let runs = (0..members as u64).into_par_iter().map(fit).collect::<Result<Vec<_>, _>>()?;
            rows.extend(self.scores(problem, &self.first_axis, seed, |inputs| {
                let mut outputs = runs[0].predict(inputs.as_ref(), &self.first_axis)?;
                let others = runs[1..].par_iter().map(|run| run.predict(inputs.as_ref(), &[rounds]));
                let mut sum = outputs[outputs.len() - 1].clone();
                for (count, other) in (2..).zip(others.collect::<Result<Vec<_>, _>>()?) {
                    sum += &other[0];
                    outputs.extend(self.members.contains(&count).then(|| &sum / count as f64));
                }
                Ok(outputs)
            })?);
        }
        Ok(rows)
    }

    /// `predict` answers for one model of each size, and then for each ensemble of more than one.
    fn scores(
        &self,
        problem: &Problem,
        sizes: &[usize],
        seed: u64,
        predict: impl Fn(&Mat<f64>) -> Result<Vec<Mat<f64>>>,
    ) -> Result<Vec<Row>> {
        let ensembles = self.members[1..].iter().map(|&members| (last(sizes), members));
        let blank = |(size, members): (usize, usize)| {
            Row::blank(size.saturating_mul(members), seed).with(MEMBERS, members as f64)
        };
        let blanks: Vec<Row> = sizes.iter().map(|&size| (size, 1)).chain(ensembles).map(blank).collect();
        Ok([problem.scores(&blanks, predict)?, blanks].concat())
    }
}

fn column(problem: &Problem, table: &Table) -> Vec<Panel> {
    let (name, x) = match table.network.as_str() {
        TREE => ("Tree", "leaves"),
        FOREST => ("Forest", "leaves × trees"),
        _ => ("Boosting", "rounds × runs"),
    };
    let members = table.curve(MEMBERS);
    let join = members.windows(2).find(|pair| pair[1].y > 1.0).map(|pair| guide(pair[0].x as usize, "join"));
    let panel = |metric, y| {
        let series = test_and_train("", 0, metric, |metric| table.curve(metric));
        let content = Lines { series, markers: join.iter().cloned().collect(), ..Lines::default() };
        lines(&format!("{name}, {}", problem.title()), Axis::log(x), from_zero(y), content)
    };
    vec![panel("error", "error"), panel("loss", SQUARED_LOSS)]
}

/// At most `points` numbers from 1 to `last`, spaced as evenly in log as whole numbers allow.
fn log_spaced(last: usize, points: usize) -> Vec<usize> {
    let mut numbers = vec![1];
    for steps_left in (1..points.min(last)).rev() {
        let previous = numbers[numbers.len() - 1];
        let geometric = previous as f64 * (last as f64 / previous as f64).powf(1.0 / steps_left as f64);
        numbers.push((geometric.round() as usize).clamp(previous + 1, last - steps_left + 1));
    }
    numbers
}

fn last(rising: &[usize]) -> usize {
    rising.last().copied().unwrap_or(1)
}
