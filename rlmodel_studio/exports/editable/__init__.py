"""The formats that can be fine-tuned: a Keras model of named layers, and the source of a torch module."""
