//! Stores that earlier versions wrote, which every later one must open whole. Never write them again.

use std::path::Path;

use crate::support::*;

const COMMANDS: [&str; 3] = [
    "lip sweep study.toml",
    "fig8 --preset smoke --widths 2 --steps 3",
    "random_features --preset smoke --networks relu --widths 8",
];

fn copy_of(format: &str) -> Desk {
    let (desk, store) =
        (Desk::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores").join(format));
    for file in desk.files(store.to_str().unwrap()) {
        desk.write(&file, std::fs::read(store.join(&file)).unwrap());
    }
    desk
}

#[test]
fn a_store_of_format_2_is_read_reused_and_extended() {
    let desk = copy_of("format-2");
    assert!(
        desk.run("lip status")
            .ends_with("3 done, 0 running, 1 stopped, 0 failed, 2 diverged, 0 unreadable\n")
    );
    desk.run("lip report");
    let shelves = || ["runs", "translations", "fits"].map(|shelf| desk.times(&format!("results/{shelf}")));
    let (before, stored) = (shelves(), desk.rows("results/figures/study.csv"));
    COMMANDS.iter().for_each(|command| drop(desk.run(command)));
    assert_eq!(shelves(), before);
    let rows = desk.rows("results/figures/study.csv");
    assert!(
        stored.len() == rows.len()
            && stored.iter().zip(&rows).all(|(old, new)| old.iter().all(|(name, cell)| new[name] == *cell))
    );

    // The stored weights give the stored values again, on any processor.
    let run = desk
        .files("results/runs")
        .into_iter()
        .find(|file| file.starts_with("mlp-2") && file.ends_with("/weights.safetensors"));
    let measured = desk.json(&format!(
        "lip measure --run results/runs/{}",
        run.unwrap().replace("/weights.safetensors", "")
    ));
    let row = stored
        .iter()
        .find(|row| row["width"] == "2" && row["epoch"] == "4" && row["metric"] == "lipschitz")
        .unwrap();
    let ratio = measured["lipschitz"]["value"].as_f64().unwrap() / row["value"].parse::<f64>().unwrap();
    assert!((ratio - 1.0).abs() < 1e-5, "{ratio}");

    desk.write(
        "study.toml",
        desk.text("study.toml").replace("epochs = 4", "epochs = 6").replace("[1, 2]", "[1, 2, 3]"),
    );
    let output = desk.command(COMMANDS[0]).output().unwrap();
    assert!(
        output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("again"),
        "{output:?}"
    );
    assert!(
        desk.run("lip status")
            .ends_with("4 done, 0 running, 0 stopped, 0 failed, 3 diverged, 0 unreadable\n")
    );
}
