"""All that keeps the window responsive, although its threads share one interpreter. Widgets only use these.

- `background` runs slow work on threads, and brings the results back.
- `heartbeat` has those threads pause while the GUI thread is busy.
- `turns` cuts long work of the GUI thread into turns of the event loop.
- `interpreter` tunes thread switching and garbage collection.
- `late_imports` loads the plotting library after the window is up.
"""
