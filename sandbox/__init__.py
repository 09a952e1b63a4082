"""Run untrusted work in isolation. `sandbox.inside` is the code that runs there."""
