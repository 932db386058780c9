"""The one training loop, and the optimisers that it drives. It knows nothing of tasks."""
