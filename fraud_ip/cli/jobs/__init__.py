"""The commands that run, stop or tend the writer, and `serve`."""
