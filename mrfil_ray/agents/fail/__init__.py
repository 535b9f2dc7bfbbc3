"""FAIL: one policy per time step, each trained in turn to match the expert's next states."""
