//! Lipschitz constants, Hessian spectra and gradient noise of neural networks
