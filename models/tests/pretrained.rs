//! Checkpoints with random weights, against candle-transformers' forward pass.

use std::collections::HashMap;
use std::path::Path;

use candle_nn::{Module, VarBuilder, VarMap};
use candle_transformers::models::{resnet, vit};
use image::{Rgb, RgbImage};
use lip_models::autodiff::{files, random, tensors};
use lip_models::pretrained::Pretrained;
use lip_models::{DType, Device, Tensor};
use rand::RngExt;
use serde_json::{Value, json};

const CLASSES: usize = 5;

fn uniform(dims: &[usize], purpose: &str) -> Tensor {
    let mut stream = random::stream(0, purpose, 0);
    let values = (0..dims.iter().product()).map(|_| stream.random_range(-1f32..1.));
    Tensor::from_iter(values, &Device::Cpu).unwrap().reshape(dims).unwrap()
}

/// Seeded weights for all that `build` asks for, in a folder with these JSON files.
fn checkpoint(
    jsons: &[(&str, Value)],
    build: impl Fn(VarBuilder),
) -> (tempfile::TempDir, VarBuilder<'static>) {
    let (folder, variables) = (tempfile::tempdir().unwrap(), VarMap::new());
    build(VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu));
    let draw = |(name, variable): (&String, &lip_models::autodiff::candle::Var)| {
        let fan_in = (variable.elem_count() / variable.dims()[0]) as f64;
        let is_factor = variable.rank() == 1 && (name.ends_with("weight") || name.ends_with("var"));
        let (scale, centre) =
            if variable.rank() > 1 { (1.5 / fan_in.sqrt(), 0.0) } else { (0.3, f64::from(is_factor)) };
        (name.clone(), uniform(variable.dims(), name).affine(scale, centre).unwrap())
    };
    let named: HashMap<String, Tensor> = variables.data().lock().unwrap().iter().map(draw).collect();
    files::write_tensors(&folder.path().join("model.safetensors"), named.clone()).unwrap();
    jsons.iter().for_each(|(name, json)| std::fs::write(folder.path().join(name), json.to_string()).unwrap());
    (folder, VarBuilder::from_tensors(named, DType::F32, &Device::Cpu))
}

fn load(folder: &Path) -> lip_models::Result<Pretrained> {
    Pretrained::load(folder, DType::F32, &Device::Cpu)
}

#[track_caller]
fn assert_same_logits(folder: &Path, side: usize, reference: impl Fn(&Tensor) -> Tensor) {
    let images = uniform(&[3, 3, side, side], "images");
    let want = reference(&images);
    let error = (load(folder).unwrap().network.outputs(&images).unwrap() - &want).unwrap();
    assert!(tensors::dot(&error, &error).unwrap() < 1e-8 * tensors::dot(&want, &want).unwrap());
}

fn timm(name: &str, side: usize) -> [(&'static str, Value); 1] {
    let preprocessing = json!({"input_size": [3, side, side], "interpolation": "bicubic", "crop_pct": 0.5, "mean": [0.5, 0.0, 0.0], "std": [0.25, 1.0, 1.0]});
    [("config.json", json!({"architecture": name, "pretrained_cfg": preprocessing}))]
}

#[test]
fn resnets_match_candles() {
    for name in ["resnet18", "resnet50"] {
        let logits = |classes, source: VarBuilder| {
            let model = if name == "resnet18" {
                resnet::resnet18(classes, source)
            } else {
                resnet::resnet50(classes, source)
            };
            model.unwrap().forward(&uniform(&[3, 3, 36, 36], "images")).unwrap()
        };
        let (folder, source) = checkpoint(&timm(name, 36), |source| drop(logits(CLASSES, source)));
        assert_same_logits(folder.path(), 36, |_| logits(CLASSES, source.clone()));
    }
}

fn small_vit() -> (tempfile::TempDir, vit::Model) {
    let configuration = json!({
        "model_type": "vit", "hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 20,
        "hidden_act": "gelu", "layer_norm_eps": 1e-12, "image_size": 8, "patch_size": 4, "num_channels": 3, "qkv_bias": true,
    });
    let preprocessor = json!({"size": {"height": 8, "width": 8}, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]});
    let build = |source: VarBuilder| {
        vit::Model::new(&serde_json::from_value(configuration.clone()).unwrap(), CLASSES, source).unwrap()
    };
    let jsons = [("config.json", configuration.clone()), ("preprocessor_config.json", preprocessor)];
    let (folder, source) = checkpoint(&jsons, |source| drop(build(source)));
    (folder, build(source))
}

#[test]
fn the_vit_matches_candles() {
    let (folder, model) = small_vit();
    assert_same_logits(folder.path(), 8, |images| model.forward(images).unwrap());
}

#[test]
fn images_are_resized_cropped_and_standardised() {
    let (folder, _) = checkpoint(&timm("resnet18", 4), |source| drop(resnet::resnet18(CLASSES, source)));
    let (preprocessing, path) = (load(folder.path()).unwrap().preprocessing, folder.path().join("image.png"));
    // The shorter side becomes 8 pixels, so this is halved. Only its centre is red, and green rises along x.
    let pixel =
        |x: u32, y: u32| Rgb([if (12..36).contains(&x) && y < 16 { 255 } else { 0 }, (4 * x) as u8, 51]);
    RgbImage::from_fn(48, 16, pixel).save(&path).unwrap();
    let input = preprocessing.load(&path).unwrap().to_vec3::<f32>().unwrap();
    for (row, column) in (0..16).map(|pixel| (pixel / 4, pixel % 4)) {
        let green = 4.0 * (20.5 + 2.0 * column as f32) / 255.0;
        let want = [2.0, green, 0.2];
        assert!(
            (0..3).all(|channel| (input[channel][row][column] - want[channel]).abs() < 1e-6),
            "{input:?}"
        );
    }
    std::fs::write(&path, b"\x89PNG\r\n\x1a\n").unwrap();
    assert!(preprocessing.load(&path).unwrap_err().to_string().contains("image.png"));

    let path = path.with_extension("jpg");
    RgbImage::from_fn(48, 16, pixel).save(&path).unwrap();
    preprocessing.load(&path).unwrap();
    let whole = std::fs::read(&path).unwrap();
    std::fs::write(&path, &whole[..whole.len() - 20]).unwrap();
    assert!(preprocessing.load(&path).unwrap_err().to_string().contains("cut short"));
}

#[test]
fn what_cannot_be_loaded_is_named() {
    let (folder, _) = small_vit();
    let path = folder.path().join("config.json");
    let original = std::fs::read_to_string(&path).unwrap();
    let changes = [
        ("\"vit\"", "\"swin\"", "swin"),
        ("\"gelu\"", "\"relu\"", "GELU"),
        (":20", ":21", "fc1"),
        ("layers\":2", "layers\":1", "blocks.1"),
        ("{", "[", "config.json"),
    ];
    for (from, to, cause) in changes {
        std::fs::write(&path, original.replace(from, to)).unwrap();
        let message = load(folder.path()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    std::fs::write(&path, original).unwrap();
    let path = folder.path().join("preprocessor_config.json");
    std::fs::write(
        &path,
        std::fs::read_to_string(&path).unwrap().replacen('{', "{\"do_rescale\": false,", 1),
    )
    .unwrap();
    assert!(load(folder.path()).unwrap_err().to_string().contains("1/255"));
}
