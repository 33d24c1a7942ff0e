"""The public path of the callbacks for a training run."""
