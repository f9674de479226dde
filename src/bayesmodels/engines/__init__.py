"""The methods of inference. Each is a frozen set of options with a `run`, in a file of its own."""
