"""A seeded campaign of faults against the real control plane and the real operator."""
