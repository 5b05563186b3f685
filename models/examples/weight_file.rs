//! Writes a network's weights under PyTorch's names, and reads them back in float64.

use lip_models::{DType, Device, NetworkSpec, Shape, weights};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (spec, input) = ("convnet:8,init=he".parse::<NetworkSpec>()?, Shape::new(3, 32, 32));
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("convnet.safetensors");
    weights::write(&path, &spec.build(input, 10, /* seed */ 0)?)?;

    let network = spec.load(&path, input, DType::F64, &Device::Cpu)?;
    let named = network.graph().unflatten(network.parameters())?;
    for parameter in network.graph().parameters() {
        println!("{:<20} {:?}", parameter.name, named[&parameter.name].dims());
    }
    Ok(())
}
