"""What knows nothing of the domain: values, paths, text, Arrow arrays, unpacking and HTTP."""
