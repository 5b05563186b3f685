//! `lip measure --pretrained`, on a tiny ViT that a server on loopback hands out.

use std::collections::HashMap;
use std::path::Path;

use lip_autodiff::{Device, Tensor, files};
use serde_json::json;

use crate::server::{Server, whole};
use crate::support::*;

/// A ViT of one block in Transformers' names, in `model`, and eight images in `images/0` and `images/2`.
fn furnish(desk: &Desk) {
    let mut named = HashMap::new();
    let mut add = |name: String, dims: &[usize]| {
        let values = (0..dims.iter().product()).map(|at: usize| ((at + 7 * name.len()) as f32).sin());
        let tensor = Tensor::from_iter(values, &Device::Cpu).unwrap().reshape(dims).unwrap();
        named.insert(name, tensor);
    };
    add("vit.embeddings.cls_token".into(), &[1, 1, 4]);
    add("vit.embeddings.position_embeddings".into(), &[1, 5, 4]);
    let dense = ["attention.query", "attention.key", "attention.value", "output.dense"]
        .map(|name| format!("attention.{name}"));
    let dense = dense
        .into_iter()
        .chain(["intermediate.dense".into(), "output.dense".into()])
        .map(|name| (name, vec![4, 4]));
    let block = dense.chain(["layernorm_before", "layernorm_after"].map(|name| (name.into(), vec![4])));
    let others = [
        ("vit.embeddings.patch_embeddings.projection", vec![4, 3, 2, 2]),
        ("vit.layernorm", vec![4]),
        ("classifier", vec![3, 4]),
    ];
    let block = block.map(|(name, dims)| (format!("vit.encoder.layer.0.{name}"), dims));
    for (name, dims) in block.chain(others.map(|(name, dims)| (name.into(), dims))) {
        add(format!("{name}.weight"), &dims);
        add(format!("{name}.bias"), &dims[..1]);
    }
    let write = |file: &str, bytes: &[u8]| {
        std::fs::create_dir_all(desk.path().join(file).parent().unwrap()).unwrap();
        std::fs::write(desk.path().join(file), bytes).unwrap();
    };
    let configuration = json!({
        "model_type": "vit", "hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 4,
        "hidden_act": "gelu", "layer_norm_eps": 1e-6, "image_size": 4, "patch_size": 2, "num_channels": 3, "qkv_bias": true,
    });
    write("model/config.json", configuration.to_string().as_bytes());
    write(
        "model/preprocessor_config.json",
        br#"{"size": 4, "image_mean": [0, 0, 0], "image_std": [1, 1, 1]}"#,
    );
    files::write_tensors(&desk.path().join("model/model.safetensors"), named).unwrap();
    let images = ["0/a.png", "0/b.PNG", "0/c.png", "0/d.png", "2/e.png", "2/f.png", "2/g.png", "2/h.png"];
    for (file, shade) in images.into_iter().zip((20..=255).step_by(30)) {
        let mut image = resvg::tiny_skia::Pixmap::new(9, 6).unwrap();
        image.fill(resvg::tiny_skia::Color::from_rgba8(shade, 90, 255 - shade, 255));
        write(&format!("images/{file}"), &image.encode_png().unwrap());
    }
    write("images/.DS_Store", b"");
}

/// Answers from a folder, leaving out the last `missing` bytes of the weights.
fn serve(folder: &Path, missing: usize) -> Server {
    let folder = folder.to_owned();
    Server::new(move |path| {
        let file = path.strip_prefix("/owner/tiny/resolve/main/").unwrap();
        let mut answer = whole(&std::fs::read(folder.join(file)).unwrap());
        answer.truncate(answer.len() - if file == "model.safetensors" { missing } else { 0 });
        answer
    })
}

#[test]
fn a_folder_of_images_is_measured_by_file_and_class() {
    let desk = Desk::new();
    furnish(&desk);
    let found = desk.json(
        "lip measure --pretrained model --data images --metrics lipschitz,hessian_trace --per-sample all.csv",
    );
    assert!(found["lipschitz"]["value"].as_f64().unwrap() > 0.0 && found["hessian_trace"]["value"].is_f64());
    let all = desk.rows("all.csv");
    assert!(column(&all, "label") == [[0.0; 4], [2.0; 4]].concat() && all[7]["file"].ends_with("h.png"));
    // Fewer than five may take the kernels for one sample, which round differently.
    desk.run(
        "lip measure --pretrained model --data images --metrics lipschitz --samples 5 --per-sample five.csv",
    );
    let five = desk.rows("five.csv");
    assert!(five.len() == 5 && five.iter().all(|row| all.contains(row)));
    assert_eq!(
        desk.json("lip measure --pretrained model --data images/0 --metrics error")["error"]["value"],
        0.0
    );

    desk.assert_refused("lip measure --pretrained model --data images --metrics upper_bound", "attention");
    desk.assert_refused("lip measure --pretrained ../x --data images", "neither a folder nor");
    std::fs::rename(desk.path().join("images/2"), desk.path().join("images/cats")).unwrap();
    desk.assert_refused("lip measure --pretrained model --data images", "class's number");
}

#[test]
fn a_cut_download_leaves_nothing_and_a_whole_one_is_kept() {
    let desk = Desk::new();
    furnish(&desk);
    let line = "lip measure --pretrained owner/tiny --data images --metrics lipschitz";
    let measure = |server: &Server| desk.command(line).env("HF_ENDPOINT", &server.address).output().unwrap();
    let cut = measure(&serve(&desk.path().join("model"), 10));
    assert!(!cut.status.success() && String::from_utf8_lossy(&cut.stderr).contains("it stopped after"));
    let expected = desk.run("lip measure --pretrained model --data images --metrics lipschitz");
    assert_eq!(measure(&serve(&desk.path().join("model"), 0)).stdout, expected.as_bytes());
    // From now on it needs no connection.
    assert_eq!(desk.run(line), expected);
}
