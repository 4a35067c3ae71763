"""What the state knows of vGPU cards and DRA devices, and of who has them."""
