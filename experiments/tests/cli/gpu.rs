//! A CUDA build on a GPU. `.ci/cuda` runs these on the simulator.

use lip_autodiff::{Device, gpu, tensors};
use lip_training::{Checkpoint, Settings, Source, Trainer};

use crate::support::{Desk, column};

const TRAIN: &str =
    "lip train --network mlp:6 --data fashion-small --train-size 40 --batch-size 16 --epochs 3";

/// The standard error of a command that must fail without printing any result.
#[track_caller]
fn refusal(desk: &Desk, line: &str, variable: &str, value: &str) -> String {
    let output = desk.command(line).env(variable, value).output().unwrap();
    assert!(output.status.code() == Some(1) && output.stdout.is_empty(), "{line}: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn assert_near(what: &str, found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance * expected.abs(), "{what}: {found} against {expected}");
}

#[test]
fn the_default_is_a_gpu_that_passes_the_self_test() {
    let output = Desk::new().command("lip self-test").output().unwrap();
    let (table, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && log.starts_with("using cuda:0 ("), "{table}{log}");
    assert!(table.contains("graph against plain steps"), "{table}");
}

#[test]
fn a_missing_gpu_is_an_error() {
    let desk = Desk::new();
    for line in ["fig1 --preset smoke", &format!("{TRAIN} --out run")] {
        assert!(refusal(&desk, line, "CUDA_VISIBLE_DEVICES", "").contains("there is no GPU to use"));
    }
    desk.assert_refused("lip self-test --device cuda:99", "number 99 was asked for");
    assert_eq!(std::fs::read_dir(desk.path()).unwrap().count(), 0);
    let on_the_cpu = desk.command("lip figure table1 --device cpu").env("CUDA_VISIBLE_DEVICES", "").output();
    assert!(on_the_cpu.unwrap().status.success());
}

#[test]
fn measurements_agree_with_the_cpu() {
    let desk = Desk::new();
    desk.run(
        "lip train --network convnet:1,init=he --data fashion-small --train-size 6 --epochs 1 --out run",
    );
    let metrics = "loss,lipschitz,loss_jacobian,upper_bound,distance,hessian_trace,noise_trace,ggn_max";
    for options in
        [format!("--metrics {metrics}"), "--metrics hessian_max --layers layer1.conv,layer3.conv".into()]
    {
        let on = |device| desk.json(&format!("lip measure --run run {options} --device {device}"));
        let (gpu, cpu) = (on("cuda"), on("cpu"));
        for (metric, expected) in cpu.as_object().unwrap() {
            assert_near(
                metric,
                gpu[metric]["value"].as_f64().unwrap(),
                expected["value"].as_f64().unwrap(),
                1e-4,
            );
        }
    }
}

#[test]
fn a_run_goes_on_from_the_other_devices_checkpoint() {
    let data = Source::FashionSmall.load("data").unwrap().with_train_size(40).unwrap();
    let spec: lip_models::NetworkSpec = "mlp:6".parse().unwrap();
    let start = spec.build(data.train.shape(), data.classes, 0).unwrap();
    let (desk, gpu) = (Desk::new(), gpu::open(0).unwrap());
    let file = desk.path().join("checkpoint.safetensors");
    let movement = |devices: [&Device; 3]| {
        for (epoch, device) in devices.into_iter().enumerate() {
            let network = start.to_device(device);
            let mut trainer =
                Trainer::new(network.unwrap(), Settings { batch_size: 16, ..Settings::default() }).unwrap();
            if epoch > 0 {
                trainer.restore(&Checkpoint::load(&file).unwrap()).unwrap();
            }
            trainer.run_epoch(&data.train).unwrap();
            trainer.checkpoint().unwrap().save(&file).unwrap();
        }
        (Checkpoint::load(&file).unwrap().parameters - start.parameters()).unwrap()
    };
    let (expected, found) = (movement([&Device::Cpu; 3]), movement([&gpu, &Device::Cpu, &gpu]));
    let norm = |vector| tensors::dot(vector, vector).unwrap().sqrt();
    let difference = (found - &expected).unwrap();
    assert!(norm(&difference) <= 1e-2 * norm(&expected));

    desk.run(&format!("{TRAIN} --out run --device cuda"));
    desk.run(&format!("{} --out run --device cpu", TRAIN.replace("--epochs 3", "--epochs 4")));
    let record: serde_json::Value = serde_json::from_slice(&desk.read("run/run.json")).unwrap();
    assert!(
        record["device"] == "cuda"
            && record["resumed"][0]["device"] == "cpu"
            && record["resumed"][0]["after"] == 3
    );
    desk.assert_refused(&format!("{TRAIN} --out run --seed 1"), "other settings");
}

#[test]
fn a_sweep_gives_the_same_numbers_on_all_gpus_as_on_one_and_nearly_the_cpus() {
    let desk = Desk::new();
    let on = |device: &str| {
        let (sweep, out) =
            ("--networks mlp --widths 2-9 --epochs 2 --train-size 20", device.replace(':', ""));
        desk.run(&format!("fig11 --preset smoke {sweep} --device {device} --out {out}"));
        let mut rows = desk.rows(&format!("{out}/figures/fig11.csv"));
        rows.retain(|row| row["metric"] == "confidence");
        column(&rows, "value")
    };
    let (all, one, cpu) = (on("cuda"), on("cuda:0"), on("cpu"));
    assert!(all.len() == 8 && all == one, "{all:?} against {one:?}");
    all.into_iter().zip(cpu).for_each(|(gpu, cpu)| assert_near("confidence", gpu, cpu, 1e-2));
}

#[test]
fn divergence_is_reported() {
    Desk::new().assert_refused(&format!("{TRAIN} --out run --rate 1e30"), "diverged");
}
