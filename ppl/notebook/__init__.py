"""IPython and Jupyter. `%load_ext ppl` registers the `%%ppl` cell magic."""
