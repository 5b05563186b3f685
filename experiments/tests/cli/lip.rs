use std::path::Path;

use lip_autodiff::{Device, Tensor, files};

use crate::support::*;

const TRAIN: &str = "lip train --network convnet:3,init=he --data fashion-small --train-size 200 --noise 0.2";
const MEASURE: &str = "lip measure --network convnet:2,pooling=max --weights weights --data data";

/// Splits an oracle into the files `weights` and `data`, and returns its scalars.
fn oracle(desk: &Desk) -> serde_json::Value {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../curvature/tests/oracles/convnet-max");
    let named = files::read_tensors(&path.with_extension("safetensors")).unwrap();
    let weights = named
        .iter()
        .filter_map(|(name, tensor)| Some((name.strip_prefix("weights/")?.into(), tensor.clone())));
    files::write_tensors(&desk.path().join("weights"), weights).unwrap();
    files::write_tensors(
        &desk.path().join("data"),
        ["x", "y"].map(|name| (name.into(), named[name].clone())),
    )
    .unwrap();
    serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap()).unwrap()
}

#[test]
fn measure_gives_the_oracles_numbers() {
    let desk = Desk::new();
    let want = oracle(&desk);
    let metrics = "loss,confidence,lipschitz,loss_jacobian,hessian_trace,hessian_max,hessian_min,ggn_trace,ggn_max,noise_max,noise_trace";
    for (options, tolerance) in [("--trace exact", 1e-4), ("--trace exact --float64 --tolerance 1e-8", 1e-9)]
    {
        let got = desk.json(&format!("{MEASURE} --metrics {metrics} {options}"));
        assert_eq!(got.as_object().unwrap().len(), metrics.split(',').count());
        for metric in metrics.split(',') {
            let ratio = got[metric]["value"].as_f64().unwrap() / want[metric].as_f64().unwrap();
            assert!((ratio - 1.0).abs() < tolerance, "{metric}: {ratio}");
        }
    }
    let got = desk.json(&format!(
        "{MEASURE} --metrics hessian_trace,hessian_min_nonzero --trace hutchinson --dense-limit 100"
    ));
    assert!(got["hessian_trace"]["std_error"].as_f64().unwrap() > 0.0);
    assert!(
        got["hessian_min_nonzero"]["value"].is_null() && got["hessian_min_nonzero"]["remark"] == "unresolved"
    );

    desk.run(&MEASURE.replace("measure", "spectrum"));
    let rows = desk.rows("results/figures/spectrum.csv");
    let (grid, density) = (column(&rows, "eigenvalue"), column(&rows, "density"));
    assert!((density.iter().sum::<f64>() * (grid[1] - grid[0]) - 1.0).abs() < 1e-2);
    assert!(
        grid[0] < want["hessian_min"].as_f64().unwrap()
            && want["hessian_max"].as_f64().unwrap() < grid[grid.len() - 1]
    );
}

#[test]
fn a_run_is_measured_on_its_own_noisy_labels() {
    let desk = Desk::new();
    desk.run(&format!("{TRAIN} --epochs 6 --out run"));
    let measured = desk.json("lip measure --run run --per-sample samples.csv");
    let rows = desk.rows("samples.csv");
    let clean = lip_training::Source::FashionSmall.load("").unwrap().with_train_size(200).unwrap();
    let moved = column(&rows, "label")
        .into_iter()
        .zip(clean.train.labels().unwrap())
        .filter(|&(seen, &clean)| seen != f64::from(clean));
    assert_eq!(moved.count(), 40);
    assert_eq!(column(&rows, "lipschitz").into_iter().fold(0.0, f64::max), measured["lipschitz"]["max"]);
    assert!(measured["distance"]["layers"][0]["value"].as_f64().unwrap() > 0.0);
    assert_eq!(desk.json("lip measure --run run --epoch 0")["distance"]["value"], 0.0);
    assert_ne!(desk.json("lip measure --run run --split test")["loss"], measured["loss"]);
    assert!(
        desk.json("lip measure --run run --samples 50")["lipschitz"]["std_error"].as_f64().unwrap() > 0.0
    );
    for method in ["exact", "hutchinson"] {
        let options = format!("--samples 50 --metrics noise_trace --layers layer2.conv --trace {method}");
        let trace = &desk.json(&format!("lip measure --run run {options}"))["noise_trace"];
        let [whole, only_layer] =
            [trace, &trace["layers"][0]].map(|part| part["std_error"].as_f64().unwrap());
        assert!(whole > 0.0 && (only_layer / whole - 1.0).abs() < 1e-4, "{method}: {trace}");
    }

    desk.assert_refused("lip measure --run run --epoch 7", "only 0 to 6");
    desk.run(&format!("{TRAIN} --epochs 4 --out shorter"));
    assert_eq!(desk.json("lip measure --run run --epoch 4"), desk.json("lip measure --run shorter"));
    desk.assert_refused(&format!("{TRAIN} --epochs 6 --seed 1 --out run"), "other settings");
}

#[test]
fn bad_files_get_a_message_and_no_number() {
    let desk = Desk::new();
    oracle(&desk);
    desk.run("lip train --network mlp:3 --data data --epochs 1 --out run");
    desk.assert_refused("lip measure --run run --split test", "no test split");
    desk.assert_refused("lip measure --run absent", "run.json");
    desk.assert_refused(&format!("{MEASURE} --metrics distance"), "--run");
    desk.assert_refused(&MEASURE.replace("convnet:2", "convnet:3"), "layer1.conv.weight has shape");

    let write = |channels, value: f32, label: i64| {
        let named = [
            ("x", Tensor::full(value, (1, channels, 8, 8), &Device::Cpu)),
            ("y", Tensor::new(&[label], &Device::Cpu)),
        ];
        files::write_tensors(
            &desk.path().join("data"),
            named.map(|(name, tensor)| (name.into(), tensor.unwrap())),
        )
        .unwrap();
    };
    for (channels, value, label, cause) in
        [(3, 0.0, 5, "label 5"), (3, f32::NAN, 0, "NaN"), (1, 0.0, 0, "1×8×8 inputs")]
    {
        write(channels, value, label);
        desk.assert_refused(&format!("{MEASURE} --metrics lipschitz"), cause);
    }
    desk.assert_refused("lip measure --run run", "its content differs");
    std::fs::write(desk.path().join("weights"), &desk.read("weights")[..900]).unwrap();
    desk.assert_refused(MEASURE, "cut short");
}

#[test]
fn the_cpu_passes_the_self_test() {
    let table = Desk::new().run("lip self-test --device cpu");
    assert!(table.contains("Hessian product") && table.ends_with("checks passed\n"), "{table}");
}

#[test]
fn bench_prints_a_line_for_each_case() {
    let cases = [
        "train:convnet:1",
        "lipschitz:resnet18:1",
        "hvp:mlp:2",
        "trace:convnet:1:3",
        "sweep:mlp:1-3",
        "noise:convnet:1:3:8:5",
        "peak",
    ];
    let printed = Desk::new().run(&format!("lip bench --seconds 0 {}", cases.join(" ")));
    let lines: Vec<serde_json::Value> =
        printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.iter().map(|line| line["case"].as_str().unwrap()).collect::<Vec<_>>(), cases);
    assert!(lines.iter().all(|line| line["ms"].as_f64().unwrap() > 0.0));
    // Of a Hessian product's eight multiplications by a layer, three remain at the first.
    assert_eq!(lines[2]["flop"], f64::from(2 * 128 * (3 * 3072 * 2 + 8 * 2 * 10)));
}
