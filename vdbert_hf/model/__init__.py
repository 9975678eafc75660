"""From regions and text to tensors, and from tensors to scores and generated answers."""
