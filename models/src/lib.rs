//! ConvNet, ResNet18 and MLP graphs, their initialisation and their weight files
