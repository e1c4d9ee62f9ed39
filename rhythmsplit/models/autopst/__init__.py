"""AutoPST (Qian et al., 2021)."""
