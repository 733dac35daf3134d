"""Records a real pass of a model in eager PyTorch, operator by operator, as a trace for the engine."""
