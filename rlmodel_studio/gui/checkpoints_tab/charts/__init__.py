"""The charts of an experiment. They are painted by hand, since hundreds of pyqtgraph curves would stall the window."""
