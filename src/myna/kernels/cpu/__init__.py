from myna.kernels.plain import backward, forward
