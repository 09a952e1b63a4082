"""The code that runs inside a sandbox: `sealed_program` or `open_program`, in a process that `process` confines."""
