"""Ways of fitting a predictor to features and an objective. They know nothing of tasks."""
