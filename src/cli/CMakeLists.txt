# The operator's tool.
