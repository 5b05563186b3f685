//! The architectures' sizes, starts and files.

use lip_models::autodiff::{files, tensors};
use lip_models::{DType, Device, Network, NetworkSpec, Shape, weights, widen_mlp};

const CIFAR: Shape = Shape::new(3, 32, 32);

fn spec(text: &str) -> NetworkSpec {
    text.parse().unwrap()
}

fn values(network: &Network, name: &str) -> Vec<f64> {
    tensors::to_host(&network.graph().unflatten(network.parameters()).unwrap()[name]).unwrap()
}

#[test]
fn the_fourteen_counts_of_table_1() {
    let table = [
        (1, 510, 2_902),
        (2, 1_766, 11_242),
        (4, 6_546, 44_266),
        (8, 25_178, 175_690),
        (16, 98_730, 700_042),
        (32, 390_986, 2_794_762),
        (64, 1_556_106, 11_168_266),
    ];
    for (width, convnet, resnet) in table {
        let count = |name| spec(&format!("{name}:{width}")).graph(CIFAR, 10).unwrap().parameter_count();
        assert_eq!((count("convnet"), count("resnet18")), (convnet, resnet));
    }
}

#[test]
fn weights_start_with_the_stated_spread() {
    let [convnet, he, resnet] = ["convnet:16", "convnet:16,init=he", "resnet18:16"]
        .map(|text| spec(text).build(CIFAR, 10, 0).unwrap());
    let cases = [
        (&convnet, "layer4.conv.weight", 1.0 / (3.0 * 9.0 * 64.0)),
        (&he, "layer4.conv.weight", 2.0 / (9.0 * 64.0)),
        (&he, "layer4.conv.bias", 0.0),
        (&resnet, "layer4.0.conv1.weight", 2.0 / (9.0 * 128.0 * 8.0)),
        (&resnet, "layer4.0.downsample.0.weight", 1.0 / (3.0 * 64.0)),
        (&resnet, "layer4.0.conv1.bias", 0.0),
        (&resnet, "layer4.0.conv2.weight", 0.0),
        (&resnet, "layer4.0.conv2.bias", 0.0),
        (&resnet, "fc.weight", 0.0),
        (&resnet, "fc.bias", 0.0),
    ];
    for (network, name, variance) in cases {
        let values = values(network, name);
        let found = values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64;
        assert!((found - variance).abs() <= 0.04 * variance, "{name}: {found} against {variance}");
    }
}

#[test]
fn the_seed_fixes_the_start() {
    let [first, again, other] =
        [0, 0, 1].map(|seed| values(&spec("mlp:5").build(CIFAR, 10, seed).unwrap(), "fc.weight"));
    assert!(first == again && first != other);
}

#[test]
fn specs_read_back_as_they_print_and_bad_ones_say_why() {
    for text in ["convnet:14", "convnet:2,pooling=max,init=he", "resnet18:5", "mlp:7"] {
        assert_eq!(spec(text).to_string(), text);
    }
    assert_eq!(spec("ConvNet:2, pooling=average"), spec("convnet:2"));
    for (text, cause) in [
        ("convnet", "NAME:WIDTH"),
        ("convnet:0", "from 1"),
        ("vgg:3", "resnet18"),
        ("mlp:3,pooling=max", "no option"),
    ] {
        assert!(text.parse::<NetworkSpec>().unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn weight_files_keep_every_bit_and_pytorchs_shapes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("weights.safetensors");
    let network = spec("convnet:2").build(CIFAR, 7, 0).unwrap();
    weights::write(&path, &network).unwrap();
    let named = files::read_tensors(&path).unwrap();
    assert_eq!(
        (named["layer2.conv.weight"].dims(), named["fc.weight"].dims()),
        (&[4, 2, 3, 3][..], &[7, 16][..])
    );

    let load = |text| spec(text).load(&path, CIFAR, DType::F32, &Device::Cpu);
    let loaded = load("convnet:2").unwrap();
    assert_eq!(
        tensors::to_host(loaded.parameters()).unwrap(),
        tensors::to_host(network.parameters()).unwrap()
    );
    assert!(load("convnet:3").unwrap_err().to_string().contains("layer1.conv.weight has shape [2, 3, 3, 3]"));
    files::write_tensors(&path, named.into_iter().map(|(name, tensor)| (name, (tensor / 0.0).unwrap())))
        .unwrap();
    assert!(load("convnet:2").unwrap_err().to_string().contains("NaN"));
}

#[test]
fn a_widened_mlp_keeps_its_units_and_draws_the_new_ones() {
    let narrow = spec("mlp:3").build(Shape::new(1, 4, 5), 2, 0).unwrap();
    let wide = widen_mlp(&narrow, 200, 0).unwrap();
    let hidden = values(&wide, "hidden.weight");
    assert_eq!(hidden[..60], values(&narrow, "hidden.weight"));
    assert_eq!(values(&wide, "hidden.bias"), [values(&narrow, "hidden.bias"), vec![0.0; 197]].concat());
    let head = values(&wide, "fc.weight");
    assert_eq!([&head[..3], &head[200..203]].concat(), values(&narrow, "fc.weight"));
    assert_eq!(values(&wide, "fc.bias"), values(&narrow, "fc.bias"));
    let variance = hidden[60..].iter().map(|weight| weight * weight).sum::<f64>() / (197.0 * 20.0);
    assert!((variance / 0.01 - 1.0).abs() < 0.1, "{variance}");

    assert!(widen_mlp(&narrow, 2, 0).is_err());
    assert!(widen_mlp(&spec("convnet:1").build(CIFAR, 10, 0).unwrap(), 200, 0).is_err());
}

#[test]
fn glorots_start_fills_its_range() {
    let network = spec("mlp:100,init=glorot").build(Shape::new(1, 5, 10), 10, 0).unwrap();
    for (layer, fans) in [("hidden", 150.0), ("fc", 110.0)] {
        let largest =
            values(&network, &format!("{layer}.weight")).into_iter().map(f64::abs).fold(0.0, f64::max);
        assert!((0.99..=1.0).contains(&(largest / f64::sqrt(6.0 / fans))), "{layer}");
        assert!(values(&network, &format!("{layer}.bias")).iter().all(|&bias| bias == 0.0));
    }
}
