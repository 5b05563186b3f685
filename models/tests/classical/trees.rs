use lip_models::classical::{Boosting, Forest, Mat, Tree, TreeData, TreeOptions};
use proptest::prelude::*;
use serde::Deserialize;

use crate::support::*;

/// What `peer/classical.py fixture` writes.
#[derive(Deserialize)]
struct Fixture {
    inputs: Rows,
    targets: Rows,
    others: Rows,
    /// scikit-learn's outputs at `others`, for each budget of leaves.
    trees: Vec<(usize, Rows)>,
    /// The same for each number of boosting rounds, on the first target alone.
    boosting: Vec<(usize, Rows)>,
}

type Rows = Vec<Vec<f64>>;

fn matrix(rows: &Rows) -> Mat<f64> {
    Mat::from_fn(rows.len(), rows[0].len(), |row, column| rows[row][column])
}

fn fixture() -> Fixture {
    serde_json::from_str(include_str!("scikit-learn.json")).unwrap()
}

#[test]
fn a_tree_agrees_with_scikit_learn() {
    let Fixture { inputs, targets, others, trees, .. } = fixture();
    let data = TreeData::new(matrix(&inputs).as_ref(), matrix(&targets).as_ref()).unwrap();
    let whole = Tree::grow(&data, TreeOptions::default()).unwrap();
    assert_eq!(trees.len(), 4);
    for (leaves, expected) in trees {
        for tree in [
            Tree::grow(&data, TreeOptions { leaves, ..TreeOptions::default() }).unwrap(),
            whole.pruned(leaves),
        ] {
            assert_eq!(tree.leaves(), leaves);
            assert_near(&tree.predict(matrix(&others).as_ref()).unwrap(), &matrix(&expected), 1e-12);
        }
    }
}

#[test]
fn boosting_agrees_with_scikit_learn() {
    let Fixture { inputs, targets, others, boosting, .. } = fixture();
    let data = TreeData::new(matrix(&inputs).as_ref(), matrix(&targets).get(.., ..1)).unwrap();
    let model =
        Boosting::fit(&data, TreeOptions { leaves: 4, ..TreeOptions::default() }, 0.85, 5, 0).unwrap();
    assert_eq!(boosting.len(), 2);
    for (rounds, expected) in boosting {
        assert_near(
            &model.predict(matrix(&others).as_ref(), &[rounds]).unwrap()[0],
            &matrix(&expected),
            1e-12,
        );
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_forest_interpolates_and_is_the_mean_of_its_first_trees(samples in 20..60usize, seed: u64) {
        // Like an image's, most of these values are 0, and the first feature always is.
        let values = normal(samples, 9, seed, "inputs");
        let inputs = Mat::from_fn(samples, 9, |sample, axis| match axis {
            0 => 0.0,
            1 => values[(sample, axis)],
            _ => (values[(sample, axis)] - 0.5).max(0.0),
        });
        let (targets, others) = (normal(samples, 2, seed, "targets"), normal(200, 9, seed, "others"));
        let data = TreeData::new(inputs.as_ref(), targets.as_ref()).unwrap();
        let options = TreeOptions { features_per_split: 1, seed, ..TreeOptions::default() };
        let forest = Forest::grow(&data, options, 3).unwrap();
        assert_near(&forest.predict(inputs.as_ref(), &[3]).unwrap()[0], &targets, 1e-14);

        let each: Vec<_> = forest.trees().iter().map(|tree| tree.predict(others.as_ref()).unwrap()).collect();
        prop_assert!(each[0] != each[1]);
        prop_assert!(forest.trees()[0].predict(others.subrows(199, 1)).unwrap() == each[0].subrows(199, 1));
        assert_near(&forest.predict(others.as_ref(), &[1, 2]).unwrap()[1], &((&each[0] + &each[1]) / 2.0), 1e-14);
        let small = Tree::grow(&data, TreeOptions { leaves: 7, ..options }).unwrap();
        prop_assert!(small.predict(others.as_ref()).unwrap() == forest.trees()[0].pruned(7).predict(others.as_ref()).unwrap());
    }
}

#[test]
fn a_tree_splits_without_gain_and_between_neighbouring_floats() {
    // Exclusive or: no first split lowers the error.
    let levels = [1.0f64.next_up(), 1.0f64.next_up().next_up()];
    let inputs = Mat::from_fn(4, 2, |sample, axis| levels[sample >> axis & 1]);
    let targets = Mat::from_fn(4, 1, |sample, _| [0.0, 1.0, 1.0, 0.0][sample]);
    let tree = Tree::grow(&TreeData::new(inputs.as_ref(), targets.as_ref()).unwrap(), TreeOptions::default())
        .unwrap();
    assert_eq!(tree.predict(inputs.as_ref()).unwrap(), targets);
}

#[test]
fn equal_inputs_stay_in_one_leaf() {
    let (inputs, targets) = (Mat::ones(3, 2), Mat::from_fn(3, 1, |sample, _| sample as f64));
    let tree = Tree::grow(&TreeData::new(inputs.as_ref(), targets.as_ref()).unwrap(), TreeOptions::default())
        .unwrap();
    assert_eq!((tree.leaves(), tree.predict(inputs.as_ref()).unwrap()), (1, Mat::ones(3, 1)));
}
