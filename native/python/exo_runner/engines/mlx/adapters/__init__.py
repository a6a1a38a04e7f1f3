"""LoRA adapters, chosen for each step on one loaded model."""
