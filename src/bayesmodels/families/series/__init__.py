"""Linear Gaussian state-space models, with their states integrated out by the Kalman filter."""
