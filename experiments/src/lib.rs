//! Sweeps and figures on double descent and the Lipschitz constant of deep networks
