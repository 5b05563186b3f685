//! Image data sets, label noise and reproducible SGD training
